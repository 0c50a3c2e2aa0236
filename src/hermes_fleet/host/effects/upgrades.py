"""Effects around a change of Hermes' version. A newer one migrates a database as it opens it."""

from __future__ import annotations

import shutil
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from .. import disk
from ..errors import Failure
from ..hermes import database, history, soundness
from . import schemas
from .effect import Context, Effect, Undo
from .preconditions import Preconditions


@dataclass(frozen=True)
class KeepDatabase(Effect):
    """Only saves a copy. What it undoes is the new Hermes' work."""

    path: Path

    def check_preconditions(self, preconditions: Preconditions) -> None:
        preconditions.require_journal_space(preconditions.get_size(self.path))
        _check_rebuild(preconditions, self.path)

    def prepare(self, context: Context) -> Undo:
        disk.put(context.keep, b"")
        with database.reading(self.path) as source, closing(sqlite3.connect(context.keep)) as copy:
            source.backup(copy)
        return {"undo": "return_database", "path": str(self.path)}

    def perform(self, context: Context) -> None:
        pass


def return_database(context: Context, path: str) -> None:
    """The saved database as it was, with the rows that have come since."""
    file = Path(path)
    if not file.exists() or soundness.is_damaged(file):
        if file.exists():
            disk.move_into(file, context.undone())
        _install(_copy_beside(file, context.keep), file)
    else:
        _rebuild(file, context.keep, context.undone(), _add_rows)


@dataclass(frozen=True)
class LowerSchema(Effect):
    """Gives a database an older schema, and keeps its rows."""

    path: Path
    # The same database from before the upgrade. Without it, Hermes adds the columns that it lacks.
    model: Path | None
    version: int

    def check_preconditions(self, preconditions: Preconditions) -> None:
        if self.model:
            _check_rebuild(preconditions, self.path)
        else:
            preconditions.require_writable_database(self.path)

    def prepare(self, context: Context) -> Undo:
        return {"undo": "leave"}

    def perform(self, context: Context) -> None:
        if self.model:
            _rebuild(self.path, self.model, context.keep, _mirror_rows)
        else:
            with database.changing(self.path) as connection:
                connection.execute("UPDATE schema_version SET version = ?", (self.version,))


class WatchFile(Effect):
    """Has the journal take the installer's edit of a file for one of ours."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def prepare(self, context: Context) -> Undo:
        content, mode = disk.get(self._path)
        self._written = context.keep.with_suffix(".new")
        disk.put(context.keep, content)
        return {"undo": "restore", "path": str(self._path), "link": None, "mode": mode}

    def perform(self, context: Context) -> None:
        pass

    def note_result(self) -> None:
        disk.put(self._written, disk.get(self._path)[0])


@dataclass(frozen=True)
class RunInstaller(Effect):
    run: Callable[[], None]
    watched: Sequence[WatchFile]

    def prepare(self, context: Context) -> Undo:
        return {"undo": "leave"}

    def perform(self, context: Context) -> None:
        self.run()
        for file in self.watched:
            file.note_result()


def leave(context: Context) -> None:
    """For an effect whose result either Hermes can run on."""


def _has_all_of(path: Path, other: Path) -> bool:
    counts = history.message_counts(path)
    return all(counts.get(id, -1) >= count for id, count in history.message_counts(other).items())


def _copy_beside(path: Path, source: Path) -> Path:
    staged = path.with_name(f".{path.name}.hermes-fleet")
    for suffix in disk.DATABASE_SIDECARS:
        disk.put(Path(f"{staged}{suffix}"), None)
    staged.touch(0o600)
    return shutil.copyfile(source, staged)


def _install(staged: Path, path: Path) -> None:
    # A log that is left over would be replayed into the new file.
    for suffix in disk.DATABASE_SIDECARS:
        disk.put(Path(f"{path}{suffix}"), None)
    disk.sync(staged)
    staged.replace(path)
    disk.sync(path.parent)


def _check_rebuild(preconditions: Preconditions, path: Path) -> None:
    preconditions.require_writable_database(path, exclusive=True)
    preconditions.require_replaceable(path)
    preconditions.require_journal_space(preconditions.get_size(path))
    preconditions.require_space(path, preconditions.get_size(path))


def _rebuild(
    path: Path, model: Path, saved: Path, take: Callable[[sqlite3.Connection, str], None]
) -> None:
    disk.fold_in_log(path)
    disk.sync(shutil.copyfile(path, saved))
    staged = _copy_beside(path, model)
    with database.changing(staged, model=saved) as connection:
        # So that a replaced row also leaves the search index.
        connection.execute("PRAGMA recursive_triggers = ON")
        tables = [t for t in database.tables(connection, "model") if t != "schema_version"]
        # An older Hermes ignores the tables and columns that it does not know.
        schemas.extend(connection, tables)
        for table in tables:
            take(connection, table)
    if not _has_all_of(staged, saved):
        raise Failure(f"the history in {path} does not fit the older Hermes' tables")
    _install(staged, path)


def _shared_columns(connection: sqlite3.Connection, table: str) -> list[str]:
    present = database.columns(connection, table)
    return [
        database.quoted(n) for n in database.columns(connection, table, "model") if n in present
    ]


def _add_rows(connection: sqlite3.Connection, table: str) -> None:
    # A chat that has moved on to a new session stays there.
    _insert(connection, table, "REPLACE" if table == "gateway_routing" else "IGNORE")


def _mirror_rows(connection: sqlite3.Connection, table: str) -> None:
    quoted = database.quoted(table)
    connection.execute(
        f"""DELETE FROM main.{quoted} AS old WHERE NOT EXISTS
            (SELECT 1 FROM model.{quoted} AS new WHERE {_same(connection, table)})"""
    )
    _insert(connection, table, "REPLACE")


def _insert(connection: sqlite3.Connection, table: str, on_conflict: str) -> None:
    names, quoted = ", ".join(_shared_columns(connection, table)), database.quoted(table)
    connection.execute(
        f"""INSERT OR {on_conflict} INTO main.{quoted} ({names})
            SELECT {names} FROM model.{quoted} AS new WHERE NOT EXISTS
            (SELECT 1 FROM main.{quoted} AS old WHERE {_same(connection, table)})"""
    )


def _same(connection: sqlite3.Connection, table: str) -> str:
    return " AND ".join(f"old.{name} IS new.{name}" for name in _shared_columns(connection, table))
