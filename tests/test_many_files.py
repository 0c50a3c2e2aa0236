"""Many new or removed files share their syncs and one write to the journal."""

import itertools
import os

import pytest
from support.fleets import write
from support.hosts import snapshot
from support.interruptions import fail, was_killed

from hermes_fleet.host import journal
from hermes_fleet.host.effects import files
from hermes_fleet.host.main import answer

WITH, WITHOUT = "profiles: {default: {skills: {many: }}}", "profiles: {default: {}}"


@pytest.fixture
def host(empty):
    for number in range(200):
        write(empty.fleet.directory / f"skills/many/d{number % 3}/{number}.md", f"text {number}")
    write(empty.fleet.directory / "skills/many/SKILL.md", "Many.")
    empty.converge(WITHOUT)
    return empty


def midway(patch, action):
    calls, perform = itertools.count(), files.Put.perform

    def counted(self, context):
        if next(calls) == 100:
            action()
        perform(self, context)

    patch.setattr(files.Put, "perform", counted)


def test_they_are_durable_before_the_journal_goes_on(host, monkeypatch):
    events, append = [], journal.Journal._append
    monkeypatch.setattr(os, "fsync", lambda descriptor: events.append("fsync"))
    monkeypatch.setattr(journal.disk, "sync_file_system", lambda path: events.append("all"))
    monkeypatch.setattr(
        journal.Journal,
        "_append",
        lambda self, *entries: (events.append(len(entries)), append(self, *entries)),
    )
    host.converge(WITH)
    [batch] = [i for i, event in enumerate(events) if isinstance(event, int) and event > 200]
    assert (events[batch - 1], *events[batch + 1 : batch + 3]) == ("all", "fsync", "all")
    assert events.count("fsync") < 50


@pytest.mark.parametrize("old, new", [(WITHOUT, WITH), (WITH, WITHOUT)])
def test_a_failure_or_a_kill_among_them_loses_nothing(host, old, new):
    if old == WITH:
        host.converge(WITH)
    before = snapshot(host.home)
    with pytest.MonkeyPatch.context() as patch:
        midway(patch, fail)
        assert answer(host.approved(new))["status"] == "rolled_back"
    assert snapshot(host.home) == before
    assert was_killed(host.approved(new), midway)
    host.converge(old)
    assert snapshot(host.home) == before


def test_a_file_that_the_agent_writes_meanwhile_is_not_overwritten(host, monkeypatch):
    midway(monkeypatch, lambda: write(host.root / "skills/many/d1/97.md", "the agent's"))
    report = answer(host.approved(WITH))
    assert report["status"] == "rolled_back" and "97.md was changed" in report["errors"][0]
    kept = host.root.glob(".hermes-fleet/transactions/*/*.undone")
    assert [path.read_text() for path in kept] == ["the agent's"]
