"""Going back to before a run."""

import itertools
import json
import os
import shutil

import pytest
from support.chats import Chats
from support.fleets import TOKEN, write
from support.hosts import PROMOTE, describe, query, snapshot
from support.interruptions import fail_after_the_changes, interrupt, was_killed

from hermes_fleet.host import journal
from hermes_fleet.host.main import answer

EVERYTHING = """
    default_profile: assistant
    old_default: %s
    home_mode: real
    profiles:
      assistant: {bots: [telegram], aliases: [juniper], soul: SOUL.md.j2, display_name: J, env: {A: b}}
      dev: {renamed_from: coder, config: {agent: {max_turns: 5}}}
      intern: {clone_from: assistant}
      gone: {state: absent}
    desktop: {profile: dev}
"""


def layout(host):
    """All but what Hermes rebuilds: stored prompts, and the label of a session's owner."""
    found = snapshot(host.home)
    for path, (mode, content) in found.items():
        if path.endswith("state.db"):
            found[path] = (
                mode,
                {table: rows for table, rows in content.items() if table != "sessions"},
            )
    return found


@pytest.mark.parametrize("old_default", ["archive", "former"])
def test_a_rollback_restores_every_concern_exactly(hand_built, old_default):
    host = hand_built
    write(host.root / "profiles/gone/SOUL.md", "Goodbye.")
    write(host.root / "auth.json", {"providers": {"nous": {"t": "lent"}}})
    write(host.assistant / "auth.json", {"providers": {"xai": {"t": "own"}}})
    write(host.assistant / "bin/mine", "mine")
    write(host.root / "bin/uv", "the root's")
    (host.coder / ".env").chmod(0o640)
    before = layout(host)
    host.converge(EVERYTHING % old_default)

    report = host.roll_back("run1")

    assert layout(host) == before
    assert "!" not in describe(report)
    assert (host.set_aside("intern") / "config.yaml").exists()


def test_what_happened_since_comes_along(hand_built, turn_on_0_19):
    host, root, old = hand_built, hand_built.root, hand_built.assistant
    write(root / "auth.json", {"providers": {"nous": {"refresh": "rt-1"}}})
    write(old / "auth.json", {"providers": {"xai": {"refresh": "x-1"}}})
    host.converge(PROMOTE)
    turn = {"routes": [], "owner": "default", "platform": "telegram", "chat": "41"}
    turn_on_0_19(**turn, gateway=str(root), multiplexes=True, text="a day later")
    turn_on_0_19(**{**turn, "chat": "42"}, gateway=str(root), multiplexes=True, text="new chat")
    write(
        root / "auth.json", {"providers": {"nous": {"refresh": "rt-2"}, "xai": {"refresh": "x-2"}}}
    )
    write(root / "memories/MEMORY.md", "The key has moved.")
    write(root / "workspace/new.md", "new")
    (host.coder / "new-link").symlink_to(root / "workspace/new.md")
    host.append(root / "config.yaml", "onboarding: {seen: true}  # by Hermes\n")
    host.append(root / ".env", "TELEGRAM_HOME_CHANNEL_NAME=home\n")
    stored = json.loads((root / "cron/jobs.json").read_text())
    stored["jobs"][0]["last_run_at"] = "today"
    stored["jobs"][1] = {"id": "new", "workdir": str(root / "workspace")}
    write(root / "cron/jobs.json", stored)

    assert "!" not in describe(host.roll_back("run1"))

    _, shown = turn_on_0_19(**turn, gateway=str(old), multiplexes=False, text="back")
    assert shown == ["the shed key is under the pot", "a day later", "back"]
    assert turn_on_0_19(**{**turn, "chat": "42"}, gateway=str(old), multiplexes=False, text="x")[
        1
    ] == ["new chat", "x"]
    assert json.loads((root / "auth.json").read_text()) == {
        "providers": {"nous": {"refresh": "rt-2"}}
    }
    assert json.loads((old / "auth.json").read_text()) == {"providers": {"xai": {"refresh": "x-2"}}}
    assert (old / "memories/MEMORY.md").read_text() == "The key has moved."
    assert (host.coder / "new-link").resolve() == old / "workspace/new.md"
    config = host.config(old)
    assert (config["onboarding"], config["terminal"]["cwd"]) == (
        {"seen": True},
        str(old / "workspace"),
    )
    assert "gateway" not in config and "# by Hermes" in (old / "config.yaml").read_text()
    assert (
        host.env(old)["TELEGRAM_HOME_CHANNEL_NAME"] == "home"
        and host.env(host.coder)["TELEGRAM_BOT_TOKEN"] == TOKEN
    )
    jobs = json.loads((old / "cron/jobs.json").read_text())["jobs"]
    assert [(job.get("last_run_at"), job["workdir"]) for job in jobs] == [
        ("today", str(old / "workspace")),
        (None, str(old / "workspace")),
    ]


def test_the_undo_of_a_failed_run_keeps_refreshed_logins_and_the_state_of_jobs(
    hand_built, monkeypatch
):
    host, root = hand_built, hand_built.root
    write(root / "auth.json", {"providers": {"nous": {"refresh": "rt-1"}}})
    write(host.assistant / "auth.json", {"providers": {"xai": {"refresh": "x-1"}}})

    def meanwhile():
        write(root / "auth.json", (root / "auth.json").read_text().replace("-1", "-2"))
        write(
            root / "cron/jobs.json",
            (root / "cron/jobs.json")
            .read_text()
            .replace('"last_run_at": null', '"last_run_at": "now"'),
        )

    request = host.approved(PROMOTE)
    fail_after_the_changes(monkeypatch, meanwhile)
    assert answer(request)["status"] == "rolled_back"
    assert json.loads((root / "auth.json").read_text()) == {
        "providers": {"nous": {"refresh": "rt-2"}}
    }
    assert json.loads((host.assistant / "auth.json").read_text()) == {
        "providers": {"xai": {"refresh": "x-2"}}
    }
    job = json.loads((host.assistant / "cron/jobs.json").read_text())["jobs"][0]
    assert (job["last_run_at"], job["workdir"]) == ("now", str(host.assistant / "workspace"))


def test_newer_content_that_must_go_is_announced_and_saved(empty):
    write(empty.root / ".env", "KEY=first\n")
    write(empty.root / "config.yaml", "a: 1\n")
    write(empty.root / "SOUL.md", "first")
    empty.converge("profiles: {default: {config: {a: 2}, env: {KEY: second}, soul: SOUL.md.j2}}")
    write(empty.root / ".env", "KEY=hunter2\nOTHER=stays\n")
    write(
        empty.root / "config.yaml", (empty.root / "config.yaml").read_text().replace("a: 2", "a: 3")
    )
    write(empty.root / "SOUL.md", "third")

    shown = describe(empty.roll_back("run1"))

    assert all(
        f"! replaces {what};" in shown for what in ("the newer KEY", "the newer a", "newer content")
    )
    assert "hunter2" not in shown
    assert (empty.env(empty.root), empty.config(empty.root)) == (
        {"KEY": "first", "OTHER": "stays"},
        {"a": 1},
    )
    saved = b"".join(
        path.read_bytes() for path in empty.root.glob(".hermes-fleet/transactions/*/0???")
    )
    assert b"hunter2" in saved and b"a: 3" in saved and b"third" in saved


@pytest.mark.parametrize("is_later", [False, True])
def test_going_back_several_runs_keeps_every_chat_at_each_stop(chats, is_later):
    host, told, runs = chats.host, [], []
    if is_later:
        chats.upgrade()

    def talk():
        told.append(f"word {len(told)}")
        assert chats.say("telegram", "1", told[-1]) == ("assistant", told)
        assert chats.say("discord", "1", told[-1]) == ("coder", told)

    for declaration in (
        "profiles: {}",
        "default_profile: assistant\nold_default: former\nprofiles: {assistant: {}}",
        "default_profile: dev\nprofiles: {dev: {renamed_from: coder}}",
        "default_profile: dev\nprofiles: {dev: {}, juniper: {renamed_from: assistant}}",
        "default_profile: dev\nprofiles: {dev: {}}\ngateway: {mode: standalone}",
    ):
        talk()
        host.converge(declaration)
        runs.append(host.latest_run)
    for run in (runs[4], runs[3], runs[0]):
        talk()
        host.roll_back(run)
    talk()
    assert sorted(path.name for path in host.root.glob("profiles/*")) == [
        "assistant",
        "coder",
        "intern",
    ]
    assert (host.root / "SOUL.md").read_text() == "nameless"


def test_a_rolled_back_host_is_skipped_until_released_or_declared_otherwise(empty):
    declaration = "profiles: {default: {config: {a: %d}}}"
    empty.converge(declaration % 1)
    empty.converge(declaration % 2)
    assert "`apply --yes` skips this host" in describe(empty.roll_back(empty.latest_run))
    report = answer(empty.approved())
    assert report["status"] == "skipped" and "was rolled back by run" in describe(report)
    assert empty.config(empty.root)["a"] == 1
    answer({**empty.approved(), "release": True})
    assert empty.config(empty.root)["a"] == 2
    empty.roll_back(empty.latest_run)
    empty.converge(declaration % 3)
    empty.converge(declaration % 2)


def test_an_archive_that_is_gone_and_a_directory_that_came_back_are_reported(hand_built):
    host = hand_built
    host.converge(PROMOTE)
    shutil.rmtree(host.set_aside("default"))
    write(host.assistant / "SOUL.md", "stock")
    shown = describe(host.roll_back("run1"))
    assert (
        "is gone, so the profile that was at ~/.hermes starts empty" in shown
        and "! it has appeared since" in shown
    )
    assert (host.assistant / "SOUL.md").read_text() == "You are Juniper.\n"
    assert (host.set_aside("assistant") / "SOUL.md").read_text() == "stock"


def test_a_plan_to_go_back_changes_no_byte(hand_built):
    hand_built.converge(PROMOTE)
    before = {path: path.lstat().st_mtime_ns for path in hand_built.home.rglob("*")}
    assert answer(hand_built.task("rollback", to="run1"))["status"] == "drifted"
    assert {path: path.lstat().st_mtime_ns for path in hand_built.home.rglob("*")} == before


@pytest.mark.parametrize("while_undoing", [False, True])
def test_after_a_kill_at_any_moment_of_a_rollback_it_is_done_again_with_the_same_history(
    restore_empty, turn_on_0_19, monkeypatch, while_undoing
):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    monkeypatch.setattr(journal, "_RESERVE_BYTES", 1)
    chats = Chats(host := restore_empty(), turn_on_0_19)
    chats.say("telegram", "1", "one")
    host.converge("default_profile: assistant\nprofiles: {assistant: {aliases: [juniper]}}")
    chats.say("discord", "1", "two")
    promoted = host.home.with_name("promoted")
    shutil.copytree(host.home, promoted, symlinks=True)
    for number in itertools.count():
        shutil.rmtree(host.home)
        shutil.copytree(promoted, host.home, symlinks=True)

        def prepare(patch, kill, number=number):
            if while_undoing:
                fail_after_the_changes(patch, lambda: interrupt(patch, number, kill))
            else:
                interrupt(patch, number, kill)

        request = host.task("rollback", to="run1")
        if not was_killed({**request, "approved": answer(request)["digest"]}, prepare):
            break
        host.roll_back("run1")
        assert (host.assistant / "SOUL.md").read_text() == "assistant" and not host.bin.exists(), (
            number
        )
        assert chats.say("telegram", "1", "x") == ("assistant", ["one", "x"]), number
        assert chats.say("discord", "1", "y") == ("coder", ["two", "y"]), number
        assert query(host.assistant / "state.db", "SELECT count(*) FROM sessions") == [(1,)]
    assert number > 50
