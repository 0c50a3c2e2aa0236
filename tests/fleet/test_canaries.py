"""A rollout stays stopped until its canary has passed, also across reruns."""

import pytest
from support.fleets import write

from hermes_fleet.cli.waves import Rollout, list_blocking_hosts, waves
from hermes_fleet.operations.report import Report, Step

ALIAS = "profiles: {coder: {aliases: [coder]}}"
# The check logs each host that it runs for. It fails, or kills the controller, as `result` says.
DEPLOY = """
    import os, pathlib
    from pyinfra.operations import python, server

    def check(host):
        with open("checked", "a") as log:
            print(host.name, file=log)
        result = pathlib.Path("result").read_text()
        if result == "kill":
            os._exit(9)
        return result == "pass"

    def run_check(state, host):
        if not check(host):
            server.shell("false")

    rows = hermes.converge()
    %s
"""
HOOK = "python.call(name='Check', function=run_check, _if=rows.aliases.did_change)"
STEP = Step(concern="aliases", action="create", subject="coder")


@pytest.fixture
def fleet(four):
    four[0].fleet.declare(ALIAS)
    return four[0].fleet


def run_apply(fleet, result, *options, status):
    """Returns the hosts' statuses, and the hosts that the check ran for."""
    write(fleet.directory / "result", result)
    log = write(fleet.directory / "checked", "")
    statuses = fleet.statuses("apply", "--yes", "--limit", "lab[123]", *options, status=status)
    return " ".join(statuses), log.read_text().split()


@pytest.mark.parametrize(
    ("statuses", "canary", "expected"),
    [
        ("refused drifted drifted", 1, "a"),
        ("converged unreachable drifted", 1, "b"),
        ("held drifted drifted", 1, "a"),
        ("drifted refused drifted", 1, ""),
        ("drifted refused drifted", 2, "b"),
        ("refused drifted drifted", None, ""),
    ],
)
def test_which_untried_hosts_block_a_rollout(statuses, canary, expected):
    planned = {
        host: Report(status="drifted", steps=[STEP], held=status == "held")
        if status in ("drifted", "held")
        else Report(status=status)
        for host, status in zip("abc", statuses.split(), strict=True)
    }
    changing = [host for host, report in planned.items() if report.steps and not report.held]
    assert list_blocking_hosts(planned, changing, Rollout(canary)) == list(expected)


def test_a_host_whose_deploy_did_not_pass_goes_first_but_after_its_bots_old_host():
    planned = {host: Report(status="drifted", blocks_rollout=host == "c") for host in "abcd"}
    assert waves(planned, Rollout(None), {}) == [["c"], ["a", "b", "d"]]
    assert waves(planned, Rollout(None), {"c": "d"}) == [["d"], ["c"], ["a", "b"]]


def test_a_refused_canary_gates_the_rest_and_a_tolerated_one_is_replaced(four, fleet):
    write(four[0].root / "config.yaml", "a: [")
    command = ("apply", "--yes", "--canary", 1)
    reports = fleet.reports(*command, status=1)
    assert [report["status"] for report in reports.values()] == ["refused"] + ["skipped"] * 3
    assert "stopped after lab1 failed" in reports["lab2"]["notes"][-1]

    for host in four[1:3]:
        host.before_each_call("[ $task = plan ] || exit 1")
    statuses = fleet.statuses(*command, "--max-failures", 2, status=1)
    assert statuses == ["refused", "failed", "failed", "skipped"]
    assert not any(host.coder.exists() for host in four)


def test_a_failed_check_runs_again_until_it_passes(four, fleet):
    fleet.deploy(DEPLOY % HOOK)
    stopped = ("failed skipped skipped", ["lab1"])
    assert run_apply(fleet, "fail", "--canary", 1, status=1) == stopped
    assert run_apply(fleet, "fail", status=1) == stopped
    # As the drift timer runs it.
    assert run_apply(fleet, "pass", "--no-restart", status=1) == ("drifted skipped skipped", [])
    config = write(four[0].root / "config.yaml", "a: [")
    assert run_apply(fleet, "pass", status=1) == ("refused skipped skipped", [])
    assert not any(host.coder.exists() for host in four[1:])

    config.unlink()
    statuses, checked = run_apply(fleet, "pass", status=0)
    assert statuses == "changed changed changed" and checked[0] == "lab1" and len(checked) == 3
    assert run_apply(fleet, "fail", status=0) == ("converged converged converged", [])


def test_a_check_that_was_interrupted_runs_again(four, fleet):
    fleet.deploy(DEPLOY % "if rows.aliases.will_change: python.call(function=run_check)")
    write(fleet.directory / "result", "kill")
    fleet.run("apply", "--yes", "--canary", 1, status=9)
    assert run_apply(fleet, "fail", status=1) == ("failed skipped skipped", ["lab1"])


def test_no_restart_defers_a_stock_operation_until_a_full_apply(empty):
    fleet = empty.fleet
    fleet.declare("profiles: {coder: {}}")
    fleet.run("apply", "--yes")
    fleet.declare(ALIAS)
    harmless = "hermes.mark_restart_free(python.call(function=lambda: open('notified', 'w'), _if=rows.aliases.did_change))"
    fleet.deploy(DEPLOY % f"{HOOK}; {harmless}")

    report = fleet.report("apply", "--yes", "--no-restart", status=3)
    assert report["status"] == "changed" and (empty.bin / "coder").exists()
    assert [step["subject"] for step in report["deferred"]] == ["Check"]
    assert (fleet.directory / "notified").exists() and not (fleet.directory / "checked").exists()
    assert run_apply(fleet, "pass", "--no-restart", status=3) == ("drifted", [])
    assert run_apply(fleet, "pass", status=0) == ("changed", ["lab1"])
    assert not (empty.root / ".hermes-fleet/checkpoint.json").exists()


def test_a_damaged_checkpoint_is_not_taken_for_none(empty):
    write(empty.root / ".hermes-fleet/checkpoint.json", "{")
    assert "checkpoint.json is damaged" in empty.refusal(ALIAS)
