"""Collecting a host's secret values, so that each is recognised wherever it is repeated.

Unreadable files are skipped here: the planners that need them refuse the host.
"""

from __future__ import annotations

import base64
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from ..formats import dotenv_file, json_reading, yaml_reading
from ..hermes.layout import OUR_DIRECTORY
from ..request import MAX_FILE_BYTES, Request
from ..system import unit_files
from ..system.account import Account
from .redaction import MIN_SECRET_LENGTH

# A name and its value, from any file or from the declaration.
Setting = tuple[str, str]

_MIN_CREDENTIAL_LENGTH = 4
_ENV_FILES = (".env", ".op.env")
_SETTINGS_FILES = (
    "config.yaml",
    "gateway.json",
    "honcho.json",
    "mem0.json",
    "webhook_subscriptions.json",
    "*auth.json",
    "*token*.json",
    "*secret*.json",
    "auth/*.json",
    "mcp-tokens/*.json",
    "shared/*auth.json",
    f"{OUR_DIRECTORY}/restic/settings.json",
)
# Only the end of a name counts: `token_type` and `key_env` hold no credential.
_CREDENTIAL_NAME = (
    r"(?i)(?:key|token|secret|passw(?:or)?d|passphrase|pwd?|credential|authorization|cookie"
    r"|(?<![a-z])(?:pass|pin|auth))s?(?:_\d+)?$"
)
# What users enter for a local model server, which needs no key.
_PLACEHOLDERS = frozenset({"none", "null", "true", "false", "dummy", "empty", "local", "ollama"})


def collect_credentials(account: Account, root: Path, request: Request) -> set[str]:
    """Values that are certainly secret, and so can be masked in any message."""
    variables, settings = _read_settings(account, root, request)
    # `adopt` declares every variable as a secret, including paths and names.
    declared = set(request["secrets"]) - {value for _, value in variables}
    credentials = _add_encodings([*_extract_credentials([*variables, *settings]), *declared])
    return {value for value in credentials if len(value) >= MIN_SECRET_LENGTH}


def collect_secrets(account: Account, root: Path, request: Request) -> set[str]:
    """The credentials, every declared secret, and each variable's value unless it is short."""
    variables, settings = _read_settings(account, root, request)
    long_values = [value for _, value in variables if len(value) >= MIN_SECRET_LENGTH]
    credentials = _extract_credentials([*variables, *settings])
    return _add_encodings([*credentials, *long_values, *request["secrets"]])


def iterate_settings(tree: Any, name: str = "") -> Iterator[Setting]:
    """Each string and integer of `tree`, with the nearest key or command-line flag."""
    if isinstance(tree, dict):
        for key, value in tree.items():
            yield from iterate_settings(value, str(key))
    elif isinstance(tree, list | tuple):
        for previous, item in zip([None, *tree], tree, strict=False):
            is_flag = isinstance(previous, str) and previous.startswith("--")
            yield from iterate_settings(item, str(previous) if is_flag else name)
    elif isinstance(tree, str) or type(tree) is int:
        yield name, str(tree)


def _read_settings(
    account: Account, root: Path, request: Request
) -> tuple[list[Setting], list[Setting]]:
    """The environment variables, and the other settings, of all profiles and the declaration."""
    declared = request["declared"]
    variables = [*_read_unit_variables(account)]
    for profile in declared.get("profiles", {}).values():
        variables += iterate_settings(profile["env"])
    settings = [*iterate_settings([declared.get(key) for key in ("gateway", "restic")])]
    for home in (root, *_list_paths(root, ["profiles/*"])):
        for path in _list_paths(home, _ENV_FILES):
            with suppress(ValueError):
                variables += dotenv_file.list_definitions(_read_text(path))
        for path in _list_paths(home, _SETTINGS_FILES):
            parse = yaml_reading.parse if path.suffix == ".yaml" else json_reading.parse
            with suppress(ValueError):
                settings += iterate_settings(parse(_read_text(path)))
    return variables, settings


def _read_unit_variables(account: Account) -> Iterator[Setting]:
    for path in _list_paths(account.units, ["hermes*.service", "hermes*.service.d/*.conf"]):
        for assignments in re.findall(r"(?m)^Environment=(.*)", _read_text(path)):
            for assignment in unit_files.words(assignments.replace("%%", "%")):
                name, _, value = assignment.partition("=")
                if re.search(_CREDENTIAL_NAME, name):
                    yield name, value


def _list_paths(directory: Path, patterns: Iterable[str]) -> Iterator[Path]:
    for pattern in patterns:
        with suppress(OSError):
            yield from directory.glob(pattern) if "*" in pattern else [directory / pattern]


def _read_text(path: Path) -> str:
    with suppress(OSError):
        if path.is_file() and path.stat().st_size <= MAX_FILE_BYTES:
            return path.read_bytes().decode("utf-8-sig", "replace")
    return ""


def _extract_credentials(settings: Iterable[Setting]) -> Iterator[str]:
    for name, value in settings:
        candidates = re.findall(r"://[^/\s:@]*:([^/\s]+)@", value) if "@" in value else []
        candidates += map(unquote, [*candidates])
        if re.search(_CREDENTIAL_NAME, name) and not _is_path(value):
            # A variable may list several tokens, and a header starts with its scheme.
            candidates += [value, *re.sub(r"^(?:Bearer|Basic|Bot|Token) ", "", value).split(",")]
        for candidate in map(str.strip, candidates):
            is_reference = "${" in candidate
            is_placeholder = candidate.lower() in _PLACEHOLDERS
            # `max_tokens: 4096` is a count.
            is_count = candidate.isdigit() and name.lower().endswith("tokens")
            if len(candidate) >= _MIN_CREDENTIAL_LENGTH and not (
                is_reference or is_placeholder or is_count
            ):
                yield candidate


def _is_path(value: str) -> bool:
    # Base64 may start with a slash too.
    return value.startswith("~/") or (value.startswith("/") and os.path.exists(value))


def _add_encodings(values: Iterable[str]) -> set[str]:
    """`values`, and the forms that the long ones have in a URL and in Base64."""
    encodings = set(filter(None, values))
    for value in [value for value in encodings if len(value) >= MIN_SECRET_LENGTH]:
        content = value.encode(errors="replace")
        encodings |= {quote(content, safe=""), base64.b64encode(content).decode().rstrip("=")}
    return encodings
