"""Keeping one profile's history from another that comes to answer the same chat.

Where 0.19's multiplexer has no route to an open session, it continues the newest open session
with that person, whosever it is. A route to a session that does not exist yet prevents that. As
routes expire, the other's sessions also lose the `chat_type` by which Hermes would find them; it
writes that again at their next turn.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cache
from typing import Any

from ...hermes import history, keys
from ...hermes.history import Route, Session
from ...hermes.keys import MAIN, Rekeying
from ...planning import settings
from ...planning.draft import Draft
from .homes import Home
from .placement import Placement


@dataclass
class Guard:
    """What it takes to keep one key from another profile's sessions."""

    # None where an open session of its own does that.
    seed: Route | None
    # The sessions that its route must not name: the others', and its own that have ended.
    barred: set[str] = field(default_factory=set)
    exposed: set[str] = field(default_factory=set)

    def mend(self, route: Route | None) -> Route | None:
        return self.seed if route is None or route.session in self.barred else route


def plan(draft: Draft, placement: Placement) -> dict[str, Guard]:
    if draft.hermes.isolates_profiles or not settings.is_multiplexed(draft):
        return {}
    states = cache(lambda home: history.states(home.found))
    in_root, guards = _in_root(placement), dict[str, Guard]()

    def is_resumable(key: str) -> bool:
        return any(found.id in states(home).resumable for home, found in in_root.get(key, ()))

    for key, sessions in in_root.items():
        namespace, chat = keys.split(key)
        origin = sessions[-1][1].origin
        answerer = placement.answerer(key, origin)
        wanted = placement.place(answerer).namespace if answerer else namespace
        if not answerer or wanted == namespace:
            continue
        exposed = {found.id for home, found in sessions if found.id in states(home).found_by_person}
        if not exposed:
            continue
        if any(found.id in states(home).bound_to_topics for home, found in sessions):
            _refuse_topics(draft, answerer, origin)
        own_key = keys.join(wanted, chat)
        guard = guards.setdefault(own_key, Guard(None))
        guard.barred.update(found.id for _, found in sessions)
        guard.exposed |= exposed
        if not is_resumable(own_key):
            guard.seed = _route(own_key, Rekeying(namespace, wanted).origin(origin))
            own = in_root.get(own_key, ())
            guard.barred.update(found.id for home, found in own if found.id in states(home).ended)
    return guards


def _in_root(placement: Placement) -> dict[str, list[tuple[Home, Session]]]:
    """The sessions that the root's database will have, by their key there, and where they are."""
    root, found = placement.root, defaultdict(list)
    namespaces = set(root.namespaces.get("sessions", ()))
    is_alone = placement.answering.taking_turns in ([], [root.after]) and namespaces <= {MAIN}
    leaving = {session.id for chats in placement.misplaced for session in chats.sessions}
    for namespace in () if is_alone and not leaving else sorted(namespaces):
        for session in placement.sessions(root, namespace):
            if session.id not in leaving:
                found[session.key].append((root, session))
    for chats in placement.misplaced:
        for session in chats.sessions if chats.place.sessions == root else ():
            key = keys.join(chats.place.namespace, keys.split(session.key)[1])
            found[key].append((chats.home, session))
    return dict(found)


def _refuse_topics(draft: Draft, answerer: Home, origin: Mapping[str, Any]) -> None:
    draft.refuse(
        f"{answerer.name} would answer telegram chat {origin.get('chat_id')}, whose topics this "
        "Hermes keeps bound to another profile's history. Send /topic off there first, leave "
        "the chat with its profile, or upgrade Hermes"
    )


def _route(key: str, origin: dict[str, Any]) -> Route:
    now, platform = datetime.now(), keys.platform(key)
    # After an unclean stop, Hermes gives an unrequested turn to each chat that was just active.
    then = (now - timedelta(hours=1)).isoformat()
    return Route(
        {
            "session_key": key,
            "session_id": f"{now:%Y%m%d_%H%M%S}_{os.urandom(4).hex()}",
            "created_at": then,
            "updated_at": then,
            "platform": platform,
            "chat_type": origin.get("chat_type", "dm"),
            "origin": {"platform": platform, "chat_id": "", **origin},
        }
    )
