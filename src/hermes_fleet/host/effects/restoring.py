"""Effects that bring back from a backup what a host lacks. They overwrite nothing."""

from __future__ import annotations

import json
import os
import shutil
import sqlite3
import stat
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from .. import disk
from ..errors import Failure
from ..hermes import history, sizes
from ..view import Node, View
from . import parcels
from .effect import Context, Effect, Undo
from .preconditions import Preconditions


class Item(NamedTuple):
    path: Path
    # The backup's file, or the target of a link. A directory has neither.
    source: str | None
    target: str | None
    mode: int
    modified_ns: int


@dataclass(frozen=True)
class CopyBack(Effect):
    # Each directory comes before what it holds.
    items: Sequence[Item] = field(repr=False)

    def preview(self, view: View) -> None:
        made: dict[Path, Node] = {}
        for path, source, target, mode, _ in self.items:
            kind = stat.S_IFLNK if target else stat.S_IFREG if source else stat.S_IFDIR
            node = Node(kind | mode, origin=source, target=target)
            if parent := made.get(path.parent):
                parent.children[path.name] = node
            else:
                view.place(path, node)
            if node.is_directory:
                made[path] = node

    def _tops(self) -> list[Path]:
        made = {item.path for item in self.items if not (item.source or item.target)}
        return [item.path for item in self.items if item.path.parent not in made]

    def check_preconditions(self, preconditions: Preconditions) -> None:
        for directory in {top.parent for top in self._tops()}:
            preconditions.require_writable_directory(directory, may_chmod=True)
        for item in self.items:
            preconditions.require_space(
                item.path, os.path.getsize(item.source) if item.source else 0
            )

    def prepare(self, context: Context) -> Undo:
        tops = self._tops()
        if present := next(filter(os.path.lexists, tops), None):
            raise Failure(f"{present} was created by someone else just now; roll back again")
        disk.put(context.keep, json.dumps(list(map(str, tops))).encode())
        return {"undo": "withdraw_paths", "read_only": disk.read_only(top.parent for top in tops)}

    def perform(self, context: Context) -> None:
        with disk.opened(disk.read_only(top.parent for top in self._tops())):
            for path, source, target, _, _ in self.items:
                if target:
                    path.symlink_to(target)
                elif source:
                    _copy(source, path)
                else:
                    path.mkdir(0o700)
        # Last, and from the inside out: a directory may be read-only.
        for path, _, target, mode, modified_ns in reversed(self.items):
            if not target:
                path.chmod(mode)
                os.utime(path, ns=(modified_ns, modified_ns))
        disk.sync_file_system(context.root)


def _copy(source: str, path: Path) -> None:
    created = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    with open(created, "wb") as file, open(source, "rb", buffering=0) as original:
        shutil.copyfileobj(original, file)


def withdraw_paths(context: Context, read_only: dict[str, int]) -> None:
    with disk.opened(read_only):
        for number, path in enumerate(map(Path, json.loads(context.keep.read_bytes()))):
            if os.path.lexists(path):
                kept = disk.free_name(context.keep.with_suffix(".undone") / str(number))
                disk.make_directory(kept.parent)
                if path.is_relative_to(context.root):
                    disk.move_into(path, kept)
                else:
                    _move_from_afar(path, kept)


def _move_from_afar(path: Path, kept: Path) -> None:
    """From another file system, it is copied and then removed entry by entry."""
    if not path.is_symlink():
        for directory, _, _ in os.walk(path):
            os.chmod(directory, 0o700)
    shutil.move(path, kept)


@dataclass(frozen=True)
class RecoverSessions(Effect):
    backup: Path
    path: Path
    sessions: Sequence[str] = field(repr=False)

    def check_preconditions(self, preconditions: Preconditions) -> None:
        preconditions.require_writable_database(self.path)
        condition = "id IN (SELECT value FROM json_each(?))"
        byte_count = sizes.estimate_sessions(
            self.backup, condition, json.dumps(list(self.sessions))
        )
        parcels.require_space(preconditions, self.path, byte_count)

    def prepare(self, context: Context) -> Undo:
        disk.put(context.keep, b"")
        parcel = context.keep.with_suffix(".sent")
        parcels.pack(self.backup, parcel, partial(_choose, self.sessions), saved=context.keep)
        return {"undo": "withdraw_sessions", "path": str(self.path)}

    def perform(self, context: Context) -> None:
        parcels.deliver(self.path, context.keep.with_suffix(".sent"), self.backup)
        counts = [history.message_counts(path, self.sessions) for path in (self.backup, self.path)]
        if counts[0] != counts[1]:
            raise Failure(f"the sessions from the backup are not all in {self.path}")


def withdraw_sessions(context: Context, path: str) -> None:
    """A session that has gone on since stays."""
    recovered = history.message_counts(context.keep.with_suffix(".sent"))
    present = history.message_counts(Path(path), recovered)
    same = [session for session, count in present.items() if count == recovered[session]]
    parcel = disk.free_name(context.keep.with_suffix(".back"))
    parcels.take(Path(path), parcel, partial(_choose, same), saved=context.keep)


def _choose(sessions: Sequence[str], connection: sqlite3.Connection) -> None:
    connection.executemany("INSERT INTO temp.sessions_taken VALUES (?)", zip(sessions))
