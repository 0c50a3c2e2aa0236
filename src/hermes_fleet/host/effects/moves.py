"""Effects that move data. Nothing is copied, so it is always in exactly one place."""

from __future__ import annotations

import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from .. import disk
from ..errors import Failure
from ..hermes.layout import belongs_to_root
from ..view import View
from .effect import Context, Effect, Undo

if TYPE_CHECKING:
    from .preconditions import Preconditions


@dataclass(frozen=True)
class Move(Effect):
    source: Path
    destination: Path

    def preview(self, view: View) -> None:
        view.place(self.destination, view.node(self.source, follow=False))
        view.place(self.source, None)

    def check_preconditions(self, preconditions: Preconditions) -> None:
        preconditions.require_movable(self.source, self.destination)

    def prepare(self, context: Context) -> Undo:
        if os.path.lexists(self.destination):
            raise Failure(f"{self.destination} is in the way of {self.source}")
        return {
            "undo": "move_back",
            "source": str(self.source),
            "destination": str(self.destination),
        }

    def perform(self, context: Context) -> None:
        disk.move(self.source, self.destination)
        _sync(self.source.parent, self.destination.parent)


@dataclass(frozen=True)
class MoveDamaged(Move):
    """Moves one file of a database that SQLite must not open."""

    def check_preconditions(self, preconditions: Preconditions) -> None:
        preconditions.require_replaceable(self.source)
        preconditions.require_writable_directory(self.destination.parent)

    def prepare(self, context: Context) -> Undo:
        return {**super().prepare(context), "undo": "move_damaged_back"}

    def perform(self, context: Context) -> None:
        # Reading the database may have folded its log in.
        with suppress(FileNotFoundError):
            self.source.rename(self.destination)
        _sync(self.source.parent, self.destination.parent)


def move_damaged_back(context: Context, source: str, destination: str) -> None:
    if os.path.lexists(destination):
        if os.path.lexists(source):
            disk.move_into(Path(source), context.undone())
        os.rename(destination, source)
        _sync(Path(source).parent, Path(destination).parent)


def move_back(context: Context, source: str, destination: str) -> None:
    if os.path.lexists(destination):
        _force(context, Path(destination), Path(source))
        _sync(Path(source).parent, Path(destination).parent)


@dataclass(frozen=True)
class MoveProfile(Effect):
    """Moves a profile's entries to another directory, but none that belongs to the root.

    The entries are listed only when they move, so an undo takes newer files along.
    """

    source: Path
    destination: Path
    staying: frozenset[str] = frozenset()

    def preview(self, view: View) -> None:
        for name in view.names(self.source):
            if not stays(name, self.staying):
                Move(self.source / name, self.destination / name).preview(view)

    def check_preconditions(self, preconditions: Preconditions) -> None:
        for name in preconditions.view.names(self.source):
            if not stays(name, self.staying):
                preconditions.require_movable(self.source / name, self.destination / name)

    def prepare(self, context: Context) -> Undo:
        if present := _profile_entries(self.destination, self.staying):
            raise Failure(f"{present[0]} is in the way; something is still writing there")
        return {
            "undo": "move_profile_back",
            "source": str(self.source),
            "destination": str(self.destination),
            "staying": sorted(self.staying),
            "inodes": {
                entry.name: entry.lstat().st_ino
                for entry in _profile_entries(self.source, self.staying)
            },
        }

    def perform(self, context: Context) -> None:
        for entry in _profile_entries(self.source, self.staying):
            disk.move(entry, self.destination / entry.name)
        _sync(self.source, self.destination)


def move_profile_back(
    context: Context, source: str, destination: str, staying: list[str], inodes: dict[str, int]
) -> None:
    for entry in _profile_entries(Path(destination), staying):
        original = Path(source, entry.name)
        if os.path.lexists(original) and original.lstat().st_ino == inodes.get(entry.name):
            # The original never moved, so something else has made this one.
            disk.move_into(entry, context.undone())
        else:
            _force(context, entry, original)
    _sync(Path(source), Path(destination))


def stays(name: str, staying: Collection[str]) -> bool:
    return name in staying or belongs_to_root(name)


def _profile_entries(directory: Path, staying: Collection[str]) -> list[Path]:
    entries = sorted(directory.iterdir())
    return [path for path in entries if not stays(path.name, staying) and not disk.is_sidecar(path)]


def _force(context: Context, source: Path, destination: Path) -> None:
    """Moves, keeping in the transaction's directory whatever has appeared in the way."""
    if os.path.lexists(destination):
        disk.move_into(destination, context.undone())
    disk.move(source, destination)


def _sync(*directories: Path) -> None:
    for directory in directories:
        disk.sync(directory)
