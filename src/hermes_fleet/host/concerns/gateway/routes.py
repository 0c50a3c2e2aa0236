"""`profile_routes`: which chats go to another profile than their bot's owner."""

from __future__ import annotations

from ...errors import Refusal
from ...planning import edits, settings
from ...planning.answering import Answering, Route
from ...planning.draft import Draft
from . import mode


def plan(draft: Draft, declared: list[Route] | None) -> None:
    present = settings.routes(draft)
    if declared is None and mode.is_standalone(draft):
        if any(route.get("enabled", True) for route in present):
            draft.note("The host's own routes have no effect in standalone mode.")
        return
    for route in present if declared is None else ():
        if not draft.exists(draft.place_of(name := str(route.get("profile")))):
            raise Refusal(
                f"the host's own route {route.get('name')} leads to the profile {name}, which "
                "would be missing; declare that profile, or `gateway.routes` without this route"
            )
    answering = Answering(draft)
    wanted = []
    for route in present if declared is None else declared:
        profile = draft.profile(str(route["profile"]), f"route {route.get('name')}")
        wanted.append({**route, "profile": profile.hermes_name})
        # Unless a route names a bot's owner, a later Hermes applies it to the default's bot.
        if draft.hermes.isolates_profiles and not route.get("bot_profile"):
            owner = answering.transport(draft.root_profile, str(route.get("platform")))
            wanted[-1] |= {} if owner.is_root else {"bot_profile": owner.name}
    if wanted != present:
        edits.config(
            draft, draft.root_profile, {settings.gateway_key(draft, "profile_routes"): wanted}
        )
