"""Merging `all`, a host's groups and the host itself. Maps merge and lists replace."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..host.formats.trees import same
from .document import Document
from .problems import Location, Problem


def merge(*layers: Document) -> Document:
    merged = Document()
    for layer in layers:
        merged.value = merge_values(merged.value, layer.value)
        merged.positions.update(layer.positions)
    return merged


def merge_values(under: Any, over: Any) -> Any:
    if not isinstance(under, dict) or not isinstance(over, dict | None):
        return over
    # A key with nothing under it, as in `coder:`, adds nothing to a map.
    return {
        **under,
        **{key: merge_values(under.get(key), value) for key, value in (over or {}).items()},
    }


def disagreements(host: str, first: Document, second: Document) -> Iterator[Problem]:
    """Where two groups of one host differ. Neither comes first, so neither may win."""
    for location in _differences(first.value, second.value, ()):
        yield second.problem(
            location,
            f"disagrees with {first.positions[location]}, and {host} is in both groups; "
            "make them agree, or set it in one only",
        )


def _differences(first: Any, second: Any, location: Location) -> Iterator[Location]:
    if isinstance(first, dict) and isinstance(second, dict):
        for key in first.keys() & second.keys():
            yield from _differences(first[key], second[key], (*location, key))
    elif not same(first, second) and {type(first), type(second)} != {dict, type(None)}:
        yield location
