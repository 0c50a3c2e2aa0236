"""Keeping the profiles' bots apart on Hermes 0.19, which has one process environment for all.

The root's variables switch its platforms on in a secondary, and hold there wherever that has
none of its own. A secondary's replace the root's if it gets the first turn.
"""

from __future__ import annotations

from typing import Any

from ...hermes import platforms
from ...hermes.layout import Profile
from ...planning import bot_edits
from ...planning.bots import ENV, TRUE_WORDS, Bots, Place
from ...planning.draft import Draft

# These have keys or signatures, and no users.
_WITHOUT_ALLOWLISTS = ("api_server", "webhook", "msgraph_webhook", "homeassistant", "relay")


def plan(draft: Draft, secondaries: list[Profile]) -> None:
    root, *others = (Bots(draft, profile) for profile in (draft.root_profile, *secondaries))
    active = {bots: bots.active() for bots in (root, *others)}
    in_use = dict.fromkeys(platform for found in active.values() for platform in found)
    for bots, own in active.items():
        changes: dict[Place, Any] = {}
        if bots is not root or any(active[other] for other in others):
            changes |= _without_general_allowlists(bots)
        for platform in in_use:
            if platform not in own:
                changes |= bot_edits.removing(bots.allowlists(platform))
                if platform in active[root]:
                    changes |= bot_edits.disabling(bots, platform)
        bot_edits.change(draft, bots.profile, changes)


def _without_general_allowlists(bots: Bots) -> dict[Place, Any]:
    """Each of the profile's bots gets what `GATEWAY_ALLOW*` meant for it, in its own variables."""
    env = bots.files[ENV]
    general = filter(platforms.is_gateway_allowlist, env)
    changes = bot_edits.removing(Place(ENV, (name,)) for name in general)
    users = env.get("GATEWAY_ALLOWED_USERS", "").strip()
    allows_all = env.get("GATEWAY_ALLOW_ALL_USERS", "").strip().lower() in TRUE_WORDS
    for platform in bots.active():
        if platform.name not in _WITHOUT_ALLOWLISTS:
            prefix = platforms.prefixes(platform)[0]
            own = env.get(f"{prefix}ALLOWED_USERS", "").strip()
            has_list = any(env.get(f"{prefix}GROUP_ALLOWED_{kind}") for kind in ("USERS", "CHATS"))
            if users:
                changes[Place(ENV, (f"{prefix}ALLOWED_USERS",))] = f"{own},{users}".lstrip(",")
            elif allows_all and not (own or has_list):
                changes[Place(ENV, (f"{prefix}ALLOW_ALL_USERS",))] = "true"
    return changes
