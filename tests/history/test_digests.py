"""The two ways in which a long history is digested sooner: early, and by several processes."""

import os

import pytest
from support.hosts import query

from hermes_fleet.host.proof import digests

COLUMNS = dict.fromkeys(("id", "content", "active"), "NULL")


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "state.db"
    path.touch()
    query(path, "CREATE TABLE sessions (id TEXT PRIMARY KEY, message_count)")
    query(path, "CREATE TABLE messages (id INTEGER PRIMARY KEY, session_id, content, active)")
    query(path, "INSERT INTO sessions VALUES ('s0', 3), ('s1', 3), ('sé', 3)")
    owners = "VALUES ('s0'), ('s1'), ('sé'), (NULL), (''), (7), (x'ff')"
    query(
        path,
        f"INSERT INTO messages SELECT NULL, owner.column1, randomblob(9), 1 FROM (VALUES (1), (2), (3)), ({owners}) AS owner",
    )
    query(path, "DELETE FROM messages WHERE session_id = ''")
    return path


@pytest.mark.parametrize("helpers_die", [False, True])
def test_several_processes_find_what_one_does(path, monkeypatch, helpers_die):
    alone, parent, read = digests.of(path, COLUMNS), os.getpid(), digests._read
    monkeypatch.setattr(digests, "_SHARED_OUT_BYTES", 0)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(3))
    if helpers_die:
        monkeypatch.setattr(
            digests, "_read", lambda *given: read(*given) if os.getpid() == parent else os._exit(1)
        )
    assert digests.of(path, COLUMNS) == alone
    assert sorted(count for count, _ in alone.values()) == [3] * 6


@pytest.mark.parametrize(
    "statements",
    [
        ["INSERT INTO messages VALUES (NULL, 's1', 'late', 1)"],
        ["INSERT INTO messages VALUES (NULL, 'new', 'late', 1)"],
        ["UPDATE messages SET active = 0 WHERE session_id = 's0'"],
        [
            "DELETE FROM messages WHERE id = (SELECT min(id) FROM messages WHERE session_id = 'sé')",
            "UPDATE sessions SET message_count = 2 WHERE id = 'sé'",
        ],
        ["DELETE FROM messages WHERE session_id = 's1'", "DELETE FROM sessions WHERE id = 's1'"],
    ],
)
def test_early_digests_catch_up_with_what_the_gateway_wrote_until_it_stopped(path, statements):
    before, early = digests.of(path, COLUMNS), digests.Early(path, COLUMNS)
    for statement in statements:
        query(path, statement)
    assert early.brought_up_to_date(in_use=["s0"]) == digests.of(path, COLUMNS) != before
