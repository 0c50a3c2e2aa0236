"""Whether a database is whole, and holds session keys only where we know to change them."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..errors import Refusal
from . import database, keys

# The entries of `state_meta` that belong to one session, by what precedes its id.
SESSION_NOTES = ("goal:", "loop:", "heartbeat:")
LOCAL_RECEIPT, API_RECEIPT = "gateway.local_policy.v1:", "gateway.api.binding.v1."

# The columns that we change, and those that are never edited: text, and records of work.
_KNOWN = {
    "sessions": """id source session_key origin_json title display_name system_prompt
        model_config last_activity_description handoff_error compression_failure_error""",
    "messages": """id session_id role content tool_call_id tool_calls tool_name effect_disposition
        timestamp token_count finish_reason reasoning reasoning_content reasoning_details
        codex_reasoning_items codex_message_items platform_message_id observed active compacted
        api_content _compressed_summary display_kind display_metadata display_identity
        display_order message_uid absorbed_message_uids tool_call_uids tool_call_uid""",
    "gateway_routing": "session_key entry_json",
    "gateway_hygiene_state": "session_key",
    "conversation_generations": "session_key",
    "delivery_obligations": "session_key content last_error",
    "telegram_dm_topic_bindings": "session_key",
    "async_delegations": "origin_session event_json task_json result_json",
    "tasks": "title body result",
    "task_comments": "body",
}
_NEVER_EDITED = frozenset(
    """session_admissions session_turn_leases compression_locks worker_executions worker_receipts
    system_prompts task_events task_runs""".split()
)
_KNOWN_META = (*SESSION_NOTES, LOCAL_RECEIPT, API_RECEIPT, "gateway.admission.")


def is_meta(prefixes: Iterable[str]) -> str:
    """SQL for the rows of `state_meta` whose key starts with one of these."""
    return "(" + " OR ".join(f"key GLOB '{prefix}*'" for prefix in prefixes) + ")"


def is_damaged(path: Path) -> bool:
    try:
        with database.reading(path) as connection:
            return bool(damage(connection))
    except database.LockedError:
        raise
    except Refusal:
        return True


def damage(connection: sqlite3.Connection) -> str | None:
    """The first table that fails SQLite's integrity check."""
    for table in ("sqlite_master", *database.tables(connection, indexes=True)):
        check = f"PRAGMA integrity_check({database.quoted(table)})"
        if connection.execute(check).fetchone() != ("ok",):
            return table
    return None


def unknown_key_columns(connection: sqlite3.Connection, namespace: str) -> Iterator[str]:
    prefix = keys.join(namespace)
    for table in sorted(set(database.tables(connection)) - _NEVER_EDITED):
        known = _KNOWN.get(table, "").split()
        unknown = [name for name in database.columns(connection, table) if name not in known]
        tests = [
            f"""CASE WHEN typeof({name}) = 'text' THEN instr({name}, ?1) = 1
                     OR (instr({name}, '"' || ?1) AND json_valid({name})) END"""
            for name in map(database.quoted, unknown)
        ]
        rows = database.quoted(table)
        if table == "state_meta":
            rows += f" WHERE NOT {is_meta(_KNOWN_META)}"
        if tests:
            query = f"SELECT {', '.join(f'max({test})' for test in tests)} FROM {rows}"
            found = connection.execute(query, (prefix,)).fetchone()
            yield from (f"{table}.{name}" for name, hit in zip(unknown, found, strict=True) if hit)
