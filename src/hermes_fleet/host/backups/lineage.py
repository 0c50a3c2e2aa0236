"""Whether a profile's history, memories and files have gone on, or were lost and begun anew.

Neither a name nor the content tells: a deleted profile is created again under its name, and the
agent rewrites its memories. But a file stays the same to the file system through every edit and
rename.
"""

from __future__ import annotations

import fcntl
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..errors import Refusal
from ..hermes import history

_FS_IOC_GETVERSION = 0x80087601
# What holds each part of a profile.
_PARTS = {
    "directory": "",
    "sessions": "state.db",
    "memories": "memories",
    "skills": "skills",
    "workspace": "workspace",
}


class Holding(NamedTuple):
    part: str
    identity: str | None
    # Ids of sessions, lines of memories, or names of files.
    items: frozenset[str | bytes]


def identity(path: Path) -> str | None:
    """An inode's number is used again at once, but with a new generation. None if unknown."""
    with suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            generation = fcntl.ioctl(descriptor, _FS_IOC_GETVERSION, bytes(8))
            return f"{os.fstat(descriptor).st_ino}.{generation.hex()}" if any(generation) else None
        finally:
            os.close(descriptor)
    return None


def identities(home: Path) -> dict[str, str | None]:
    return {part: identity(home / name) for part, name in _PARTS.items()}


def holdings(home: Path, known: Mapping[str, str | None]) -> list[Holding]:
    """Those that are not empty. `known` has the identities, as `home` may be a copy."""
    found = [
        Holding("sessions", known.get("sessions"), frozenset(_sessions(home / "state.db"))),
        Holding("memories", known.get("memories"), frozenset(_memories(home / "memories"))),
        *(
            Holding(part, known.get(part), frozenset(_files(home, part)))
            for part in ("skills", "workspace")
        ),
    ]
    return [holding for holding in found if holding.items]


def has_gone_on(old: Holding, others: list[Holding]) -> bool:
    if old.identity and any(old.identity == other.identity for other in others):
        return True
    lost = old.items.difference(*(other.items for other in others if other.part == old.part))
    # Without an identity, the loss of a part is taken for an edit.
    return not lost if old.identity else 2 * len(lost) <= len(old.items)


def _sessions(path: Path) -> Iterator[str]:
    # What cannot be read is no copy of anything.
    with suppress(Refusal, OSError):
        yield from history.namespace_of_each(path)


def _memories(directory: Path) -> Iterator[bytes]:
    for path in filter(Path.is_file, directory.rglob("*")):
        with suppress(OSError):
            # Hermes parts its entries by a line with this sign.
            yield from set(path.read_bytes().splitlines()) - {b"", "§".encode()}


def _files(home: Path, part: str) -> Iterator[str]:
    # Two levels tell one tree from another, and a workspace may be huge.
    for pattern in ("*", "*/*"):
        yield from (str(path.relative_to(home)) for path in (home / part).glob(pattern))
