"""Each gateway's routes, which say what session a chat is in, and their JSON mirror.

Without its route, a chat would go on in its newest session, which need not be the one it was in.
"""

from __future__ import annotations

import json
import time
from collections.abc import Mapping
from typing import Any

from ...effects.effect import Effect
from ...effects.rows import ReplaceRows
from ...formats.trees import as_json, section
from ...hermes import history, keys
from ...hermes.history import Route
from ...hermes.keys import MAIN, Rekeying
from ...planning import edits
from ...planning.draft import Draft
from . import sessions, voices
from .homes import Home
from .placement import Place, Placement
from .seeds import Guard


def plan(draft: Draft, placement: Placement, guards: Mapping[str, Guard]) -> set[Home]:
    """Returns the homes whose routes change."""
    promises = draft.plan.promises
    wanted: dict[Home, dict[str, Route]] = {home: {} for home in placement.homes}
    sources: dict[tuple[Home, str], tuple[Home, str]] = {}
    for home, key, route, place in _by_age(draft, placement):
        new_home, new_key = home, key
        if place:
            new_home, new_key = place.routes, keys.join(place.namespace, keys.split(key)[1])
        is_moved = (new_home, new_key) != (home, key)
        if place and (is_moved or route.entry.get("transport_profile") in draft.renames):
            route = _rekeyed(draft, placement, home, key, route, place)
        # Of two routes for one chat, the one that was used last counts.
        wanted[new_home][new_key] = route
        sources[new_home, new_key] = home, key
    for home in placement.homes:
        promises.routes.update({(home.before.path, key): None for key in placement.routes(home)})
    for (new_home, new_key), (home, key) in sources.items():
        if new_home.after:
            promises.routes[home.before.path, key] = new_home.directory, new_key
    for key, guard in guards.items():
        present = wanted[placement.root].pop(key, None)
        if mended := guard.mend(present):
            wanted[placement.root][key] = mended
        if mended != present and (source := sources.pop((placement.root, key), None)):
            promises.routes[source[0].before.path, source[1]] = None
        if mended and mended != present:
            promises.seeds[draft.root, key] = mended.session
            name = draft.place_of(keys.hermes_name(keys.split(key)[0])).name
            draft.note(
                f"{name} takes over chats that another profile had, and starts them afresh. "
                "That history stays with its profile, and goes on if they return."
            )
    changed = {home for home in placement.homes if wanted[home] != placement.routes(home)}
    for home in placement.homes:
        if home in changed and home.after:
            givers = [old for (new, _), (old, _) in sources.items() if new == home != old]
            _write(draft, home, placement.routes(home), wanted[home], givers)
    voices.follow(draft, sources)
    return changed


def _by_age(draft: Draft, placement: Placement) -> list[tuple[Home, str, Route, Place | None]]:
    """The routes that stay in use, and where each belongs."""
    found = []
    for home in placement.homes:
        holders = _holders(placement, home)
        for key, route in placement.routes(home).items():
            place = placement.place_of_route(home, key, route)
            holder = holders.get(route.session)
            owner = placement.owner(home, keys.split(key)[0])
            is_mixed = place and holder and placement.place(holder).sessions != place.sessions
            if is_mixed and owner and holder and owner != holder:
                draft.note(
                    f"Hermes had mixed a chat of {owner.name} and one of {holder.name} in one "
                    f"session. It stays with {holder.name}, and {owner.name} starts afresh."
                )
            else:
                found.append((home, key, route, place))
    return sorted(found, key=lambda item: str(item[2].entry.get("updated_at")))


def _holders(placement: Placement, home: Home) -> dict[str, Home | None]:
    """The profile of each session, in a database that 0.19 has shared between profiles."""
    namespaces = home.namespaces.get("sessions", frozenset())
    is_shared = len(namespaces | home.namespaces.get("routes", frozenset())) > 1
    return {
        session.id: placement.owner(home, namespace)
        for namespace in (namespaces if is_shared else ())
        for session in placement.sessions(home, namespace)
    }


def _rekeyed(
    draft: Draft, placement: Placement, home: Home, key: str, route: Route, place: Place
) -> Route:
    entry = Rekeying(keys.split(key)[0], place.namespace).record(route.entry)
    entry.pop("transport_profile", None)
    owner = placement.owner(home, keys.split(key)[0])
    if draft.hermes.isolates_profiles and place.routes == placement.root and owner and owner.after:
        transport = placement.answering.transport(owner.after, keys.platform(key))
        if place.namespace != MAIN or not transport.is_root:
            entry["transport_profile"] = transport.hermes_name
    return Route(entry, route.row)


def _write(
    draft: Draft,
    home: Home,
    present: Mapping[str, Route],
    wanted: Mapping[str, Route],
    givers: list[Home],
) -> None:
    effects: list[Effect] = []
    for giver in givers[:1]:
        effects += sessions.creating(draft, home, giver)
        # Without it, chats that were active just now would get a turn that nobody asked for.
        if not draft.view.exists(home.directory / history.STOP_MARKER):
            effects += edits.writing(draft, home.directory / history.STOP_MARKER, b"")
    scope, has_table = draft.scope(home.directory), "gateway_routing" in home.tables
    if has_table:
        removed = [
            {**route.row, "scope": scope}
            for key, route in present.items()
            if route.row and wanted.get(key) != route
        ]
        added = [
            _row(scope, key, route) for key, route in wanted.items() if present.get(key) != route
        ]
        path = draft.view.resolve(home.database)
        effects.append(
            ReplaceRows(path, "gateway_routing", ("scope", "session_key"), removed, added)
        )
    mirror = home.directory / history.MIRROR
    if draft.view.exists(mirror) or not has_table or _writes_mirror(draft, home):
        old = section(keys.loaded(draft.view.read(mirror, history.MAX_MIRROR_BYTES)))
        entries = {key: value for key, value in old.items() if key.startswith("_")}
        entries.update({key: route.entry for key, route in wanted.items()})
        effects += edits.writing(draft, mirror, as_json(entries))
    draft.disrupted.add(home.before.path)
    subject = f"the routes in {draft.account.show(home.database)}"
    draft.add("update", subject, (), effects, "stop", home.directory)


def _writes_mirror(draft: Draft, home: Home) -> bool:
    config = draft.yaml(home.directory / "config.yaml")
    return {**section(config, "gateway"), **config}.get("write_sessions_json") is not False


def _row(scope: str, key: str, route: Route) -> dict[str, Any]:
    row = route.row or {"updated_at": time.time()}
    return {**row, "scope": scope, "session_key": key, "entry_json": json.dumps(route.entry)}
