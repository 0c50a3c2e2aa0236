"""The receipt, the rehearsal, and what happens when either finds a fault."""

import hashlib
import json

import pytest
from support.fleets import write
from support.hosts import describe, query, snapshot

from hermes_fleet.host.concerns.history import placement
from hermes_fleet.host.effects import moves, transport
from hermes_fleet.host.main import answer

MULTIPLEX = "profiles: {}"
PROMOTE = "default_profile: assistant\nprofiles: {assistant: {soul: SOUL.md.j2}}"


def after(monkeypatch, effect, action):
    perform = effect.perform
    monkeypatch.setattr(
        effect, "perform", lambda self, context: (perform(self, context), action(self))
    )


def test_the_receipt_has_each_session_route_file_and_link(chats):
    host = chats.host
    chats.say("telegram", "1", "a private word")
    chats.say("discord", "2", "another")
    write(host.assistant / "memories/MEMORY.md", "remembered")
    (host.coder / "shared").symlink_to("../assistant/memories")
    [(session,)] = query(host.coder / "state.db", "SELECT id FROM sessions")

    report = host.converge(PROMOTE)

    [path] = host.root.glob(".hermes-fleet/transactions/*/receipt.json")
    proof = json.loads(path.read_text())["proof"]
    keys = {
        "key": "agent:main:discord:dm:2",
        "new_key": "agent:coder:discord:dm:2",
        "profile": "coder",
    }
    assert {**proof["sessions"][1], "sha256": None} == {
        **keys,
        "id": session,
        "messages": 2,
        "sha256": None,
    }
    assert {**keys, "session": session} in proof["routes"]
    # The soul is compared before the declared one replaces it.
    assert proof["files"]["assistant"] == {
        "SOUL.md": hashlib.sha256(b"assistant").hexdigest(),
        "memories/MEMORY.md": hashlib.sha256(b"remembered").hexdigest(),
    }
    assert proof["links"] == {str(host.coder / "shared"): str(host.root / "memories")}
    assert report["history"]["assistant"]["files"]["count"] == 2
    assert "proof" not in report and "private word" not in path.read_text()


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE messages SET reasoning = x'ff01' WHERE reasoning NOT NULL",
        # The totals stay the same in all of these.
        "UPDATE messages SET session_id = (SELECT min(id) FROM sessions)",
        "UPDATE sessions SET session_key = (SELECT other.session_key FROM sessions AS other WHERE other.id != sessions.id)",
        "UPDATE messages SET id = 1000 - id",
    ],
)
def test_rows_that_arrive_changed_undo_the_transaction(chats, monkeypatch, damage):
    host = chats.host
    chats.say("telegram", "1", "one")
    chats.say("telegram", "2", "two")
    query(host.assistant / "state.db", "UPDATE messages SET reasoning = x'ff00'")
    after(monkeypatch, transport.Transport, lambda effect: query(effect.destination, damage))
    report = answer(host.approved(MULTIPLEX))
    assert report["status"] == "rolled_back"
    assert "the history of assistant is not the same" in report["errors"][0]


def test_a_memory_that_differs_after_the_move_undoes_the_transaction(chats, monkeypatch):
    host = chats.host
    write(host.assistant / "memories/USER.md", "Likes ferns.")

    def damage(effect):
        if effect.destination == host.root:
            write(host.root / "memories/USER.md", "Likes Ferns.")

    after(monkeypatch, moves.MoveProfile, damage)
    assert answer(host.approved(PROMOTE))["errors"] == [
        "memories/USER.md of assistant is not the same after the move"
    ]


def test_a_rehearsal_has_hermes_resume_the_chats_and_leaves_nothing(hand_built):
    (hand_built.home / "dotfiles").mkdir()
    (hand_built.coder / ".env").rename(hand_built.home / "dotfiles/env")
    (hand_built.coder / ".env").symlink_to(hand_built.home / "dotfiles/env")
    report = hand_built.fleet.report("apply", "--yes", "--rehearse")
    assert report["status"] == "changed"
    assert "Sessions that Hermes read: 1; chats resumed: 1." in describe(report)
    assert not (hand_built.root / ".hermes-fleet/rehearsal").exists()
    hand_built.fleet.run("plan")


def test_plain_pyinfra_rehearses_too(hand_built):
    hand_built.fleet.pyinfra("deploy.py", "-y", "--data", "hermes_rehearse=true")
    [receipt] = hand_built.root.glob(".hermes-fleet/transactions/*/receipt.json")
    assert "Rehearsed on a copy" in receipt.read_text()


def test_a_history_that_hermes_would_not_find_stops_at_the_rehearsal(chats, monkeypatch):
    host = chats.host
    chats.say("telegram", "1", "one")
    # As if we had taken this Hermes for one that leaves sessions in their profile's database.
    monkeypatch.setattr(
        placement.Placement,
        "place",
        lambda self, owner: placement.Place(
            "main" if owner is self.root else owner.name, owner, self.root
        ),
    )
    before = snapshot(host.home)
    report = answer({**host.approved(MULTIPLEX), "rehearse": True})
    assert report["status"] == "refused" and "Hermes would not resume session" in describe(report)
    assert snapshot(host.home) == before
    assert not (host.root / ".hermes-fleet/transactions").exists()
