"""Parsing `.env` as Hermes does at process start.

Hermes trims each line, and then calls python-dotenv 1.2.2, which it pins. Later versions of that
library read `NAME= # text` and a backslash before a quote differently, so the controller's version
cannot stand in for it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_UP_TO_VALUE = re.compile(
    r"\s*(?:export[^\S\n]+)?"
    r"(?:(?:'(?P<quoted>[^']+)'|(?P<bare>[^=#\s'][^=#\s]*))[^\S\n]*(?P<equals>=[^\S\n]*)?)?"
)
_INLINE_COMMENT = re.compile(r"\s#")
_CLOSING_QUOTES = {quote: re.compile(rf"(?<!\\){quote}") for quote in "'\""}
_ESCAPES = {"'": re.compile(r"\\([\\'])"), '"': re.compile(r"""\\([\\'"abfnrtv])""")}
_CONTROL_CHARACTERS = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))


class Statement(NamedTuple):
    # As the file has it, with the blank lines before it.
    text: str
    name: str | None
    # Before `${...}` is expanded. None for a comment, a name without `=`, or a syntax error.
    value: str | None
    # What follows the value on its last line.
    comment: str


def split_lines(text: str) -> list[str]:
    """With their line endings. Unlike `str.splitlines`, it splits only at CR and LF."""
    return _LINE.findall(text)


def parse_statements(text: str) -> Iterator[Statement]:
    lines = split_lines(text)
    trimmed = "".join(map(_trim_line, lines))
    position = line_index = 0
    while position < len(trimmed):
        start = _UP_TO_VALUE.match(trimmed, position)
        assert start, "every part of the pattern is optional"
        value, value_end = None, start.end()
        if start["equals"]:
            value, value_end = _parse_value(trimmed, value_end)
        end = trimmed.find("\n", value_end) + 1 or len(trimmed)
        comment = trimmed[value_end:end].strip()
        if comment[:1] not in "#":
            value, comment = None, ""
        line_count = trimmed.count("\n", position, end)
        source = "".join(lines[line_index : line_index + line_count])
        yield Statement(source, start["quoted"] or start["bare"], value, comment)
        position, line_index = end, line_index + line_count


def _trim_line(line: str) -> str:
    line = line.replace("\0", "").rstrip("\r\n")
    return (line if line.lstrip()[:1] in "#" else line.strip()) + "\n"


def _parse_value(text: str, start: int) -> tuple[str | None, int]:
    """The value at index `start`, or None if its quote is never closed, and the index after it."""
    if (quote := text[start]) not in _CLOSING_QUOTES:
        end = text.index("\n", start)
        comment = _INLINE_COMMENT.search(text, start, end)
        end = comment.start() if comment else end
        return text[start:end].rstrip(), end
    closing = _CLOSING_QUOTES[quote].search(text, start + 1)
    # If all further quotes are escaped, the last one closes the value.
    end = closing.start() if closing else text.rfind(quote, start + 1)
    if end < 0:
        return None, start
    value = text[start + 1 : end]
    return _ESCAPES[quote].sub(lambda m: _CONTROL_CHARACTERS.get(m[1], m[1]), value), end + 1
