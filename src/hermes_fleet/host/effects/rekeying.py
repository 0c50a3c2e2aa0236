"""Giving chats another namespace within their database. Routes are planned apart."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import disk
from ..hermes import database, keys, soundness
from ..hermes.keys import Rekeying
from . import cells
from .cells import Cells
from .effect import Context, Effect, Undo, first_write
from .preconditions import Preconditions

_MOVES = "session_key GLOB :old_keys AND rekeyed(session_key) != session_key"
_SESSION_MOVES = f"{_MOVES} AND {keys.IS_GATEWAYS}"
# The newest Hermes keeps the routes of its local sessions beside them, without a scope.
_LOCAL_ROUTE = f"scope = '' AND {_MOVES}"
_NAME = "CASE WHEN ifnull((_), 'default') = :old_name THEN :new_name ELSE (_) END"
_META = soundness.is_meta(
    (*soundness.SESSION_NOTES, soundness.LOCAL_RECEIPT, soundness.API_RECEIPT)
)
_CELLS = (
    Cells("sessions", "session_key", "rekeyed(_)", _SESSION_MOVES),
    Cells("sessions", "origin_json", "origin(_)", _SESSION_MOVES),
    Cells("sessions", "profile_name", ":owner", _SESSION_MOVES),
    Cells("delivery_obligations", "session_key", "rekeyed(_)", _MOVES),
    Cells("delivery_obligations", "adapter_profile", _NAME, _MOVES),
    Cells("telegram_dm_topic_bindings", "session_key", "rekeyed(_)", _MOVES),
    Cells("telegram_dm_topic_bindings", "profile_name", ":new_name", _MOVES),
    Cells("telegram_dm_topic_mode", "profile_name", _NAME),
    Cells("gateway_hygiene_state", "session_key", "rekeyed(_)"),
    Cells("gateway_routing", "session_key", "rekeyed(_)", _LOCAL_ROUTE),
    Cells("gateway_routing", "entry_json", "record(_)", _LOCAL_ROUTE),
    Cells("async_delegations", "origin_session", "rekeyed(_)"),
    Cells("async_delegations", "event_json", "record(_)"),
    Cells("async_delegations", "task_json", "record(_)"),
    Cells("state_meta", "value", "record(_)", _META),
)
# The tables whose newer rows an undo takes along, and the column that tells their rows apart.
_GROWING = {
    "sessions": "id",
    "delivery_obligations": "obligation_id",
    "telegram_dm_topic_bindings": "session_id",
}


@dataclass(frozen=True)
class Rekey(Effect):
    path: Path
    rekeying: Rekeying
    # What `sessions.profile_name` is to say.
    owner: str | None

    def check_preconditions(self, preconditions: Preconditions) -> None:
        cells.check_preconditions(preconditions, self.path)
        preconditions.note_rekeying(self.path, self.rekeying.old, self.rekeying.new)

    def prepare(self, context: Context) -> Undo:
        disk.put(context.keep, b"")
        old, new = self.rekeying.old, self.rekeying.new
        with database.changing(self.path, saved=context.keep) as connection:
            cells.save(connection, _CELLS, _bind(connection, self.rekeying, self.owner))
            connection.execute("CREATE TABLE saved.residents (tbl, id, session_key)")
            for table, identity in _GROWING.items():
                if "session_key" in database.columns(connection, table):
                    connection.execute(
                        f"""INSERT INTO saved.residents SELECT '{table}', {identity}, session_key
                            FROM {table} WHERE session_key GLOB ?""",
                        (keys.join(new, "*"),),
                    )
        arguments = {"path": str(self.path), "old": old, "new": new, "owner": self.owner}
        return {"undo": "rekey_back", **arguments}

    def perform(self, context: Context) -> None:
        with first_write(), database.changing(self.path, saved=context.keep) as connection:
            _bind(connection, self.rekeying, self.owner)
            cells.replace(connection, "old", "new")
            _carry_generations(connection)


def rekey_back(context: Context, path: str, old: str, new: str, owner: str | None) -> None:
    """Puts back the cells that we changed, and rekeys the rows that those chats have gained."""
    with database.changing(Path(path), saved=context.keep) as connection:
        back = Rekeying(new, old, _chats_to_take_back(connection, new))
        cells.replace(connection, "new", "old")
        newer = [
            found._replace(
                where=f"""{found.where} AND {_GROWING[found.table]} NOT IN
                          (SELECT id FROM saved.residents WHERE tbl = '{found.table}')"""
            )
            for found in _CELLS
            if found.table in _GROWING
        ]
        cells.save(connection, newer, _bind(connection, back, owner), "temp")
        cells.replace(connection, "old", "new", "temp")
        _carry_generations(connection)


def _chats_to_take_back(connection: sqlite3.Connection, namespace: str) -> set[str]:
    """Those that we brought into the namespace, and those that have begun there since."""
    if "session_key" not in database.columns(connection, "sessions"):
        return set()
    rows = connection.execute(
        """SELECT session_key FROM sessions WHERE session_key GLOB ?
           AND (session_key NOT IN (SELECT session_key FROM saved.residents WHERE tbl = 'sessions')
                OR session_key IN (SELECT new FROM saved.cells WHERE col = 'session_key'))""",
        (keys.join(namespace, "*"),),
    )
    return {keys.split(key)[1] for (key,) in rows}


def _bind(connection: sqlite3.Connection, rekeying: Rekeying, owner: str | None) -> dict[str, Any]:
    """Defines the functions that the cells' SQL calls, and returns its parameters."""
    connection.create_function("rekeyed", 1, rekeying.key)
    connection.create_function("origin", 1, _on_json(rekeying.origin))
    connection.create_function("record", 1, _on_json(rekeying.record))
    return {
        "old_keys": keys.join(rekeying.old, "*"),
        "old_name": keys.hermes_name(rekeying.old),
        "new_name": keys.hermes_name(rekeying.new),
        "owner": owner,
    }


def _on_json(change: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def on_text(text: Any) -> Any:
        old = keys.loaded(text)
        new = change(old)
        return text if new == old else json.dumps(new)

    return on_text


def _carry_generations(connection: sqlite3.Connection) -> None:
    """A counter must never go down or away, so the old key keeps its row."""
    if database.columns(connection, "conversation_generations"):
        connection.execute(
            """INSERT INTO conversation_generations (source, session_key, generation)
               SELECT source, rekeyed(session_key), generation FROM conversation_generations
               WHERE rekeyed(session_key) != session_key
               ON CONFLICT (source, session_key)
               DO UPDATE SET generation = max(generation, excluded.generation)"""
        )
