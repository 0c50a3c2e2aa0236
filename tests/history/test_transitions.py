"""What goes along when chats change their key or database."""

import json
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest
from support.fleets import write
from support.hosts import describe, query

STANDALONE = "profiles: {}\ngateway: {mode: standalone}"
MULTIPLEX = "profiles: {}"
ROUTED = "profiles: {coder: {}}\ngateway: {routes: [{name: r, platform: telegram, chat_id: 1, profile: coder}]}"
KEYS = "SELECT DISTINCT session_key FROM %s ORDER BY 1"

BELONGINGS = """
from pathlib import Path
from gateway import delivery_ledger
from hermes_state import SessionDB
database = SessionDB()
[session] = database.list_sessions_rich()
session, key = session["id"], database.get_session(session["id"])["session_key"]
database.set_session_title(session, "Same title")
database.set_meta("goal:" + session, "{}")
database.create_session(data, "subagent", parent_session_id=session)
database.append_message(data, "user", "a subagent's task")
database.create_session(data + "-cli", "cli")
database.update_token_counts(session, input_tokens=5, model="m", api_call_count=1)
database.enable_telegram_topic_mode(chat_id=data, user_id=data)
database.bind_telegram_topic(chat_id=data, thread_id="7", user_id=data, session_key=key, session_id=session)
delivery_ledger.record_obligation(obligation_id=data, session_key=key, platform="telegram", chat_id=data, thread_id=None, content="late")
result = session
"""
SEARCH = """
from hermes_state import SessionDB
result = [found["session_id"] for found in SessionDB().search_messages(data)]
"""


def open_database(home):
    return closing(sqlite3.connect(home / "state.db", isolation_level=None))


def keys(home, table="sessions"):
    return [key for (key,) in query(home / "state.db", KEYS % table) if key]


def mirror(home):
    return {
        k: v
        for k, v in json.loads((home / "sessions/sessions.json").read_text()).items()
        if k[0] != "_"
    }


def test_all_that_belongs_to_a_chat_is_folded_in_and_comes_back(chats):
    host = chats.host
    chats.say("telegram", "1", "ferns like shade")
    chats.say("discord", "2", "tabs or spaces")
    session = host.ask_hermes(BELONGINGS, "1", home=host.assistant)
    host.ask_hermes(BELONGINGS, "2", home=host.coder)
    query(host.assistant / "state.db", "UPDATE messages SET reasoning = x'ff00'")
    write(host.assistant / "gateway_voice_mode.json", {"telegram:1": "all"})
    messages = "SELECT session_id, role, content, reasoning, timestamp FROM messages ORDER BY id"
    before = query(host.assistant / "state.db", messages)
    tables = (
        "session_model_usage",
        "telegram_dm_topic_bindings",
        "telegram_dm_topic_mode",
        "delivery_obligations",
    )

    host.converge(MULTIPLEX)

    root, key = host.root / "state.db", "agent:assistant:telegram:dm:1"
    assert query(root, messages)[: len(before)] == before
    assert query(host.assistant / "state.db", "SELECT id FROM sessions") == [("1-cli",)]
    for table in (
        "sessions",
        "gateway_routing",
        "delivery_obligations",
        "telegram_dm_topic_bindings",
    ):
        assert keys(host.root, table) == [key, "agent:coder:discord:dm:2"]
    assert query(root, "SELECT count(*) FROM state_meta WHERE key = ?", f"goal:{session}") == [(1,)]
    assert len(set(query(root, "SELECT title FROM sessions WHERE title LIKE 'Same title%'"))) == 2
    assert mirror(host.root)[key]["origin"]["profile"] == "assistant" and not mirror(host.assistant)
    assert json.loads((host.root / "gateway_voice_mode.json").read_text()) == {"telegram:1": "all"}
    assert (host.root / ".clean_shutdown").exists()
    assert host.ask_hermes(SEARCH, "ferns") == [session]
    assert host.ask_hermes(SEARCH, "ferns", home=host.assistant) == []

    host.converge(STANDALONE)

    assert query(host.assistant / "state.db", messages) == before
    assert query(root, "SELECT count(*) FROM messages") == [(0,)]
    for table in tables:
        assert len(query(host.assistant / "state.db", f"SELECT * FROM {table}")) == 1, table
    assert "profile" not in mirror(host.assistant)["agent:main:telegram:dm:1"]["origin"]
    assert host.ask_hermes(SEARCH, "ferns", home=host.assistant) == [session]


@pytest.mark.parametrize("is_later", [False, True])
def test_a_chat_stays_on_the_session_that_its_route_names(chats, is_later):
    host = chats.host
    chats.say("telegram", "1", "older")
    if is_later:
        chats.upgrade()
    newer = "INSERT INTO sessions (id, source, session_key, started_at) SELECT 'newer', source, session_key, 9e9 FROM sessions"
    query(host.assistant / "state.db", newer)
    query(
        host.assistant / "state.db",
        "INSERT INTO messages (session_id, role, content, timestamp) VALUES ('newer', 'user', 'newer', 0)",
    )
    # Before there was a table, only the mirror had the routes.
    query(host.assistant / "state.db", "DELETE FROM gateway_routing")
    host.converge(MULTIPLEX)
    host.converge("default_profile: assistant\nprofiles: {assistant: {}}")
    assert chats.say("telegram", "1", "again") == ("assistant", ["older", "again"])


def test_a_route_keeps_each_profiles_history_from_the_other(chats):
    host = chats.host
    host.converge(MULTIPLEX)
    chats.say("telegram", "1", "private")
    assert "coder takes over chats" in describe(host.converge(ROUTED))
    assert chats.say("telegram", "1", "work") == ("coder", ["work"])
    # Nor does it get the other's history once its own session has ended, without a new route.
    query(
        host.root / "state.db",
        "UPDATE sessions SET ended_at = 1, end_reason = 'cli_close' WHERE session_key GLOB '*coder*'",
    )
    assert chats.say("telegram", "1", "more") == ("coder", ["more"])
    query(host.root / "state.db", "DELETE FROM gateway_routing")
    (host.root / "sessions/sessions.json").unlink()
    assert host.plan()["status"] == "converged"
    host.converge("profiles: {}\ngateway: {routes: []}")
    assert chats.say("telegram", "1", "again") == ("assistant", ["private", "again"])


def test_chats_that_no_bot_continues_stay_out_of_the_roots_database(chats):
    host = chats.host
    chats.say("discord", "1", "secret")
    (host.coder / ".env").rename(host.root / ".env")
    assert "Some chats of coder have no bot" in describe(host.converge(MULTIPLEX))
    assert chats.say("discord", "1", "hello") == ("nameless", ["hello"])
    host.converge(ROUTED.replace("telegram", "discord"))
    assert chats.say("discord", "1", "again") == ("coder", ["secret", "again"])


def test_the_secondaries_chats_leave_an_old_default_that_is_set_aside(chats):
    host = chats.host
    write(host.root / ".env", "SLACK_BOT_TOKEN=the-old-defaults\n")
    host.converge(MULTIPLEX)
    for platform in ("telegram", "discord", "slack"):
        chats.say(platform, "1", f"agent:assistant:{platform}:dm:1")
    query(
        host.root / "state.db",
        "UPDATE sessions SET system_prompt = 'old', cwd = ?",
        str(host.assistant / "w"),
    )

    report = host.converge(
        "default_profile: assistant\nold_default: archive\nprofiles: {assistant: {}}"
    )

    assert keys(host.root) == ["agent:coder:discord:dm:1", "agent:main:telegram:dm:1"]
    assert keys(host.set_aside("default")) == ["agent:main:slack:dm:1"]
    assert query(
        host.root / "state.db",
        "SELECT profile_name, system_prompt, cwd FROM sessions ORDER BY source",
    ) == [
        ("coder", None, str(host.root / "w")),
        (None, None, str(host.root / "w")),
    ]
    assert chats.say("telegram", "1", "x") == ("assistant", ["agent:assistant:telegram:dm:1", "x"])
    assert {name: found["sessions"]["count"] for name, found in report["history"].items()} == {
        "assistant": 1,
        "coder": 1,
        "old default": 1,
    }


def test_a_session_that_two_bots_shared_stays_with_one_profile(chats):
    host = chats.host
    host.converge(MULTIPLEX)
    chats.say("telegram", "1", "mixed")
    query(
        host.root / "state.db",
        """INSERT INTO gateway_routing SELECT scope, replace(session_key, 'assistant', 'coder'),
           replace(entry_json, 'assistant', 'coder'), 0 FROM gateway_routing""",
    )
    chats.upgrade()
    assert "It stays with assistant, and coder starts afresh" in describe(host.converge())
    assert (
        keys(host.root, "gateway_routing")
        == keys(host.assistant)
        == ["agent:assistant:telegram:dm:1"]
    )


def test_an_upgrade_keeps_the_hosts_own_routes_and_old_sessions(chats):
    host = chats.host
    host.converge(ROUTED)
    chats.say("telegram", "1", "one")
    chats.upgrade()
    host.converge(MULTIPLEX)
    assert chats.say("telegram", "1", "two") == ("coder", ["one", "two"])
    assert host.config(host.coder)["sessions"] == {"auto_prune": False}


def test_a_chat_that_was_copied_in_by_hand_is_left_alone_until_it_would_meet_its_copy(chats):
    host = chats.host
    chats.say("telegram", "1", "one")
    original = (host.assistant / "state.db").read_bytes()
    host.converge(MULTIPLEX)
    chats.say("telegram", "1", "two")
    write(host.assistant / "state.db", original)
    assert host.plan()["status"] == "converged"
    assert (
        "is in both ~/.hermes/state.db and ~/.hermes/profiles/assistant/state.db"
        in host.refusal(STANDALONE)
    )


def test_the_later_tables_follow_and_records_of_work_do_not(chats):
    host, key = chats.host, "agent:assistant:telegram:dm:1"
    chats.upgrade()
    host.converge(MULTIPLEX)
    chats.say("telegram", "1", "one")
    chats.say("discord", "1", "two")
    with open_database(host.assistant) as own, open_database(host.root) as root:
        own.executescript(f"""
            INSERT INTO conversation_generations VALUES ('telegram', '{key}', 3), ('telegram', 'agent:main:telegram:dm:1', 5),
                ('telegram', 'agent:assistant:telegram:dm:2', 4);
            INSERT INTO gateway_hygiene_state VALUES ('{key}', 2);
            CREATE TABLE telegram_dm_topic_mode (profile_name, chat_id, enabled, PRIMARY KEY (profile_name, chat_id));
            CREATE TABLE telegram_dm_topic_bindings (profile_name, chat_id, thread_id, session_key, session_id,
                PRIMARY KEY (profile_name, chat_id, thread_id));
            INSERT INTO telegram_dm_topic_mode VALUES ('assistant', '1', 1);
            INSERT INTO telegram_dm_topic_bindings SELECT 'assistant', '1', '7', session_key, id FROM sessions;
            INSERT INTO gateway_heartbeats VALUES ('b', 1, 0, 0, 'assistant', 'host');
            INSERT INTO sessions (id, source, session_key, started_at) VALUES ('api', 'api_server', 'agent:assistant:webui:1', 0);
            UPDATE sessions SET system_prompt_hash = 'h', transport_profile = 'assistant';
            CREATE TABLE session_admissions (payload_json); INSERT INTO session_admissions VALUES ('{{"key": "{key}"}}');
            INSERT INTO session_turn_leases VALUES ('{key}', 'holder', 0, 0);
            INSERT INTO async_delegations (delegation_id, state, dispatched_at, updated_at, origin_session, task_json)
                VALUES ('d', 'running', 0, 0, '{key}', '{{"session_key": "{key}"}}')""")
        # Like the tables for topics, Hermes creates this one when it first needs it.
        root.executescript(f"""CREATE TABLE delivery_obligations (obligation_id PRIMARY KEY, session_key, content, state, adapter_profile);
                         INSERT INTO delivery_obligations VALUES ('a', '{key}', 'late', 'pending', 'assistant'),
                         ('c', 'agent:coder:discord:dm:1', 'late', 'pending', 'coder')""")

    host.converge("default_profile: assistant\nprofiles: {assistant: {}}")

    new = "agent:main:telegram:dm:1"
    expected = {
        "session_key, generation FROM conversation_generations": [
            (key, 3),
            ("agent:assistant:telegram:dm:2", 4),
            (new, 5),
            ("agent:main:telegram:dm:2", 4),
        ],
        "* FROM gateway_hygiene_state": [(new, 2)],
        "profile_name FROM telegram_dm_topic_mode": [("default",)],
        "profile_name, session_key FROM telegram_dm_topic_bindings": [("default", new)],
        "profile FROM gateway_heartbeats": [("default",)],
        "session_key, adapter_profile FROM delivery_obligations": [
            ("agent:coder:discord:dm:1", "coder"),
            (new, "default"),
        ],
        "session_key, profile_name, transport_profile, system_prompt_hash FROM sessions": [
            ("agent:assistant:webui:1", "default", "default", None),
            (new, "default", "default", None),
        ],
        "origin_session, task_json FROM async_delegations": [
            (new, json.dumps({"session_key": new}))
        ],
        "* FROM session_admissions": [(json.dumps({"key": key}),)],
        "conversation_id FROM session_turn_leases": [(key,)],
    }
    assert {
        sql: query(host.root / "state.db", f"SELECT {sql} ORDER BY 1") for sql in expected
    } == expected


def test_path_bound_receipts_resume_in_their_new_home(chats):
    host, key = chats.host, "agent:assistant:local:dm:local-1"
    chats.upgrade()
    host.converge(MULTIPLEX)
    origin = {"platform": "local", "chat_id": "local-1"}
    entry = {
        "session_key": key,
        "session_id": "local-1",
        "origin": {**origin, "profile": "assistant"},
    }
    identity = {"session_id": "local-1", "principal_id": "uid:1"}
    receipt = {
        **identity,
        "profile_id": str(host.assistant),
        "route": key,
        "entry": entry,
        "policy": {"cwd": str(host.assistant / "w")},
    }
    chats.say("telegram", "1", "/new")
    query(host.root / "state.db", "DELETE FROM gateway_routing")
    (host.root / "sessions/sessions.json").unlink()
    query(host.assistant / "state.db", "DELETE FROM sessions")
    with open_database(host.assistant) as own:
        own.execute(
            "INSERT INTO sessions (id, source, session_key, started_at) VALUES ('local-1', 'cli', ?, 0)",
            (key,),
        )
        own.execute("INSERT INTO gateway_routing VALUES ('', ?, ?, 0)", (key, json.dumps(entry)))
        own.execute(
            "INSERT INTO state_meta VALUES ('gateway.local_policy.v1:local-1', ?)",
            (json.dumps(receipt),),
        )

    host.converge("default_profile: assistant\nprofiles: {assistant: {}}")

    database, key = host.root / "state.db", "agent:main:local:dm:local-1"
    entry = {**entry, "session_key": key, "origin": origin}
    bound = {**identity, "profile_id": str(host.root), "legacy_session_id": "local-1"}
    assert {
        name: json.loads(value)
        for name, value in query(database, "SELECT * FROM state_meta WHERE key GLOB 'gateway.*'")
    } == {
        "gateway.local_legacy.v1:local-1": bound,
        "gateway.local_policy.v1:local-1": {
            **bound,
            "route": key,
            "entry": entry,
            "policy": {"cwd": str(host.root / "w")},
        },
    }
    assert keys(host.root) == [key]
    assert query(database, "SELECT scope, session_key, entry_json FROM gateway_routing") == [
        ("", key, json.dumps(entry))
    ]


@pytest.mark.parametrize(
    ("change", "column"),
    [
        (
            "ALTER TABLE sessions ADD future; UPDATE sessions SET future = session_key",
            "sessions.future",
        ),
        (
            "ALTER TABLE messages ADD future; UPDATE messages SET future = 'agent:main:telegram:dm:1'",
            "messages.future",
        ),
        (
            """CREATE TABLE "a ""b" (c); INSERT INTO "a ""b" SELECT json_array(session_key) FROM sessions""",
            'a "b.c',
        ),
        ("INSERT INTO state_meta SELECT 'future', session_key FROM sessions", "state_meta.value"),
    ],
)
def test_an_unknown_column_with_keys_that_must_change_is_refused(chats, change, column):
    host = chats.host
    chats.say("telegram", "1", "one")
    for statement in change.split(";"):
        query(host.assistant / "state.db", statement)
    assert (
        f"{column} in ~/.hermes/profiles/assistant/state.db holds session keys of assistant"
        in host.refusal(MULTIPLEX)
    )
    # At the root, its keys stay as they are.
    host.converge("default_profile: assistant\nprofiles: {assistant: {}}")


def test_a_database_that_fails_its_integrity_check_is_refused(chats):
    host = chats.host
    chats.say("telegram", "1", "one")
    damage = """PRAGMA writable_schema = ON;
        UPDATE sqlite_master SET sql = replace(sql, 'session_id, timestamp', 'role, timestamp') WHERE name = 'idx_messages_session'"""
    with open_database(host.assistant) as connection:
        connection.executescript(damage)
    assert "assistant/state.db fails its integrity check in messages" in host.refusal(MULTIPLEX)


@pytest.mark.parametrize("name", ["state.db", "logs/gui.log"])
def test_a_process_that_has_a_folding_profile_open_is_refused(chats, name):
    host = chats.host
    chats.say("telegram", "1", "one")
    (host.assistant / "logs").mkdir()
    with (
        open(host.assistant / name, "a") as file,
        subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=file) as user,
    ):
        assert f"process {user.pid} (cat) has ~/.hermes/profiles/assistant/{name}" in host.refusal(
            MULTIPLEX
        )


def test_a_route_cannot_take_over_topics_on_0_19(chats):
    host = chats.host
    chats.say("telegram", "1", "one")
    host.ask_hermes(BELONGINGS, "1", home=host.assistant)
    assert "coder would answer telegram chat 1, whose topics" in host.refusal(
        "default_profile: assistant\n" + ROUTED.replace("{coder:", "{assistant: {}, coder:")
    )


@pytest.mark.parametrize("is_later", [False, True])
def test_a_session_from_before_there_were_keys_follows_its_route(chats, is_later):
    host = chats.host
    chats.say("telegram", "1", "long ago")
    query(
        host.assistant / "state.db",
        "UPDATE sessions SET session_key = NULL, chat_id = NULL, origin_json = NULL",
    )
    query(host.assistant / "state.db", "DELETE FROM gateway_routing")
    if is_later:
        chats.upgrade()
    host.converge(MULTIPLEX)
    assert chats.say("telegram", "1", "now") == ("assistant", ["long ago", "now"])


@pytest.mark.parametrize("is_archived_by_us", [True, False])
def test_a_profile_that_takes_a_former_ones_name_does_not_get_its_chats(chats, is_archived_by_us):
    host = chats.host
    host.converge(ROUTED)
    chats.say("telegram", "1", "secret")
    if is_archived_by_us:
        host.converge("profiles: {coder: {state: absent}}\ngateway: {routes: []}")
    else:
        shutil.rmtree(host.coder)
    host.converge(ROUTED.replace("{coder: {}}", "{coder: {renamed_from: intern}}"))
    assert chats.say("telegram", "1", "hello") == ("intern", ["hello"])
    archive = host.set_aside("coder" if is_archived_by_us else "coder.chats")
    assert ("secret",) in query(archive / "state.db", "SELECT content FROM messages")


def test_the_chats_of_a_profile_that_was_renamed_by_hand_follow(chats):
    host = chats.host
    host.converge(MULTIPLEX)
    chats.say("discord", "1", "one")
    host.coder.rename(host.root / "profiles/dev")
    host.converge("profiles: {dev: {renamed_from: coder}}")
    assert chats.say("discord", "1", "two") == ("coder", ["one", "two"])


def test_an_operation_alone_keeps_a_history_from_the_bots_new_owner(chats):
    host = chats.host
    host.converge(MULTIPLEX)
    chats.say("discord", "1", "secret")
    moved = "profiles: {coder: {env: {DISCORD_BOT_TOKEN: !absent }}, intern: {env: {DISCORD_BOT_TOKEN: t}}}"
    host.converge(moved, only="profiles")
    assert chats.say("discord", "1", "hello") == ("intern", ["hello"])


def test_what_cannot_be_read_stops_only_what_needs_it(chats):
    host = chats.host
    chats.say("telegram", "1", "one")
    write(host.root / "profiles/intern/state.db", b"not a database" * 100)
    write(host.assistant / "sessions/sessions.json", '{"cut sh')
    assert "intern/state.db cannot be read" in describe(host.converge(MULTIPLEX))
    assert chats.say("telegram", "1", "two") == ("assistant", ["one", "two"])
    assert "intern/state.db cannot be read" in describe(
        host.plan(ROUTED.replace("coder", "intern"))
    )
    assert host.plan()["status"] == "refused"
