"""What cannot be written is refused while planning, and a denied write needs no undo."""

import importlib
import os
import pkgutil
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest
from support.fleets import BIN, write
from support.hosts import PROMOTE, describe, query, snapshot
from support.interruptions import fail, fail_after_the_changes
from support.privileges import answer_unprivileged

from hermes_fleet.host import disk, effects, journal, preflight
from hermes_fleet.host.effects.effect import Effect
from hermes_fleet.host.main import answer
from hermes_fleet.host.planning import writers

SWAP = "default_profile: %s\nprofiles: {assistant: {}, coder: {}}"
HOLD_LOCK = """
import sqlite3, sys
connection = sqlite3.connect(sys.argv[1], isolation_level=None)
connection.executescript(sys.argv[2])
print("locked", flush=True)
sys.stdin.read()
"""


@contextmanager
def hold_lock(path, sql):
    command = [sys.executable, "-c", HOLD_LOCK, path, sql]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"locked\n"
        yield holder


@pytest.mark.parametrize(
    ("path", "mode"),
    [
        ("profiles/assistant/state.db", 0o444),
        # It holds a link that must be repointed.
        ("profiles/coder/workspace", 0o555),
        ("profiles", 0o555),
        (".hermes-fleet", 0o555),
    ],
)
def test_a_path_that_cannot_be_written_is_refused_while_planning(hand_built, path, mode):
    (hand_built.root / ".hermes-fleet").mkdir()
    (hand_built.root / path).chmod(mode)
    report = answer_unprivileged(hand_built.request(PROMOTE))
    assert report["status"] == "refused"
    assert f"cannot write to ~/.hermes/{path}; correct its owner or mode" in describe(report)


def test_each_effect_that_writes_states_its_preconditions():
    for module in pkgutil.iter_modules(effects.__path__):
        importlib.import_module(f"{effects.__name__}.{module.name}")
    unchecked = {
        effect.__name__
        for effect in Effect.__subclasses__()
        if effect.check_preconditions is Effect.check_preconditions
        and effect.__module__ != f"{effects.__name__}.services"
    }
    # Hermes' installer does this writing.
    assert unchecked <= {"WatchFile", "RunInstaller"}


def test_a_rollback_is_checked_too(hand_built):
    hand_built.converge(PROMOTE)
    (hand_built.root / "state.db").chmod(0o444)
    report = answer_unprivileged(hand_built.task("rollback", to=hand_built.latest_run))
    assert report["status"] == "refused" and "write to ~/.hermes/state.db" in describe(report)


def test_a_read_only_database_that_the_plan_does_not_write_is_no_obstacle(hand_built):
    hand_built.converge(PROMOTE)
    (hand_built.root / "state.db").chmod(0o444)
    request = hand_built.approved(PROMOTE + "home_mode: real")
    assert answer_unprivileged(request)["status"] == "changed"


@pytest.mark.parametrize(
    ("mount", "expected"),
    [
        ("--bind -o ro $C/workspace $C/workspace", "coder/workspace; it is mounted read-only"),
        ("--bind $C/.env $C/.env", "coder/.env; it is a mount point"),
        ("-t tmpfs -o size=2m none $H/.hermes-fleet", "has 2.0 MiB free, and this change"),
        ("-t tmpfs -o nr_inodes=6 none $H/.hermes-fleet", "has 5 free inodes"),
        ("-t tmpfs none $H/.hermes-fleet", "~/.hermes/.hermes-fleet is on another mount"),
    ],
)
def test_mounts_and_free_space_are_checked(hand_built, mount, expected):
    unshare = ["/usr/bin/unshare", "--map-root-user", "--mount"]
    if subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("needs user namespaces")
    (hand_built.root / ".hermes-fleet").mkdir()
    script = ["sh", "-c", f'mount {mount} && "$0" plan', BIN / "hermes-fleet"]
    variables = {"H": str(hand_built.root), "C": str(hand_built.coder)}
    assert expected in hand_built.fleet.execute(*unshare, *script, env=variables, status=1).stdout


def test_the_space_for_moved_sessions_is_their_share_of_the_database(chats, monkeypatch):
    host, statvfs = chats.host, os.statvfs
    chats.say("discord", "1", "hello")
    database = host.coder / "state.db"
    query(database, "UPDATE messages SET reasoning = hex(randomblob(2 << 20))")
    megabytes = database.stat().st_size >> 20

    def plan_with_free_space(free_megabytes):
        def report_free_space(path):
            status = statvfs(path)
            blocks = (free_megabytes << 20) // status.f_frsize
            return os.statvfs_result((*status[:3], blocks, blocks, *status[5:]))

        monkeypatch.setattr(os, "statvfs", report_free_space)
        return host.plan(SWAP % "assistant")

    assert "free some space" in describe(plan_with_free_space(6 + 2 * megabytes))
    assert plan_with_free_space(10 + 3 * megabytes)["status"] == "drifted"


@pytest.mark.parametrize(
    "sql",
    [
        "PRAGMA journal_mode = DELETE; BEGIN EXCLUSIVE",
        "PRAGMA journal_mode = DELETE; BEGIN IMMEDIATE",
        "PRAGMA journal_mode = DELETE; BEGIN; SELECT * FROM sessions",
        "PRAGMA journal_mode = WAL; BEGIN IMMEDIATE",
    ],
)
def test_a_lock_is_waited_for_and_then_reported_as_a_lock(hand_built, monkeypatch, sql):
    # As for a holder that is not visible, or a change for which others may keep the file open.
    monkeypatch.setattr(writers, "refuse_open_files", lambda *arguments, **keywords: None)
    request = hand_built.request(PROMOTE)
    with hold_lock(hand_built.assistant / "state.db", sql) as holder:
        with monkeypatch.context() as patch:
            patch.setattr(disk, "DATABASE_LOCK_TIMEOUT", 0.1)
            [error] = answer(request)["errors"]
        assert "assistant/state.db is locked by" in error and "repair" not in error
        threading.Timer(0.7, holder.stdin.close).start()
        assert answer(request)["status"] == "drifted"


@pytest.mark.parametrize("profile", ["assistant", "coder"])
def test_a_write_that_was_denied_needs_no_undo(chats, monkeypatch, profile):
    host = chats.host
    chats.say("telegram", "1", "one")
    chats.say("discord", "1", "two")
    request = host.approved(SWAP % "assistant")
    # As if the mode had changed after the check.
    monkeypatch.setattr(preflight, "list_violations", lambda *arguments: [])
    database = host.root / "profiles" / profile / "state.db"
    query(database, "PRAGMA journal_mode = DELETE")
    database.chmod(0o444)
    before = snapshot(host.home)
    report = answer_unprivileged(request)
    assert report["status"] == "rolled_back" and "readonly" in report["errors"][0]
    assert snapshot(host.home) == before


def test_a_failed_undo_goes_on_with_what_is_independent_of_it(hand_built, monkeypatch):
    host, before = hand_built, snapshot(hand_built.home)
    coder_env = (host.coder / ".env").read_text()
    request = host.approved(PROMOTE)
    with monkeypatch.context() as patch:
        fail_after_the_changes(patch)
        patch.setitem(journal._UNDO, "restore_cells", lambda *arguments, **keywords: fail())
        report = answer(request)
    assert report["status"] == "failed" and "undoing it failed too" in report["errors"][1]
    assert (host.coder / ".env").read_text() == coder_env
    assert query(host.root / "state.db", "SELECT count(*) FROM messages") == [(2,)]
    assert not any(host.units.glob("*.wants/hermes-gateway-assistant.service"))

    host.run_task("rollback", to=request["run"])
    assert snapshot(host.home) == before


def test_a_backup_works_with_busybox(hand_built, monkeypatch, tmp_path):
    if not (busybox := shutil.which("busybox")):
        pytest.skip("busybox is not installed")
    subprocess.run([busybox, "--install", "-s", tmp_path], check=True)
    monkeypatch.setattr(os, "defpath", str(tmp_path))
    write(hand_built.coder / "SOUL.md", "saved")
    saved = hand_built.back_up("first") / "files/hermes/profiles/coder/SOUL.md"
    assert saved.read_text() == "saved"
