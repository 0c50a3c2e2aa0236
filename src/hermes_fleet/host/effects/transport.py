"""Moving the sessions, or the pending deliveries, of one namespace to another database."""

from __future__ import annotations

import sqlite3
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from .. import disk
from ..hermes import database, keys, sizes
from . import parcels
from .effect import Context, Effect, Undo, first_write
from .preconditions import Preconditions

Cargo = Literal["sessions", "deliveries"]

_ROWS = {
    "sessions": ("sessions", f"SELECT id, session_key FROM main.sessions WHERE {keys.IS_GATEWAYS}"),
    "deliveries": (
        "delivery_obligations",
        "SELECT obligation_id AS id, session_key FROM main.delivery_obligations WHERE 1",
    ),
}
# Sessions without a key of their own: those of subagents, and earlier parts of the same chat.
_RELATIVES = """
    WITH RECURSIVE family (id, parent, source) AS (
        SELECT id, parent_session_id, source FROM main.sessions WHERE id IN temp.sessions_taken
        UNION
        SELECT other.id, other.parent_session_id, other.source FROM family, main.sessions AS other
        WHERE ifnull(other.session_key, '') = ''
          AND (other.parent_session_id = family.id
               OR (other.id = family.parent AND other.source = family.source)))
    INSERT OR IGNORE INTO temp.sessions_taken SELECT id FROM family"""


@dataclass(frozen=True)
class Transport(Effect):
    cargo: Cargo
    namespace: str
    source: Path
    destination: Path

    def check_preconditions(self, preconditions: Preconditions) -> None:
        preconditions.require_writable_database(self.source)
        preconditions.require_writable_database(self.destination)
        if self.cargo == "sessions":
            source = preconditions.view.on_disk(self.source)
            byte_count = sum(
                sizes.estimate_sessions(source, "session_key GLOB ?", keys.join(namespace, "*"))
                for namespace in preconditions.get_namespaces(self.source, self.namespace)
            )
            parcels.require_space(preconditions, self.destination, byte_count)

    def prepare(self, context: Context) -> Undo:
        disk.put(context.keep, b"")
        with database.changing(self.destination, saved=context.keep) as connection:
            rows = _in_namespace(connection, self.cargo, self.namespace)
            connection.execute(f"CREATE TABLE saved.residents AS {rows}")
            last_id = parcels.last_message_id(connection)
            connection.execute(f"CREATE TABLE saved.numbering AS SELECT {last_id} AS last_id")
        return {
            "undo": "transport_back",
            "cargo": self.cargo,
            "namespace": self.namespace,
            "source": str(self.source),
            "destination": str(self.destination),
        }

    def perform(self, context: Context) -> None:
        sent = context.keep.with_suffix(".sent")
        choose = partial(_choose, self.cargo, self.namespace, "1")
        with first_write():
            parcels.take(self.source, sent, choose, saved=context.keep)
        profile = keys.hermes_name(self.namespace)
        parcels.deliver(self.destination, sent, self.source, profile, _last_id(context))


def transport_back(
    context: Context, cargo: Cargo, namespace: str, source: str, destination: str
) -> None:
    """Brings back what was sent as it is now, with what its chats have gained since."""
    sent = context.keep.with_suffix(".sent")
    if not sent.exists():
        return
    with database.reading(sent) as connection:
        table = _ROWS[cargo][0]
        exists = database.columns(connection, table)
        keys_sent = connection.execute(f"SELECT session_key FROM {table}") if exists else ()
        chats = {key for (key,) in keys_sent}

    def choose(connection: sqlite3.Connection) -> None:
        connection.create_function("was_sent", 1, chats.__contains__)
        is_ours = """id NOT IN (SELECT id FROM saved.residents) AND (was_sent(session_key)
                     OR session_key NOT IN (SELECT session_key FROM saved.residents))"""
        _choose(cargo, namespace, is_ours, connection)

    back = context.keep.with_suffix(".back")
    parcels.take(Path(destination), disk.free_name(back), choose, saved=context.keep)
    # An undo that was cut short has left parcels too. The newest copy of a session counts.
    returned = sorted(back.parent.glob(f"{back.name}*"), key=lambda path: (len(path.name), path))
    for parcel in reversed(returned):
        parcels.bring_back(Path(source), parcel, Path(destination), sent, _last_id(context))
    parcels.restore(Path(source), sent)


def _last_id(context: Context) -> int:
    with database.reading(context.keep) as connection:
        return int(connection.execute("SELECT last_id FROM numbering").fetchone()[0])


def _in_namespace(connection: sqlite3.Connection, cargo: Cargo, namespace: str) -> str:
    """SQL for the `id` and `session_key` of each row. Names hold nothing that SQL would read."""
    table, rows = _ROWS[cargo]
    if "session_key" not in database.columns(connection, table):
        return "SELECT NULL AS id, NULL AS session_key WHERE 0"
    return f"{rows} AND session_key GLOB '{keys.join(namespace, '*')}'"


def _choose(cargo: Cargo, namespace: str, condition: str, connection: sqlite3.Connection) -> None:
    rows = _in_namespace(connection, cargo, namespace)
    connection.execute(f"INSERT INTO temp.{cargo}_taken SELECT id FROM ({rows}) WHERE {condition}")
    if "parent_session_id" in database.columns(connection, "sessions"):
        connection.execute(_RELATIVES)
