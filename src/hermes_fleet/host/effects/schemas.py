"""Making a database ready for rows from another, which a newer Hermes may have written."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from .. import disk
from ..errors import Failure
from ..hermes import database, history
from .effect import Context, Effect, Undo
from .preconditions import Preconditions


@dataclass(frozen=True)
class CreateDatabase(Effect):
    """An empty database with another's tables. Hermes adds its search index when it opens it."""

    path: Path
    model: Path

    def check_preconditions(self, preconditions: Preconditions) -> None:
        preconditions.require_writable_directory(self.path.parent)

    def prepare(self, context: Context) -> Undo:
        if self.path.exists():
            raise Failure(f"{self.path} was created by someone else just now; apply again")
        return {"undo": "withdraw_database", "path": str(self.path)}

    def perform(self, context: Context) -> None:
        disk.put(context.keep, b"")
        with database.changing(context.keep, model=self.model) as connection:
            tables = database.tables(connection, "model")
            extend(connection, tables)
            if "schema_version" in tables:
                connection.execute("INSERT INTO schema_version SELECT * FROM model.schema_version")
        disk.put(self.path, context.keep.read_bytes())


def withdraw_database(context: Context, path: str) -> None:
    if Path(path).exists() and not history.has_sessions(Path(path)):
        disk.move_into(Path(path), context.undone())


def extend(connection: sqlite3.Connection, tables: Iterable[str]) -> None:
    """Adds what these tables have only in the attached `model`, as Hermes would on opening."""
    for table in tables:
        if present := database.columns(connection, table):
            described = """SELECT name, type, ifnull(dflt_value, 'NULL')
                           FROM pragma_table_info(?, 'model') WHERE NOT pk"""
            statements = [
                f"ALTER TABLE main.{table} ADD {database.quoted(name)} {kind} DEFAULT {default}"
                for name, kind, default in connection.execute(described, (table,))
                if name not in present
            ]
        else:
            defined = """SELECT sql FROM model.sqlite_master WHERE tbl_name = ? AND sql NOT NULL
                         AND type IN ('table', 'index') ORDER BY type DESC"""
            statements = [sql for (sql,) in connection.execute(defined, (table,))]
        for statement in statements:
            connection.execute(statement)
