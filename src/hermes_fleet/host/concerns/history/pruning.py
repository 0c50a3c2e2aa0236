"""A later Hermes deletes old sessions at its first start, unless it is told not to."""

from __future__ import annotations

from ...formats.trees import ABSENT, lookup
from ...hermes import history
from ...hermes.layout import Profile
from ...planning import edits
from ...planning.draft import Draft
from .placement import Placement

_AUTO_PRUNE = ("sessions", "auto_prune")


def prevent(draft: Draft, placement: Placement) -> None:
    """For each profile with sessions in a database that only 0.19, which kept them all, has had."""
    for home in placement.homes if draft.hermes.isolates_profiles else ():
        if (
            home.tables
            and "gateway_heartbeats" not in home.tables
            and history.has_sessions(home.found)
        ):
            owners = (placement.owner(home, name) for name in home.namespaces["sessions"])
            for profile in dict.fromkeys(found.after for found in (home, *owners) if found):
                if profile:
                    _turn_off(draft, profile)


def spare_all_chats(draft: Draft) -> None:
    """For a home that comes from a Hermes which kept them to one which would not."""
    for profile in draft.profiles():
        if history.has_sessions(draft.view.on_disk(profile.database)):
            _turn_off(draft, profile)


def _turn_off(draft: Draft, profile: Profile) -> None:
    """Unless somebody has chosen."""
    is_declared = (profile.config_file, _AUTO_PRUNE) in draft.claims
    if not is_declared and lookup(draft.config(profile), _AUTO_PRUNE) is ABSENT:
        edits.config(draft, profile, {_AUTO_PRUNE: False})
