"""Lines of `.env` that lack a line ending between two definitions."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from ..formats import dotenv_file, dotenv_parsing

_SPLITTING_CODE = b"def _looks_like_structured_value"
# A quoted name in Python, or a list item in YAML.
_NAME = r"""(?:"|- |- name: )([A-Z][A-Z0-9]*_[A-Z0-9_]+)(?:"|\s*$)"""
# By file, the parts of the code that list the variables which Hermes knows.
_NAME_LISTS = {
    "hermes_cli/config.py": r"(?ms)^(?:_EXTRA_ENV_KEYS|OPTIONAL_ENV_VARS) = .*?^\}",
    "plugins/model-providers/*/__init__.py": r"(?s)env_vars=\(.*?\)",
    "plugins/platforms/*/plugin.y*ml": r"(?m)^ *- .*",
}


def find_concatenated_lines(code: Path | None, env_text: str) -> Iterator[tuple[int, list[str]]]:
    """The number and the variables of each line that this Hermes splits into several definitions.

    Hermes 0.19 does that where a line starts with a variable that it knows, and has another.
    """
    candidates = [
        (number, line.strip())
        for number, line in enumerate(dotenv_parsing.split_lines(env_text.replace("\0", "")), 1)
        if dotenv_file.LOOKS_LIKE_A_DEFINITION.search(line.partition("=")[2])
    ]
    if not candidates or not (known_names := list_split_variables(code)):
        return
    definition = re.compile(f"({'|'.join(known_names)})=")
    for number, line in candidates:
        before, *parts = definition.split(line)
        names, values = parts[::2], parts[1::2]
        is_one_value = any(re.search(r"://|[?&\s]", value) for value in values[:-1])
        if not before and len(names) > 1 and not is_one_value:
            yield number, names


def list_split_variables(code: Path | None) -> set[str]:
    """The names before which this Hermes splits a line of `.env`; none for a later generation."""
    config = code and code / "hermes_cli/config.py"
    if not (code and config and config.is_file() and _SPLITTING_CODE in config.read_bytes()):
        return set()
    return {
        name
        for pattern, expression in _NAME_LISTS.items()
        for path in code.glob(pattern)
        for part in re.findall(expression, path.read_bytes().decode(errors="replace"))
        for name in re.findall(_NAME, part)
    }
