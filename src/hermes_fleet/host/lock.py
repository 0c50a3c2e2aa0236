"""One transaction at a time on a Hermes home."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from . import disk
from .errors import Refusal
from .hermes.layout import OUR_DIRECTORY


@contextmanager
def held(root: Path, holder: str | None) -> Iterator[None]:
    """Holds the lock. Without a holder, it only keeps transactions out, and writes nothing."""
    disk.make_directory(root)
    disk.make_directory(root / OUR_DIRECTORY)
    with open(os.open(root / OUR_DIRECTORY / "lock", os.O_RDWR | os.O_CREAT, 0o600), "r+") as file:
        try:
            fcntl.flock(file, (fcntl.LOCK_EX if holder else fcntl.LOCK_SH) | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Refusal(
                f"{file.read() or 'another run'} is changing this host; wait for it"
            ) from None
        if holder:
            file.truncate()
            file.write(holder)
            file.flush()
            # The home may be a git repository, and undo files and backups hold secrets.
            if not (ignore_file := root / OUR_DIRECTORY / ".gitignore").exists():
                disk.put(ignore_file, b"*\n")
        yield
