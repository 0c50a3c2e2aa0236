"""Names and paths in jobs, scripts, webhooks and rooms, and declared values that hold them."""

import json

import pytest
import yaml
from support.fleets import write
from support.hosts import PROMOTE, describe, query

RENAME = "profiles: {assistant: {bots: [telegram]}, builder: {renamed_from: coder}}\n"
JOB = "{report: {schedule: every 60m, prompt: %s, deliver: %s}}"


def declare(coder, default="assistant"):
    return f"default_profile: {default}\nprofiles: {{assistant: {{bots: [telegram]}}, coder: {coder}}}\n"


def read_jobs(home):
    return json.loads((home / "cron/jobs.json").read_text())["jobs"]


def add_job(home, **values):
    jobs = read_jobs(home) if (home / "cron/jobs.json").exists() else []
    write(home / "cron/jobs.json", {"jobs": [*jobs, {"id": "added", "enabled": False, **values}]})


def test_the_old_path_is_rewritten_in_a_jobs_prompt_and_scripts(hand_built):
    old, root = hand_built.assistant, hand_built.root
    script = f'#!/bin/sh\r\n# \udcff\ncat "${{NOTES:-{old}/workspace/notes.md}}" # hunter2\n. {old}/scripts/lib.sh\n'
    write(old / "scripts/run.sh", script.replace("\r", "").encode(errors="surrogateescape"), 0o750)
    write(old / "scripts/lib.sh", f"cat ~/.hermes/profiles/assistant/SOUL.md # {old}2\r\n".encode())
    add_job(old, script="run.sh", prompt=f"A private wish. Work in {old}.")
    expected = hand_built.execute(old / "scripts/run.sh")
    original = (old / "scripts/run.sh").read_bytes()

    output = describe(hand_built.converge(PROMOTE))

    assert hand_built.execute(root / "scripts/run.sh") == expected
    assert (root / "scripts/lib.sh").read_bytes() == f"cat ~/.hermes/SOUL.md # {old}2\r\n".encode()
    assert read_jobs(root)[-1]["prompt"] == f"A private wish. Work in {root}."
    assert f"~ added.prompt: {old} -> {root}" in output
    assert "~ ~/.hermes/profiles/assistant -> ~/.hermes" in output
    assert not any(text in output for text in ("hunter2", "private wish", "by hand"))
    write(root / "scripts/lib.sh", "cat ~/.hermes/SOUL.md # edited")
    hand_built.roll_back(hand_built.latest_run)
    assert (old / "scripts/run.sh").read_bytes() == original
    assert (
        old / "scripts/lib.sh"
    ).read_text() == "cat ~/.hermes/profiles/assistant/SOUL.md # edited"
    assert read_jobs(old)[-1]["prompt"] == f"A private wish. Work in {old}."


def test_a_declared_target_is_written_as_hermes_names_the_profile(hand_built):
    coder = "{jobs: %s}" % (JOB % ("Report", '"bot-chat:assistant"'))
    hand_built.converge(declare(coder).partition("\n")[2], only="jobs")
    assert read_jobs(hand_built.coder)[-1]["deliver"] == "bot-chat:assistant"
    hand_built.converge(declare(coder))
    assert read_jobs(hand_built.coder)[-1]["deliver"] == "bot-chat:default"
    hand_built.converge(declare(coder, default="coder"))
    assert read_jobs(hand_built.root)[-1]["deliver"] == "bot-chat:assistant"


def test_declared_values_that_would_put_back_a_name_or_path_are_refused(hand_built):
    old = "~/.hermes/profiles/assistant"
    add_job(hand_built.coder, name="report", deliver="bot-chat:default")
    write(hand_built.fleet.directory / "files/run.sh", f"cat {old}/SOUL.md")
    coder = {
        "config": {"kanban": {"default_assignee": "assistant"}, "run": f"tool --in {old}/x"},
        "jobs": yaml.safe_load(JOB % (f"Read {old}/notes", '"bot-chat:default"')),
        "files": {"scripts/run.sh": {"source": "run.sh"}},
    }
    refusal = hand_built.refusal(declare(json.dumps(coder)) + "old_default: former")
    for subject in ("run", "cron job report", "scripts/run.sh"):
        assert f"{subject} of profile coder is declared with a path that this plan moves" in refusal
    assert f"({old} -> ~/.hermes)" in refusal
    assert "kanban.default_assignee of profile coder is declared as assistant" in refusal
    assert "declare bot-chat:former" in refusal


def test_the_stores_that_name_a_renamed_profile_follow_and_return(hand_built):
    hand_built.pretend_later_hermes()
    root, builder = hand_built.root, hand_built.root / "profiles/builder"
    subscriptions = write(root / "webhook_subscriptions.json", {"ci": {"profile": "coder"}})
    hand_built.append(root / "config.yaml", "kanban: {dispatch_profiles: 'coder,coder2'}\n")
    job = {"deliver": "bot-chat:coder"}
    record = {"status": "queued", "profile": "coder", "home": str(hand_built.coder), "job": job}
    pending = write(root / "cron/bot_chat_pending/1.json", record)
    deliveries = root / "cron/deliveries.db"
    query(deliveries, "CREATE TABLE deliveries (execution_id PRIMARY KEY, job_json, status)")
    query(deliveries, "INSERT INTO deliveries VALUES ('1', ?, 'pending')", json.dumps(job))

    def read_names():
        [(stored,)] = query(deliveries, "SELECT job_json FROM deliveries")
        found = json.loads(pending.read_text())
        return {
            *(route["profile"] for route in json.loads(subscriptions.read_text()).values()),
            hand_built.config(root)["kanban"]["dispatch_profiles"].removesuffix(",coder2"),
            json.loads(stored)["deliver"].removeprefix("bot-chat:"),
            found["profile"],
            found["home"].removeprefix(f"{root}/profiles/"),
        }

    output = describe(hand_built.converge(RENAME))

    assert read_names() == {"builder"}
    assert "webhook ci becomes /p/builder/webhooks/ci" in output
    assert yaml.safe_load((builder / "profile.yaml").read_text())["previous_names"] == ["coder"]
    write(subscriptions, {**json.loads(subscriptions.read_text()), "new": {"profile": "builder"}})
    hand_built.roll_back(hand_built.latest_run)
    assert read_names() == {"coder"}


def test_webhook_routes_stay_with_the_listener_and_keep_their_profiles(hand_built):
    hand_built.pretend_later_hermes()
    root = hand_built.root
    routes = {"a": {"profile": "assistant"}, "b": {"prompt": "x"}}
    subscriptions = write(root / "webhook_subscriptions.json", routes)
    block = {"webhook": {"enabled": True, "extra": {"routes": routes}}}
    write(root / "config.yaml", json.dumps({**hand_built.config(root), "platforms": block}))

    hand_built.converge(PROMOTE + "old_default: former")

    expected = {"a": {"profile": "default"}, "b": {"prompt": "x", "profile": "former"}}
    assert json.loads(subscriptions.read_text()) == expected
    assert hand_built.config(root)["platforms"]["webhook"]["extra"]["routes"] == expected
    hand_built.roll_back(hand_built.latest_run)
    assert json.loads(subscriptions.read_text()) == routes
    assert hand_built.config(root)["platforms"] == block


@pytest.fixture
def rooms(hand_built):
    """The columns that we read. The container test runs Hermes' own rooms."""
    path = hand_built.root / "shared-state.db"
    query(path, "CREATE TABLE hosted_rooms (room_id PRIMARY KEY, members_json, disbanded_at)")
    query(path, "CREATE TABLE hosted_room_driver_tasks (room_id, payload_json, status)")
    return path


def add_room(path, room, *names):
    members = [{"member_id": name, "profile": name} for name in names]
    members.append({"member_id": "remote", "profile": "assistant", "target": {"kind": "peer"}})
    query(path, "INSERT INTO hosted_rooms VALUES (?, ?, NULL)", room, json.dumps(members))


def read_members(path):
    rows = query(path, "SELECT members_json FROM hosted_rooms ORDER BY room_id")
    return [" ".join(member["profile"] for member in json.loads(row)) for (row,) in rows]


def test_the_rooms_of_an_archived_default_return_to_it(hand_built, rooms):
    add_room(rooms, "a", "assistant", "coder")
    add_room(rooms, "b", "default", "coder")
    original = read_members(rooms)
    assert "replaces the old default in room b" in describe(hand_built.converge(PROMOTE))
    assert read_members(rooms) == ["default coder assistant"] * 2
    hand_built.roll_back(hand_built.latest_run)
    assert read_members(rooms) == original


def test_a_room_that_hermes_could_not_continue_is_refused(hand_built, rooms):
    add_room(rooms, "a", "assistant", "default")
    turn = json.dumps({"target_member_id": "assistant"})
    query(rooms, "INSERT INTO hosted_room_driver_tasks VALUES ('a', ?, 'queued')", turn)
    refusal = hand_built.refusal(PROMOTE)
    assert "room a has both assistant and the old default" in refusal
    assert "assistant has an unfinished turn in room a" in refusal
