"""Keyed fingerprints, by which the controller compares hosts' bots without learning a value."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from ..errors import Refusal
from ..hermes import database, history, platforms
from ..hermes.layout import Profile
from .bots import Bots
from .draft import Draft


def before_and_after(draft: Draft) -> dict[str, Any]:
    planned, planned_owners = _of_active_bots(draft)
    before = draft.before if draft.plan.steps else draft
    present, owners = _of_active_bots(before) if draft.plan.steps else (planned, planned_owners)
    return {
        "present": present,
        "planned": planned,
        "with_history": [bot for bot, owner in owners.items() if _has_history(before, owner)],
        "gained_by_empty_profile": [
            bot
            for bot, owner in planned_owners.items()
            if bot not in present and not _has_history(draft, owner)
        ],
    }


def _has_history(draft: Draft, profile: Profile) -> bool:
    """Whether it has a memory or a session. A multiplexer may keep the sessions at the root."""
    view = draft.view
    with suppress(Refusal, OSError):
        if any(view.read(profile.path / "memories" / name) for name in ("MEMORY.md", "USER.md")):
            return True
        if history.has_sessions(view.on_disk(profile.database)):
            return True
        if profile.is_root or not (shared := view.on_disk(draft.root_profile.database)):
            return False
        with database.reading(shared) as connection:
            return profile.name in history.namespaces(connection, "sessions")
    return True


def _of_active_bots(draft: Draft) -> tuple[dict[str, str], dict[str, Profile]]:
    """By fingerprint, how to name each bot, and its profile."""
    found, owners, key = {}, {}, draft.request["fingerprint_key"]
    for profile in draft.profiles():
        bots = Bots(draft, profile)
        for platform in bots.active():
            for held in bots.portable(platform):
                fingerprint = platforms.fingerprint(key, platform.name, held.identity)
                found[fingerprint] = f"the {platform.name} bot of {profile.name} ({held.place})"
                owners[fingerprint] = profile
    return found, owners
