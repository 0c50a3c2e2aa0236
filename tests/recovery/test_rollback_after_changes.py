"""Undoing a run on a host that its user has changed since."""

import json
import os
import shutil

import pytest
from support.fleets import TOKEN, write
from support.hosts import PROMOTE, describe, providers
from support.interruptions import interrupt, was_killed

from hermes_fleet.host.main import answer


def lend(host):
    write(host.root / "auth.json", {"providers": {"nous": {"refresh": "rt-1"}}})
    write(host.assistant / "auth.json", {"providers": {"xai": {"refresh": "x-1"}}})
    host.converge(PROMOTE)


def as_format_1(host, run):
    """Takes out what 0.1.0 did not record. Returns the journal's directory."""
    directory = host.root / ".hermes-fleet/transactions" / run
    for written in directory.glob("*.new"):
        written.unlink()
    header, *entries = map(json.loads, (directory / "journal.jsonl").read_text().splitlines())
    header = {key: header[key] for key in ("run", "operator", "started", "needs_root")}
    entries = [{key: entry[key] for key in entry.keys() - {"new_link"}} for entry in entries]
    lines = [json.dumps(entry) + "\n" for entry in ({**header, "format": 1}, *entries)]
    write(directory / "journal.jsonl", "".join(lines))
    return directory


def make_newer(path, other):
    moment = other.stat().st_mtime_ns + 10**9
    os.utime(path, ns=(moment, moment))


def test_a_run_of_format_1_is_undone_quietly_where_nothing_has_changed(hand_built):
    config = (hand_built.assistant / "config.yaml").read_text()
    lend(hand_built)
    as_format_1(hand_built, "run1")
    assert "!" not in describe(hand_built.roll_back("run1"))
    assert (hand_built.assistant / "config.yaml").read_text() == config


def test_format_1_announces_an_edit_from_before_the_runs_recovery(empty):
    write(empty.root / ".env", "A=zero\n")
    empty.converge("profiles: {default: {env: {A: one}}}")
    directory = as_format_1(empty, "run1")
    empty.append(empty.root / ".env", "MINE=precious\n")
    make_newer(empty.root / ".env", directory / "journal.jsonl")
    make_newer(directory / "receipt.json", empty.root / ".env")
    assert "! replaces newer content" in describe(empty.roll_back("run1"))


def test_format_1_announces_an_edit_from_before_a_later_run(empty):
    write(empty.root / ".env", "A=zero\n")
    empty.converge("profiles: {default: {env: {A: one}}}")
    as_format_1(empty, "run1")
    empty.append(empty.root / ".env", "MINE=precious\n")
    empty.converge("profiles: {default: {env: {A: two}}}")
    assert "! replaces newer content" in describe(empty.roll_back("run1"))


def test_format_1_returns_a_lent_login_once_and_as_it_was_refreshed(hand_built):
    host = hand_built
    lend(host)
    directory = as_format_1(host, "run1")
    write(host.root / "auth.json", (host.root / "auth.json").read_text().replace("-1", "-2"))
    make_newer(host.root / "auth.json", directory / "journal.jsonl")
    host.roll_back("run1")
    assert providers(host.root) == {"nous": {"refresh": "rt-2"}}
    assert providers(host.assistant) == {"xai": {"refresh": "x-2"}}


def test_a_logout_stays(hand_built):
    lend(hand_built)
    write(hand_built.root / "auth.json", {"providers": {}})
    hand_built.roll_back("run1")
    assert providers(hand_built.root) == providers(hand_built.assistant) == {}


def test_a_deleted_file_of_logins_stays_deleted(hand_built):
    lend(hand_built)
    (hand_built.root / "auth.json").unlink()
    hand_built.roll_back("run1")
    assert not (hand_built.assistant / "auth.json").exists()


def test_a_lent_login_stays_where_its_lender_is_gone(hand_built):
    lend(hand_built)
    shutil.rmtree(hand_built.set_aside("default"))
    hand_built.roll_back("run1")
    assert providers(hand_built.assistant).keys() == {"nous", "xai"}
    assert not list(hand_built.root.glob(".hermes-fleet/set-aside/*/default"))


@pytest.mark.parametrize(
    ("declaration", "name"),
    [
        (PROMOTE, "coder"),
        (PROMOTE.replace("}}\n", "}, dev: {renamed_from: coder}}\n"), "dev"),
    ],
)
def test_no_part_of_a_deleted_profile_comes_back(hand_built, declaration, name):
    host = hand_built
    host.converge(declaration)
    shutil.rmtree(host.root / "profiles" / name)
    assert "Profile coder was deleted since" in describe(host.roll_back("run1"))
    assert os.listdir(host.root / "profiles") == ["assistant"]
    assert not list(host.units.rglob("*coder*"))
    assert (host.units / "hermes-gateway-assistant.service").exists()


@pytest.mark.parametrize("name", ["config.yaml", ".env"])
def test_a_file_that_has_become_a_link_is_edited_through_it(empty, name):
    write(empty.root / "config.yaml", "a: 1\n")
    write(empty.root / ".env", "A=one\n")
    empty.converge("profiles: {default: {config: {a: 2}, env: {A: two}}}")
    target = write(empty.home / "dotfiles/hermes", (empty.root / name).read_text())
    (empty.root / name).unlink()
    (empty.root / name).symlink_to(target)
    empty.append(target, "MINE=1\n" if name == ".env" else "MINE: 1\n")
    assert "!" not in describe(empty.roll_back("run1"))
    assert (empty.root / name).resolve() == target and "MINE" in target.read_text()
    assert (empty.config(empty.root)["a"], empty.env(empty.root)["A"]) == (1, "one")


def test_nothing_is_written_through_a_link_into_another_profile(hand_built):
    host = hand_built
    host.converge(PROMOTE)
    other = write(host.root / "profiles/other/.env", "A=b\n")
    (host.coder / ".env").unlink()
    (host.coder / ".env").symlink_to(other)
    assert "! replaces newer content" in describe(host.roll_back("run1"))
    assert other.read_text() == "A=b\n" and host.env(host.coder)["TELEGRAM_BOT_TOKEN"] == TOKEN


@pytest.mark.parametrize(
    "profiles",
    ["{dev: {renamed_from: coder}}", "{new: {clone_from: coder}}", "{coder: {state: absent}}"],
)
def test_the_directory_of_profiles_may_be_a_link(chats, profiles):
    host = chats.host
    chats.say("discord", "1", "one")
    (host.root / "profiles").symlink_to(shutil.move(host.root / "profiles", host.home / "disk"))
    host.converge(f"profiles: {profiles}")
    host.roll_back("run1")
    assert sorted(os.listdir(host.home / "disk")) == ["assistant", "coder", "intern"]
    assert chats.say("discord", "1", "two") == ("coder", ["one", "two"])


def test_after_a_recovery_no_newer_content_is_replaced_unseen(empty):
    write(empty.root / ".env", "KEY=first\n")
    empty.converge("profiles: {default: {env: {KEY: second}}}")
    write(empty.root / ".env", "KEY=mine\n")
    request = empty.approved("profiles: {default: {config: {a: 1}}}")
    assert was_killed(request, lambda patch, kill: interrupt(patch, 3, kill))
    assert "run `rollback` again" in describe(empty.run_task("rollback", to="run1"))
    assert empty.env(empty.root) == {"KEY": "mine"}
    assert "! replaces the newer KEY" in describe(empty.roll_back("run1"))


def test_a_hold_ends_once_the_host_is_found_to_meet_another_declaration(empty):
    declaration = "profiles: {default: {config: {a: %d}}}"
    empty.converge(declaration % 1)
    empty.converge(declaration % 2)
    empty.roll_back(empty.latest_run)
    assert answer({**empty.request(declaration % 1), "records": False})["status"] == "converged"
    assert empty.plan(declaration % 2)["held"]
    assert answer({**empty.request(declaration % 1), "records": True})["status"] == "converged"
    assert not empty.plan(declaration % 2)["held"]
