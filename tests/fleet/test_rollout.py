import os
import pty
import re
import subprocess
from contextlib import suppress

import pytest
from support.fleets import BIN

from hermes_fleet.cli.waves import Rollout, waves
from hermes_fleet.operations.report import Report

FAIL_TO_CHANGE = "[ $task = plan ] || exit 1"


@pytest.fixture
def fleet(four):
    four[0].fleet.declare("profiles: {coder: {aliases: [coder]}}")
    return four[0].fleet


@pytest.mark.parametrize(
    ("restarting", "rollout", "predecessors", "expected"),
    [
        ("", Rollout(None), {}, "abcde"),
        ("c", Rollout(None), {}, "abcde"),
        ("cd", Rollout(None), {}, "c abde"),
        ("cd", Rollout(0), {}, "abcde"),
        ("abcde", Rollout(None, 3), {}, "a bcd e"),
        ("", Rollout(2, 2), {}, "ab cd e"),
        ("cde", Rollout(1), {}, "a c bde"),
        ("", Rollout(9), {}, "abcde"),
        ("ae", Rollout(None), {"a": "e"}, "e abcd"),
        ("", Rollout(0), {"a": "b", "b": "c"}, "cde b a"),
    ],
)
def test_the_order_of_waves(restarting, rollout, predecessors, expected):
    planned = {
        host: Report(status="drifted", gateway="restart" if host in restarting else "none")
        for host in "abcde"
    }
    assert " ".join(map("".join, waves(planned, rollout, predecessors))) == expected


def test_a_rollout_stops_at_a_failure_and_resumes(four, fleet):
    command = ("apply", "--yes", "--canary", 1, "--batch", 1)
    four[1].before_each_call(FAIL_TO_CHANGE)
    reports = fleet.reports(*command, status=1)
    assert [found["status"] for found in reports.values()] == [
        "changed",
        "failed",
        "skipped",
        "skipped",
    ]
    assert "stopped after lab2 failed" in reports["lab4"]["notes"][-1]
    assert [host.coder.exists() for host in four] == [True, False, False, False]

    statuses = fleet.statuses(*command, "--max-failures", 1, "--limit", "lab[123]", status=1)
    assert statuses == ["converged", "failed", "changed"]
    four[1].before_each_call("")
    assert fleet.statuses(*command) == ["converged", "changed", "converged", "changed"]


def test_a_hung_host_neither_hides_nor_stalls_the_others(four, fleet, tmp_path):
    # It hangs until the test lets it go, so the run cannot have waited for it.
    four[0].before_each_call(f"until [ -e {tmp_path}/go ]; do sleep 0.1; done; exit")
    try:
        done = fleet.run("apply", "--yes", "--timeout", 10, status=1)
    finally:
        (tmp_path / "go").touch()
    assert "lab1: unreachable\n  ! no answer in 10 s" in done.stdout
    assert done.stderr.index("lab4: drifted") < done.stderr.index("lab1: unreachable")
    assert [host.coder.exists() for host in four] == [False, True, True, True]


def on_a_terminal(fleet, *arguments):
    ours, theirs = pty.openpty()
    environment = {**fleet.environment, "TERM": "xterm", "COLUMNS": "100"}
    command, output = [BIN / "hermes-fleet", *arguments], b""
    with subprocess.Popen(
        command, cwd=fleet.directory, env=environment, stdout=theirs, stderr=theirs
    ):
        os.close(theirs)
        with open(ours, "rb", buffering=0) as terminal, suppress(OSError):
            while chunk := terminal.read(4096):
                output += chunk
    return re.sub(r"\x1b\[[0-9;?]*\w", "", output.decode())


def test_a_terminal_gets_progress_one_plan_for_alike_hosts_and_a_table(four, fleet):
    fleet.run("apply", "--yes")
    for host in four[:3]:
        (host.bin / "coder").unlink()
    piped = fleet.run("plan", status=3)
    assert piped.stdout.count("create ~/.local/bin/coder") == 3 and "\x1b" not in piped.output

    shown = on_a_terminal(fleet, "apply", "--yes")
    assert shown.count("create ~/.local/bin/coder") == 1 and "lab1, lab2, lab3: drifted" in shown
    assert re.search(r"Looking .* 4/4", shown) and re.search(r"Applying .* 3/3", shown)
    assert re.search(r"lab1, lab2, lab3 +changed +1", shown)


def test_an_exception_in_the_deploy_stops_the_rollout(four, fleet):
    fleet.deploy("""
        from pyinfra.operations import python

        python.call(function=print, _if=lambda: 1 / 0)
        hermes.converge()
    """)
    reports = fleet.reports("apply", "--yes", "--canary", 1, status=1)
    assert "stopped after lab1 failed" in reports["lab2"]["notes"][-1]
