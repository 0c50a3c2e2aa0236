import json
import os
import shutil
import socket
import sqlite3
import stat
import subprocess
import sys
import tracemalloc
from collections import namedtuple
from contextlib import closing, contextmanager

import pytest
from support.fleets import write
from support.hosts import PROMOTE, describe, query, snapshot

from hermes_fleet.host import disk
from hermes_fleet.host.backups import copying
from hermes_fleet.host.main import answer


def index(directory):
    return {
        entry["path"]: entry
        for entry in map(json.loads, (directory / "index.jsonl").read_text().splitlines())
    }


def names(host):
    return sorted(path.name for path in host.backups.iterdir())


def test_a_backup_has_all_that_matters_and_nothing_else(hand_built, monkeypatch):
    host, root = hand_built, hand_built.root
    for name in (
        "hermes-agent/run.py",
        "bin/uv",
        "cache/x",
        "profiles/coder/image_cache/x",
        "profiles/coder/gateway.pid",
        "workspace/big.iso",
    ):
        write(root / name, "can be had again")
    write(host.coder / "skills/x/hermes-agent/cache/SKILL.md", "mine")
    write(host.coder / "notes.db", "not SQLite")
    write(host.coder / "workspace" / os.fsdecode(b"caf\xe9"), "a name in Latin-1", 0o751)
    write(host.bin / "other-program", "#!/bin/sh\n")
    write(host.home / "disk/linked/SOUL.md", "on another disk")
    (root / "profiles/linked").symlink_to(host.home / "disk/linked")
    monkeypatch.chdir(root)
    with (
        closing(socket.socket(socket.AF_UNIX)) as listener,
        closing(sqlite3.connect(host.assistant / "state.db")) as writer,
    ):
        listener.bind("own.sock")
        writer.execute("PRAGMA journal_mode = WAL")
        writer.execute(
            "INSERT INTO messages (session_id, role, content, timestamp) SELECT id, 'user', 'in the log', 0 FROM sessions"
        )
        writer.commit()
        assert (host.assistant / "state.db-wal").stat().st_size
        directory = host.back_up("first", exclude=["*.iso"])

    found = index(directory)
    assert not [
        path
        for path in found
        if path.endswith((".sock", "-wal", "-shm", ".pid", ".iso", "uv", "/x", "other-program"))
        and "skills" not in path
    ]
    assert "hermes/hermes-agent" not in found
    saved = directory / "files/hermes/profiles"
    assert query(saved / "assistant/state.db", "SELECT content FROM messages")[-1] == (
        "in the log",
    )
    assert (saved / "coder/notes.db").read_text() == "not SQLite"
    assert (saved / "coder/skills/x/hermes-agent/cache/SKILL.md").exists()
    assert (saved / "linked/SOUL.md").read_text() == "on another disk"
    assert found["hermes/profiles/coder/workspace/" + os.fsdecode(b"caf\xe9")]["mode"] == 0o751
    assert found["hermes/profiles/assistant/workspace/code"]["link"] == "../../coder/workspace"
    assert found["hermes/profiles/coder/plans"]["kind"] == "directory"
    assert {
        "bin/june",
        "desktop/active-profile.json",
        "hermes/active_profile",
        "units/default.target.wants/hermes-gateway-coder.service",
    } <= found.keys()
    assert not [
        path
        for path in (directory, *directory.rglob("*"))
        if stat.S_IMODE(path.lstat().st_mode) & 0o077
    ]


def test_the_same_label_twice_changes_nothing_and_a_backup_is_no_drift(hand_built):
    hand_built.converge(PROMOTE)
    before = snapshot(hand_built.home)
    hand_built.back_up("first")
    assert (
        hand_built.run_task("backup", label="first")["status"]
        == hand_built.plan()["status"]
        == "converged"
    )
    assert snapshot(hand_built.home) == before


def damaged_history(host, monkeypatch):
    with open(host.assistant / "state.db", "r+b") as file:
        file.seek(4096)
        file.write(b"\xff" * 8192)
    return "assistant/state.db cannot be backed up"


def full_disk(host, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: namedtuple("Usage", "free")(1 << 20))
    return "which has 1 MiB free"


def bad_copy(host, monkeypatch):
    digest = disk.digest
    monkeypatch.setattr(
        disk, "digest", lambda path: "other" if str(path).endswith("SOUL.md") else digest(path)
    )
    return "SOUL.md in the backup"


@pytest.mark.parametrize("fault", [damaged_history, full_disk, bad_copy])
def test_a_backup_that_fails_does_not_count_and_prunes_nothing(hand_built, monkeypatch, fault):
    hand_built.run_task("backup")
    [good] = names(hand_built)
    message = fault(hand_built, monkeypatch)
    report = hand_built.run_task("backup", keep=1)
    assert report["status"] in ("failed", "refused") and message in report["errors"][0]
    assert names(hand_built) == [good]


LOCKER = """
import sqlite3, sys
connection = sqlite3.connect(sys.argv[1])
connection.execute("PRAGMA locking_mode = EXCLUSIVE")
connection.execute("PRAGMA journal_mode = " + sys.argv[2])
connection.execute("CREATE TABLE visits AS SELECT 'old' AS page")
connection.commit()
print(flush=True)
sys.stdin.read()
"""


@contextmanager
def locked(path, journal_mode):
    command = [sys.executable, "-c", LOCKER, path, journal_mode]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        yield


@pytest.mark.parametrize("journal_mode", ["DELETE", "WAL"])
def test_a_database_that_a_browser_keeps_locked_is_copied_as_a_file(hand_built, journal_mode):
    path = hand_built.coder / "History"
    with locked(path, journal_mode):
        report = hand_built.run_task("backup", label="first")
    assert "another program keeps it locked: ~/.hermes/profiles/coder/History" in describe(report)
    # The backup's log must never be replayed into a database that has gone on.
    query(path, "UPDATE visits SET page = 'new'")
    hand_built.run_task("rollback", to="first")
    assert list(hand_built.coder.glob("History*")) == [path]
    path.unlink()
    hand_built.roll_back("first")
    assert query(path, "SELECT page FROM visits") == [("old",)]


def test_a_locked_database_of_hermes_fails_the_backup(hand_built, monkeypatch):
    monkeypatch.setattr(copying, "_HERMES_LOCK_SECONDS", 0)
    with locked(hand_built.coder / "projects.db", "DELETE"):
        report = hand_built.run_task("backup", label="first")
    assert "projects.db cannot be backed up: another program keeps it locked" in describe(report)
    assert names(hand_built) == []


@pytest.mark.parametrize("profile", [None, "assistant"])
def test_a_promoted_profiles_own_programs_are_saved_and_restored(hand_built, profile):
    host, own = hand_built, ["bin/mine", "tools/deep/t.py", "models/m", "backups/b"]
    write(host.root / "bin/uv", "the installation's")
    for name in own:
        write(host.assistant / name, "mine")
    host.converge(PROMOTE)
    report = host.run_task("backup", label="first")
    assert "without what counts as installation: bin/uv" in describe(report)
    assert "hermes/bin/uv" not in index(host.backups / "first")
    for name in own:
        (host.root / name).unlink()
    host.roll_back("first", profile)
    assert [(host.root / name).read_text() for name in own] == ["mine"] * 4


def test_linked_skills_are_saved_and_other_data_behind_a_link_is_named(hand_built):
    host = hand_built
    for name in ("skills", "plans"):
        write(host.home / "disk" / name / "mine.md", "mine")
        shutil.rmtree(host.coder / name)
        (host.coder / name).symlink_to(host.home / "disk" / name)
    shown = describe(host.run_task("backup", label="first"))
    assert "without its data outside the Hermes home: ~/.hermes/profiles/coder/plans." in shown
    assert "hermes/profiles/coder/skills/mine.md" in index(host.backups / "first")


@pytest.mark.parametrize("manifest", ["", "[]", '{"format": 1}'])
def test_a_damaged_manifest_is_in_the_way_of_nothing_else(empty, manifest):
    empty.converge("profiles: {default: {config: {a: 1}}}")
    write(empty.back_up("first") / "manifest.json", manifest)
    entries = answer(empty.task("history"))["entries"]
    assert [entry["outcome"] for entry in entries if entry["id"] == "first"] == ["damaged"]
    assert "manifest.json is missing or damaged" in describe(empty.run_task("rollback", to="first"))
    empty.back_up("second", keep=1)
    empty.roll_back("run1")
    assert names(empty) == ["first", "second"]


def test_many_small_files_take_little_memory(empty):
    count = 5000
    for number in range(count):
        write(empty.root / f"workspace/{number // 100}/{number}.js", "x")
    empty.back_up("loads-the-modules", exclude=["workspace"])
    tracemalloc.start()
    try:
        directory = empty.back_up("many")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(index(directory)) > count and peak < 1500 * count
