"""The multiplexer's switch and routes, which stay at the root when its profile leaves."""

from __future__ import annotations

from typing import Any

from ...formats.trees import ABSENT, KeyPath
from ...planning import edits, settings
from ...planning.bots import Bots
from ...planning.draft import Draft


def follow(draft: Draft) -> None:
    before, root = draft.before, draft.root_profile
    is_replaced = draft.root in draft.moves
    old_root = draft.successor(before.root_profile)
    was_multiplexed = settings.is_multiplexed(before)
    changes: dict[KeyPath, Any] = {}
    stay = not is_replaced or was_multiplexed or old_root
    if stay and (routes := settings.routes(before)):
        changes[settings.gateway_key(draft, "profile_routes")] = [
            _renamed(draft, route) for route in routes
        ]
    elif was_multiplexed and settings.routes(draft):
        changes[settings.gateway_key(draft, "profile_routes")] = []
    if is_replaced and was_multiplexed:
        changes[settings.gateway_key(draft, "multiplex_profiles")] = True
    edits.config(draft, root, changes)
    if is_replaced and was_multiplexed and not settings.is_multiplexed(draft):
        edits.env(draft, root, {settings.MULTIPLEX_VARIABLE: None})
    if is_replaced and old_root:
        keys = [(*above, key) for above in ((), ("gateway",)) for key in settings.MULTIPLEXER_KEYS]
        edits.config(draft, old_root, dict.fromkeys(keys, ABSENT))
        edits.env(draft, old_root, {settings.MULTIPLEX_VARIABLE: None})


def _renamed(draft: Draft, route: dict[str, Any]) -> dict[str, Any]:
    before = draft.before
    has_bot = route.get("platform") in [
        bot.name for bot in Bots(before, before.root_profile).active()
    ]
    # A later Hermes applies a route to one profile's bot, the default's unless it names another.
    if has_bot and "default" in draft.renames and draft.hermes.isolates_profiles:
        route = {**route, "bot_profile": route.get("bot_profile") or "default"}
    names = {
        key: draft.renames.get(route[key], route[key])
        for key in ("profile", "bot_profile")
        if isinstance(route.get(key), str)
    }
    renamed = {**route, **names}
    return {
        key: value for key, value in renamed.items() if (key, value) != ("bot_profile", "default")
    }
