"""The number of each session's messages, and their digest."""

from __future__ import annotations

import hashlib
import itertools
import json
import marshal
import operator
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..hermes import database

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

# For each session id.
Digests = dict[str, tuple[int, bytes]]
NO_MESSAGES = (0, hashlib.sha256().digest())

_SHARED_OUT_BYTES = 32 << 20
_MAX_PROCESSES = 4
_OF_SESSIONS = """rowid IN (SELECT rowid FROM messages
                            WHERE session_id IN (SELECT value FROM json_each(?)))"""
# Hermes' ids end in random digits.
_OF_SHARE = "ifnull(unicode(substr(session_id, -1)), 0) % ? = ?"


def of(path: Path, columns: Mapping[str, str]) -> Digests:
    """`columns` has the SQL for each one's value where the table lacks it."""
    count = min(len(os.sched_getaffinity(0)), _MAX_PROCESSES)
    if count == 1 or not columns or path.stat().st_size < _SHARED_OUT_BYTES:
        return _read(path, columns, "1", ())
    # Most of the work is Python's, so threads would not help.
    others = [_begin(partial(_read, path, columns, _OF_SHARE, (count, n))) for n in range(1, count)]
    found = _read(path, columns, _OF_SHARE, (count, 0))
    for number, other in enumerate(others, 1):
        try:
            found.update(other.recv())
        except EOFError:
            # Whatever stopped it is then reported here, or has passed.
            found.update(_read(path, columns, _OF_SHARE, (count, number)))
    return found


def _begin(work: Callable[[], Digests]) -> Connection:
    """A pool's processes would outlive a killed transaction, and hold its lock for ever."""
    import multiprocessing

    receiver, sender = multiprocessing.Pipe(duplex=False)

    def answer() -> None:
        receiver.close()
        with suppress(Exception):
            sender.send(work())

    multiprocessing.get_context("fork").Process(target=answer).start()
    sender.close()
    return receiver


class Early:
    """Digests that were taken while a gateway still wrote, so that the outage need not."""

    def __init__(self, path: Path, columns: Mapping[str, str]) -> None:
        self._path, self.columns = path, columns
        # First, so that whatever is written during the digests shows afterwards.
        self._rows, self._last_message = _marks(path)
        self._digests = of(path, columns)

    def brought_up_to_date(self, in_use: Collection[str]) -> Digests:
        """Reads again the sessions in use, and those with a new message or a changed row.

        An edit that escapes this makes the comparison fail, which undoes the transaction.
        """
        rows, _ = _marks(self._path)
        stale = {*in_use, *(session for session, _ in rows.items() ^ self._rows.items())}
        with database.reading(self._path) as connection:
            if database.columns(connection, "messages"):
                newer = "SELECT session_id FROM messages WHERE rowid > ?"
                stale.update(str(row[0]) for row in connection.execute(newer, [self._last_message]))
        for session in stale:
            self._digests.pop(session, None)
        self._digests.update(_read(self._path, self.columns, _OF_SESSIONS, [json.dumps([*stale])]))
        return self._digests


def _marks(path: Path) -> tuple[dict[str, int], int]:
    """A hash of each session's row, and the newest message's row id."""
    with database.reading(path) as connection:
        names = database.columns(connection, "sessions")
        has_messages = database.columns(connection, "messages")
        last = has_messages and connection.execute("SELECT max(rowid) FROM messages").fetchone()[0]
        connection.text_factory = bytes
        # A stored prompt is large, and says nothing about messages.
        values = ", ".join(database.quoted(name) for name in names if name != "system_prompt")
        query = f"SELECT CAST(id AS TEXT), {values} FROM sessions"
        rows = connection.execute(query) if names else ()
        return {_decoded(row[0]): hash(row) for row in rows}, last or 0


def _read(
    path: Path, columns: Mapping[str, str], condition: str, parameters: Iterable[Any]
) -> Digests:
    counts: dict[bytes, int] = defaultdict(int)
    hashes: dict[bytes, Any] = defaultdict(hashlib.sha256)
    with database.reading(path) as connection:
        present = database.columns(connection, "messages")
        if not (present and columns):
            return {}
        values = [database.quoted(name) if name in present else columns[name] for name in columns]
        # Decoding costs most of the time, and fails on text that is not valid UTF-8.
        connection.text_factory = bytes
        query = f"""SELECT CAST(session_id AS TEXT), {", ".join(values)} FROM messages
                    WHERE {condition} ORDER BY rowid"""
        rows = connection.execute(query, tuple(parameters))
        for session, its_rows in itertools.groupby(rows, operator.itemgetter(0)):
            update, count = hashes[session].update, 0
            for row in its_rows:
                # Version 2 has no back references, so equal rows give equal bytes.
                update(marshal.dumps(row, 2))
                count += 1
            counts[session] += count
    return {
        _decoded(session): (counts[session], hashes.pop(session).digest()) for session in counts
    }


def _decoded(session: bytes | None) -> str:
    return (session or b"").decode(errors="replace")
