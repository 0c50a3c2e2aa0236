"""Where chats are, and where they belong.

| The profile's gateway          | Namespace | Sessions  | Routes and deliveries |
|--------------------------------|-----------|-----------|-----------------------|
| Its own                        | `main`    | its own   | its own               |
| The root's, on 0.19            | its name  | the root  | the root              |
| The root's, on a later Hermes  | its name  | its own   | the root              |
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from ...formats.trees import section
from ...hermes import database, history, keys
from ...hermes.history import Route, Session
from ...hermes.keys import MAIN
from ...planning import settings
from ...planning.answering import Answering
from ...planning.draft import Draft
from ...planning.promises import Store
from . import homes
from .homes import Home


class Place(NamedTuple):
    namespace: str
    sessions: Home
    routes: Home


class Chats(NamedTuple):
    """The sessions of one namespace in one database that all go to one place."""

    home: Home
    namespace: str
    owner: Home
    place: Place
    sessions: list[Session]
    # Whether others of the namespace may stay behind.
    is_part: bool


class Placement:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self.answering = Answering(draft)
        self._secondaries = {profile.path for profile in settings.secondaries(draft)}
        self.homes, self._by_namespace = homes.observe(draft, self.answering)
        self.root = next(home for home in self.homes if home.directory == draft.root)
        self._routes: dict[Home, dict[str, Route]] = {}
        self._keyless: dict[tuple[Home, str], list[Session]] = {}
        self._decided: dict[tuple[Home, str], Place | None] = {}

    def owner(self, home: Home, namespace: str) -> Home | None:
        """The profile whose chats these are, unless it is long gone."""
        return home if namespace == MAIN else self._by_namespace.get(namespace)

    def place(self, owner: Home) -> Place:
        if owner.directory not in self._secondaries:
            return Place(MAIN, owner, owner)
        apart = self._draft.hermes.isolates_profiles
        return Place(owner.directory.name, owner if apart else self.root, self.root)

    def place_of_chat(self, home: Home, key: str, origin: Mapping[str, Any]) -> Place | None:
        """None for a chat that is nobody's."""
        namespace = keys.split(key)[0]
        if (owner := self.owner(home, namespace)) is None:
            return None
        place = self.place(owner)
        # In the root's database, 0.19 would show such a chat to whoever answers it now.
        if namespace == MAIN and place.sessions != owner and self.answerer(key, origin) != owner:
            return Place(MAIN, owner, owner)
        return place

    def answerer(self, key: str, origin: Mapping[str, Any]) -> Home | None:
        platform, _, rest = keys.split(key)[1].partition(":")
        known = {"chat_id": rest.partition(":")[2].partition(":")[0], **origin}
        profile = self.answering.profile(platform, known)
        return self._by_directory[profile.path] if profile else None

    @cached_property
    def _by_directory(self) -> dict[Path, Home]:
        return {home.directory: home for home in self.homes}

    def _strays(self, home: Home, table: str) -> dict[str, Home]:
        """The namespaces of a table that may be misplaced, each with its owner."""
        found = {}
        for namespace in sorted(home.namespaces.get(table, ())):
            if owner := self.owner(home, namespace):
                place = self.place(owner)
                there = place.sessions if table == "sessions" else place.routes
                if (place.namespace, there) != (namespace, home):
                    found[namespace] = owner
        return found

    @cached_property
    def misplaced(self) -> list[Chats]:
        found = []
        for home in self.homes:
            self._find_keyless(home)
            with_sessions = self._strays(home, "sessions")
            for namespace, owner in {**with_sessions, **self._strays(home, "deliveries")}.items():
                place = self.place(owner)
                sessions = self.sessions(home, namespace) if namespace in with_sessions else []
                moving = self._going(home, sessions, place)
                # Only there does it depend on the chat.
                is_choosy = namespace == MAIN and place.sessions != owner
                if moving or not is_choosy:
                    found.append(Chats(home, namespace, owner, place, moving, is_choosy))
        return found

    def _find_keyless(self, home: Home) -> None:
        if strays := self._strays(home, "routes"):
            routes = self.routes(home)
            keyed = {routes[key].session: key for key in routes if keys.split(key)[0] in strays}
            for session in sorted(history.keyless(home.found, keyed) if keyed else ()):
                key, namespace = keyed[session], keys.split(keyed[session])[0]
                found = Session(session, key, section(routes[key].entry, "origin"), is_keyed=False)
                self._keyless.setdefault((home, namespace), []).append(found)
                home.namespaces["sessions"] |= {namespace}

    def _going(self, home: Home, sessions: list[Session], place: Place) -> list[Session]:
        for key, origin in {session.key: session.origin for session in sessions}.items():
            self._decided[home, key] = self.place_of_chat(home, key, origin)
        going = [session for session in sessions if self._decided[home, session.key] == place]
        if place.sessions != home and going and keys.split(going[0].key)[0] == MAIN:
            # Who folds a chat in by hand copies it, and leaves the original behind.
            copies = history.message_counts(place.sessions.found, (found.id for found in going))
            originals = history.message_counts(home.found, copies)
            lacking = {s.key for s in going if copies.get(s.id, -1) < originals.get(s.id, 0)}
            for key in {session.key for session in going} - lacking:
                self._decided[home, key] = None
            going = [session for session in going if session.key in lacking]
        return going

    def place_of_route(self, home: Home, key: str, route: Route) -> Place | None:
        """A route goes with its sessions. None if it stays as it is."""
        self.misplaced  # noqa: B018 - decides for each chat that has sessions
        if (home, key) in self._decided:
            return self._decided[home, key]
        return self.place_of_chat(home, key, section(route.entry, "origin"))

    @property
    def is_settled(self) -> bool:
        """Deliveries alone are no reason for an outage: most were made long ago."""
        return not any(chats.sessions for chats in self.misplaced) and not any(
            (place.namespace, place.routes) != (keys.split(key)[0], home)
            for home in self.homes
            if self._strays(home, "routes")
            for key, route in self.routes(home).items()
            if (place := self.place_of_route(home, key, route))
        )

    def sessions(self, home: Home, namespace: str) -> list[Session]:
        if home.found is None or namespace not in home.namespaces["sessions"]:
            return []
        with database.reading(home.found) as connection:
            return self._keyless.get((home, namespace), []) + history.sessions(
                connection, namespace
            )

    def routes(self, home: Home) -> dict[str, Route]:
        if home not in self._routes:
            before, path = self._draft.before, home.before.path
            # Hermes, too, goes on without a mirror that it cannot read.
            mirror = keys.loaded(before.view.read(path / history.MIRROR, history.MAX_MIRROR_BYTES))
            found = (
                history.routes(home.found, before.scope(path), mirror)
                if not home.is_unreadable
                else {}
            )
            self._routes[home] = found
        return self._routes[home]

    def store(self, home: Home) -> Store:
        names = {name for found in home.namespaces.values() for name in found}
        guests = {name: owner.name for name in names if (owner := self.owner(home, name))}
        return Store(home.name, home.before.path, home.directory, guests)
