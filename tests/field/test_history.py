"""Chats that users have lost to a move, or to a mere look at their database."""

import json
import sqlite3
import subprocess
from contextlib import closing

import pytest
from support.fleets import edit, write
from support.hosts import PROMOTE, describe, query

MESSAGES = (
    "SELECT session_id, role, content, timestamp FROM messages WHERE session_id = ? ORDER BY id"
)
SAY = "INSERT INTO messages (session_id, role, content, timestamp) SELECT id, 'user', ?, 0 FROM sessions"

NEW_SESSION = """
from hermes_state import SessionDB
database = SessionDB()
database.create_session(data, "cli")
database.append_message(data, "user", "said in " + data)
result = None
"""
OWE_A_REPLY = """
from gateway import delivery_ledger
delivery_ledger.record_obligation(obligation_id="o1", session_key=data, platform="telegram", chat_id="41", thread_id=None, content="late")
result = None
"""


def routes(home):
    """Each key's session, by the routing table and by its mirror."""
    table = query(home / "state.db", "SELECT session_key, entry_json FROM gateway_routing")
    mirror = json.loads((home / "sessions/sessions.json").read_text())
    return (
        {key: json.loads(entry)["session_id"] for key, entry in table},
        {key: entry["session_id"] for key, entry in mirror.items() if key[0] != "_"},
    )


def multiplexed(turn, host, owner, chat, text):
    found = {"platform": "telegram", "chat": chat, "text": text, "owner": owner}
    return turn(gateway=str(host.root), multiplexes=True, routes=[], **found)[1]


@pytest.mark.parametrize("is_later", [False, True])
def test_a_promoted_name_leaves_every_key_but_no_message_and_no_longer_name(
    empty, turn_on_0_19, is_later
):
    root, scribe = empty.root, empty.root / "profiles/scribe"
    old, new = "agent:scribe:telegram:dm:41", "agent:main:telegram:dm:41"
    other = "agent:scribe2:telegram:dm:42"
    write(root / "config.yaml", "gateway: {multiplex_profiles: true}\n")
    write(scribe / ".env", "TELEGRAM_BOT_TOKEN=700:fake\n")
    write(root / "profiles/scribe2/SOUL.md", "Another.")
    multiplexed(turn_on_0_19, empty, "scribe", "41", f"my key is {old}")
    empty.ask_hermes(OWE_A_REPLY, old)
    query(root / "state.db", SAY, "a third")
    query(root / "state.db", "UPDATE sessions SET profile_name = 'scribe'")
    session = routes(root)[0][old]
    messages = query(root / "state.db", MESSAGES, session)
    # The session is in the profile's own database, and the root has only the route to it.
    query(root / "state.db", "VACUUM INTO ?", str(scribe / "state.db"))
    query(scribe / "state.db", "DELETE FROM gateway_routing")
    for table in ("messages", "sessions", "delivery_obligations"):
        query(root / "state.db", f"DELETE FROM {table}")
    multiplexed(turn_on_0_19, empty, "scribe2", "42", "hello")
    others = routes(root)[0][other]
    if is_later:
        empty.pretend_later_hermes()

    empty.converge("""
        default_profile: scribe
        profiles: {scribe: {}, scribe2: {}}
        gateway: {routes: [{name: r, platform: telegram, chat_id: 42, profile: scribe2}]}
    """)

    database = root / "state.db"
    assert routes(root) == ({new: session, other: others},) * 2
    assert query(
        database, "SELECT session_key, profile_name FROM sessions WHERE id = ?", session
    ) == [(new, "default" if is_later else None)]
    assert len(messages) == 3 and query(database, MESSAGES, session) == messages
    assert query(database, "SELECT session_key FROM delivery_obligations") == [(new,)]
    its_own = root / "profiles/scribe2/state.db" if is_later else database
    assert query(its_own, "SELECT session_key FROM sessions WHERE id = ?", others) == [(other,)]


@pytest.mark.parametrize("old_default", ["archive", "former"])
def test_chats_in_the_roots_database_stay_with_their_owners(empty, turn_on_0_19, old_default):
    root, scribe = empty.root, empty.root / "profiles/scribe"
    write(root / "config.yaml", "gateway: {multiplex_profiles: true}\n")
    write(scribe / ".env", "TELEGRAM_BOT_TOKEN=700:fake\n")
    write(root / "profiles/ledger/SOUL.md", "Ledger.")
    multiplexed(turn_on_0_19, empty, "scribe", "41", "to scribe")
    multiplexed(turn_on_0_19, empty, "ledger", "77", "to ledger")
    empty.ask_hermes(NEW_SESSION, "c1", home=scribe)

    empty.converge(f"""
        default_profile: scribe
        old_default: {old_default}
        profiles: {{scribe: {{}}, ledger: {{}}}}
        gateway: {{routes: [{{name: r, platform: telegram, chat_id: 77, profile: ledger}}]}}
    """)

    assert multiplexed(turn_on_0_19, empty, "default", "41", "more") == ["to scribe", "more"]
    assert multiplexed(turn_on_0_19, empty, "ledger", "77", "more") == ["to ledger", "more"]
    assert [row[2] for row in query(root / "state.db", MESSAGES, "c1")] == ["said in c1"]


def live_writer(database, *texts):
    writer = sqlite3.connect(database, isolation_level=None)
    writer.execute("PRAGMA journal_mode = WAL")
    for text in texts:
        writer.execute(SAY, (text,))
    return closing(writer)


def test_a_plan_leaves_a_live_log_in_place_and_never_runs_hermes(hand_built):
    host, database = hand_built, hand_built.assistant / "state.db"
    calls = host.directory / "calls"
    (host.directory / "bin/hermes").unlink()
    script = f'#!/bin/sh\necho "$@" >> {calls}\nexec {host.command} "$@"\n'
    stub = write(host.directory / "bin/hermes", script, 0o755)
    edit(host.fleet.directory / ".lab/hosts.yaml", str(host.command), str(stub))
    host.fleet.declare(PROMOTE)

    def inodes():
        return [database.with_name(f"state.db-{name}").stat().st_ino for name in ("wal", "shm")]

    with live_writer(database, "one", "two") as writer:
        before = inodes()
        assert "state.db open" in describe(host.fleet.report("plan", status=1))
        assert inodes() == before
        writer.execute(SAY, ("later",))
        # As a crash would leave it. Closing a file here would drop this process's locks on it.
        subprocess.run(["cp", *host.assistant.glob("state.db*"), host.directory], check=True)
    said = query(host.directory / "state.db", "SELECT content FROM messages ORDER BY id")
    assert said[2:] == [("one",), ("two",), ("later",)]
    assert not calls.exists()
    assert host.converge()["history"]["assistant"]["messages"]["count"] == 5
