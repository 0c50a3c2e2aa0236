import json
import os
import shutil
import subprocess

import pytest
from support.fleets import write
from support.hosts import query

PASSWORD = "pl4nted password"
DECLARATION = """
    default_profile: assistant
    profiles: {assistant: {bots: [telegram]}}
    backups:
      exclude: [workspace/big]
      restic: {repository: "%s", password: !secret restic, keep: {last: 2}%s}
"""


@pytest.fixture
def host(hand_built, tmp_path):
    if not shutil.which("restic"):
        pytest.skip("restic is not installed")
    hand_built.fleet.store(restic=PASSWORD)
    hand_built.fleet.declare(DECLARATION % (tmp_path, ""))
    hand_built.restic = lambda *arguments: hand_built.execute(
        "restic", *arguments, RESTIC_REPOSITORY=str(tmp_path / "lab1"), RESTIC_PASSWORD=PASSWORD
    )
    hand_built.restic("init")
    assert PASSWORD not in hand_built.fleet.run("apply", "--yes", "-vvv").output
    return hand_built


def fire(host):
    """Runs the service's own command, with no cached host program."""
    shutil.rmtree(host.directory / "cache")
    unit = (host.units / "hermes-backup.service").read_text()
    [command] = [line[10:] for line in unit.splitlines() if line.startswith("ExecStart=")]
    environment = {"PATH": f"{host.directory}/bin:{os.defpath}"}
    done = subprocess.run(command, shell=True, env=environment, capture_output=True, text=True)
    (host.directory / "cache").mkdir()
    return done


def snapshots(host):
    return [found["short_id"] for found in json.loads(host.restic("snapshots", "--json"))]


def test_retention_spares_the_lost_hosts_snapshots_and_restore_brings_them_back(host):
    fleet = host.fleet
    write(host.root / "workspace/big", "left out")
    assert "none has been made yet" in fleet.run("verify").stdout
    assert "no snapshot yet" in fleet.report("restore", "--yes", status=1)["errors"][0]
    assert [fire(host).returncode for _ in range(3)] == [0] * 3
    assert len(lost := snapshots(host)) == 2 and not any(host.backups.iterdir())
    assert "The last good off-host backup is 0:0" in fleet.run("verify").stdout
    fleet.run("plan")
    write(host.root / ".hermes-fleet/restic/status.json", {"format": 1, "last_good": 1})
    assert "it has missed two runs" in fleet.run("verify", status=1).stdout

    said = query(host.root / "state.db", "SELECT content FROM messages")
    shutil.rmtree(host.root)
    assert "run `hermes-fleet restore`" in fleet.run("apply", "--yes", status=1).stdout
    fleet.run("apply", "--yes", "--start-empty")
    for _ in range(3):
        fire(host)
    assert snapshots(host)[:2] == lost and len(snapshots(host)) == 4
    assert f"from before is {lost[1]}" in fleet.run("restore", "--yes", status=1).stdout
    assert "the latest are" in fleet.run("restore", "--snapshot", "zz", status=1).stdout

    shutil.rmtree(host.root)
    assert fleet.report("restore", "--yes", "--snapshot", lost[1])["status"] == "changed"
    assert query(host.root / "state.db", "SELECT content FROM messages") == said
    assert (host.root / "memories/MEMORY.md").exists() and not (
        host.root / "workspace/big"
    ).exists()
    assert fleet.report("restore", "--yes", "--snapshot", lost[1])["status"] == "converged"
    fleet.run("plan", status=3)


def test_a_run_that_fails_is_reported_with_the_last_good_one(host):
    fire(host)
    host.fleet.store(restic="pl4nted and wrong")
    [step] = host.fleet.report("apply", "--yes")["steps"]
    assert step["details"] == ["~ password"] and step["cause"] == "declaration"
    assert "wrong password" in fire(host).stderr
    output = host.fleet.run("verify", status=1).output
    assert "wrong password" in output and "last good off-host backup is" in output
    assert "pl4nted" not in output


def test_drift_is_repaired_and_the_timer_is_removed_and_comes_back(host, tmp_path):
    fleet, timer = host.fleet, host.units / "hermes-backup.timer"
    timer.write_text(timer.read_text().replace("daily", "yearly"))
    (host.root / ".hermes-fleet/restic/program.zip").unlink()
    assert {step["cause"] for step in fleet.report("apply", "--yes")["steps"]} == {"host"}
    fleet.declare(DECLARATION % (tmp_path, ", state: absent"))
    fleet.run("apply", "--yes")
    assert not any(host.units.rglob("hermes-backup*"))
    assert PASSWORD not in fleet.run("rollback", "--yes", "-vvv").output
    assert "daily" in timer.read_text() and fire(host).returncode == 0


def test_adopt_declares_the_timer_as_it_is(host):
    write(host.fleet.directory / "group_data/all.yaml", "")
    host.fleet.run("adopt")
    written = (host.fleet.directory / "host_data/lab1.yaml").read_text()
    assert "password: !secret lab1.restic_password" in written and "last: 2" in written
    host.fleet.run("plan")


@pytest.mark.parametrize(
    ("restic", "message"),
    [
        ("{repository: /srv, password: plain}", "password: must be a secret"),
        ("{repository: srv, password: !env A }", "repository: must be a path"),
        ("{repository: /srv}", "needs a `repository` and a `password`"),
        ("{state: absent, schedule: sometimes}", "schedule: must be hourly"),
        ("{state: absent, keep: {dayly: 1}}", "did you mean daily"),
    ],
)
def test_a_mistake_is_explained(empty, restic, message):
    empty.fleet.declare(f"backups: {{restic: {restic}}}")
    assert message in empty.fleet.run("plan", status=2, env={"A": "a"}).stderr
