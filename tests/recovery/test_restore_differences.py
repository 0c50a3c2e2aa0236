"""Restoring a backup to a host whose files, or whose profiles' names, differ from it."""

import pytest
from support.fleets import write
from support.hosts import describe, snapshot


@pytest.mark.parametrize("profile", [None, "assistant"])
@pytest.mark.parametrize("content", [b"", b"\r\n", bytes(8)])
def test_an_emptied_file_is_restored_and_a_changed_one_is_named(empty, profile, content):
    memories = empty.assistant / "memories"
    for name in ("MEMORY.md", "USER.md", "same.md"):
        write(memories / name, "as saved")
    write(empty.assistant / "logs/agent.log", "one\n")
    empty.back_up("good")
    write(memories / "MEMORY.md", content)
    write(memories / "USER.md", "is newer")
    write(memories / "same.md", "as saved")
    empty.append(empty.assistant / "logs/agent.log", "two\n")

    report = empty.roll_back("good", profile)

    assert (memories / "MEMORY.md").read_text() == "as saved"
    assert (memories / "USER.md").read_text() == "is newer"
    assert "are kept: ~/.hermes/profiles/assistant/memories/USER.md. " in describe(report)


def test_a_profile_that_a_rollback_set_aside_returns_with_its_newer_data(chats):
    host, ivy = chats.host, chats.host.root / "profiles/ivy"
    host.converge("profiles: {ivy: {soul: SOUL.md.j2, env: {SLACK_BOT_TOKEN: t}}}")
    soul = (ivy / "SOUL.md").read_text()
    host.back_up("with-ivy")
    chats.say("slack", "1", "after the backup")
    write(ivy / "memories/MEMORY.md", "after the backup")
    (ivy / "link").symlink_to("../coder/SOUL.md")
    host.roll_back("run1")

    host.roll_back("with-ivy")

    assert chats.say("slack", "1", "x") == (soul, ["after the backup", "x"])
    assert (ivy / "memories/MEMORY.md").read_text() == "after the backup"
    assert (ivy / "link").read_text() == "coder"


def test_a_backup_is_not_mixed_into_another_profile_of_the_same_name(chats):
    host = chats.host
    host.converge("profiles: {intern: {state: absent}}")
    host.converge("profiles: {intern: {soul: SOUL.md.j2}}")
    host.back_up("second-intern")
    host.roll_back("run1")
    before = snapshot(host.home)
    report = host.run_task("rollback", to="second-intern")
    assert report["status"] == "refused" and "is another profile" in describe(report)
    assert snapshot(host.home) == before


def test_a_profile_that_was_promoted_under_a_new_name_is_not_restored_twice(chats):
    host = chats.host
    host.back_up("before")
    host.converge("default_profile: dev\nprofiles: {dev: {renamed_from: coder}}")
    report = host.run_task("rollback", to="before", profile="coder")
    assert report["status"] == "refused" and "coder is called dev now" in describe(report)
