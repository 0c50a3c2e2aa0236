"""Recognising a host that has lost the data which its restic repository holds."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from .. import causes, runs
from ..errors import Refusal
from ..formats.trees import section
from ..hermes import database
from ..planning.draft import Draft
from ..request import Restic
from .places import Places

_ADVICE = (
    "run `hermes-fleet restore` for it first, or pass --start-empty to start without that data"
)


def refuse_empty_start(draft: Draft, settings: Restic) -> None:
    present, places = draft.before, Places(draft.root)
    if present.view.exists(places.settings):
        has_snapshots = section(present.json(places.status)).get("last_good")
        if has_snapshots and (names := _list_wiped_profiles(draft)):
            draft.refuse(
                f"the data of profile {', '.join(names)} is gone from this host, and its restic "
                f"repository has snapshots; {_ADVICE}"
            )
    elif not _was_restored(draft.root):
        _compare_with_snapshots(draft, settings)


def _was_restored(root: Path) -> bool:
    return any(run.kind == "rollback" and run.status == "changed" for run in runs.all_of(root))


def _list_wiped_profiles(draft: Draft) -> list[str]:
    """Those that an earlier apply left with a `memories` directory, and that now have no data."""
    present = draft.before
    return [
        name
        for name, profile in draft.declared.get("profiles", {}).items()
        if profile["state"] == "present"
        and not present.view.exists(present.place_of(name).database)
        and not present.view.exists(present.place_of(name).path / "memories")
        and causes.was_applied(draft.root, causes.part(name), ["present", profile["renamed_from"]])
    ]


def _compare_with_snapshots(draft: Draft, settings: Restic) -> None:
    """For a home that has neither our timer nor a restored backup."""
    from .repository import Repository

    try:
        snapshots = Repository(draft.account, settings).list_snapshots_if_initialized()
    except Refusal as refusal:
        # An image is built where the repository may be out of reach, and starts no gateway.
        if draft.gateways.managed:
            raise
        draft.note(f"Not checked: whether this host has snapshots to restore ({refusal}).")
        return
    origin = draft.before.text(Places(draft.root).origin)
    if not snapshots or any(origin in (snapshot.get("tags") or ()) for snapshot in snapshots):
        return
    latest = snapshots[-1]
    databases = [profile.database for profile in draft.before.profiles()]
    if not _has_session_before(databases, _parse_time(latest["time"])):
        draft.refuse(
            f"this host's restic repository has the snapshot {latest['short_id']} of "
            f"{latest['time'][:10]}, and the host has no chat from before it; {_ADVICE}"
        )


def _parse_time(text: str) -> float:
    # Python 3.10 parses neither nanoseconds nor `Z`.
    return datetime.fromisoformat(re.sub(r"\.\d+", "", text).replace("Z", "+00:00")).timestamp()


def _has_session_before(databases: Sequence[Path], timestamp: float) -> bool:
    """A gateway that outlived the wipe has only newer ones."""
    for path in filter(Path.exists, databases):
        with database.reading(path) as connection:
            query = "SELECT 1 FROM sessions WHERE started_at < ?"
            has_sessions = database.columns(connection, "sessions")
            if has_sessions and connection.execute(query, (timestamp,)).fetchone():
                return True
    return False
