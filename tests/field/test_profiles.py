"""Profile directories that surprised their users."""

import json
import subprocess
from contextlib import contextmanager

import pytest
from support.fleets import write
from support.hosts import PROMOTE

from hermes_fleet.lab import directories

RUN_SCRIPT = """
from cron.scheduler import _run_job_script
result = _run_job_script(data)
"""


@contextmanager
def idle_hermes(host, *arguments, **variables):
    """It has no file of its profile open."""
    program = write(host.directory / "idle/hermes", "#!/bin/sh\necho\nread line\n", 0o755)
    environment = {**directories.environment(host.directory), **variables}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([program, *arguments], env=environment, **pipes) as process:
        process.stdout.readline()
        yield f"process {process.pid} (hermes) runs as the profile"


@pytest.mark.parametrize(
    "declaration",
    [
        PROMOTE,
        "profiles: {scribe: {renamed_from: assistant, bots: [telegram]}}",
        "profiles: {assistant: {state: absent}}",
    ],
)
def test_a_profile_does_not_move_under_a_process_that_would_make_it_again(hand_built, declaration):
    with (
        idle_hermes(hand_built, "--profile", "assistant", "dashboard") as by_flag,
        idle_hermes(hand_built, "dashboard", HERMES_HOME=str(hand_built.assistant)) as by_home,
    ):
        refusal = hand_built.refusal(declaration)
    assert by_flag in refusal and by_home in refusal


def test_a_process_of_another_profile_or_home_is_not_in_the_way(hand_built, tmp_path):
    with (
        idle_hermes(hand_built, "-p", "coder"),
        idle_hermes(hand_built, "-p", "assistant", HOME=str(tmp_path)),
    ):
        hand_built.converge(PROMOTE)


def test_the_plan_says_that_an_undeclared_profiles_job_will_run(empty):
    jobs = [{"id": "nightly", "enabled": True}, {"id": "asleep", "enabled": False}]
    write(empty.root / "profiles/trial/cron/jobs.json", {"jobs": jobs})
    empty.fleet.declare("profiles: {default: {}}")
    shown = " ".join(empty.fleet.run("plan", status=3).stdout.split())
    assert "trial is not declared, but is served, and its cron jobs run (nightly)" in shown


@pytest.mark.parametrize("file", ["config.yaml", "state.db", "pairing/telegram-approved.json"])
@pytest.mark.parametrize("declaration", ["profiles: {}", "default_profile: a\nprofiles: {a: {}}"])
def test_a_second_default_is_reported_unless_hermes_made_it(empty, declaration, file):
    path = write(empty.root / "profiles/default" / file, "{}")
    notes = " ".join(empty.converge(declaration)["notes"] + empty.plan()["notes"])
    assert notes.count("profiles/default is a leftover") == (0 if "pairing" in file else 2)
    assert path.read_text() == "{}"


def test_old_data_is_never_parked_where_a_multiplexer_would_serve_it(hand_built):
    write(hand_built.assistant / "gateway.pid", "1")
    hand_built.converge(
        "default_profile: assistant\nprofiles: {assistant: {bots: [telegram]}, coder: {state: absent}}"
    )
    assert not list((hand_built.root / "profiles").iterdir())
    hand_built.roll_back(hand_built.latest_run)
    assert sorted(path.name for path in hand_built.root.glob("profiles/*")) == [
        "assistant",
        "coder",
    ]


@pytest.mark.parametrize("spelling", ["{home}/.hermes/{path}", "~/.hermes/{path}", "digest.sh"])
def test_hermes_still_runs_a_promoted_jobs_script(hand_built, spelling):
    host = hand_built
    stored = json.loads((host.assistant / "cron/jobs.json").read_text())
    stored["jobs"][0]["script"] = spelling.format(
        home=host.home, path="profiles/assistant/scripts/digest.sh"
    )
    write(host.assistant / "cron/jobs.json", stored)
    host.converge(PROMOTE)
    digest, tidy = json.loads((host.root / "cron/jobs.json").read_text())["jobs"]
    assert host.ask_hermes(RUN_SCRIPT, digest["script"]) == [True, "nothing new"]
    assert (tidy["state"], tidy["enabled"]) == ("paused", False)
