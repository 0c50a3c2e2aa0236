"""Prints how long the manual procedure keeps a gateway down: one copy and two row digests."""

import hashlib
import json
import shutil
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

history = Path.home() / ".hermes/profiles/assistant/state.db"


def digest() -> str:
    found = hashlib.sha256()
    with closing(sqlite3.connect(f"{history.as_uri()}?mode=ro", uri=True)) as database:
        for message in database.execute("SELECT * FROM messages ORDER BY id"):
            found.update(json.dumps(message).encode())
    return found.hexdigest()


with tempfile.TemporaryDirectory(dir=Path.home()) as directory:
    start = time.perf_counter()
    shutil.copy(history, directory)
    assert digest() == digest()
    print(time.perf_counter() - start)
