"""The journal: how to undo each effect, on disk before the effect happens.

The format is described in docs/formats.md.
"""

from __future__ import annotations

import io
import itertools
import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from . import disk, runs
from .effects import (
    databases,
    files,
    moves,
    rekeying,
    restoring,
    rows,
    schemas,
    services,
    transport,
    upgrades,
)
from .effects.effect import Context, Effect
from .errors import Failure, NotPerformedError, NotResumed, Refusal
from .hermes.layout import OUR_DIRECTORY, UNFINISHED
from .hermes.supervision import Service
from .system.systemd import Systemd

FORMAT = 2
# Version 2 only added entries and keys.
_READABLE_FORMATS = (1, 2)
_RESERVE_BYTES = 4 << 20
# From here on, syncing a file system twice is quicker than syncing each file five times.
_MANY_FILES = 32

_UNDO: dict[str, Callable[..., None]] = {
    "restore": files.restore,
    "set_mode": files.set_mode,
    "withdraw_directory": files.withdraw_directory,
    "withdraw_entries": files.withdraw_entries,
    "move_back": moves.move_back,
    "move_profile_back": moves.move_profile_back,
    "restore_cells": databases.restore_cells,
    "restore_rows": rows.restore_rows,
    "rekey_back": rekeying.rekey_back,
    "transport_back": transport.transport_back,
    "withdraw_database": schemas.withdraw_database,
    "remake_directory": files.remake_directory,
    "move_damaged_back": moves.move_damaged_back,
    "withdraw_paths": restoring.withdraw_paths,
    "withdraw_sessions": restoring.withdraw_sessions,
    "return_database": upgrades.return_database,
    "leave": upgrades.leave,
    "disable_system_unit": services.disable_system_unit,
    "disable_linger": services.disable_linger,
    "enable_system_unit": services.enable_system_unit,
    "switch_timer": services.switch_timer,
    "resume_gateways": services.resume_gateways,
    "stop_gateways": services.stop_gateways,
}


class Journal:
    def __init__(self, root: Path, directory: Path) -> None:
        self._root = root
        self.directory = directory
        self._file = directory / "journal.jsonl"
        content = self._file.read_bytes() if self._file.exists() else b""
        # A last line that was cut short describes an effect that never began.
        self._length = content.rfind(b"\n") + 1
        self._entries = list(map(runs.parse_object, content[: self._length].splitlines()))

    @classmethod
    def begin(cls, root: Path, run: str, **header: Any) -> Journal:
        directory = disk.free_name(root / OUR_DIRECTORY / "transactions" / run)
        disk.make_directory(directory.parent)
        disk.make_directory(directory)
        disk.put(directory / "journal.jsonl", b"")
        # Room for the undo, should the disk fill up. Random, so that no file system compresses it.
        disk.put(directory / "reserve", os.urandom(_RESERVE_BYTES))
        journal = cls(root, directory)
        journal._append({"format": FORMAT, "run": run, **header})
        disk.put(root / UNFINISHED, f"transactions/{directory.name}")
        return journal

    @classmethod
    def unfinished(cls, root: Path) -> Journal | None:
        link = root / UNFINISHED
        return cls.stored(root, link.resolve()) if link.is_symlink() else None

    @classmethod
    def stored(cls, root: Path, directory: Path) -> Journal:
        journal = cls(root, directory)
        if not (journal._entries and all(journal._entries)):
            raise journal.describe_damage()
        if journal.header.get("format") not in _READABLE_FORMATS:
            raise Refusal(f"{journal._file} has an unknown format; upgrade hermes-fleet")
        return journal

    def describe_damage(self) -> Refusal:
        link = self._root / UNFINISHED
        if link.resolve() == self.directory.resolve():
            advice = f"repair it, or check the home by hand and remove {link}"
        else:
            advice = "restore a later backup, or any backup with --profile"
        return Refusal(f"{self._file} is damaged, so its run cannot be undone; {advice}")

    @property
    def header(self) -> dict[str, Any]:
        return dict(self._entries[0])

    @property
    def is_past_undoing(self) -> bool:
        """Whether the changes were complete and checked, and no undo had begun."""
        marks = {entry.get("mark") for entry in self._entries}
        return "changed" in marks and "undoing" not in marks

    @property
    def units(self) -> list[Service]:
        """The units that the transaction stopped or started."""
        return [Service(**found) for entry in self._entries for found in entry.get("services", ())]

    @property
    def effects(self) -> list[tuple[int, dict[str, Any]]]:
        """Each effect's number, and how to undo it."""
        return [(number, entry) for number, entry in enumerate(self._entries) if "undo" in entry]

    def kept(self, number: int) -> Path:
        return self.directory / f"{number:04}"

    @property
    def starts(self) -> list[Service]:
        """The units that were to start once the changes were complete."""
        return [Service(**found) for entry in self._entries for found in entry.get("starts", ())]

    def note(self, **facts: Any) -> None:
        self._append(facts)

    def mark(self, name: str) -> None:
        self._append({"mark": name})

    def perform(self, effect: Effect, systemd: Systemd) -> None:
        number = len(self._entries)
        context = self._context(number, systemd)
        self._append(effect.prepare(context))
        try:
            effect.perform(context)
        except NotPerformedError:
            self._append({"undone": number})
            raise

    def perform_all(self, effects: Sequence[Effect], systemd: Systemd) -> None:
        for _, found in itertools.groupby(effects, lambda effect: effect.lone_path is None):
            run = list(found)
            by_path = {path: effect for effect in run if (path := effect.lone_path)}
            if len(by_path) == len(run) >= _MANY_FILES:
                self._perform_together(by_path, systemd)
            else:
                for effect in run:
                    self.perform(effect, systemd)

    def _perform_together(self, by_path: dict[Path, Effect], systemd: Systemd) -> None:
        """None replaces anything, so whatever a crash leaves of them can be undone."""
        contexts = {p: self._context(n, systemd) for n, p in enumerate(by_path, len(self._entries))}
        with disk.synced_at_the_end([self.directory]):
            entries = [effect.prepare(contexts[path]) for path, effect in by_path.items()]
        self._append(*entries)
        with disk.synced_at_the_end({path.parent for path in by_path}):
            for path, effect in by_path.items():
                if effect.lone_path is None:
                    raise Failure(f"{path} was changed by someone else just now; apply again")
                effect.perform(contexts[path])

    def undo(self, systemd: Systemd) -> list[str]:
        """Undoes the effects, newest first, and says which gateways did not come back.

        It can be cut short and run again.
        """
        problems = []
        disk.put(self.directory / "reserve", None)
        self.mark("undoing")
        for number, entry in self.list_pending_undos():
            problems += self.undo_effect(number, entry, systemd)
        return problems

    def list_pending_undos(self) -> list[tuple[int, dict[str, Any]]]:
        """The effects that are not undone yet, newest first."""
        undone = {entry.get("undone") for entry in self._entries}
        return [effect for effect in reversed(self.effects) if effect[0] not in undone]

    def undo_effect(self, number: int, entry: dict[str, Any], systemd: Systemd) -> list[str]:
        problems = []
        arguments = {key: value for key, value in entry.items() if key != "undo"}
        try:
            _UNDO[entry["undo"]](self._context(number, systemd), **arguments)
        except NotResumed as problem:
            problems.append(str(problem))
        self._append({"undone": number})
        return problems

    def finish(self, receipt: dict[str, Any]) -> None:
        """A function in the receipt stands for its result."""
        disk.put(self.directory / "reserve", None)
        # It lists every session, and `json.dumps` would hold all its pieces at once.
        content = io.BytesIO()
        encoder = json.JSONEncoder(indent=2, default=lambda describe: describe())
        pieces = encoder.iterencode({**self.header, **receipt})
        content.writelines(map(str.encode, itertools.chain(pieces, "\n")))
        disk.put(self.directory / "receipt.json", content.getvalue())
        disk.put(self._root / UNFINISHED, None)

    def _context(self, number: int, systemd: Systemd) -> Context:
        return Context(self._root, self.kept(number), systemd)

    def _append(self, *entries: dict[str, Any]) -> None:
        with self._file.open("r+b") as file:
            file.truncate(self._length)
            file.seek(self._length)
            file.writelines(json.dumps(entry).encode() + b"\n" for entry in entries)
            file.flush()
            os.fsync(file.fileno())
            self._length = file.tell()
        self._entries += entries
