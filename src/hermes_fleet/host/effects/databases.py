"""Rewriting the places where Hermes' databases name a profile or its paths."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .. import disk
from ..hermes import database, keys
from ..hermes.relocation import Relocation
from . import cells
from .cells import Cells
from .effect import Context, Effect, Undo, first_write
from .preconditions import Preconditions

# Messages are never here.
_CELLS = (
    Cells("sessions", "profile_name", "owner(_)"),
    Cells("sessions", "transport_profile", "renamed(_)"),
    Cells("sessions", "cwd", "moved(_)"),
    Cells("sessions", "git_repo_root", "moved(_)"),
    Cells("sessions", "model_config", "with_moved_cwd(_)"),
    # A stored prompt names the old profile and paths, and would be sent to the model again.
    Cells("sessions", "system_prompt", "NULL"),
    Cells("sessions", "system_prompt_hash", "NULL"),
    Cells("gateway_heartbeats", "profile", "renamed(_)"),
    Cells("delivery_obligations", "adapter_profile", "renamed(_)"),
    Cells("projects", "primary_path", "moved(_)"),
    Cells("project_folders", "path", "moved(_)"),
    Cells("discovered_repos", "root", "moved(_)"),
    Cells("tasks", "assignee", "renamed(_)"),
    Cells("tasks", "created_by", "renamed(_)"),
    Cells("tasks", "workspace_path", "moved(_)"),
    Cells("task_runs", "profile", "renamed(_)"),
    Cells("task_comments", "author", "renamed(_)"),
    Cells("task_attachments", "stored_path", "moved(_)"),
    Cells("kanban_notify_subs", "notifier_profile", "renamed(_)"),
)


@dataclass(frozen=True)
class RewriteDatabase(Effect):
    path: Path
    relocation: Relocation
    renames: Mapping[str, str]
    # For a `state.db`: the label of its profile's sessions, the new label for each other
    # profile that may have sessions in it, and the old and new scope of its routes.
    owner: str | None = None
    guests: Mapping[str, str | None] = field(default_factory=dict)
    scopes: tuple[str, str] | None = None
    # A gateway creates its databases when it first needs them, and they go with the profile.
    comes_with_use = True

    def check_preconditions(self, preconditions: Preconditions) -> None:
        cells.check_preconditions(preconditions, self.path, include_prompts=True)

    def prepare(self, context: Context) -> Undo:
        disk.put(context.keep, b"")
        with database.changing(self.path, saved=context.keep) as connection:
            connection.create_function("moved", 1, self._moved)
            connection.create_function("renamed", 1, lambda name: self.renames.get(name, name))
            connection.create_function("owner", 1, lambda name: self.guests.get(name, self.owner))
            connection.create_function("with_moved_cwd", 1, self._with_moved_cwd)
            cells.save(connection, _CELLS, {})
            if scopes := self._scopes(connection):
                connection.execute(
                    """CREATE TABLE saved.routes AS
                       SELECT * FROM gateway_routing WHERE scope IN (?, ?)""",
                    scopes,
                )
        return {"undo": "restore_cells", "path": str(self.path), "scopes": scopes}

    def perform(self, context: Context) -> None:
        with first_write(), database.changing(self.path, saved=context.keep) as connection:
            cells.replace(connection, "old", "new")
            if scopes := self._scopes(connection):
                old, new = scopes
                # Rows that already have the new scope would revive chats that ended long ago.
                connection.execute("DELETE FROM gateway_routing WHERE scope = ?", (new,))
                connection.execute(
                    "UPDATE gateway_routing SET scope = ? WHERE scope = ?", (new, old)
                )

    def _scopes(self, connection: sqlite3.Connection) -> tuple[str, str] | None:
        has_routes = database.columns(connection, "gateway_routing")
        return self.scopes if has_routes and self.scopes and len(set(self.scopes)) == 2 else None

    def _moved(self, value: Any) -> Any:
        return self.relocation.path(value) if isinstance(value, str) else value

    def _with_moved_cwd(self, text: Any) -> Any:
        settings = keys.loaded(text)
        old = settings.get("cwd") if isinstance(settings, dict) else None
        new = self._moved(old)
        return text if new == old else json.dumps({**settings, "cwd": new})


@dataclass(frozen=True)
class SetInSessions(Effect):
    """Sets one column of some sessions."""

    path: Path
    column: str
    by_id: Mapping[str, str | None] = field(repr=False)

    def check_preconditions(self, preconditions: Preconditions) -> None:
        cells.check_preconditions(preconditions, self.path)

    def prepare(self, context: Context) -> Undo:
        disk.put(context.keep, b"")
        with database.changing(self.path) as connection:
            if self.column not in database.columns(connection, "sessions"):
                connection.execute(f"ALTER TABLE sessions ADD {self.column} TEXT")
        with database.changing(self.path, saved=context.keep) as connection:
            connection.create_function("wanted", 1, self.by_id.get)
            chosen = "id IN (SELECT value FROM json_each(:ids))"
            wanted = Cells("sessions", self.column, "wanted(id)", chosen)
            cells.save(connection, [wanted], {"ids": json.dumps(list(self.by_id))})
        return {"undo": "restore_cells", "path": str(self.path), "scopes": None}

    def perform(self, context: Context) -> None:
        with first_write(), database.changing(self.path, saved=context.keep) as connection:
            cells.replace(connection, "old", "new")


def restore_cells(context: Context, path: str, scopes: list[str] | None) -> None:
    """Puts back the cells that we changed. Rows that were added since stay."""
    with database.changing(Path(path), saved=context.keep) as connection:
        cells.replace(connection, "new", "old")
        if scopes:
            connection.execute(
                """UPDATE OR REPLACE gateway_routing SET scope = ? WHERE scope = ?
                   AND (scope, session_key, entry_json) NOT IN
                       (SELECT scope, session_key, entry_json FROM saved.routes)""",
                scopes,
            )
            columns = ", ".join(database.columns(connection, "routes", "saved"))
            connection.execute(
                f"INSERT OR IGNORE INTO gateway_routing ({columns}) SELECT * FROM saved.routes"
            )
