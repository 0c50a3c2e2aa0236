"""Reading the sessions and routes in a profile's `state.db`."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from ..formats.trees import section
from . import database, keys

MIRROR = "sessions/sessions.json"
STOP_MARKER = ".clean_shutdown"
MAX_MIRROR_BYTES = 256 << 20

_IS_RESUMABLE = """(ended_at IS NULL OR end_reason IN ('agent_close', 'ws_orphan_reap'))
                   AND EXISTS (SELECT 1 FROM messages WHERE session_id = found.id)"""


class Session(NamedTuple):
    id: str
    key: str
    # Where its messages come from, as Hermes writes that in a route.
    origin: dict[str, Any]
    # False if we have the key only from its route.
    is_keyed: bool = True


class States(NamedTuple):
    """Ids of sessions."""

    # Hermes would continue these even without a route.
    resumable: set[str]
    # It would also continue these for the same person under another key.
    found_by_person: set[str]
    # A route to one of these counts as none.
    ended: set[str]
    bound_to_topics: set[str]


class Route(NamedTuple):
    """Hermes' note of the session that a chat is in."""

    entry: dict[str, Any]
    # Its row of `gateway_routing`; None if only the mirror has it.
    row: dict[str, Any] | None = None

    @property
    def session(self) -> str:
        return str(self.entry.get("session_id"))


def has_sessions(path: Path | None) -> bool:
    if path is None:
        return False
    with database.reading(path) as connection:
        exists = database.columns(connection, "sessions")
        return bool(exists and connection.execute("SELECT 1 FROM sessions").fetchone())


def namespaces(
    connection: sqlite3.Connection, table: str, scope: str | None = None
) -> frozenset[str]:
    """Hops through the index, so that the cost does not grow with the history."""
    found: set[str] = set()
    if "session_key" in database.columns(connection, table):
        first = f"SELECT min(session_key) FROM {table} WHERE session_key > ?"
        first += "" if scope is None else " AND scope = ?"
        after = "agent:"
        while key := connection.execute(first, (after, *filter(None, [scope]))).fetchone()[0]:
            if not str(key).startswith("agent:"):
                break
            namespace = keys.split(key)[0]
            found.add(namespace)
            after = f"agent:{namespace};" if namespace else key
    return frozenset(found - {""})


def sessions(connection: sqlite3.Connection, namespace: str) -> list[Session]:
    """The sessions of the namespace, the newest last."""
    if "session_key" not in database.columns(connection, "sessions"):
        return []
    names = "id session_key source chat_id chat_type thread_id user_id origin_json"
    rows = connection.execute(
        f"""SELECT * FROM (SELECT rowid, {database.selection(connection, "sessions", names)}
                           FROM sessions)
            WHERE session_key GLOB ? AND {keys.IS_GATEWAYS} ORDER BY 1""",
        (keys.join(namespace, "*"),),
    )
    found = []
    for _, identity, key, _, chat, kind, thread, user, origin in rows:
        in_columns = {"chat_id": chat, "chat_type": kind, "thread_id": thread, "user_id": user}
        known = {name: value for name, value in in_columns.items() if value}
        found.append(Session(identity, key, {**known, **section(keys.loaded(origin))}))
    return found


def states(path: Path | None) -> States:
    if path is None or not has_sessions(path):
        return States(set(), set(), set(), set())
    with database.reading(path) as connection:

        def ids(table: str, names: str, condition: str) -> set[str]:
            if not database.columns(connection, table):
                return set()
            rows = f"SELECT {database.selection(connection, table, names)} FROM {table}"
            query = f"SELECT {names.split()[0]} FROM ({rows}) AS found WHERE {condition}"
            return {session for (session,) in connection.execute(query)}

        return States(
            ids("sessions", "id ended_at end_reason", _IS_RESUMABLE),
            ids(
                "sessions",
                "id ended_at end_reason chat_type",
                f"chat_type NOT NULL AND {_IS_RESUMABLE}",
            ),
            ids("sessions", "id end_reason", "end_reason != 'compression'"),
            ids("telegram_dm_topic_bindings", "session_id", "1"),
        )


def keyless(path: Path | None, sessions: Iterable[str]) -> set[str]:
    """Those that have had no turn since Hermes began to store keys. Only a route leads to them."""
    if path is None or not has_sessions(path):
        return set()
    with database.reading(path) as connection:
        rows = (
            f"SELECT {database.selection(connection, 'sessions', 'id session_key')} FROM sessions"
        )
        query = f"""SELECT id FROM ({rows})
                    WHERE ifnull(session_key, '') = '' AND id IN (SELECT value FROM json_each(?))"""
        return {session for (session,) in connection.execute(query, (json.dumps(list(sessions)),))}


def schema_version(path: Path | None) -> int:
    """0 where there is none."""
    if path is None or not path.exists():
        return 0
    with database.reading(path) as connection:
        if not database.columns(connection, "schema_version"):
            return 0
        return int(connection.execute("SELECT max(version) FROM schema_version").fetchone()[0] or 0)


def message_counts(path: Path | None, sessions: Iterable[str] | None = None) -> dict[str, int]:
    """For those of the sessions that the database has; by default, for all."""
    if path is None or not has_sessions(path):
        return {}
    with database.reading(path) as connection:
        count = "SELECT count(*) FROM messages WHERE session_id = sessions.id"
        has_messages = database.columns(connection, "messages")
        query = f"SELECT id, ({count if has_messages else 0}) FROM sessions"
        if sessions is None:
            return dict(connection.execute(query))
        query += " WHERE id IN (SELECT value FROM json_each(?))"
        return dict(connection.execute(query, (json.dumps(list(sessions)),)))


def present(path: Path | None, sessions: Iterable[str]) -> set[str]:
    return namespace_of_each(path).keys() & set(sessions)


def namespace_of_each(path: Path | None) -> dict[str, str]:
    """A session without a key has its parent's, and else is the database's own profile's."""
    if path is None or not has_sessions(path):
        return {}
    with database.reading(path) as connection:
        names = database.selection(connection, "sessions", "id session_key parent_session_id")
        rows = connection.execute(f"SELECT {names} FROM sessions ORDER BY rowid").fetchall()
    found: dict[str, str] = {}
    for session, key, parent in rows:
        found[session] = keys.split(key)[0] or found.get(parent, keys.MAIN)
    return found


def in_progress(path: Path | None) -> set[str]:
    """The sessions that have not ended, and in which the user has said something."""
    if path is None or not has_sessions(path):
        return set()
    with database.reading(path) as connection:
        is_active = "active" if "active" in database.columns(connection, "messages") else "1"
        query = f"""SELECT id FROM sessions WHERE end_reason IS NULL AND EXISTS (
                        SELECT 1 FROM messages
                        WHERE session_id = sessions.id AND role = 'user' AND {is_active})"""
        return {session for (session,) in connection.execute(query)}


def routes(path: Path | None, scope: str, mirror: Any) -> dict[str, Route]:
    """A gateway's routes as it loads them: those of the database, then those of the mirror."""
    found = {
        key: Route(entry)
        for key, entry in section(mirror).items()
        if isinstance(entry, dict) and not key.startswith("_")
    }
    if path is None:
        return found
    with database.reading(path) as connection:
        names = database.columns(connection, "gateway_routing")
        query = "SELECT * FROM gateway_routing WHERE scope = ?"
        for values in connection.execute(query, (scope,)) if names else ():
            row = dict(zip(names, values, strict=True))
            found[row["session_key"]] = Route(section(keys.loaded(row["entry_json"])), row)
    return found
