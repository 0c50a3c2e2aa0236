"""Copying files and live databases into a backup."""

from __future__ import annotations

import hashlib
import itertools
import os
import re
import sqlite3
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path

from .. import disk
from ..errors import Failure, Refusal
from ..hermes import database, soundness
from . import bulk, contents
from .contents import Found
from .store import Entry

_ATTEMPTS = 3
# By their path within a profile. Hermes locks them only for moments, unlike a browser.
_HERMES_DATABASES = re.compile(
    r"(state|projects|kanban|response_store|memory_store|verification_evidence"
    r"|cron/executions|kanban/boards/[^/]+/kanban)\.db"
)
_HERMES_LOCK_SECONDS, _OTHER_LOCK_SECONDS = 30, 0.5
_LOCKED, _CHANGING = "another program keeps it locked", "it keeps changing"


class Copier:
    def __init__(self, files: Path) -> None:
        self._files = files
        # The databases of which there is only a plain copy, each with the reason.
        self.plain: dict[str, str] = {}

    def copy(self, found: Found) -> list[Entry]:
        """The entries as they are stored; none if the file has gone meanwhile."""
        if found.entry.kind != "file":
            return [found.entry]
        with suppress(FileNotFoundError):
            blocks = disk.blocks(found.source)
            first = next(blocks, b"")
            is_history = first and _within(found) == "state.db"
            if not (first.startswith(disk.SQLITE_HEADER) or is_history):
                return [self._write(found.entry, itertools.chain([first], blocks))]
            # Closing a file drops the locks that SQLite has on it, so that comes first.
            blocks.close()
            return self._database(found)
        return []

    def _write(self, entry: Entry, blocks: Iterable[bytes]) -> Entry:
        digest = hashlib.sha256()
        with open(_created(f"{self._files}/{entry.path}"), "wb", buffering=1 << 13) as file:
            for block in blocks:
                digest.update(block)
                file.write(block)
        return entry._replace(sha256=digest.hexdigest())

    def _database(self, found: Found) -> list[Entry]:
        target = self._files / found.entry.path
        is_hermes = _HERMES_DATABASES.fullmatch(_within(found))
        patience = _HERMES_LOCK_SECONDS if is_hermes else _OTHER_LOCK_SECONDS
        if (problem := _copy_database(Path(found.source), target, patience)) is None:
            return [found.entry._replace(kind="database", sha256=disk.digest(target))]
        if is_hermes and problem in (_LOCKED, _CHANGING):
            raise Failure(f"{found.source} cannot be backed up: {problem}; try again later")
        # The history must be whole. Of any other database, a plain copy is better than none.
        if _within(found) == "state.db":
            raise Failure(f"{found.source} cannot be backed up: {problem}")
        self.plain[found.source] = problem
        entries = [self._write(found.entry, disk.blocks(found.source))]
        for log in contents.sidecars(found):
            with suppress(FileNotFoundError):
                entries.append(self._write(log.entry, disk.blocks(log.source)))
        return entries


def _within(found: Found) -> str:
    return contents.within_profile(found.entry.parts[1:])


def _created(path: Path | str) -> int:
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)


def _copy_database(source: Path, target: Path, patience: float) -> str | None:
    """One consistent state, with the rows that are still in the log. Says what is wrong, if any."""
    for _ in range(_ATTEMPTS):
        os.close(_created(target))
        was_idle, before = not Path(f"{source.resolve()}-wal").exists(), source.stat().st_mtime_ns
        try:
            with database.reading(source) as original, closing(sqlite3.connect(target)) as copied:
                # `backup` would wait for its lock for ever, so we take that first.
                original.execute(f"PRAGMA busy_timeout = {int(patience * 1000)}")
                original.execute("BEGIN")
                original.execute("PRAGMA schema_version").fetchall()
                copied.execute("PRAGMA synchronous = OFF")
                original.backup(copied)
                original.rollback()
                copied.execute("PRAGMA journal_mode = DELETE")
                # An idle database is read without locks, so a writer may have come in between.
                if was_idle and source.stat().st_mtime_ns != before:
                    continue
                with bulk.meanwhile(disk.sync, target):
                    table = soundness.damage(copied)
        except database.LockedError:
            return _LOCKED
        except Refusal as refusal:
            problem = str(refusal).removeprefix(f"{source.resolve()} ").partition(";")[0]
            return f"it {problem}"
        return table and f"it fails its integrity check in {table}"
    return _CHANGING
