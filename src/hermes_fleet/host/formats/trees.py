"""Nested maps and lists, as YAML and JSON files hold them."""

from __future__ import annotations

import copy
import enum
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

MAX_DEPTH = 64
MAX_VALUES = 500_000
TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"
_CONSTANTS = ("True", "False", "None", "inf", "nan")

KeyPath = tuple[str, ...]
Changes = Mapping[KeyPath, Any]


class Absence(enum.Enum):
    ABSENT = "absent"


ABSENT = Absence.ABSENT


def spelling(mapping: Mapping[Any, Any], key: str) -> Any:
    """The key as this map has it: YAML reads an unquoted id as a number."""
    # A word is spelled otherwise only as a constant.
    if key in mapping or (key.isidentifier() and key not in _CONSTANTS):
        return key
    return next((found for found in mapping if str(found) == key), key)


def lookup(tree: Any, path: KeyPath) -> Any:
    for key in path:
        if not isinstance(tree, dict):
            return ABSENT
        tree = tree.get(spelling(tree, key), ABSENT)
    return tree


def section(tree: Any, *path: str) -> dict[Any, Any]:
    found = lookup(tree, path)
    return found if isinstance(found, dict) else {}


def same(left: Any, right: Any) -> bool:
    """Equality in which true is not 1, and NaN is itself."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same(left[key], right[key]) for key in left)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(same, left, right))
    if isinstance(left, bool) != isinstance(right, bool):
        return False
    return bool(left == right or (left != left and right != right))


def pending(tree: Any, changes: Changes) -> dict[KeyPath, Any]:
    """The changes that the tree does not have yet."""
    return {path: value for path, value in changes.items() if not same(lookup(tree, path), value)}


def changed(tree: dict[Any, Any], changes: Changes) -> dict[Any, Any]:
    """A copy with the changes made. Maps that a YAML alias shared are no longer shared."""
    result = copy.copy(tree)
    for path, value in changes.items():
        parent = result
        for key in path[:-1]:
            found = spelling(parent, key)
            parent[found] = copy.copy(section(parent, key))
            parent = parent[found]
        if value is ABSENT:
            del parent[spelling(parent, path[-1])]
        else:
            parent[spelling(parent, path[-1])] = value
    return result


def as_json(value: Any) -> bytes:
    text = json.dumps(value, indent=2, ensure_ascii=False) + "\n"
    return text.encode(errors="backslashreplace")


def leaves(tree: Mapping[Any, Any], above: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """Every value that is not a map, with its path. A list is one value."""
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from leaves(value, (*above, str(key)))
        else:
            yield (*above, str(key)), value


def overlap(keys: Sequence[str], others: Sequence[str]) -> bool:
    """Whether one of the two keys lies at or under the other."""
    return all(key == other for key, other in zip(keys, others, strict=False))
