"""Reading JSON as Hermes does, within limits."""

from __future__ import annotations

import json
import unicodedata
from typing import Any

from .trees import MAX_DEPTH, MAX_VALUES, TOO_DEEP

_STRANGERS = {
    "`": "it has a Markdown code fence",
    "'": "JSON has only double quotes",
    **dict.fromkeys("/#", "JSON has no comments"),
}


def parse(text: str) -> Any:
    """None for a blank file. Raises ValueError with a message that does not quote the file."""
    try:
        # Hermes, too, accepts control characters in strings.
        tree = json.loads(text, strict=False) if text.strip() else None
    except json.JSONDecodeError as error:
        raise ValueError(f"is not valid JSON (line {error.lineno}: {_cause(error)})") from None
    except RecursionError:
        raise ValueError(f"is {TOO_DEEP}") from None
    _require_within_limits(tree)
    return tree


def _cause(error: json.JSONDecodeError) -> str:
    """The parser says only what it expected."""
    found = error.doc[error.pos : error.pos + 1]
    if found in ("]", "}") and error.doc[: error.pos].rstrip().endswith(","):
        return "a comma follows the last item"
    if not found.isascii():
        return f"{error.msg}, found a {unicodedata.name(found, 'control character').lower()}"
    return _STRANGERS.get(found, error.msg)


def _require_within_limits(tree: Any) -> None:
    level, count = [tree], 1
    for _ in range(MAX_DEPTH):
        if not (branches := [value for value in level if isinstance(value, (dict, list))]):
            return
        if (count := count + sum(map(len, branches))) > MAX_VALUES:
            raise ValueError(f"has more than {MAX_VALUES} values")
        level = [v for b in branches for v in (b.values() if isinstance(b, dict) else b)]
    if level:
        raise ValueError(f"is {TOO_DEEP}")
