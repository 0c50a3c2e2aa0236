"""Showing values in a plan without showing secrets."""

from __future__ import annotations

import difflib
import json
import re
from collections.abc import Collection, Iterable
from typing import Any

from ..formats.trees import ABSENT, KeyPath

MASK = "(secret)"
# Shorter values of `.env` (ports, flags, ids) would mask half of every plan by coincidence.
MIN_SECRET_LENGTH = 8

# In place of text that only the host has, which may hold a secret that nothing identifies.
HIDDEN = "(host's value)"

_MAX_SHOWN = 200
_MAX_DIFF_LINES = 20
_CREDENTIAL_WORDS = (
    r"(?:key|token|secret|passw(?:or)?d|passphrase|pass|pwd|credential|auth|authorization"
    r"|bearer|cookie|header|env|environment|dsn|topic|client_state|args|command)"
)
# Hermes also takes `model.api` for a key.
_CREDENTIAL_KEY = rf"(?!(?<=max_)tokens)(?i:{_CREDENTIAL_WORDS}s?)(?![a-z])|^api$"
# The host's text under these keys is a name, a mode or a schedule, so a plan can show it.
_PUBLIC_KEYS = frozenset(
    """default model provider api_mode base_url backend mode home_mode display_name profile
    platform reasoning_effort schedule deliver script workdir cwd""".split()
)
_REPORT_TEXT_KEYS = ("errors", "notes", "findings", "steps", "deferred")
_ENUMERATED_KEYS = ("kind", "concern", "action", "disruption", "cause")
# These are compiled on first use, as a converged host shows nothing.
_CREDENTIALS_IN_TEXT = (
    r"(://)[^/\s]+(?=@)",
    r"(://[^\s?]*\?)\S+",
    # Webhook and MCP addresses carry their secret in the path; `/api/v1` is too short for one.
    r"(://[^/\s]+/)\S{12,}",
    r"()(?<![A-Za-z0-9])(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{20,}",
    rf"(?i)({_CREDENTIAL_WORDS}[\"']?\s*[=:]\s*).+",
    rf"(?i)((?:--\S*{_CREDENTIAL_WORDS}|Bearer)\s+)\S+",
    # As in `curl -u USER:PASSWORD`, `mysql -pPASSWORD` and `sshpass -p PASSWORD`.
    r"((?<!\S)(?:-u|--user)[\s=]*[^\s:]+:)\S+",
    r"(\b(?:mysql\w*|mariadb\S*|sshpass|mongo\w*)\s(?:.*\s)?-p\s*)\S+",
)


def mask_values(line: str, secrets: Iterable[str]) -> str:
    """`line` without the values in `secrets`. It applies no pattern."""
    for secret in sorted(secrets, key=len, reverse=True):
        # Masking every 0 or 1 in a line would only give it away.
        if len(secret) > 3 or secret == line:
            line = line.replace(secret, MASK)
    return line


def contains_secret(tree: Any, secrets: Collection[str]) -> bool:
    """Whether a key or a value of `tree` contains one of `secrets`."""
    if isinstance(tree, dict):
        return contains_secret([*tree, *tree.values()], secrets)
    if isinstance(tree, list | tuple):
        return any(contains_secret(item, secrets) for item in tree)
    return mask_values(str(tree), secrets) != str(tree)


def has_free_text(report: dict[str, Any]) -> bool:
    """A converged host's notes quote nothing, so its plan need not collect any secret."""
    return any(report.get(key) for key in _REPORT_TEXT_KEYS if key != "notes")


def mask_report(report: dict[str, Any], secrets: Collection[str]) -> dict[str, Any]:
    """`report` without `secrets` in its messages, which may quote a log or another program."""

    def mask(value: Any) -> Any:
        if isinstance(value, dict):
            return {k: item if k in _ENUMERATED_KEYS else mask(item) for k, item in value.items()}
        if isinstance(value, list | tuple):
            return [*map(mask, value)]
        return mask_values(value, secrets) if isinstance(value, str) else value

    return {k: mask(value) if k in _REPORT_TEXT_KEYS else value for k, value in report.items()}


def text(line: str, secrets: Collection[str]) -> str:
    # Cut first: the patterns are not linear, and only the start is shown.
    line = mask_values(line, secrets)[: 10 * _MAX_SHOWN]
    for pattern in _CREDENTIALS_IN_TEXT:
        line = re.sub(pattern, rf"\1{MASK}", line)
    return _shorten(line)


def diff(old: str, new: str, secrets: Collection[str], show_host_text: bool = False) -> list[str]:
    """The first lines that differ. Those of `old` are only numbered, unless `show_host_text`."""
    before, after = old.splitlines(), new.splitlines()
    # A secret of several lines, such as a private key, is in no single one.
    fragments = (part.strip() for secret in secrets for part in secret.splitlines())
    secrets = {*secrets, *(part for part in fragments if len(part) >= MIN_SECRET_LENGTH)}
    lines: list[str] = []
    opcodes = difflib.SequenceMatcher(None, before, after).get_opcodes()
    for operation, start, end, new_start, new_end in opcodes:
        if operation == "equal":
            continue
        if show_host_text:
            lines += [f"- {line}" for line in before[start:end]]
        elif end > start:
            numbers = f"line {end}" if end == start + 1 else f"lines {start + 1} to {end}"
            lines.append(f"- (host's {numbers})")
        lines += [f"+ {line}" for line in after[new_start:new_end]]
    lines[:_MAX_DIFF_LINES] = [
        line[:2] + text(line[2:], secrets) for line in lines[:_MAX_DIFF_LINES]
    ]
    return first_lines(lines, _MAX_DIFF_LINES)


def first_lines(lines: list[str], most: int) -> list[str]:
    return [*lines[:most], f"and {len(lines) - most} more lines"] if lines[most:] else lines


def change(
    path: KeyPath, old: Any, new: Any, secrets: Collection[str], show_host_text: bool = False
) -> str:
    """One line of a key-level diff. Free text in `old` is hidden, unless `show_host_text`."""
    is_secret = any(re.search(_CREDENTIAL_KEY, key) for key in path)
    before, after = (_show(value, is_secret, secrets) for value in (old, new))
    # What a secret replaces was most likely a secret too.
    if MASK in after or "${" in after:
        before = _show(old, True, secrets)
    elif not (show_host_text or before == MASK or _is_public(path, old)):
        before = HIDDEN
    key = mask_values(".".join(path), [s for s in secrets if len(s) >= MIN_SECRET_LENGTH])
    if old is ABSENT:
        return f"+ {key}: {after}"
    return f"- {key}" if new is ABSENT else f"~ {key}: {before} -> {after}"


def _is_public(path: KeyPath, value: Any) -> bool:
    if isinstance(value, str) and path and path[-1] in _PUBLIC_KEYS:
        return True
    return value is None or isinstance(value, int | float) or value in ("", [], {})


def may_hold_a_secret(free_text: str) -> bool:
    return any(re.search(pattern, free_text) for pattern in _CREDENTIALS_IN_TEXT)


def hides(path: KeyPath, value: str) -> bool:
    """Whether a plan would mask this value, or a part of it."""
    return MASK in change(path, ABSENT, value, ())


def _show(value: Any, is_secret: bool, secrets: Collection[str]) -> str:
    if value is ABSENT:
        return ""
    masked = json.dumps(_mask(value, is_secret, secrets), ensure_ascii=False)
    return _shorten(masked.replace(f'"{MASK}"', MASK))


def _mask(value: Any, is_secret: bool, secrets: Collection[str]) -> Any:
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, dict):
        return {
            str(key): _mask(item, is_secret or bool(re.search(_CREDENTIAL_KEY, str(key))), secrets)
            for key, item in value.items()
        }
    if isinstance(value, list):
        flags = [
            "",
            *(item if isinstance(item, str) and item.startswith("-") else "" for item in value),
        ]
        return [
            _mask(item, is_secret or bool(re.search(_CREDENTIAL_KEY, flag)), secrets)
            for item, flag in zip(value, flags, strict=False)
        ]
    if is_secret:
        return MASK
    if isinstance(value, int | float):
        return MASK if len(str(value)) > 3 and str(value) in secrets else value
    return text(str(value), secrets)


def _shorten(line: str) -> str:
    return line if len(line) <= _MAX_SHOWN else line[:_MAX_SHOWN] + "..."
