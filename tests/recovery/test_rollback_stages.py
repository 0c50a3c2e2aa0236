"""Undoing several runs at once, and what the user added to the profiles that move."""

import base64
import hashlib
import os
import shutil

import pytest
from support.fleets import write
from support.hosts import PROMOTE, describe, providers, query, snapshot
from support.interruptions import fail_after_the_changes

BASE = "default_profile: %s\nprofiles: {assistant: {bots: [telegram]}, %s}\n"
ROUTE = "gateway: {routes: [{name: r, platform: telegram, chat_id: '77', profile: %s}]}"
KEEP_OLD_DEFAULT = PROMOTE + "old_default: former"


def read_messages(home):
    rows = query(home / "state.db", "SELECT content FROM messages WHERE role = 'user' ORDER BY id")
    return [content for (content,) in rows]


def log_in(home, **tokens):
    stored = {provider: {"refresh": token} for provider, token in tokens.items()}
    write(home / "auth.json", {"version": 1, "providers": stored})


def add_and_promote_ivy(chats):
    """Returns the id of the first of the two runs."""
    host = chats.host
    host.converge(BASE % ("assistant", "coder: {}"))
    chats.say("discord", "1", "to coder")
    host.converge(BASE % ("assistant", "ivy: {soul: SOUL.md.j2}"))
    run = host.latest_run
    host.converge(BASE % ("ivy", "ivy: {}"))
    chats.say("telegram", "1", "to assistant")
    return run


def test_the_chats_of_others_stay_live_when_a_promoted_profile_is_set_aside(chats):
    chats.host.roll_back(add_and_promote_ivy(chats))
    assert chats.say("discord", "1", "x") == ("coder", ["to coder", "x"])
    assert chats.say("telegram", "1", "y") == ("assistant", ["to assistant", "y"])
    assert read_messages(chats.host.set_aside("ivy")) == []


def test_a_failure_after_the_last_stage_undoes_all_stages(chats, monkeypatch):
    run = add_and_promote_ivy(chats)
    before = snapshot(chats.host.home)
    fail_after_the_changes(monkeypatch)
    assert chats.host.run_task("rollback", to=run)["status"] == "rolled_back"
    assert snapshot(chats.host.home) == before


@pytest.mark.parametrize("is_later", [False, True])
def test_chats_are_set_aside_with_their_profile_and_not_left_to_one_of_its_name(chats, is_later):
    host = chats.host
    if is_later:
        chats.upgrade()
    host.converge(BASE % ("assistant", "coder: {}") + ROUTE % "coder")
    chats.say("telegram", "77", "to the old coder")
    host.converge(BASE % ("assistant", "nova: {renamed_from: coder}") + "gateway: {routes: []}")
    run = host.latest_run
    host.converge(BASE % ("assistant", "coder: {soul: SOUL.md.j2}") + ROUTE % "coder")
    chats.say("telegram", "77", "to the new coder")

    host.roll_back(run)

    assert chats.say("telegram", "77", "x") == ("coder", ["to the old coder", "x"])
    assert read_messages(host.set_aside("coder")) == ["to the new coder"]


def test_a_swap_is_undone_although_a_link_leads_to_itself_on_the_way(chats):
    host = chats.host
    notes = write(host.assistant / "workspace/notes.md", "ferns")
    (host.coder / "workspace").mkdir()
    (host.coder / "workspace/notes.md").symlink_to(notes)
    host.converge(BASE % ("coder", "coder: {}"))
    host.converge(BASE % ("assistant", "coder: {}"))
    host.roll_back(host.latest_run)
    assert (host.root / "workspace/notes.md").resolve() == notes


def test_a_link_follows_a_removed_profile_and_returns_with_it(chats):
    host = chats.host
    (link := host.assistant / "soul-of-coder").symlink_to("../coder/SOUL.md")
    host.converge("profiles: {coder: {state: absent}}")
    assert link.resolve() == host.set_aside("coder") / "SOUL.md"
    host.roll_back("run1")
    assert os.readlink(link) == "../coder/SOUL.md"


def test_a_boot_link_of_an_intermediate_state_does_not_come_back(chats):
    host = chats.host
    host.converge("profiles: {}\ngateway: {mode: standalone}")
    host.converge("profiles: {}\ngateway: {mode: multiplex}")
    host.roll_back("run1")
    assert not host.units.exists()


def test_units_come_back_although_their_directory_was_deleted(chats):
    host = chats.host
    host.converge("profiles: {}\ngateway: {mode: standalone}")
    host.converge("profiles: {}\ngateway: {mode: multiplex}")
    shutil.rmtree(host.units)
    host.roll_back(host.latest_run)
    assert (host.units / "default.target.wants/hermes-gateway-coder.service").exists()


def test_the_old_default_returns_with_its_new_logins(chats):
    host, former = chats.host, chats.host.root / "profiles/former"
    log_in(host.root, openai="shared")
    host.converge(KEEP_OLD_DEFAULT)
    log_in(former, nous="of former", xai="only former has one")
    log_in(host.root, nous="of assistant", openai="shared")
    write(former / ".anthropic_oauth.json", "of former")
    write(host.root / ".anthropic_oauth.json", "of assistant")
    write(former / "honcho.json", {"workspace": "new"})

    shown = describe(host.roll_back("run1"))

    assert {name: login["refresh"] for name, login in providers(host.root).items()} == {
        "nous": "of former",
        "xai": "only former has one",
        "openai": "shared",
    }
    assert providers(host.assistant) == {"nous": {"refresh": "of assistant"}}
    assert (host.root / ".anthropic_oauth.json").read_text() == "of former"
    assert (host.assistant / ".anthropic_oauth.json").read_text() == "of assistant"
    assert [path.name for path in host.set_aside("former.leftovers").iterdir()] == ["honcho.json"]
    assert "former.leftovers/honcho.json" in shown and "only former has one" not in shown


def test_a_new_login_is_not_replaced_by_the_one_that_its_owner_had_lent(chats):
    host = chats.host
    log_in(host.root, nous="lent")
    log_in(host.assistant, xai="of assistant")
    host.converge(KEEP_OLD_DEFAULT)
    log_in(host.root / "profiles/former", nous="newer")
    assert "!" not in describe(host.roll_back("run1"))
    assert providers(host.root) == {"nous": {"refresh": "newer"}}


def test_a_login_made_at_the_root_is_still_its_owners_after_the_rollback(chats):
    host = chats.host
    host.converge(KEEP_OLD_DEFAULT)
    log_in(host.root, nous="of assistant")
    host.roll_back("run1")
    log_in(host.coder, nous="of coder")
    host.overrides["release"] = True
    host.converge("default_profile: coder\nold_default: former\nprofiles: {coder: {}}")
    assert providers(host.assistant) == {"nous": {"refresh": "of assistant"}}


def test_a_removed_lender_comes_back_with_its_login(chats):
    host, intern = chats.host, chats.host.root / "profiles/intern"
    log_in(host.root, nous="of former")
    log_in(host.assistant, nous="of assistant")
    host.converge("default_profile: intern\nold_default: former\nprofiles: {intern: {}}")
    host.converge(BASE % ("assistant", "former: {state: absent}"))
    log_in(intern, nous="of intern")
    host.roll_back(host.latest_run)
    assert providers(host.root) == {"nous": {"refresh": "of intern"}}
    assert providers(host.root / "profiles/former") == {"nous": {"refresh": "of former"}}


@pytest.fixture
def file_became_directory(empty):
    """The host, after a run that replaced the edited file `todo` by a directory."""
    write(empty.fleet.directory / "files/n.txt", "shipped\n")
    digest = hashlib.sha256(b"shipped\n").hexdigest()
    empty.overrides["contents"] = {digest: base64.b64encode(b"shipped\n").decode()}
    empty.converge("profiles: {default: {files: {workspace/todo: {source: n.txt}}}}")
    empty.append(empty.root / "workspace/todo", "by the agent\n")
    empty.converge("profiles: {default: {files: {workspace/todo/a/b.txt: {source: n.txt}}}}")
    return empty


def test_an_edited_file_that_became_a_directory_comes_back(file_became_directory):
    host = file_became_directory
    host.roll_back(host.latest_run)
    assert (host.root / "workspace/todo").read_text() == "shipped\nby the agent\n"


def test_its_copy_stays_and_is_named_if_the_directory_holds_newer_files(file_became_directory):
    host = file_became_directory
    newer = write(host.root / "workspace/todo/newer.txt", "newer")
    shown = describe(host.roll_back(host.latest_run))
    copy = host.set_aside("default.edited") / "workspace/todo"
    assert (copy.read_text(), newer.read_text()) == ("shipped\nby the agent\n", "newer")
    assert "default.edited/workspace/todo" in shown
