"""Random sequences of changes of layout, with chats between them."""

import json
import os
from collections import defaultdict

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.chats import BOTS, Chats
from support.hosts import describe, query, snapshot

from hermes_fleet.host import journal
from hermes_fleet.host.errors import Failure
from hermes_fleet.host.main import answer

CHATS = [("telegram", "1"), ("telegram", "2"), ("discord", "1")]
profiles, chats = st.sampled_from(list(BOTS)), st.sampled_from(CHATS)
changes = st.one_of(
    st.tuples(st.just("default"), profiles),
    st.tuples(st.just("mode"), st.sampled_from(["multiplex", "standalone"])),
    st.tuples(st.just("rename"), profiles),
    st.tuples(st.just("route"), st.tuples(chats, st.none() | profiles)),
    st.tuples(st.just("new"), chats),
    st.tuples(st.sampled_from(["upgrade", "fail"]), st.none()),
)


class Operator:
    """Edits a declaration, and knows what each profile has been told in each chat."""

    def __init__(self, chats):
        self.chats, self.told, self.count = chats, defaultdict(list), 0
        self.names, self.old_names = {name: name for name in BOTS}, {}
        self.default, self.mode, self.routes = None, "standalone", {}

    def declaration(self):
        routes = [
            {"name": "r", "platform": platform, "chat_id": chat, "profile": self.names[profile]}
            for (platform, chat), profile in self.in_effect().items()
        ]
        declared = {
            name: {"renamed_from": self.old_names.get(first)} for first, name in self.names.items()
        }
        fields = {"profiles": declared, "gateway": {"mode": self.mode, "routes": routes}}
        return json.dumps({"default_profile": self.names.get(self.default), **fields})

    def in_effect(self):
        return {
            chat: name for chat, name in self.routes.items() if name and self.mode == "multiplex"
        }

    def say(self, chat, text):
        [owner] = [name for name, platform in BOTS.items() if platform == chat[0]]
        profile = self.in_effect().get(chat, owner)
        self.told[profile, chat] = [] if text == "/new" else [*self.told[profile, chat], text]
        self.count += text != "/new"
        assert tuple(self.chats.say(*chat, text)) == (profile, self.told[profile, chat])

    def change(self, kind, subject):
        if kind == "default":
            self.default = subject
        elif kind == "mode":
            self.mode = subject
        elif kind == "rename" and self.names[subject] != f"{subject}{self.count}":
            self.old_names[subject], self.names[subject] = (
                self.names[subject],
                f"{subject}{self.count}",
            )
        elif kind == "route":
            self.mode, self.routes[subject[0]] = "multiplex", subject[1]
        elif kind == "upgrade":
            self.chats.upgrade()


def fails_and_changes_nothing(host, monkeypatch):
    def mark(self, name, mark=journal.Journal.mark):
        if name == "changed":
            raise Failure("as planned")
        mark(self, name)

    before = snapshot(host.home)
    with monkeypatch.context() as patch:
        patch.setattr(journal.Journal, "mark", mark)
        report = answer(host.approved())
    assert (report["status"], report["errors"]) == ("rolled_back", ["as planned"])
    assert snapshot(host.home) == before


@settings(max_examples=int(os.environ.get("EXAMPLES", 12)), suppress_health_check=list(HealthCheck))
@given(st.lists(st.lists(changes, min_size=1, max_size=3), min_size=3, max_size=6))
def test_no_session_is_lost_or_misrouted(
    restore_empty, turn_on_0_19, turn_on_0_22, monkeypatch, runs
):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    host = restore_empty()
    operator = Operator(Chats(host, turn_on_0_19, lambda: turn_on_0_22))
    for number, run in enumerate([[], *runs]):
        for kind, subject in run:
            operator.change(kind, subject)
        planned = host.plan(operator.declaration())
        assert planned["status"] != "refused", describe(planned)
        if planned["status"] == "drifted":
            if ("fail", None) in run:
                fails_and_changes_nothing(host, monkeypatch)
            host.converge()
        for chat in CHATS:
            operator.say(chat, f"turn {number}")
            if ("new", chat) in run:
                operator.say(chat, "/new")
        # Chatting is no drift.
        assert host.plan()["status"] == "converged", describe(host.plan())
        databases = [*host.root.glob("state.db"), *host.root.glob("profiles/*/state.db")]
        said = "SELECT 1 FROM messages WHERE role = 'user'"
        assert sum(len(query(database, said)) for database in databases) == operator.count
