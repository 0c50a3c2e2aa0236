"""Backups that lacked what mattered, and restores that overwrote it."""

import os
import socket
import subprocess
import sys
from contextlib import closing

import pytest
from support.fleets import BIN, write
from support.hosts import PROMOTE, describe, query

SAY = "INSERT INTO messages (session_id, role, content, timestamp) SELECT id, 'user', 'newer', 0 FROM sessions"

WRITER = """
import sqlite3, sys
connection = sqlite3.connect(sys.argv[1], isolation_level=None)
connection.execute("PRAGMA journal_mode = WAL")
connection.execute(sys.argv[2])
print(flush=True)
sys.stdin.read()
"""


def test_a_small_temporary_directory_costs_a_backup_nothing(hand_built, monkeypatch):
    host, database = hand_built, hand_built.assistant / "state.db"
    with_own_mounts = ["/usr/bin/unshare", "--map-root-user", "--mount"]
    if subprocess.run([*with_own_mounts, "true"]).returncode:
        pytest.skip("needs user namespaces")
    query(database, "UPDATE messages SET reasoning = hex(randomblob(2 << 20))")
    write(host.assistant / "skills/x/hermes-agent/SKILL.md", "mine")
    write(host.assistant / "notes.db", "not SQLite")
    monkeypatch.chdir(host.assistant)
    with closing(socket.socket(socket.AF_UNIX)) as listener:
        listener.bind("gateway.sock")
    messages = query(database, "SELECT * FROM messages")
    assert database.stat().st_size > 8 << 20
    script = 'mount -t tmpfs -o size=1m none "$1" && "$0" backup --label first && "$0" apply --yes'

    host.fleet.execute(
        *with_own_mounts, "sh", "-c", script, BIN / "hermes-fleet", host.directory / "tmp"
    )

    saved = host.backups / "first/files/hermes/profiles/assistant"
    assert query(saved / "state.db", "PRAGMA integrity_check") == [("ok",)]
    for home in (saved, host.root):
        assert query(home / "state.db", "SELECT * FROM messages") == messages
        assert (home / "skills/x/hermes-agent/SKILL.md").read_text() == "mine"
        assert (home / "notes.db").read_text() == "not SQLite"
    assert not os.path.lexists(saved / "gateway.sock")


@pytest.mark.parametrize("to", ["the run", "the backup"])
def test_a_rollback_waits_for_a_live_writer_and_then_keeps_what_it_wrote(hand_built, to):
    host = hand_built
    host.back_up("first")
    host.converge(PROMOTE)
    target = host.latest_run if to == "the run" else "first"
    command = [sys.executable, "-c", WRITER, host.root / "state.db", SAY]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        report = host.run_task("rollback", to=target)
        assert report["status"] == "refused" and f"process {writer.pid}" in describe(report)
        assert not host.assistant.exists()
        # Its row is then only in the log.
        writer.kill()

    host.roll_back(target)

    assert query(host.assistant / "state.db", "SELECT content FROM messages")[2:] == [("newer",)]
