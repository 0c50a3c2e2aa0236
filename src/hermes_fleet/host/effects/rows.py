"""Replacing rows that the plan spells out."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .. import disk
from ..hermes import database
from .effect import Context, Effect, Undo, first_write
from .preconditions import Preconditions

Row = dict[str, Any]


@dataclass(frozen=True)
class ReplaceRows(Effect):
    path: Path
    table: str
    key: Sequence[str]
    removed: Sequence[Row] = field(repr=False)
    added: Sequence[Row] = field(repr=False)

    def check_preconditions(self, preconditions: Preconditions) -> None:
        preconditions.require_writable_database(self.path)

    def prepare(self, context: Context) -> Undo:
        disk.put(context.keep, json.dumps([self.removed, self.added]).encode())
        arguments = {"path": str(self.path), "table": self.table, "key": list(self.key)}
        return {"undo": "restore_rows", **arguments}

    def perform(self, context: Context) -> None:
        with first_write():
            _replace(self.path, self.table, self.key, self.removed, self.added)


def restore_rows(context: Context, path: str, table: str, key: list[str]) -> None:
    removed, added = json.loads(context.keep.read_bytes())
    _replace(Path(path), table, key, added, removed)


def _replace(
    path: Path, table: str, key: Sequence[str], removed: Sequence[Row], added: Sequence[Row]
) -> None:
    with database.changing(path) as connection:
        is_row = " AND ".join(f"{name} = :{name}" for name in key)
        connection.executemany(f"DELETE FROM {table} WHERE {is_row}", removed)
        present = database.columns(connection, table)
        for row in added:
            names = [name for name in row if name in present]
            connection.execute(
                f"""INSERT OR REPLACE INTO {table} ({", ".join(map(database.quoted, names))})
                    VALUES ({", ".join("?" * len(names))})""",
                [row[name] for name in names],
            )
