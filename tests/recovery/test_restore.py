"""Going back to a backup."""

import json
import shutil

import pytest
from support.fleets import write
from support.hosts import PROMOTE, describe, query, snapshot
from support.interruptions import fail_after_the_changes

from hermes_fleet.host.main import answer

NOT_SAVED = ("cache", ".clean_shutdown", ".lock", ".local/state", ".update_check")


def saved_part(host):
    return {
        path: found
        for path, found in snapshot(host.home).items()
        if not any(part in path for part in NOT_SAVED)
    }


def onto_an_empty_host(host, backup):
    kept = shutil.move(backup, host.directory / "carried")
    shutil.rmtree(host.home)
    host.backups.mkdir(parents=True)
    shutil.move(kept, host.backups / backup.name)
    host.root.chmod(0o700)


def test_an_empty_host_becomes_what_was_backed_up(hand_built):
    host = hand_built
    host.converge()
    write(host.root / "workspace/read-only/file", "x", 0o400)
    (host.root / "workspace/read-only").chmod(0o500)
    before = saved_part(host)
    onto_an_empty_host(host, host.back_up("whole"))
    host.roll_back("whole")
    after = saved_part(host)
    outside = [".config", ".config/systemd", ".local"]
    assert {path for path in {*before, *after} if before.get(path) != after.get(path)} <= set(
        outside
    )
    assert host.plan()["status"] == "converged"


def test_a_backup_follows_to_a_home_with_another_path(hand_built, turn_on_0_19):
    host = hand_built
    backup = host.back_up("whole")
    other = host.directory / "other home"
    shutil.copytree(backup, other / ".hermes/.hermes-fleet/backups/whole")
    host.overrides["account_home"] = str(other)
    host.roll_back("whole")
    assistant = other / ".hermes/profiles/assistant"
    assert host.config(assistant)["terminal"]["cwd"] == str(assistant / "workspace")
    assert (
        other / ".hermes/profiles/coder/workspace/notes.md"
    ).resolve() == assistant / "workspace/notes.md"
    assert query(assistant / "state.db", "SELECT scope FROM gateway_routing") == [
        (f"{assistant}/sessions",)
    ]
    assert str(host.home) not in (assistant / "cron/jobs.json").read_text()


def test_the_runs_since_are_undone_and_nothing_newer_is_overwritten_but_settings(chats):
    host = chats.host
    chats.say("telegram", "1", "one")
    chats.say("telegram", "2", "deleted by mistake")
    write(host.assistant / "memories/MEMORY.md", "old")
    write(host.assistant / "workspace/lost/deep.md", "lost")
    host.back_up("before")
    host.converge("default_profile: assistant\nprofiles: {assistant: {}}")
    chats.say("telegram", "1", "two")
    write(host.root / "memories/MEMORY.md", "newer")
    shutil.rmtree(host.root / "workspace/lost")
    host.append(host.root / ".env", "BY_HAND=hunter2\n")
    query(
        host.root / "state.db",
        "DELETE FROM messages WHERE session_id IN (SELECT id FROM sessions WHERE chat_id = '2')",
    )
    query(host.root / "state.db", "DELETE FROM sessions WHERE chat_id = '2'")

    shown = describe(host.roll_back("before"))

    assert "! replaces the newer BY_HAND;" in shown and "hunter2" not in shown
    assert "BY_HAND" not in host.env(host.assistant)
    assert (host.assistant / "memories/MEMORY.md").read_text() == "newer"
    assert (host.assistant / "workspace/lost/deep.md").read_text() == "lost"
    assert chats.say("telegram", "1", "x") == ("assistant", ["one", "two", "x"])
    assert chats.say("telegram", "2", "x") == ("assistant", ["deleted by mistake", "x"])


@pytest.mark.parametrize("profile", [None, "assistant"])
def test_a_damaged_database_is_replaced_and_kept_also_after_a_promotion(chats, profile):
    host = chats.host
    chats.say("telegram", "1", "one")
    chats.say("discord", "1", "two")
    write(host.assistant / "config.yaml", f"terminal: {{cwd: {host.assistant}/workspace}}\n")
    host.back_up("before")
    host.converge("default_profile: assistant\nprofiles: {assistant: {}}")
    write(host.root / "state.db", b"garbage" * 1000)
    assert "or roll back to a backup" in describe(host.run_task("rollback", to=host.latest_run))

    report = host.roll_back(None if profile else "before", profile)

    assert "! it is damaged, and is replaced by the backup's" in describe(report)
    assert (host.set_aside("assistant.damaged") / "state.db").read_bytes() == b"garbage" * 1000
    home = host.root if profile else host.assistant
    assert host.config(home)["terminal"]["cwd"] == f"{home}/workspace"
    assert bool(host.config(home).get("gateway")) == bool(profile)
    assert chats.say("telegram", "1", "x") == ("assistant", ["one", "x"])
    assert chats.say("discord", "1", "y") == ("coder", ["two", "y"])


def test_one_profile_comes_back_with_its_chats_from_the_roots_database(chats):
    host = chats.host
    host.converge("profiles: {}")
    chats.say("discord", "1", "one")
    chats.say("telegram", "1", "not asked for")
    host.back_up("whole")
    shutil.rmtree(host.coder)
    for table in ("messages", "sessions", "gateway_routing"):
        query(host.root / "state.db", f"DELETE FROM {table}")
    write(host.assistant / "SOUL.md", "edited")
    host.roll_back("whole", "coder")
    assert chats.say("discord", "1", "two") == ("coder", ["one", "two"])
    assert chats.say("telegram", "1", "x") == ("edited", ["x"])


def test_a_restored_profile_does_not_take_back_a_bot_that_has_another_owner(hand_built):
    hand_built.back_up("before")
    hand_built.converge(PROMOTE)
    write(hand_built.coder / "SOUL.md", "edited")
    hand_built.roll_back("before", "coder")
    assert (hand_built.coder / "SOUL.md").read_text() == "You are Juniper.\n"
    assert "TELEGRAM_BOT_TOKEN" not in hand_built.env(hand_built.coder)


def test_a_restore_that_fails_leaves_the_host_as_it_was(chats, monkeypatch):
    host = chats.host
    chats.say("telegram", "1", "one")
    chats.say("discord", "1", "two")
    host.back_up("whole")
    shutil.rmtree(host.coder)
    query(host.assistant / "state.db", "DELETE FROM messages")
    query(host.assistant / "state.db", "DELETE FROM sessions")
    before = snapshot(host.home)
    fail_after_the_changes(monkeypatch)
    assert host.run_task("rollback", to="whole")["status"] == "rolled_back"
    assert snapshot(host.home) == before


def test_a_damaged_or_unfit_backup_is_refused(hand_built):
    host = hand_built
    host.converge(PROMOTE)
    backup = host.back_up("promoted")
    host.roll_back("run1")
    query(host.root / "state.db", "CREATE TABLE sessions AS SELECT 1 AS id")
    assert "assistant of the backup promoted has moved to" in describe(
        host.run_task("rollback", to="promoted")
    )
    assert "has only the profiles assistant, coder" in describe(
        host.run_task("rollback", to="promoted", profile="other")
    )
    assert "no run or backup other" in describe(answer(host.task("rollback", to="other")))
    write(backup / "files/hermes/SOUL.md", "changed")
    assert "hermes/SOUL.md in the backup promoted is missing or damaged" in describe(
        host.run_task("rollback", to="promoted")
    )


def test_a_host_that_was_converged_first_gets_its_memories_and_jobs_back(hand_built, tmp_path):
    host = hand_built
    write(host.fleet.directory / "files/seed.md", "Nothing yet.\n")
    host.converge("""
        default_profile: assistant
        profiles:
          assistant:
            bots: [telegram]
            initial: {files: {memories/MEMORY.md: seed.md}}
            jobs: {declared: {schedule: every 1h, prompt: Hello}}
    """)
    host.back_up("old").rename(tmp_path / "old")
    shutil.rmtree(host.root)
    host.converge()
    host.backups.mkdir()
    (tmp_path / "old").rename(host.backups / "old")
    host.roll_back("old")
    assert "shed key" in (host.root / "memories/MEMORY.md").read_text()
    jobs = json.loads((host.root / "cron/jobs.json").read_text())["jobs"]
    assert sorted(job["name"] for job in jobs) == ["declared", "digest", "tidy"]
