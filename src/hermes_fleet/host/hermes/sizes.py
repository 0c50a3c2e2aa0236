"""Estimates of the bytes that a change to a `state.db` writes, without reading its messages."""

from __future__ import annotations

from pathlib import Path

from . import database

# A session's row, its index entries and its saved cells, apart from the system prompt.
_BYTES_PER_SESSION = 1024


def estimate_session_rows(path: Path | None, include_prompts: bool = False) -> int:
    """The size of the `sessions` table."""
    if path is None:
        return 0
    with database.reading(path) as connection:
        columns = database.columns(connection, "sessions")
        has_prompts = include_prompts and "system_prompt" in columns
        prompt = "ifnull(length(CAST(system_prompt AS BLOB)), 0)" if has_prompts else "0"
        query = f"SELECT total({_BYTES_PER_SESSION} + {prompt}) FROM sessions"
        return int(connection.execute(query).fetchone()[0]) if columns else 0


def estimate_sessions(path: Path | None, condition: str, parameter: str) -> int:
    """The share of the file that the sessions matching the SQL `condition` take, by messages."""
    if path is None:
        return 0
    with database.reading(path) as connection:
        has_keys = "session_key" in database.columns(connection, "sessions")
        if not (has_keys and database.columns(connection, "messages")):
            return 0
        query = f"""
            SELECT (SELECT page_count * page_size FROM pragma_page_count, pragma_page_size) * 1.0
                   * count(*) / max(1, (SELECT count(*) FROM messages))
            FROM messages WHERE session_id IN (SELECT id FROM sessions WHERE {condition})"""
        return int(connection.execute(query, (parameter,)).fetchone()[0])
