"""Going back to a backup on a host where things were broken, moved or revoked since."""

import json
import shutil

import pytest
from support.fleets import write
from support.hosts import PROMOTE, describe, providers, query, snapshot
from support.interruptions import fail_after_the_changes
from support.privileges import answer_unprivileged

from hermes_fleet.host.backups import lineage
from hermes_fleet.host.main import answer

RENAME = "profiles: {dev: {renamed_from: coder}}"
IS_APPROVED = """
from gateway.pairing import PairingStore
result = [PairingStore().is_approved("telegram", user) for user in data]
"""


def test_a_revoked_approval_stays_revoked_after_its_file_has_moved(chats):
    host = chats.host
    write(host.assistant / "platforms/pairing/telegram-approved.json", {"41": {}, "666": {}})
    host.back_up("before")
    host.converge("profiles: {}")
    write(host.assistant / "pairing/telegram-approved.json", {"41": {}})
    host.roll_back("before")
    assert host.ask_hermes(IS_APPROVED, ["41", "666"], host.assistant) == [True, False]

    shutil.rmtree(host.assistant / "pairing")
    assert "telegram approvals of assistant are the backup's" in describe(host.roll_back("before"))


def test_an_old_whatsapp_login_neither_hides_nor_joins_the_present_one(hand_built):
    host = hand_built
    write(host.coder / "whatsapp/session/creds.json", {"old": True})
    host.back_up("before")
    shutil.rmtree(host.coder / "whatsapp/session")
    write(host.coder / "platforms/whatsapp/session/creds.json", {"old": False})
    assert host.run_task("rollback", to="before")["status"] == "converged"


def test_a_profile_that_was_renamed_by_hand_is_not_made_twice(chats):
    host = chats.host
    if not lineage.identity(host.coder):
        pytest.skip("this file system does not tell whether a directory is still the same")
    host.back_up("before")
    host.coder.rename(host.coder.with_name("dev"))
    assert "coder is called dev now" in describe(host.run_task("rollback", to="before"))


@pytest.mark.parametrize("profile", [None, "dev"])
def test_a_profile_that_has_another_name_by_now_is_not_made_twice(chats, profile):
    host = chats.host
    host.converge(RENAME)
    host.back_up("renamed")
    host.roll_back("run1")
    shown = describe(host.run_task("rollback", to="renamed", profile=profile))
    whole = "the profile dev of the backup renamed has moved to ~/.hermes/profiles/coder"
    assert ("exist twice; first apply `dev: {renamed_from: coder}`" if profile else whole) in shown
    host.overrides["release"] = True
    host.converge(RENAME)
    write(host.root / "profiles/dev/SOUL.md", "edited")
    host.roll_back("renamed", "dev")
    assert (host.root / "profiles/dev/SOUL.md").read_text() == "coder"


def test_a_bot_that_a_newer_profile_has_is_not_given_to_a_second(chats):
    host = chats.host
    host.back_up("before")
    write(host.root / "profiles/new/.env", (host.coder / ".env").read_text())
    write(host.coder / ".env", "")
    report = host.run_task("rollback", to="before")
    assert report["status"] == "refused"
    assert "gives coder the discord bot that new has now" in describe(report)


def test_a_restored_profile_does_not_copy_a_login_that_it_was_lent(hand_built):
    host, key = hand_built, {"openrouter": [{"auth_type": "api_key", "access_token": "shared"}]}
    write(host.root / "auth.json", {"providers": {"nous": {"r": "rt-1"}}, "credential_pool": key})
    write(host.assistant / "auth.json", {"providers": {"xai": {"r": "x-1"}}})
    host.converge(PROMOTE)
    host.back_up("promoted")
    host.roll_back("run1")
    write(host.root / "auth.json", (host.root / "auth.json").read_text().replace("-1", "-2"))
    (host.assistant / "auth.json").unlink()
    shown = describe(host.roll_back("promoted", "assistant"))
    assert "- the login for nous, which default has" in shown
    assert json.loads((host.assistant / "auth.json").read_text()) == {
        "providers": {"xai": {"r": "x-1"}},
        "credential_pool": key,
    }


def test_a_profiles_own_login_comes_back_beside_the_roots(hand_built):
    host = hand_built
    write(host.root / "auth.json", {"providers": {"nous": {"r": "the root's"}}})
    write(host.coder / "auth.json", {"providers": {"nous": {"r": "its own"}}})
    host.back_up("before")
    shutil.rmtree(host.coder)
    host.roll_back("before")
    assert providers(host.coder) == {"nous": {"r": "its own"}}


@pytest.mark.parametrize("profile", [None, "assistant"])
@pytest.mark.parametrize("broken", ["a: [broken", "toolsets: [no-such-tools]\n"])
def test_the_same_backup_mends_what_was_broken_again(hand_built, profile, broken):
    host = hand_built
    host.converge(PROMOTE)
    config = host.config(host.root)
    host.back_up("good")
    for _ in range(2):
        host.append(host.root / "config.yaml", broken)
        assert "!" in describe(host.roll_back("good", profile))
        assert host.config(host.root) == config


@pytest.mark.parametrize("is_promoted", [False, True])
@pytest.mark.parametrize(
    "name", ["config.yaml", ".env", "auth.json", "cron/jobs.json", "sessions/sessions.json"]
)
def test_a_damaged_file_is_replaced_and_saved(hand_built, name, is_promoted):
    host, garbage = hand_built, b"{a: [broken \xff"
    write(host.root / "auth.json", {"providers": {"nous": {"r": "rt-1"}}})
    write(host.assistant / "auth.json", {"providers": {"xai": {"r": "x-1"}}})
    good = (host.assistant / name).read_bytes()
    host.back_up("good")
    if is_promoted:
        host.converge(PROMOTE)
    write((host.root if is_promoted else host.assistant) / name, garbage)
    assert "! it is damaged, and is replaced" in describe(host.roll_back("good"))
    assert (host.assistant / name).read_bytes() == good
    assert providers(host.root) == {"nous": {"r": "rt-1"}}
    saved = host.root.glob(".hermes-fleet/transactions/*/0???")
    assert garbage in [path.read_bytes() for path in saved]


def test_a_damaged_config_of_a_bystander_does_not_block_a_restore(hand_built):
    host = hand_built
    bystander = write(host.root / "profiles/third/config.yaml", "a: 1\n")
    host.back_up("good")
    host.converge(PROMOTE)
    write(bystander, "{a: [broken")
    host.roll_back("good")
    assert bystander.read_text() == "a: 1\n"


@pytest.mark.parametrize("name", ["projects.db", "kanban.db", "auth.json"])
def test_a_damaged_file_stays_if_the_backup_has_none(empty, name):
    write(empty.root / "SOUL.md", "mine")
    empty.back_up("before")
    write(empty.root / name, b"garbage" * 1000)
    shown = describe(empty.run_task("rollback", to="before"))
    assert f"{name} is damaged, and stays" in shown and (empty.root / name).exists()


def test_a_damaged_database_is_found_in_the_backup_under_its_profiles_old_name(chats):
    host = chats.host
    query(host.coder / "projects.db", "CREATE TABLE projects AS SELECT 'shed' AS name")
    host.back_up("before")
    host.converge(RENAME)
    write(host.root / "profiles/dev/projects.db", b"garbage" * 1000)
    host.roll_back("before")
    assert query(host.coder / "projects.db", "SELECT name FROM projects") == [("shed",)]


@pytest.mark.parametrize("is_rebuilt", [False, True])
def test_an_empty_list_of_jobs_is_filled_only_on_a_rebuilt_host(empty, is_rebuilt):
    jobs = write(empty.root / "cron/jobs.json", {"jobs": [{"id": "a", "enabled": False}]})
    empty.back_up("before")
    write(jobs, {"jobs": []})
    if is_rebuilt:
        (empty.root / ".hermes-fleet/origin").unlink()
    shown = describe(empty.run_task("rollback", to="before"))
    assert len(json.loads(jobs.read_text())["jobs"]) == is_rebuilt
    assert ("lacks 1 of the backup's jobs" in shown) != is_rebuilt


@pytest.mark.parametrize("line", ["MIIEvQIBADANBgkq==", "MIIEvQIB=", "JBSWY3DP====", "a/B+c9=x"])
def test_a_piece_of_a_pasted_key_is_not_shown_as_a_name(empty, line):
    write(empty.root / ".env", "A=b\n")
    empty.back_up("before")
    empty.append(empty.root / ".env", f"PRIVATE=first-line\n{line}\n")
    report = empty.roll_back("before")
    assert "the newer PRIVATE and 1 more" in describe(report)
    assert line[:5] not in json.dumps(report)


def unprivileged(request):
    return answer_unprivileged({**request, "approved": answer(request)["digest"]})


@pytest.mark.parametrize("lost", ["file", "directory"])
def test_read_only_directories_are_restored_into_and_withdrawn(hand_built, monkeypatch, lost):
    host, outer = hand_built, hand_built.coder / "workspace/modules"
    file = write(outer / "inner/file", "x")
    whole = dict.fromkeys((outer, file.parent), 0o555)
    for path in whole:
        path.chmod(0o555)
    host.back_up("before")
    for path in whole:
        path.chmod(0o755)
    file.unlink()
    file.parent.chmod(0o555)
    if lost == "directory":
        file.parent.rmdir()
    outer.chmod(0o555)
    before = snapshot(host.home)
    with monkeypatch.context() as patch:
        fail_after_the_changes(patch)
        report = unprivileged(host.task("rollback", to="before"))
    assert report["status"] == "rolled_back" and "No space" in report["errors"][0]
    assert snapshot(host.home) == before
    assert unprivileged(host.task("rollback", to="before"))["status"] == "changed"
    assert file.read_text() == "x"
    assert {path: path.stat().st_mode & 0o777 for path in whole} == whole


def test_a_read_only_directory_moves_back_with_its_profile(hand_built):
    hand_built.converge(PROMOTE)
    (hand_built.root / "sealed").mkdir(0o555)
    assert unprivileged(hand_built.task("rollback", to="run1"))["status"] == "changed"
    assert (hand_built.assistant / "sealed").stat().st_mode & 0o777 == 0o555
