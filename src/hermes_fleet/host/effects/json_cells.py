"""Rewriting JSON documents in the cells of a database."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .. import disk
from ..hermes import database, keys
from . import cells
from .cells import Cells
from .effect import Context, Effect, Undo, first_write
from .preconditions import Preconditions


@dataclass(frozen=True)
class RewriteJsonCells(Effect):
    path: Path
    # Their SQL calls `rewrite(_, KEY)`, and `rewrite` gets the parsed cell and that key.
    columns: Sequence[Cells]
    rewrite: Callable[[Any, str], Any] = field(repr=False)
    comes_with_use = True

    def check_preconditions(self, preconditions: Preconditions) -> None:
        cells.check_preconditions(preconditions, self.path)

    def prepare(self, context: Context) -> Undo:
        disk.put(context.keep, b"")
        with database.changing(self.path, saved=context.keep) as connection:
            connection.create_function("rewrite", 2, self._rewrite_text)
            cells.save(connection, self.columns, {})
        return {"undo": "restore_cells", "path": str(self.path), "scopes": None}

    def perform(self, context: Context) -> None:
        with first_write(), database.changing(self.path, saved=context.keep) as connection:
            cells.replace(connection, "old", "new")

    def _rewrite_text(self, text: Any, key: str) -> Any:
        old = keys.loaded(text)
        if (new := self.rewrite(old, key)) == old:
            return text
        # Hermes compares the texts of room members and actors, in this canonical form.
        return json.dumps(new, ensure_ascii=False, sort_keys=True, separators=(",", ":"))
