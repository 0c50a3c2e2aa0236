"""Where a backup's profiles are now, according to the journals of the transactions since."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from .. import runs
from ..backups.store import Backup
from ..errors import Refusal
from ..hermes import layout
from ..journal import Journal
from ..planning.draft import Draft
from . import choice, moves


def find_set_aside_profiles(
    draft: Draft, backup: Backup, only: str | None, follow: Callable[[Path], Path]
) -> dict[Path, Path]:
    """Maps the directory of each set-aside profile of the backup to the one that it had then.

    Refuses a restore that would duplicate a profile, or mix the data of two. `follow` maps a
    present path to its location once the runs since the backup are undone.
    """
    present = _trace_profiles(draft, backup)
    if only:
        if directory := present.get(only):
            _refuse_other_name(draft, only, directory)
        return {}
    set_aside, occupied = {}, {follow(profile.path): profile for profile in draft.profiles()}
    for name, directory in present.items():
        expected, actual = _get_saved_directory(draft, backup, name), follow(directory)
        if actual == expected:
            continue
        if not _is_set_aside(draft, actual):
            problem = f"has moved to {draft.account.show(actual)}"
        elif expected in occupied:
            problem = f"is set aside, and {draft.account.show(expected)} is another profile"
        else:
            set_aside[actual] = expected
            continue
        raise Refusal(
            f"the profile {name} of the backup {backup.name} {problem}, by a rollback that a "
            "restore does not undo. Apply the backup's profile names and `default_profile`, then "
            "restore each profile with --profile"
        )
    return set_aside


def _refuse_other_name(draft: Draft, name: str, directory: Path) -> None:
    present_name = draft.profile_at(directory).name
    if name not in (present_name, "default") and not _is_set_aside(draft, directory):
        raise Refusal(
            f"the backup's {name} is called {present_name} now, and would exist twice; "
            f"first apply `{name}: {{renamed_from: {present_name}}}`"
        )


def _is_set_aside(draft: Draft, directory: Path) -> bool:
    return directory.is_relative_to(draft.root / layout.OUR_DIRECTORY)


def _get_saved_directory(draft: Draft, backup: Backup, name: str) -> Path:
    return draft.root if name == backup.profiles[0] else draft.root / "profiles" / name


def _trace_profiles(draft: Draft, backup: Backup) -> dict[str, Path]:
    """The present directory of each profile that still exists. Empty if that is unknown."""
    if not choice.is_own(draft, backup):
        return {}
    directories = {name: _get_saved_directory(draft, backup, name) for name in backup.profiles}
    for past in choice.list_transactions_since(backup, runs.all_of(draft.root)):
        if past.status == "rolled_back":
            continue
        try:
            effects = Journal.stored(draft.root, past.directory).effects
        except Refusal:
            return {}
        for _, entry in effects:
            if entry["undo"] in ("move_back", "move_profile_back"):
                source, destination = (moves.named(draft, entry[key]) for key in moves.MOVE_KEYS)
                moved = (name for name, directory in directories.items() if directory == source)
                directories |= dict.fromkeys(moved, destination)
            elif entry["undo"] == "withdraw_directory":
                # The profile had been deleted by hand, so this is a new one.
                created = moves.named(draft, entry["path"])
                directories = {name: path for name, path in directories.items() if path != created}
    return {name: path for name, path in directories.items() if draft.view.is_directory(path)}
