"""Naming a few of many things in a message."""

from __future__ import annotations

from collections.abc import Sequence


def some_of(names: Sequence[str], unnamed: int = 0, most: int = 8) -> str:
    rest = len(names[most:]) + unnamed
    return ", ".join(names[:most]) + (f" and {rest} more" if rest else "")
