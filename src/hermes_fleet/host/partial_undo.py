"""After an undo has failed: undoing what is independent of it, and starting intact gateways.

The journal stays unfinished, so the next run stops these gateways and retries the rest.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from .effects import services
from .effects.effect import Context
from .errors import Refusal, explain
from .hermes.layout import OUR_DIRECTORY
from .hermes.supervision import Service
from .journal import Journal
from .planner import Host
from .planning import settings

Entry = dict[str, Any]

# The undo functions that touch no file of a home. `stop_gateways` is not among them: while a new
# gateway runs, nothing may be undone.
_SERVICE_UNDOS = frozenset(
    """resume_gateways disable_linger enable_system_unit disable_system_unit switch_timer
    leave""".split()
)
# Those that leave each file whole and in its profile. Any other moves data or edits a database.
_FILE_UNDOS = frozenset({"restore", "set_mode", "withdraw_directory", "remake_directory"})
# These decide in which database, and under which key, a gateway looks for a chat.
_SETTINGS_FILES = ("config.yaml", ".env")


def recover_intact_gateways(host: Host, journal: Journal, undo_error: Exception) -> list[str]:
    """Returns the report's errors."""
    stopped = [
        Service(**service)
        for _, entry in journal.effects
        if entry["undo"] == "resume_gateways"
        for service in entry["services"]
    ]
    remainder = _Remainder(host, journal)
    for number, entry in journal.list_pending_undos():
        if entry["undo"] == "resume_gateways":
            continue
        # If not even the start of the undo is in the journal, recovery keeps the changes.
        if not (journal.is_past_undoing or remainder.blocks(entry, stopped)):
            with suppress(Exception):
                journal.undo_effect(number, entry, host.systemd)
                continue
        remainder.entries.append(entry)
    errors = [f"undoing it failed too: {explain(undo_error)}. The next apply goes on undoing it"]
    context = Context(host.root, journal.directory, host.systemd)
    for service in services.in_starting_order(stopped):
        if not remainder.is_intact(service):
            errors.append(f"{service.unit} stays stopped, as its data is only partly restored")
            continue
        try:
            services.resume_gateways(context, [service._asdict()], host.request["start_timeout"])
            errors.append(f"{service.unit} runs again, as its data is intact")
        except Exception as error:
            errors.append(explain(error).removeprefix("the old state is back, but "))
    return errors


class _Remainder:
    """The journal entries that could not be undone."""

    def __init__(self, host: Host, journal: Journal) -> None:
        self._host = host
        self._changes_data = any(_changes_data(entry) for _, entry in journal.effects)
        self.entries: list[Entry] = []

    def blocks(self, entry: Entry, stopped: Sequence[Service]) -> bool:
        """Whether the earlier `entry` must wait for one of these."""
        paths = self._list_paths(entry)
        # A reboot must not start a gateway on a half-moved home either.
        enabled = {path.name for path in paths if path.parent.suffix == ".wants"}
        enabled |= {entry["unit"]} if entry["undo"] == "enable_system_unit" else set()
        enabled -= {service.unit for service in stopped if enabled and self.is_intact(service)}
        if enabled and self.entries and self._changes_data:
            return True
        return any(
            self._contains(path, other) or self._contains(other, path)
            for later in self.entries
            for other in self._list_paths(later)
            for path in paths
        )

    def is_intact(self, service: Service) -> bool:
        homes = [Path(service.home)]
        if homes == [self._host.root]:
            homes += self._list_served_homes()
        return not any(self._affects(entry, home) for entry in self.entries for home in homes)

    def _list_served_homes(self) -> list[Path]:
        with suppress(Refusal, OSError):
            draft = self._host.draft(self._host.observe_gateways())
            if not settings.is_multiplexed(draft):
                return []
        # Includes the profiles that have not moved back yet.
        return [self._host.root / "profiles"]

    def _affects(self, entry: Entry, home: Path) -> bool:
        paths, targets = self._list_paths(entry), {home, Path(os.path.realpath(home))}
        if _changes_data(entry):
            return any(
                self._contains(target, path) or self._contains(path, target)
                for target in targets
                for path in paths
            )
        homes = [home, *home.glob("*/")] if home == self._host.root / "profiles" else [home]
        files = {Path(os.path.realpath(h / name)) for h in homes for name in _SETTINGS_FILES}
        return self._changes_data and entry["undo"] == "restore" and not files.isdisjoint(paths)

    def _list_paths(self, entry: Entry) -> list[Path]:
        """Each path also with its directory's links resolved. An entry without one affects all."""
        if entry["undo"] in _SERVICE_UNDOS:
            return []
        paths = [Path(entry[key]) for key in ("path", "source", "destination") if key in entry]
        resolved = [Path(os.path.realpath(path.parent), path.name) for path in paths]
        return [*paths, *resolved] or [Path("/")]

    def _contains(self, directory: Path, path: Path) -> bool:
        """The root stands for the default profile, without the named ones and our records."""
        root = self._host.root
        if directory == root and path != root and path.is_relative_to(root):
            return path.relative_to(root).parts[0] not in ("profiles", OUR_DIRECTORY)
        return path.is_relative_to(directory)


def _changes_data(entry: Entry) -> bool:
    return entry["undo"] not in _SERVICE_UNDOS | _FILE_UNDOS
