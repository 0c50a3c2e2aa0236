"""From an entry point to Hermes' code, and to the Python that has its libraries."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from .command_chain import EntryPoint

# Upstream is moving all its top-level modules into this package, under the same names.
PACKAGE = "hermes_agent"


def has_hermes_code(directory: Path) -> bool:
    return any(os.path.isdir(directory / name) for name in ("hermes_cli", f"{PACKAGE}/gateway"))


def list_library_directories(python: Path | None, program: Path) -> list[Path]:
    """The interpreter's, and those beside the program, as after `pip install --user`."""
    prefixes = dict.fromkeys(path.parent.parent for path in (python, program) if path)
    return [path for prefix in prefixes for path in sorted(prefix.glob("lib/python3*/*-packages"))]


def list_code_candidates(entry_point: EntryPoint) -> Iterator[Path]:
    """In the order in which Python would find them."""
    if entry_point.import_directory:
        yield entry_point.import_directory
    for directory in list_library_directories(entry_point.interpreter, entry_point.program):
        yield directory
        yield from _list_editable_projects(directory)


def _list_editable_projects(directory: Path) -> Iterator[Path]:
    """PEP 610 records where an editable installation has its code."""
    for record in directory.glob("hermes_agent*.dist-info/direct_url.json"):
        from urllib.parse import unquote

        with suppress(ValueError, LookupError, TypeError):
            yield Path(unquote(json.loads(record.read_bytes())["url"].removeprefix("file://")))


def find_python(entry_point: EntryPoint, code: Path, root: Path) -> Path | None:
    interpreter = entry_point.interpreter
    # The installer's Python, in ROOT/tools/ENTRY/bin, has none of Hermes' libraries.
    store = interpreter.parent.parent.parent
    if os.path.isfile(store / "facts.json"):
        return find_recorded_python(code, [root, store.parent])
    return interpreter if os.path.isfile(interpreter) else None


def find_recorded_python(checkout: Path, roots: Iterable[Path]) -> Path | None:
    """That of the environment which Hermes' package manager has selected for the checkout."""
    key = hashlib.sha256(os.fsencode(checkout.resolve())).hexdigest()[:16]
    for root in roots:
        with suppress(FileNotFoundError, ValueError, LookupError, TypeError):
            facts = json.loads((root / "installs" / key / "facts.json").read_bytes())
            python = Path(facts["packages"]["venv"]["environment"], "bin/python")
            return python if python.is_file() else None
    return None
