"""One YAML file of a fleet, with the line of every key."""

from __future__ import annotations

import stat
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from ..host.formats import yaml_parsing
from ..host.formats.trees import ABSENT
from . import typing_slips
from .problems import DeclarationError, Location, Position, Problem

MAX_FILE_BYTES = 4 << 20

_STANDARD_TAG = "tag:yaml.org,2002:"
_TYPED_TAGS = {f"{_STANDARD_TAG}{name}" for name in ("bool", "int", "float")}


class _Loader(yaml_parsing.BoundedComposer, yaml.CSafeLoader):
    def __init__(self, text: str) -> None:
        yaml.CSafeLoader.__init__(self, text)
        yaml_parsing.BoundedComposer.__init__(self)
        # The nodes that are marked `!!str`.
        self.explicit_strings: set[yaml.Node] = set()

    def compose_scalar_node(self, anchor: Any) -> Any:
        is_explicit = getattr(self.peek_event(), "tag", None) == f"{_STANDARD_TAG}str"
        node = super().compose_scalar_node(anchor)
        if is_explicit:
            self.explicit_strings.add(node)
        return node


@dataclass(frozen=True)
class FromEnvironment:
    """`!env NAME`: a secret that is read from the controller's environment when it is needed."""

    variable: str


@dataclass(frozen=True)
class Secret:
    """`!secret NAME`: a value of the fleet's encrypted store."""

    name: str


@dataclass(frozen=True)
class FromCommand:
    """`!command LINE`: a secret that a shell command prints on the controller."""

    command: str


Reference = Secret | FromEnvironment | FromCommand
_REFERENCES: dict[str, type[Reference]] = {
    "!secret": Secret,
    "!env": FromEnvironment,
    "!command": FromCommand,
}


@dataclass
class Document:
    value: dict[str, Any] = field(default_factory=dict)
    positions: dict[Location, Position] = field(default_factory=dict)

    def problem(self, location: Location, message: str) -> Problem:
        """A problem at the nearest key that the files have."""
        location = self._origin(location)
        prefixes = (location[:length] for length in range(len(location), -1, -1))
        position = next(filter(None, map(self.positions.get, prefixes)), None)
        return Problem(position, location, message)

    def is_empty(self, location: Location) -> bool:
        """Whether the key is written with nothing after it, rather than with `null`."""
        position = self.positions.get(self._origin(location))
        return position is not None and position.is_empty_key

    def _origin(self, location: Location) -> Location:
        """Where a profile's key is written: in the profile, or in the defaults."""
        if location[:2] != ("hermes", "profiles"):
            return location
        shared = ("hermes", "profile_defaults", *location[3:])
        return shared if self._missing_keys(shared) < self._missing_keys(location) else location

    def _missing_keys(self, location: Location) -> int:
        value: Any = self.value
        for depth, key in enumerate(location):
            if not isinstance(value, dict | None):
                return 0
            if key not in (value or {}):
                return len(location) - depth
            value = (value or {})[key]
        return 0


def _text(path: Path) -> str:
    """Raises ValueError with what to say of the file."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise ValueError("is not a regular file; move it away")
        if status.st_size > MAX_FILE_BYTES:
            raise ValueError(f"is over the limit of {MAX_FILE_BYTES >> 20} MiB")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ValueError(f"cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ValueError("is not UTF-8 text; save it as UTF-8") from None


def read(directory: Path, name: str) -> Document:
    file = Position(name)
    try:
        text = _text(directory / name)
    except ValueError as error:
        raise DeclarationError.at(file, str(error)) from None
    try:
        loader = _Loader(text)
        node = loader.get_single_node()
        reader = _Reader(loader, name)
        value = reader.value(node, ()) if node else None
    except yaml_parsing.ERRORS as error:
        line, problem = yaml_parsing.locate(error, text)
        verdict = yaml_parsing.verdict(error)
        raise DeclarationError.at(Position(name, line or 0), f"{verdict}: {problem}") from None
    if reader.problems:
        raise DeclarationError(reader.problems)
    if not isinstance(value, dict | None):
        raise DeclarationError.at(file, "must hold a map of keys")
    return Document(value or {}, {(): file, **reader.positions})


def _is_typed(location: Location) -> bool:
    """Whether YAML's types apply. Names, ids and variables stay as written: `007`, `no`, `1.10`."""
    keys = location[2:] if location[:1] == ("hosts",) else location
    if keys[:1] == ("hermes",):
        return _get_config_path(location) is not None
    return keys[:1] != ("groups",)


def _get_config_path(location: Location) -> Location | None:
    """The keys below a profile's `config` or `initial.config`; None for any other location."""
    match location[2:] if location[:1] == ("hosts",) else location:
        case ("hermes", "profiles", _, *keys) | ("hermes", "profile_defaults", *keys):
            match keys:
                case ["config", *path] | ["initial", "config", *path]:
                    return tuple(path)
    return None


def _is_unquoted(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and not node.style


class _Reader:
    def __init__(self, loader: _Loader, name: str) -> None:
        self._loader = loader
        self._name = name
        self.positions: dict[Location, Position] = {}
        self.problems: list[Problem] = []

    def value(self, node: yaml.Node, location: Location) -> Any:
        if not node.tag.startswith(_STANDARD_TAG):
            return self._tagged(node, location)
        if isinstance(node, yaml.MappingNode):
            return self._map(node, location)
        if isinstance(node, yaml.SequenceNode):
            return [self._entry(item, item, (*location, i)) for i, item in enumerate(node.value)]
        if node.tag == f"{_STANDARD_TAG}null":
            return None
        self._check_text(node, location)
        if node not in self._loader.explicit_strings and typing_slips.is_quoted_tag(node.value):
            self._report(node, location, typing_slips.QUOTED_TAG)
        if node.tag not in _TYPED_TAGS or not _is_typed(location):
            return node.value
        if node.tag != f"{_STANDARD_TAG}bool" and (slip := typing_slips.in_number(node.value)):
            self._report(node, location, slip)
            return None
        return self._loader.construct_object(node)

    def _check_text(self, node: yaml.Node, location: Location) -> None:
        if _is_unquoted(node) and (slip := typing_slips.in_text(node.value)):
            self._report(node, location, slip)

    def _check_config_key(self, key: yaml.Node, location: Location) -> None:
        parent = _get_config_path(location)
        if parent and _is_unquoted(key) and typing_slips.is_dotted_path(parent, key.value):
            message = (
                f"{typing_slips.describe_dotted_key(key.value)}, or quote it if it is one name"
            )
            self._report(key, (*location, key.value), message)

    def _entry(self, start: yaml.Node, node: yaml.Node, location: Location) -> Any:
        is_empty = node.tag == f"{_STANDARD_TAG}null" and node.value == ""
        self.positions[location] = replace(self._position(start), is_empty_key=is_empty)
        return self.value(node, location)

    def _map(self, node: yaml.MappingNode, location: Location) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, item in node.value:
            if key.tag == f"{_STANDARD_TAG}merge":
                sources = item.value if isinstance(item, yaml.SequenceNode) else [item]
                for source in sources:
                    if isinstance(source, yaml.MappingNode):
                        merged = {**self._map(source, location), **merged}
                    else:
                        self._report(key, location, "`<<` needs a map")
            elif not isinstance(key, yaml.ScalarNode):
                self._report(key, location, "a key must be plain text; quote values with {{ }}")
            elif key.value in own:
                self._report(key, (*location, key.value), "is given twice; keep one")
            elif node.flow_style and _is_unquoted(key) and ":" in key.value and item.value == "":
                self._report(key, location, "has a key without a value; put a space after its `:`")
            else:
                self._check_text(key, location)
                self._check_config_key(key, location)
                own[key.value] = self._entry(key, item, (*location, key.value))
        return {**merged, **own}

    def _tagged(self, node: yaml.Node, location: Location) -> Any:
        if node.tag == "!absent" and node.value == "":
            return ABSENT
        if node.tag in _REFERENCES and isinstance(node.value, str) and node.value:
            self._check_text(node, location)
            return _REFERENCES[node.tag](node.value)
        # The tag is not repeated: it may be an unquoted password that starts with "!".
        self._report(
            node,
            location,
            "has an unknown tag; use `!secret NAME`, `!env VARIABLE`, `!command LINE` "
            "or `!absent`, or quote it",
        )
        return None

    def _position(self, node: yaml.Node) -> Position:
        return Position(self._name, node.start_mark.line + 1)

    def _report(self, node: yaml.Node, location: Location, message: str) -> None:
        self.problems.append(Problem(self._position(node), location, message))
