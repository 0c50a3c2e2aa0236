"""Proof that a transaction has kept the user's data. It looks at the disk, before and after."""

from __future__ import annotations

import hashlib
import os
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from types import MethodType
from typing import Any, NamedTuple

from .. import disk, progress
from ..errors import Failure
from ..hermes import database, history, keys
from ..planning.promises import Address, Promises
from . import digests

_IDENTITY_AND_MEMORY = ("SOUL.md", "profile.yaml", "memories")
# The database assigns these, so they differ for a row that has changed database.
_ASSIGNED_COLUMNS = frozenset({"id", "display_order", "message_uid"})


class Session(NamedTuple):
    home: Path
    id: str
    key: str | None
    parent: str | None
    is_gateways: bool
    messages: int
    sha256: bytes


# By the directory that has the database.
Ahead = dict[Path, digests.Early]


def look_ahead(promises: Promises) -> Ahead:
    """The slow part of the proof's first look, for while the gateways still run."""
    progress.say("reading the history")
    columns = _message_columns(promises)
    homes = filter(_has_database, (store.before for store in promises.stores))
    return {home: digests.Early(home / "state.db", columns) for home in homes if columns}


class Proof:
    def __init__(self, promises: Promises, ahead: Ahead) -> None:
        self._promises = promises
        self._stores = {store.before: store for store in promises.stores}
        self._rows_move = _rows_move(promises)
        self._columns = _message_columns(promises)
        self._routes = _routes(self._stores)
        self._sessions = [
            found._replace(key=promises.keys.get((found.home, found.id), found.key))
            for found in self._census(self._stores, ahead)
        ]
        self._files = {name: _files(old) for name, (old, _) in promises.profiles.items()}

    def check_files(self) -> None:
        for name, (_, new) in self._promises.profiles.items():
            found = _files(new)
            if changed := dict(found.items() ^ self._files[name].items()):
                raise Failure(f"{min(changed)} of {name} is not the same after the move")
        for link, target in self._promises.links.items():
            if os.path.realpath(link) != str(target):
                raise Failure(f"the link {link} does not lead to {target} after the move")

    def check_history(self) -> None:
        """This must come before any start: Hermes changes a database as soon as it opens it."""
        homes = [store.after for store in self._promises.stores]
        surplus = Counter(self._comparable(found) for found in self._census(homes, {}))
        for old in self._sessions:
            surplus[promised_session := self._comparable(self._promised(old))] -= 1
            if surplus[promised_session] < 0:
                raise self._failure((old.home, old.key or ""), f"session {old.id}")
        if +surplus:
            extra = next(s for s in self._census(homes, {}) if surplus[self._comparable(s)] > 0)
            raise Failure(f"the session {extra.id} has appeared during the move")
        routes = _routes(homes)
        for address, session in self._routes.items():
            if (promised := self._promised_route(address)) and routes.get(promised) != session:
                raise self._failure(address, f"the route of {address[1]}")
        for address, session in self._promises.seeds.items():
            if routes.get(address) != session:
                raise Failure(f"the new route of {address[1]} is missing")

    def details(self) -> dict[str, Any]:
        """Everything that was compared, for the receipt."""
        # There may be very many, so each is described only as it is written.
        sessions = [MethodType(self._described, old) for old in self._sessions]
        routes = [
            {
                "profile": self._owner(address),
                "session": session,
                "key": address[1],
                "new_key": (self._promised_route(address) or (None, None))[1],
            }
            for address, session in self._routes.items()
        ]
        links = {str(link): str(target) for link, target in self._promises.links.items()}
        return {"sessions": sessions, "routes": routes, "files": self._files, "links": links}

    def _described(self, old: Session) -> dict[str, Any]:
        return {
            "profile": self._owner((old.home, old.key or "")),
            "id": old.id,
            "key": old.key,
            "new_key": self._promised(old).key,
            "messages": old.messages if self._columns else None,
            "sha256": old.sha256.hex() if self._columns else None,
        }

    def summary(self) -> dict[str, dict[str, dict[str, Any]]]:
        """For each profile, a count and a digest of each kind of thing that was compared."""
        totals: dict[str, dict[str, _Total]] = defaultdict(lambda: defaultdict(_Total))
        for old in self._sessions:
            own = totals[self._owner((old.home, old.key or ""))]
            own["sessions"].add(1, (old.id, self._promised(old).key))
            if self._columns:
                own["messages"].add(old.messages, (old.id, old.sha256.hex()))
        for address, session in self._routes.items():
            if promised := self._promised_route(address):
                totals[self._owner(address)]["routes"].add(1, (promised[1], session))
        for name, files in self._files.items():
            total = totals[name]["files"]
            for item in files.items():
                total.add(1, item)
        return {
            profile: {kind: total.describe() for kind, total in kinds.items()}
            for profile, kinds in totals.items()
        }

    def _owner(self, address: Address) -> str:
        store = self._stores[address[0]]
        return store.guests.get(keys.split(address[1])[0], store.profile)

    def _failure(self, address: Address, what: str) -> Failure:
        return Failure(
            f"the history of {self._owner(address)} is not the same after the move ({what})"
        )

    def _promised(self, session: Session) -> Session:
        moved = self._promises.sessions.get((session.home, session.key or ""))
        if moved and session.is_gateways:
            return session._replace(home=moved[0], key=moved[1])
        return session._replace(home=self._stores[session.home].after)

    def _promised_route(self, address: Address) -> Address | None:
        return self._promises.routes.get(address, (self._stores[address[0]].after, address[1]))

    def _comparable(self, session: Session) -> bytes:
        # A session without a key goes wherever its relatives go.
        home = "" if self._rows_move and not session.key else str(session.home)
        return hashlib.blake2b(repr((home, *session[1:])).encode(), digest_size=16).digest()

    def _census(self, homes: Iterable[Path], ahead: Ahead) -> Iterator[Session]:
        for home in filter(_has_database, homes):
            progress.say("comparing the history")
            if (early := ahead.pop(home, None)) and early.columns == self._columns:
                found = early.brought_up_to_date(self._routes.values())
            else:
                found = digests.of(home / "state.db", self._columns)
            del early
            with database.reading(home / "state.db") as connection:
                yield from _sessions(connection, home, found)


def _rows_move(promises: Promises) -> bool:
    after = {store.before: store.after for store in promises.stores}
    return any(after[old] != new for (old, _), (new, _) in promises.sessions.items())


def _message_columns(promises: Promises) -> dict[str, str]:
    """The columns of all the stores, each with its value where a store lacks it."""
    # Digesting takes seconds for each gigabyte, and a change of routes writes no message.
    if not (promises.sessions or promises.profiles):
        return {}
    found: dict[str, str] = {}
    for home in filter(_has_database, (store.before for store in promises.stores)):
        with database.reading(home / "state.db") as connection:
            described = "SELECT name, ifnull(dflt_value, 'NULL') FROM pragma_table_info(?)"
            found.update(connection.execute(described, ("messages",)))
    left_out = _ASSIGNED_COLUMNS if _rows_move(promises) else ()
    return {name: found[name] for name in sorted(found) if name not in left_out}


def _has_database(home: Path) -> bool:
    return (home / "state.db").exists()


def _sessions(
    connection: sqlite3.Connection, home: Path, messages: digests.Digests
) -> Iterator[Session]:
    if database.columns(connection, "sessions"):
        names = database.selection(
            connection, "sessions", "id session_key parent_session_id source"
        )
        query = f"""SELECT id, session_key, parent_session_id, {keys.IS_GATEWAYS} IS 1
                    FROM (SELECT {names} FROM sessions) ORDER BY id"""
        for identity, key, parent, is_gateways in connection.execute(query):
            digest = messages.pop(identity, digests.NO_MESSAGES)
            yield Session(home, identity, key, parent, bool(is_gateways), *digest)
    # Messages whose session is gone must stay too.
    for identity, digest in messages.items():
        yield Session(home, identity, None, None, True, *digest)


def _routes(homes: Iterable[Path]) -> dict[Address, str]:
    found = {}
    for home in homes:
        mirror = None
        with suppress(FileNotFoundError):
            mirror = keys.loaded((home / history.MIRROR).read_bytes())
        path = home / "state.db"
        routes = history.routes(path if path.exists() else None, _scope(home), mirror)
        found.update({(home, key): route.session for key, route in routes.items()})
    return found


def _scope(home: Path) -> str:
    return os.path.realpath(home / "sessions")


def _files(home: Path) -> dict[str, str]:
    """The digest of each identity and memory file."""
    paths = []
    for name in _IDENTITY_AND_MEMORY:
        below = [Path(parent, file) for parent, _, files in os.walk(home / name) for file in files]
        paths += sorted(below) or [home / name]
    return {str(path.relative_to(home)): disk.digest(path) for path in paths if path.is_file()}


class _Total:
    """A count and a digest that do not depend on the order of the items."""

    def __init__(self) -> None:
        self._count = 0
        self._items: list[bytes] = []

    def add(self, count: int, item: object) -> None:
        self._count += count
        self._items.append(hashlib.sha256(repr(item).encode()).digest())

    def describe(self) -> dict[str, Any]:
        digest = hashlib.sha256(b"".join(sorted(self._items)))
        return {"count": self._count, "sha256": digest.hexdigest()}
