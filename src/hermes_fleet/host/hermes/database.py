"""Opening Hermes' SQLite databases, and finding out what they have."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from .. import disk
from ..errors import Failure, Refusal
from ..system import file_status

_WAL_FORMAT = b"\x02\x02"
# The byte ranges that SQLite locks: of a database, and of a write-ahead log's index.
_DATABASE_LOCKS, _WAL_INDEX_LOCKS = (1 << 30, 512), (120, 8)


class LockedError(Refusal):
    """Another process held a lock for the whole timeout. The database may well be intact."""


class WriteDeniedError(Failure):
    """The database was locked or read-only, so nothing of the SQL transaction was committed."""


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    path = path.resolve()
    # Even read-only, SQLite would leave a new -wal and -shm beside an idle database.
    is_idle = not Path(f"{path}-wal").exists() and _uses_wal(path)
    address = f"{path.as_uri()}?{'immutable=1' if is_idle else 'mode=ro'}"
    try:
        with closing(sqlite3.connect(address, disk.DATABASE_LOCK_TIMEOUT, uri=True)) as connection:
            yield connection
    except sqlite3.Error as error:
        if "is locked" in str(error):
            raise LockedError(describe_lock(str(path), "another process")) from None
        raise Refusal(f"{path} cannot be read ({error}); repair or restore it first") from None


def describe_lock(path: str, holder: str) -> str:
    return (
        f"{path} is locked by {holder}, which did not release it in "
        f"{disk.DATABASE_LOCK_TIMEOUT:g} s; close that program, or try again later"
    )


def find_lock_holder(path: Path, exclusive: bool) -> int | None:
    """The PID of a process that would block a write or, with `exclusive`, a checkpoint."""
    if _uses_wal(path):
        # A connection in exclusive locking mode has no index, and write-locks the database.
        holder = file_status.find_lock_holder(f"{path}-shm", *_WAL_INDEX_LOCKS, exclusive)
        if holder is not None:
            return holder
        return file_status.find_lock_holder(str(path), *_DATABASE_LOCKS, include_readers=False)
    return file_status.find_lock_holder(str(path), *_DATABASE_LOCKS, include_readers=True)


def _uses_wal(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(20)[18:] == _WAL_FORMAT


@contextmanager
def changing(path: Path, **attached: Path) -> Iterator[sqlite3.Connection]:
    """One transaction. It is atomic as long as it writes to only one of the files."""
    address = f"{path.as_uri()}?mode=rw"
    try:
        connection = sqlite3.connect(
            address, disk.DATABASE_LOCK_TIMEOUT, uri=True, isolation_level=None
        )
        with closing(connection):
            connection.execute("PRAGMA synchronous = FULL")
            for name, file in attached.items():
                connection.execute(f"ATTACH ? AS {name}", (str(file),))
            connection.execute("BEGIN")
            yield connection
            connection.execute("COMMIT")
    except sqlite3.Error as error:
        is_denied = "is locked" in str(error) or "readonly database" in str(error)
        error_type = WriteDeniedError if is_denied else Failure
        raise error_type(f"{path} cannot be updated: {error}") from None


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def columns(connection: sqlite3.Connection, table: str, schema: str = "main") -> list[str]:
    """The table's columns; none if it is missing. Hermes adds both without a version bump."""
    found = connection.execute("SELECT name FROM pragma_table_info(?, ?)", (table, schema))
    return [name for (name,) in found]


def selection(connection: sqlite3.Connection, table: str, names: str) -> str:
    """SQL for these columns, with NULL for each that the table lacks."""
    present = columns(connection, table)
    return ", ".join(name if name in present else f"NULL AS {name}" for name in names.split())


def tables(
    connection: sqlite3.Connection, schema: str = "main", indexes: bool = False
) -> list[str]:
    """The ordinary tables, with or without those in which a search index keeps its data.

    A search index itself may need a tokenizer that only Hermes can load.
    """
    rows = connection.execute(
        f"""SELECT name, rootpage FROM {schema}.sqlite_master
            WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"""
    ).fetchall()
    virtual = () if indexes else tuple(f"{name}_" for name, page in rows if not page)
    return [name for name, page in rows if page and not name.startswith(virtual)]
