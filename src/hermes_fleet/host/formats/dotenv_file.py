"""`.env` files, which Hermes reads with three parsers that disagree.

Process start uses python-dotenv. The multiplexer and `hermes config` each split lines
themselves. We only write lines that all three read alike.
"""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from dotenv.variables import Variable, parse_variables

from . import dotenv_parsing

NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")

# Hermes puts it all into its environment, and Linux starts no program with much more than this.
MAX_CHARACTERS = 1 << 20

# Hermes cuts a line in two before what looks like one of its variables, unless `export` leads.
LOOKS_LIKE_A_DEFINITION = re.compile(r"_[A-Z0-9]+=")
# Process start drops non-ASCII characters from these.
_ASCII_ONLY = ("_TOKEN", "_SECRET", "_KEY")
# The multiplexer takes these from the process environment, whatever its own parser says.
_PROCESS_WIDE = re.compile(
    r"(TERMINAL|HERMES_KANBAN|HERMES_TELEGRAM)_\w+|HERMES_HOME"
    r"|PATH|HOME|USER|LANG|LC_ALL|TZ|PWD|SHELL|TMPDIR|VIRTUAL_ENV|PYTHONPATH|SSL_CERT_FILE"
)


class Entry(NamedTuple):
    """A definition, comment or unparsable line, with the blank lines before it."""

    statement: dotenv_parsing.Statement
    line: int
    # None unless process start takes it for a definition.
    name: str | None
    # As process start reads it; None where it refers to a variable from outside the file.
    value: str | None

    @property
    def text(self) -> str:
        return self.statement.text

    @property
    def target(self) -> str | None:
        """The variable that it sets or unsets for any of the parsers.

        A malformed statement of several lines has none: other definitions may be caught in it.
        """
        is_one_line = len(dotenv_parsing.split_lines(self.text.strip())) == 1
        return self.name or (self.statement.name if is_one_line else None)


@functools.lru_cache(maxsize=512)
def entries(text: str) -> tuple[Entry, ...]:
    """Raises ValueError for a file that is over the limit."""
    _require_within_limit(size := len(text))
    found: list[Entry] = []
    known: dict[str, str | None] = {}
    line = 1
    for statement in dotenv_parsing.parse_statements(text):
        source, name, value = statement.text, None, None
        if statement.name and statement.value is not None:
            name = statement.name
            if (parts := _expand(statement.value, known)) is not None:
                _require_within_limit(size := size + sum(map(len, parts)) - len(statement.value))
                value = "".join(parts)
            known[name] = value
            if value and name.endswith(_ASCII_ONLY):
                value = value.encode("ascii", "ignore").decode()
        blank_lines = source[: len(source) - len(source.lstrip())].count("\n")
        found.append(Entry(statement, line + blank_lines, name, value))
        line += source.count("\n")
    return tuple(found)


def _expand(value: str, known: Mapping[str, str | None]) -> list[str] | None:
    atoms = list(parse_variables(value))
    if any(isinstance(atom, Variable) and known.get(atom.name) is None for atom in atoms):
        return None
    return [atom.resolve(known) for atom in atoms]


def _require_within_limit(size: int) -> None:
    if size > MAX_CHARACTERS:
        raise ValueError(f"is over the limit of {MAX_CHARACTERS >> 20} MiB, with ${{...}} expanded")


@functools.lru_cache(maxsize=512)
def values(text: str) -> dict[str, str]:
    """Each variable's value at process start. One that refers outside the file stays as written."""
    return {
        entry.name: _split(entry.text).get(entry.name, "") if entry.value is None else entry.value
        for entry in entries(text)
        if entry.name
    }


def list_definitions(text: str) -> list[tuple[str, str]]:
    """Every name and value that any parser finds, also in overridden and commented-out lines."""
    definitions = [(entry.name, entry.value) for entry in entries(text) if entry.name]
    for line in text.splitlines():
        definitions += _split(line).items()
        if line.lstrip().startswith("#"):
            commented = _split(line.lstrip("# \t")).items()
            # Hermes' template has example settings in comments, which are no secrets.
            definitions += [pair for pair in commented if pair[0].endswith(_ASCII_ONLY)]
    return [(name, value) for name, value in definitions if value]


def _split(text: str, unescape: bool = False) -> dict[str, str]:
    """The multiplexer's reading or, with `unescape`, that of `hermes config`."""
    found = {}
    for line in text.splitlines():
        if match := re.fullmatch(rf"(?:export +)?({NAME.pattern})\s*=\s*(.*)", line.strip()):
            name, value = match.groups()
            if quoted := re.fullmatch(r"""(['"])(.*)\1""", value):
                value = quoted[2]
                if unescape and quoted[1] == '"':
                    value = re.sub(r'\\(["\\])', r"\1", value)
            found[name] = value
    return found


def definition(name: str, value: str) -> str | None:
    """A line that every parser reads as this value, if there is one."""
    spellings = [f"'{value}'", f'"{value}"']
    spellings.insert(0 if re.fullmatch(r"[\w@%+=:,./-]*", value) else 2, value)
    start = "export " if LOOKS_LIKE_A_DEFINITION.search(value) else ""
    for spelling in spellings:
        line = f"{start}{name}={spelling}"
        if len(line) > MAX_CHARACTERS:
            continue
        readings = (
            # A quote in a later line must not extend the value.
            {entry.name: entry.value for entry in entries(line + "\n#'\"") if entry.name},
            _split(line),
            _split(line, unescape=True),
        )
        if "\0" not in line and all(reading == {name: value} for reading in readings):
            return line
    return None


def misread(text: str) -> dict[str, Entry]:
    """The variables to which the multiplexer gives another value than process start does."""
    defined = {entry.name: entry for entry in entries(text) if entry.name}
    found = {}
    for entry in entries(text):
        reading = _split(entry.text)
        if entry.name is None:
            found.update(dict.fromkeys(reading, entry))
        elif defined[entry.name] is entry and reading.get(entry.name, entry.value) != entry.value:
            found[entry.name] = entry
    return {name: entry for name, entry in found.items() if not _PROCESS_WIDE.fullmatch(name)}


def differs(text: str, name: str, value: str | None) -> bool:
    """Whether the file lacks exactly one definition with this value, or, for None, has any."""
    found = [entry.value for entry in entries(text) if entry.statement.name == name == entry.target]
    return found != [value] if value is not None else bool(found) or name in _split_file(text)


@functools.lru_cache(maxsize=512)
def _split_file(text: str) -> dict[str, str]:
    return _split(text)


def list_references(text: str) -> list[tuple[str, str]]:
    """Each variable that uses `${...}`, with the name that it refers to."""
    return [
        (entry.name, atom.name)
        for entry in entries(text)
        if entry.name
        for atom in parse_variables(entry.statement.value or "")
        if isinstance(atom, Variable)
    ]


def edit(text: str, changes: Mapping[str, str | None]) -> str:
    """The text with each variable defined once, or removed. All other lines and comments stay."""
    newline = line_ending[0] if (line_ending := re.search(r"\r\n?|\n", text)) else "\n"
    unwritten = {}
    for name, value in changes.items():
        if value is not None:
            if (line := definition(name, value)) is None:
                raise ValueError(f"cannot hold {name} in a way that all of Hermes reads alike")
            unwritten[name] = line
    parts = []
    for entry in entries(text):
        if (target := entry.target) is None or target not in changes:
            parts.append(entry.text)
            continue
        lines = dotenv_parsing.split_lines(entry.text)
        parts += itertools.takewhile(str.isspace, lines)
        line = unwritten.pop(target, "")
        # A shell script may source the file.
        if line and entry.text.split()[0] == "export" and not line.startswith("export "):
            line = f"export {line}"
        # On the same line, the multiplexer would take the comment for part of the value.
        parts += [part + newline for part in (entry.statement.comment, line) if part]
    edited = "".join(parts)
    if edited and not edited.endswith(("\n", "\r")):
        edited += newline
    edited += "".join(line + newline for line in unwritten.values())
    if _get_other_values(edited, changes) != _get_other_values(text, changes) or any(
        differs(edited, name, value) or _split_file(edited).get(name) != value
        for name, value in changes.items()
    ):
        names = ", ".join(changes)
        raise ValueError(f"cannot have {names} changed: one of its quotes is never closed")
    return edited


def _get_other_values(text: str, changed_names: Collection[str]) -> dict[str, str | None]:
    return {
        entry.name: entry.statement.value
        for entry in entries(text)
        if entry.name and entry.name not in changed_names
    }
