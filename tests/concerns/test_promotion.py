import json
import os
import subprocess
import sys

import pytest
from support.fleets import TOKEN, write
from support.hosts import PROMOTE, describe, query, snapshot

RESUME = """
from gateway.config import GatewayConfig, Platform
from gateway.session import SessionSource, SessionStore
from hermes_constants import get_hermes_home
store = SessionStore(get_hermes_home() / "sessions", GatewayConfig())
source = SessionSource(platform=Platform.TELEGRAM, chat_id="41", chat_type="dm", user_id="41")
session = store.get_or_create_session(source).session_id
result = [session, [message["content"] for message in store.load_transcript(session)]]
"""


def test_hermes_resumes_the_same_session_at_the_root(hand_built):
    database = hand_built.assistant / "state.db"
    [(session,)] = query(database, "SELECT id FROM sessions")
    cwd = str(hand_built.assistant / "workspace")
    query(
        database,
        "UPDATE sessions SET profile_name = 'assistant', system_prompt = 'old', cwd = ?, model_config = ?",
        cwd,
        json.dumps({"cwd": cwd, "other": 1}),
    )
    query(
        database,
        "INSERT INTO gateway_routing VALUES (?, 'stale', '{}', 0)",
        f"{hand_built.root}/sessions",
    )
    messages = query(database, "SELECT * FROM messages")

    report = hand_built.converge(PROMOTE)

    database, cwd = hand_built.root / "state.db", str(hand_built.root / "workspace")
    assert query(database, "SELECT * FROM messages") == messages
    assert query(
        database, "SELECT profile_name, system_prompt, cwd, model_config FROM sessions"
    ) == [(None, None, cwd, json.dumps({"cwd": cwd, "other": 1}))]
    assert query(database, "SELECT scope, session_key FROM gateway_routing") == [
        (f"{hand_built.root}/sessions", "agent:main:telegram:dm:41")
    ]
    assert report["history"]["assistant"]["messages"]["count"] == 2
    assert hand_built.ask_hermes(RESUME) == [
        session,
        ["the shed key is under the pot", "I will remember that."],
    ]
    assert not hand_built.assistant.exists()


def test_rows_that_are_only_in_the_log_move_too(hand_built):
    crash = """import os, sqlite3, sys
db = sqlite3.connect(sys.argv[1])
db.execute("PRAGMA journal_mode = WAL")
db.execute("INSERT INTO messages (session_id, role, content, timestamp) "
           "SELECT id, 'user', x'ff00', 0 FROM sessions")
db.commit()
os._exit(0)"""
    subprocess.run([sys.executable, "-c", crash, hand_built.assistant / "state.db"], check=True)
    assert (hand_built.assistant / "state.db-wal").stat().st_size
    hand_built.converge(PROMOTE)
    assert query(hand_built.root / "state.db", "SELECT content FROM messages")[-1] == (b"\xff\x00",)


def test_the_installation_stays_and_the_old_default_is_kept_whole(hand_built):
    root = hand_built.root
    for name in ("hermes-agent/run.py", "bin/uv", "shared/nous_auth.json", "backups/a.zip"):
        write(root / name, "the root's")
    write(root / "memories/MEMORY.md", "old memory")
    write(root / "something-new/data", "old data")
    write(hand_built.assistant / "bin/uv", "the profile's")
    write(hand_built.assistant / "bin/mine", "mine")
    write(hand_built.assistant / "tools/mine", "mine")
    write(hand_built.assistant / "gateway.pid", "1")
    old_config = (root / "config.yaml").read_bytes()

    hand_built.converge(PROMOTE)

    for name in ("hermes-agent/run.py", "bin/uv", "shared/nous_auth.json", "backups/a.zip"):
        assert (root / name).read_text() == "the root's"
    assert (root / "bin/mine").exists() and (root / "tools/mine").exists()
    old = hand_built.set_aside("default")
    assert (old / "config.yaml").read_bytes() == old_config
    assert (old / "memories/MEMORY.md").read_text() == "old memory"
    assert (old / "something-new/data").exists() and not (root / "something-new").exists()
    assert (hand_built.set_aside("assistant.leftovers") / "bin/uv").read_text() == "the profile's"
    assert (root / "memories/MEMORY.md").read_text() == "The shed key is under the pot.\n"
    assert (root / ".clean_shutdown").exists() and not (root / "gateway.pid").exists()


def test_an_installation_stays_whatever_its_directory_is_called(hand_built):
    command = write(hand_built.root / "my-venv/bin/hermes", hand_built.command.read_text(), 0o755)
    hand_built.overrides["command"] = str(command)
    hand_built.converge(PROMOTE)
    assert command.exists()


def test_a_declared_path_whose_data_moves_is_refused(hand_built):
    declaration = "default_profile: assistant\nprofiles: {assistant: {bots: [telegram], config: {dirs: [%s]}}}"
    assert "dirs of profile assistant is declared as a path" in hand_built.refusal(
        declaration % "~/.hermes/profiles/assistant/skills"
    )
    hand_built.converge(declaration % "~/.hermes/skills")


def test_jobs_follow_and_paused_ones_stay_paused(hand_built):
    before = json.loads((hand_built.assistant / "cron/jobs.json").read_text())["jobs"]
    hand_built.converge(PROMOTE)
    after = json.loads((hand_built.root / "cron/jobs.json").read_text())["jobs"]
    assert [job["state"] for job in after] == ["scheduled", "paused"]
    assert after[0]["script"] == str(hand_built.root / "scripts/digest.sh")
    assert json.dumps(after) == json.dumps(before).replace("/profiles/assistant", "")


def test_paths_follow_by_whole_names_and_free_text_is_listed(hand_built):
    old, root = hand_built.assistant, hand_built.root
    paths = [
        f"{old}/skills",
        "~/.hermes/profiles/assistant",
        f"{old}2/x",
        f"/mnt{old}",
        f"run {old}/a.sh now",
    ]
    hand_built.append(hand_built.coder / "config.yaml", f"paths: {json.dumps(paths)}\n")
    hand_built.append(old / ".env", f"CERT_FILE={old}/cert.pem\n")
    hand_built.append(old / ".env", "TERMINAL_CWD=${HOME}/.hermes/profiles/assistant/workspace\n")
    write(old / "skills/a/SKILL.md", "Run `hermes -p assistant chat`.")
    write(old / "skills/b/SKILL.md", "See ~/.hermes/config.yaml.")
    write(
        hand_built.units / "board.service", "[Service]\nExecStart=/x/hermes -p assistant dashboard"
    )
    hand_built.append(old / "config.yaml", "approvals: {deny: ['cat ~/.hermes/.env*']}\n")
    write(old / "scripts/mine.sh", f"cat {old}/workspace/notes.md")

    report = hand_built.converge(PROMOTE)

    expected = [f"{root}/skills", "~/.hermes", f"{old}2/x", f"/mnt{old}", f"run {root}/a.sh now"]
    assert hand_built.config(hand_built.coder)["paths"] == expected
    assert hand_built.env(root)["CERT_FILE"] == f"{root}/cert.pem"
    assert str(old) in (root / "scripts/mine.sh").read_text()
    for listed in ("skills/a/SKILL.md", "paths in coder's config.yaml", "user/board.service"):
        assert listed in describe(report)
    assert "skills/b" not in describe(report)
    assert "TERMINAL_CWD=${HOME}/.hermes/workspace\n" in (root / ".env").read_text()
    assert hand_built.config(root)["approvals"] == {"deny": ["cat ~/.hermes/.env*"]}
    assert "approvals.deny in assistant's config.yaml, ~/.hermes/scripts/mine.sh" in describe(
        report
    )


@pytest.mark.parametrize("is_relative", [True, False])
def test_every_link_leads_to_the_same_data(hand_built, is_relative):
    home, root, assistant, coder = (
        hand_built.home,
        hand_built.root,
        hand_built.assistant,
        hand_built.coder,
    )
    places = [assistant, assistant / "workspace", coder, root / "workspace", home]
    for number, place in enumerate(places):
        write(place / f"data{number}", f"data {number}")
    for here, place in enumerate(places):
        for there, other in enumerate(places):
            target = other / f"data{there}"
            (place / f"link{here}-{there}").symlink_to(
                os.path.relpath(target, place) if is_relative else target
            )
    (coder / "whole").symlink_to("../assistant" if is_relative else assistant)
    (coder / "roundabout").symlink_to(f"{assistant}/../coder/data2")
    (coder / "doubled").symlink_to(f"{root}/profiles//assistant/data0")

    hand_built.converge(PROMOTE)

    places = [root, root / "workspace", coder, hand_built.set_aside("default") / "workspace", home]
    for here, place in enumerate(places):
        for there in range(len(places)):
            link = place / f"link{here}-{there}"
            assert link.read_text() == f"data {there}"
            assert os.path.isabs(os.readlink(link)) != is_relative
    assert (coder / "whole").resolve() == root
    assert [(coder / name).read_text() for name in ("roundabout", "doubled")] == [
        "data 2",
        "data 0",
    ]


def test_a_linked_hermes_home_is_promoted(hand_built):
    real = hand_built.home / "disk/hermes"
    real.parent.mkdir()
    hand_built.root.rename(real)
    hand_built.root.symlink_to(real)
    query(
        real / "profiles/assistant/state.db",
        "UPDATE gateway_routing SET scope = ?",
        f"{real}/profiles/assistant/sessions",
    )
    hand_built.converge(PROMOTE)
    assert query(real / "state.db", "SELECT scope FROM gateway_routing") == [(f"{real}/sessions",)]
    assert hand_built.config(real)["terminal"]["cwd"] == f"{hand_built.root}/workspace"
    assert (hand_built.coder / "workspace/notes.md").read_text() == "Water the ferns.\n"
    assert "-p default" in (hand_built.bin / "june").read_text()


def test_nobody_is_logged_out_and_no_login_is_doubled(hand_built):
    write(
        hand_built.root / "auth.json", {"providers": {"nous": {"t": "lent"}, "xai": {"t": "old"}}}
    )
    write(
        hand_built.assistant / "auth.json",
        {"providers": {"xai": {"t": "own"}}, "active_provider": "xai"},
    )
    hand_built.converge(PROMOTE)
    assert json.loads((hand_built.root / "auth.json").read_text()) == {
        "providers": {"xai": {"t": "own"}, "nous": {"t": "lent"}},
        "active_provider": "xai",
    }
    assert json.loads((hand_built.set_aside("default") / "auth.json").read_text()) == {
        "providers": {"xai": {"t": "old"}}
    }


@pytest.mark.parametrize("is_linked", [True, False])
def test_a_borrowed_login_file_stays(hand_built, is_linked):
    logins = write(hand_built.root / "auth.json", {"providers": {"nous": {"t": "lent"}}})
    if is_linked:
        (hand_built.assistant / "auth.json").symlink_to("../../auth.json")
    hand_built.converge(PROMOTE)
    assert not logins.is_symlink() and "lent" in logins.read_text()


def test_kanban_tasks_follow_the_name(hand_built):
    create = """
from hermes_cli import kanban_db
connection = kanban_db.connect()
result = [kanban_db.create_task(connection, title=name, assignee=name) for name in data]
"""
    hand_built.ask_hermes(create, ["assistant", "coder"])
    hand_built.converge(PROMOTE)
    tasks = query(hand_built.root / "kanban.db", "SELECT title, assignee FROM tasks ORDER BY 1")
    assert tasks == [("assistant", "default"), ("coder", "coder")]


def test_the_old_default_can_be_kept_under_a_name(hand_built):
    hand_built.ask_hermes(RESUME)
    old = write(hand_built.bin / "old", '#!/bin/sh\nexec hermes -p default "$@"\n')
    (hand_built.bin / "k").symlink_to("june")
    hand_built.converge(PROMOTE + "old_default: former")
    assert "-p former" in old.read_text() and "-p default" in (hand_built.bin / "k").read_text()
    former = hand_built.root / "profiles/former"
    assert hand_built.config(former)["terminal"]["cwd"] == str(former / "workspace")
    assert query(former / "state.db", "SELECT profile_name FROM sessions") == [("former",)]
    assert "old-model" in hand_built.execute(hand_built.command, "profile", "list")


def test_alone_it_repairs_the_entry_points_and_nothing_else(hand_built):
    coder = snapshot(hand_built.coder)
    hand_built.converge(PROMOTE, only="promotion")
    assert "-p default" in (hand_built.bin / "june").read_text()
    assert not (hand_built.root / "active_profile").exists()
    assert not (hand_built.units / "hermes-gateway-assistant.service").exists()
    assert (hand_built.units / "hermes-gateway-coder.service").exists()
    assert "gateway" not in hand_built.config(hand_built.root)
    changed = {path for path, now in snapshot(hand_built.coder).items() if coder.get(path) != now}
    # Its gateway restarts, and gets our hook for that.
    assert {path for path in changed if not path.startswith("hooks")} == {
        "workspace/notes.md",
        "config.yaml",
    }


def test_a_root_without_such_a_profile_is_that_profile(empty):
    write(empty.root / "memories/MEMORY.md", "mine")
    empty.converge("default_profile: solo\nprofiles: {solo: {config: {a: 1}}}")
    assert empty.config(empty.root)["a"] == 1 and not (empty.root / "profiles").exists()
    assert "give other `renamed_from: solo`" in empty.refusal(
        "default_profile: other\nprofiles: {other: {}}"
    )
    assert empty.plan("profiles: {solo: {config: {a: 1}}}")["status"] == "converged"


def test_a_directory_that_comes_back_is_never_promoted(hand_built):
    hand_built.converge(PROMOTE)
    write(hand_built.assistant / "SOUL.md", "stock")
    assert "profiles/assistant is a leftover" in describe(hand_built.converge())
    assert hand_built.env(hand_built.root)["TELEGRAM_BOT_TOKEN"] == TOKEN
    (hand_built.root / ".hermes-fleet/host.json").unlink()
    (hand_built.assistant / "config.yaml").unlink()
    assert "is empty, and would replace" in hand_built.refusal()


def test_silencing_the_old_default_is_the_operators_choice(hand_built):
    hand_built.append(hand_built.root / ".env", "DISCORD_BOT_TOKEN=only-the-root-has-this\n")
    write(
        hand_built.root / "cron/jobs.json",
        {"jobs": [{"id": "j1", "enabled": True}, {"id": "j2", "enabled": False}]},
    )
    assert "silence its discord bot, its cron job j1." in hand_built.refusal(PROMOTE)
    hand_built.converge(PROMOTE + "old_default: archive")


def test_a_process_that_has_the_profile_open_is_named(hand_built):
    with (
        open(hand_built.assistant / "logs/gui.log", "w") as log,
        subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=log) as user,
    ):
        assert (
            f"process {user.pid} (cat) has ~/.hermes/profiles/assistant/logs/gui.log"
            in hand_built.refusal(PROMOTE)
        )


def test_a_damaged_database_is_refused(hand_built):
    write(hand_built.assistant / "state.db", b"not a database" * 100)
    assert "state.db cannot be read" in describe(hand_built.plan(PROMOTE))
