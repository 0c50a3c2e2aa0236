"""Gives the hand-built assistant a past. Usage: fill.py MESSAGES FILES BYTES_PER_FILE"""

import os
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

messages, files, size = map(int, sys.argv[1:])
assistant = Path.home() / ".hermes/profiles/assistant"
with closing(sqlite3.connect(assistant / "state.db", timeout=60)) as database:
    # Indexing them for search would take minutes.
    listed = "SELECT name, sql FROM sqlite_master WHERE type = 'trigger'"
    triggers = database.execute(listed).fetchall()
    for name, _ in triggers:
        database.execute(f"DROP TRIGGER {name}")
    numbers = "WITH RECURSIVE n(i) AS (SELECT ? UNION ALL SELECT i + 1 FROM n WHERE i + 1 < ?)"
    for first in range(0, messages, 100_000):
        bounds = first, min(first + 100_000, messages)
        with database:
            database.execute(
                f"""{numbers} INSERT INTO sessions (id, source, started_at, ended_at, message_count)
                SELECT 's' || (i / 100), 'cli', min(i), max(i), count(*) FROM n GROUP BY i / 100""",
                bounds,
            )
            database.execute(
                f"""{numbers} INSERT INTO messages (session_id, role, content, timestamp)
                SELECT 's' || (i / 100), 'user', hex(randomblob(450)), i FROM n""",
                bounds,
            )
    # Without them, Hermes would index everything when it next starts.
    for _, definition in triggers:
        database.execute(definition)
    database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
for number in range(files):
    directory = assistant / f"workspace/d{number // 100}"
    directory.mkdir(exist_ok=True)
    (directory / f"f{number}").write_text(os.urandom(size // 2).hex())
