import itertools
import json
import os
import stat

import pytest
from support.fleets import write
from support.hosts import describe, query, snapshot
from support.interruptions import fail, fail_after_the_changes, interrupt, was_killed

from hermes_fleet.host import disk, journal, lock
from hermes_fleet.host.effects import databases
from hermes_fleet.host.main import answer

EVERY_EFFECT = """
    default_profile: assistant
    profiles:
      assistant: {bots: [telegram], aliases: [juniper]}
      intern: {clone_from: assistant}
      gone: {state: absent}
"""
LAST_MESSAGE = "SELECT content FROM messages ORDER BY id DESC LIMIT 1"


@pytest.fixture
def fresh(restore_hand_built, monkeypatch):
    # These tests end the process, not the machine, and repeat the transaction hundreds of times.
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    monkeypatch.setattr(journal, "_RESERVE_BYTES", 1)

    def restore():
        host = restore_hand_built()
        write(host.assistant / "skills/garden/SKILL.md", "Ferns like shade.")
        write(host.root / "profiles/gone/SOUL.md", "Goodbye.")
        query(host.assistant / "state.db", "UPDATE sessions SET system_prompt = 'old'")
        host.fleet.declare(EVERY_EFFECT)
        return host

    return restore


def test_a_failure_at_any_moment_restores_the_old_state(fresh):
    host = fresh()
    before = snapshot(host.home)
    for number in itertools.count(2):
        request = host.approved()
        with pytest.MonkeyPatch.context() as patch:
            interrupt(patch, number, fail)
            report = answer(request)
        if report["status"] == "changed":
            break
        assert (report["status"], report["errors"]) == (
            "rolled_back",
            ["/some/file: No space left on device"],
        )
        assert snapshot(host.home) == before, number
    assert number > 100


@pytest.mark.parametrize("while_undoing", [False, True])
def test_after_a_kill_at_any_moment_the_next_apply_ends_in_the_new_state(fresh, while_undoing):
    host = fresh()
    host.converge()
    expected = snapshot(host.home)
    for number in itertools.count():
        host = fresh()

        def prepare(patch, kill, number=number):
            if while_undoing:
                fail_after_the_changes(patch, lambda: interrupt(patch, number, kill))
            else:
                interrupt(patch, number, kill)

        if not was_killed(host.approved(), prepare):
            break
        if number > 1:
            assert "recover the interrupted run run1 by test" in describe(host.plan())
        host.converge()
        found = snapshot(host.home)
        assert found == expected, number
    assert number > 100


def test_a_database_made_on_a_half_moved_home_never_displaces_the_real_one(fresh):
    host = fresh()

    def prepare(patch, kill):
        move = disk.move
        patch.setattr(
            disk,
            "move",
            lambda source, to: (
                kill() if source == host.assistant / "state.db" else move(source, to)
            ),
        )

    assert was_killed(host.approved(), prepare)
    assert [link.name for link in host.units.glob("*.wants/*")] == ["hermes-gateway-coder.service"]
    query(host.root / "state.db", "CREATE TABLE intruder (a)")
    host.converge()
    assert query(host.root / "state.db", LAST_MESSAGE) == [("I will remember that.",)]
    assert list(host.root.glob(".hermes-fleet/transactions/*/*.undone*/state.db"))


def test_an_undo_carries_back_what_the_new_gateway_wrote(fresh, monkeypatch):
    host = fresh()

    def chat():
        insert = "INSERT INTO messages (session_id, role, content, timestamp) SELECT id, 'user', 'new', 1 FROM sessions"
        query(host.root / "state.db", insert)
        query(
            host.root / "state.db",
            "INSERT INTO gateway_routing VALUES (?, 'new', '{}', 0)",
            f"{host.root}/sessions",
        )
        query(host.root / "state.db", "VACUUM")
        write(host.root / "new-file", "new")
        host.append(host.root / "config.yaml", "written_by: hermes\n")

    request = host.approved()
    fail_after_the_changes(monkeypatch, chat)
    assert answer(request)["status"] == "rolled_back"
    database = host.assistant / "state.db"
    assert query(database, LAST_MESSAGE) == [("new",)]
    assert query(database, "SELECT DISTINCT scope FROM gateway_routing") == [
        (f"{host.assistant}/sessions",)
    ]
    assert query(database, "SELECT system_prompt FROM sessions") == [("old",)]
    assert (host.assistant / "new-file").read_text() == "new"
    config = host.config(host.assistant)
    assert config["written_by"] == "hermes" and "gateway" not in config


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE messages SET content = content || ' ' WHERE id = 1",
        "UPDATE sessions SET session_key = 'agent:main:telegram:dm:42'",
        "UPDATE gateway_routing SET entry_json = json_set(entry_json, '$.session_id', 'other')",
    ],
)
def test_history_that_differs_after_the_move_undoes_the_transaction(fresh, monkeypatch, damage):
    host = fresh()
    perform = databases.RewriteDatabase.perform

    def damaging(self, context):
        perform(self, context)
        query(self.path, damage)

    monkeypatch.setattr(databases.RewriteDatabase, "perform", damaging)
    report = answer(host.approved())
    assert report["errors"][0].startswith("the history of assistant is not the same after the move")
    assert report["status"] == "rolled_back" and host.assistant.is_dir()


def test_a_database_that_a_gateway_creates_after_the_plan_is_no_change(hand_built):
    request = hand_built.approved()
    query(hand_built.root / "kanban.db", "CREATE TABLE tasks (assignee TEXT)")
    assert answer(request)["status"] == "changed"


def test_a_host_that_changed_since_the_plan_is_left_alone(hand_built):
    request = hand_built.approved()
    hand_built.append(hand_built.assistant / "config.yaml", "agent: {max_turns: 5}\n")
    assert "has changed since the plan" in describe(answer(request))
    assert hand_built.assistant.is_dir()


def test_chatting_does_not_outdate_a_plan(hand_built):
    request = hand_built.approved()
    query(hand_built.assistant / "state.db", "UPDATE messages SET content = 'later'")
    write(hand_built.assistant / "channel_directory.json", "{}")
    assert answer(request)["status"] == "changed"


def test_a_second_run_is_told_who_holds_the_lock(hand_built):
    request = hand_built.approved()
    with lock.held(hand_built.root, "run 7 by ops@laptop"):
        assert answer(request)["errors"] == [
            "run 7 by ops@laptop is changing this host; wait for it"
        ]


def test_a_plan_touches_no_file(hand_built):
    def times():
        return {path: path.lstat().st_mtime_ns for path in hand_built.home.rglob("*")}

    query(hand_built.assistant / "state.db", "PRAGMA journal_mode = WAL")
    before = times()
    assert hand_built.plan()["status"] == "drifted"
    assert times() == before


def test_what_a_transaction_keeps_is_private_and_its_records_hold_no_secret(hand_built):
    hand_built.converge()
    ours = hand_built.root / ".hermes-fleet"
    for path in (ours, *ours.glob("transactions/**/*")):
        assert not stat.S_IMODE(path.stat().st_mode) & 0o077
    [receipt], [entries] = ours.glob("*/*/receipt.json"), ours.glob("*/*/journal.jsonl")
    assert "lab-token" not in receipt.read_text() + entries.read_text()
    assert json.loads(receipt.read_text())["status"] == "changed"
