"""Changing single cells of a database so that each can be put back while its row lives on."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ..hermes import database, sizes
from .preconditions import Preconditions

_CHAT_OF_KEY = "substr(changed.session_key, 7 + instr(substr(changed.session_key, 7), ':'))"


class Cells(NamedTuple):
    table: str
    column: str
    # SQL for the new value, in which `(_)` stands for the column, and for the rows to change.
    new: str
    where: str = "1"


def check_preconditions(
    preconditions: Preconditions, path: Path, include_prompts: bool = False
) -> None:
    """The old cells are saved in the journal, and the changed pages in SQLite's own log."""
    preconditions.require_writable_database(path)
    byte_count = sizes.estimate_session_rows(preconditions.view.on_disk(path), include_prompts)
    preconditions.require_journal_space(byte_count)
    preconditions.require_space(path, byte_count)


def save(
    connection: sqlite3.Connection,
    wanted: Iterable[Cells],
    parameters: Mapping[str, Any],
    schema: str = "saved",
) -> None:
    """Notes the old and new value of each cell that would change, and changes none."""
    connection.execute(f"CREATE TABLE {schema}.cells (tbl, col, row, old, new)")
    connection.execute(f"CREATE INDEX {schema}.by_row ON cells (tbl, col, row)")
    for table, column, template, where in wanted:
        if column in database.columns(connection, table):
            new = template.replace("(_)", f"({column})")
            connection.execute(
                f"""INSERT INTO {schema}.cells
                    SELECT '{table}', '{column}', {_row_key(connection, table, column)},
                           {column}, {new}
                    FROM main.{table} AS changed WHERE ({where}) AND {column} IS NOT {new}""",
                parameters,
            )


def replace(
    connection: sqlite3.Connection, present: str, wanted: str, schema: str = "saved"
) -> None:
    """Gives each noted cell its `wanted` value, if it has its `present` one: "old" or "new"."""
    places = connection.execute(f"SELECT DISTINCT tbl, col FROM {schema}.cells").fetchall()
    for table, column in places:
        cell = f"""FROM {schema}.cells WHERE cells.tbl = '{table}' AND cells.col = '{column}'
                   AND cells.row = {_row_key(connection, table, column)}
                   AND cells.{present} IS changed.{column}"""
        # Where a row with the new key exists, that one counts, and the other stays as it is.
        connection.execute(
            f"""UPDATE OR IGNORE main.{table} AS changed
                SET {column} = (SELECT cells.{wanted} {cell}) WHERE EXISTS (SELECT 1 {cell})"""
        )


def _row_key(connection: sqlite3.Connection, table: str, column: str) -> str:
    """SQL for the part of the primary key that never changes. VACUUM may renumber rowids."""
    found = connection.execute("SELECT name FROM pragma_table_info(?) WHERE pk", (table,))
    key = [name for (name,) in found] or ["rowid"]
    parts = [
        _CHAT_OF_KEY if name == "session_key" else f'changed."{name}"'
        for name in key
        if name == "session_key" or name not in (column, "profile_name")
    ]
    return " || ',' || ".join(f"quote({part})" for part in parts) or "''"
