"""Rows on their way between databases survive a kill at any commit."""

import itertools
import os
from contextlib import contextmanager

import pytest
from support.chats import Chats
from support.hosts import query
from support.interruptions import fail_after_the_changes, was_killed

from hermes_fleet.host import journal
from hermes_fleet.host.hermes import database
from hermes_fleet.host.main import answer

SWAP = "default_profile: %s\nprofiles: {assistant: {}, coder: {}}"


def at_commit(patch, number, action):
    moments, changing = itertools.count(), database.changing

    @contextmanager
    def watched(*arguments, **attached):
        with changing(*arguments, **attached) as connection:
            yield connection
            if next(moments) == number:
                action()
        if next(moments) == number:
            action()

    patch.setattr(database, "changing", watched)


@pytest.mark.parametrize("while_undoing", [False, True])
def test_after_a_kill_at_any_commit_of_a_swap_every_chat_goes_on(
    restore_empty, turn_on_0_19, monkeypatch, while_undoing
):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    monkeypatch.setattr(journal, "_RESERVE_BYTES", 1)
    for number in itertools.count():
        chats = Chats(host := restore_empty(), turn_on_0_19)
        chats.say("telegram", "1", "one")
        chats.say("discord", "1", "two")
        answer(host.approved(SWAP % "assistant"))

        def prepare(patch, kill, number=number):
            if while_undoing:
                fail_after_the_changes(patch, lambda: at_commit(patch, number, kill))
            else:
                at_commit(patch, number, kill)

        if not was_killed(host.approved(SWAP % "coder"), prepare):
            break
        host.converge()
        assert chats.say("telegram", "1", "x") == ("assistant", ["one", "x"]), number
        assert chats.say("discord", "1", "y") == ("coder", ["two", "y"]), number
        assert query(host.assistant / "state.db", "SELECT * FROM messages") == []
    assert number > 20


@pytest.mark.parametrize("is_later", [False, True])
@pytest.mark.parametrize("declaration", ["profiles: {}", SWAP % "coder"])
def test_an_undo_carries_back_what_was_said_meanwhile(chats, monkeypatch, is_later, declaration):
    host = chats.host
    if is_later:
        chats.upgrade()
    chats.say("telegram", "1", "one")
    chats.say("discord", "1", "two")

    def meanwhile():
        for platform, chat in (("telegram", "1"), ("telegram", "2"), ("discord", "1")):
            chats.say(platform, chat, "meanwhile")

    request = host.approved(declaration)
    fail_after_the_changes(monkeypatch, meanwhile)
    assert answer(request)["status"] == "rolled_back"
    assert chats.say("telegram", "1", "x") == ("assistant", ["one", "meanwhile", "x"])
    assert chats.say("telegram", "2", "x") == ("assistant", ["meanwhile", "x"])
    assert chats.say("discord", "1", "x") == ("coder", ["two", "meanwhile", "x"])
