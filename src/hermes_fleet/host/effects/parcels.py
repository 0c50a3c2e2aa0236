"""Parcels: small databases that hold rows on their way from one `state.db` to another.

SQLite commits to two files one after the other. With the rows safe in a parcel, each of the two
changes can be cut short or repeated.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .. import disk
from ..hermes import database, soundness
from . import schemas
from .preconditions import Preconditions

_OF_SESSION = "session_id IN temp.sessions_taken"
_KEYS = "(SELECT session_key FROM temp.chosen)"
_NOTES = " UNION ".join(
    f"SELECT '{start}' || id FROM temp.chosen" for start in soundness.SESSION_NOTES
)
_TOPICS = "SELECT chat_id FROM main.sessions WHERE source = 'telegram' AND chat_id NOT NULL AND id"
# Each table, in the order of insertion, and the rows of it that go with what is taken.
_MOVED = {
    "sessions": "id IN temp.sessions_taken",
    "messages": f"id IN (SELECT id FROM main.messages WHERE {_OF_SESSION})",
    "session_model_usage": _OF_SESSION,
    "state_meta": f"key IN ({_NOTES})",
    "telegram_dm_topic_bindings": _OF_SESSION,
    "telegram_dm_topic_mode": f"""chat_id IN ({_TOPICS} IN temp.sessions_taken)
                                  AND chat_id NOT IN ({_TOPICS} NOT IN temp.sessions_taken)""",
    "gateway_hygiene_state": f"session_key IN {_KEYS}",
    "async_delegations": f"origin_session IN {_KEYS}",
    "delivery_obligations": "obligation_id IN temp.deliveries_taken",
}
# Other sessions may share a prompt, and a counter must never go away.
_COPIED = {
    "system_prompts": """hash IN (SELECT system_prompt_hash FROM temp.chosen
                                  UNION SELECT tool_names FROM temp.chosen)""",
    "conversation_generations": f"session_key IN {_KEYS}",
}
_ARRIVING = {
    "sessions": "WHERE moved.id IN temp.arriving",
    "messages": "WHERE moved.session_id IN temp.arriving ORDER BY moved.rowid",
    "conversation_generations": """WHERE 1 ON CONFLICT (source, session_key)
        DO UPDATE SET generation = max(generation, excluded.generation)""",
}
# Titles are unique within a database, and Hermes allows 100 characters.
_OTHER_TITLE = "substr({0}.title, 1, 85) || ' (' || substr({0}.id, -12) || ')'"

# Fills `temp.sessions_taken` and `temp.deliveries_taken` with ids.
Choice = Callable[[sqlite3.Connection], None]


def require_space(preconditions: Preconditions, destination: Path, byte_count: int) -> None:
    """For the rows in a parcel, and in the destination and its write-ahead log.

    An undo packs its parcel into the space that the log has freed.
    """
    preconditions.require_journal_space(byte_count)
    preconditions.require_space(destination, 2 * byte_count)


def take(path: Path, parcel: Path, choose: Choice, saved: Path) -> None:
    """Writes the chosen rows into a new parcel, and only then removes them from the database."""
    pack(path, parcel, choose, saved)
    with database.changing(path, parcel=parcel) as connection:
        # Messages go before their sessions, which the search index's triggers look at.
        for table in reversed(_tables(connection)):
            rows = f"SELECT row FROM parcel.taken WHERE tbl = '{table}'"
            connection.execute(f"DELETE FROM main.{table} WHERE rowid IN ({rows})")


def pack(path: Path, parcel: Path, choose: Choice, saved: Path) -> None:
    staged = parcel.with_name(f".{parcel.name}")
    disk.put(Path(f"{staged}-journal"), None)
    disk.put(staged, b"")
    with database.changing(path, parcel=staged, saved=saved) as connection:
        for name in ("sessions_taken", "deliveries_taken"):
            connection.execute(f"CREATE TABLE temp.{name} (id PRIMARY KEY)")
        choose(connection)
        names = "id session_key system_prompt_hash tool_names"
        connection.execute(
            f"""CREATE VIEW temp.chosen AS
                SELECT {database.selection(connection, "sessions", names)}
                FROM main.sessions WHERE id IN temp.sessions_taken"""
        )
        connection.execute("CREATE TABLE parcel.taken (tbl, row)")
        for table, rows in {**_MOVED, **_COPIED}.items():
            found = f"FROM main.{table} WHERE {rows} ORDER BY rowid"
            if _has_rows(connection, table) and connection.execute(f"SELECT 1 {found}").fetchone():
                connection.execute(f"CREATE TABLE parcel.{table} AS SELECT * {found}")
                if table in _MOVED:
                    connection.execute(f"INSERT INTO parcel.taken SELECT '{table}', rowid {found}")
    staged.rename(parcel)
    disk.sync(parcel.parent)


def _has_rows(connection: sqlite3.Connection, table: str) -> bool:
    exists = database.columns(connection, table)
    return bool(exists and connection.execute(f"SELECT 1 FROM main.{table}").fetchone())


def _tables(connection: sqlite3.Connection) -> list[str]:
    return [table for table in (*_MOVED, *_COPIED) if database.columns(connection, table, "parcel")]


def last_message_id(connection: sqlite3.Connection) -> int:
    queries = {
        "messages": "SELECT max(id) FROM main.messages",
        "sqlite_sequence": "SELECT max(seq) FROM main.sqlite_sequence WHERE name = 'messages'",
    }
    present = [query for table, query in queries.items() if database.columns(connection, table)]
    return max((connection.execute(query).fetchone()[0] or 0 for query in present), default=0)


def deliver(
    path: Path, parcel: Path, source: Path, profile: str | None = None, last_id: int | None = None
) -> None:
    """Adds the rows as the profile's. Messages keep their order, and get ids after `last_id`."""
    with _unpacking(path, parcel, source) as (connection, tables):
        last_id = last_message_id(connection) if last_id is None else last_id
        for table in tables:
            values = {"title": _free_title("moved.title")} if table == "sessions" else {}
            if table == "messages":
                # `display_order` holds message ids, and Hermes fills it in where it is empty.
                values = {"id": f"{last_id} + moved.rowid", "display_order": "NULL"}
            elif profile and table.startswith("telegram_"):
                values = {"profile_name": f"'{profile}'"}
            _insert(connection, table, values)


def bring_back(path: Path, parcel: Path, source: Path, sent: Path, last_id: int) -> None:
    """Adds rows that were delivered after `last_id`, with the ids and titles that were `sent`."""
    with _unpacking(path, parcel, source, sent=sent) as (connection, tables):
        for table in tables:
            values, joined = {}, ""
            had = database.columns(connection, table, "sent")
            if table == "sessions" and "title" in had:
                was_changed = f"moved.title = {_OTHER_TITLE.format('old')}"
                values = {"title": _free_title(f"iif({was_changed}, old.title, moved.title)")}
                joined = "LEFT JOIN sent.sessions AS old USING (id)"
            elif table == "messages":
                new_id = f"{last_message_id(connection)} + moved.rowid"
                values = {
                    "id": f"ifnull(old.id, {new_id})" if had else new_id,
                    "display_order": "old.display_order" if "display_order" in had else "NULL",
                }
                if had:
                    joined = f"""LEFT JOIN sent.messages AS old ON old.rowid = moved.id - {last_id}
                                 AND old.session_id = moved.session_id"""
            _insert(connection, table, values, joined)


def restore(path: Path, parcel: Path) -> None:
    """Adds, as they were, the rows that were taken from this database and are still missing."""
    with _unpacking(path, parcel, None) as (connection, tables):
        for table in tables:
            _insert(connection, table, {})


@contextmanager
def _unpacking(
    path: Path, parcel: Path, source: Path | None, **attached: Path
) -> Iterator[tuple[sqlite3.Connection, list[str]]]:
    attached |= {"model": source} if source else {}
    with database.changing(path, parcel=parcel, **attached) as connection:
        tables = _tables(connection)
        schemas.extend(connection, tables if source else ())
        if "sessions" in tables:
            connection.execute(
                """CREATE TABLE temp.arriving AS
                   SELECT id FROM parcel.sessions EXCEPT SELECT id FROM main.sessions"""
            )
        yield connection, tables


def _free_title(title: str) -> str:
    is_taken = f"{title} IN (SELECT title FROM main.sessions)"
    return f"iif({is_taken}, {_OTHER_TITLE.format('moved')}, {title})"


def _insert(
    connection: sqlite3.Connection, table: str, values: dict[str, str], joined: str = ""
) -> None:
    """Inserts the parcel's rows of one table, with SQL of their own for some columns."""
    packed = {
        name: f"moved.{database.quoted(name)}"
        for name in database.columns(connection, table, "parcel")
    }
    present = database.columns(connection, table)
    if "title" not in packed:
        values.pop("title", None)
    cells = {name: sql for name, sql in {**packed, **values}.items() if name in present}
    connection.execute(
        f"""INSERT INTO main.{table} ({", ".join(map(database.quoted, cells))})
            SELECT {", ".join(cells.values())} FROM parcel.{table} AS moved {joined}
            {_ARRIVING.get(table, "WHERE 1 ON CONFLICT DO NOTHING")}"""
    )
