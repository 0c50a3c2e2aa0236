"""Naming the keys that a rollback changes, in a file that anybody may have edited."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from ..formats import merging
from ..formats.trees import KeyPath
from ..listing import some_of
from ..planning import redaction

_VARIABLE = re.compile(r"[A-Z][A-Z0-9_]*")


def shown(kind: str, paths: Sequence[KeyPath], versions: Iterable[bytes | None]) -> str:
    """Empty if none can be named."""
    names = [".".join(keys) for keys in paths if keys]
    safe = [name for name in names if redaction.text(name, ()) == name]
    if kind == ".env":
        # A line of a pasted key reads as a name, with the rest of its padding as the value.
        defined = (merging.keyed(kind, version).items() for version in versions)
        real = {name for found in defined for name, value in found if value.strip("=")}
        safe = [name for name in safe if name in real and _VARIABLE.fullmatch(name)]
    return some_of(safe, unnamed=len(names) - len(safe)) if safe else ""
