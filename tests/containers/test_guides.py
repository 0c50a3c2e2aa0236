"""The shell commands of the pages that need sshd or systemd."""

import re
import subprocess

import pytest
from support.containers import Container
from support.fleets import edit, new_fleet, write
from support.manual import Reader, blocks


def test_the_lab_the_timer_for_drift_and_the_role_for_a_bare_host(
    containers_work, tmp_path, request
):
    fleet = new_fleet(tmp_path / "fleet")
    request.addfinalizer(lambda: fleet.run("lab", "down"))
    with Reader("commands", fleet) as reader:
        reader.run("eval")
        reader.fleet_command("lab up")
        assert reader.run("ssh").strip().endswith("under the pot / hello")

        # The host stands in for a controller.
        host = Container(fleet)
        for unit in blocks("fleets", "ini"):
            host.sh(f"cat > {re.match('# (.*)', unit)[1]}", stdin=unit)
        host.sh("sh -e", stdin=blocks("fleets", "sh")[-1])
        assert "hermes-fleet-drift.service" in host.sh("systemctl --user list-timers")

        write(fleet.directory / "deploy.py", *blocks("installing", "python"))
        host.log_in_as("deploy", hermes_user="ada")
        steps = fleet.report("plan", status=3)["steps"]
        assert {step["concern"] for step in steps} == {"deploy"}
        reader.fleet_command("lab down")


@pytest.mark.gateways("assistant")
def test_going_back_and_rebuilding_a_lost_host_in_both_ways(hand_built):
    host, fleet = hand_built, hand_built.fleet

    def lose_the_host():
        fleet.run("lab", "down")
        fleet.run("lab", "up", "--containers")

    with Reader("recovering", fleet, old="lab1", new="lab1") as reader:
        reader.fleet_command("backup")
        fleet.run("apply", "--yes")
        host.chat("moved")
        fleet.run("backup", "--label", "nightly")
        assert "before-the-move" in reader.fleet_command("history")
        reader.fleet_command("rollback")
        host.sh("rm .hermes/profiles/coder/SOUL.md")
        reader.fleet_command("rollback --to")
        host.sh("test -f .hermes/profiles/coder/SOUL.md && rm .hermes/profiles/assistant/SOUL.md")
        reader.fleet_command("rollback --profile")
        host.sh("test -f .hermes/profiles/assistant/SOUL.md")
        reader.run("ssh")
        lose_the_host()
        reader.run("ssh")
        reader.fleet_command("rollback")
    assert host.chat("rebuilt").endswith("under the pot / moved / rebuilt")

    fleet.environment["RESTIC_PASSWORD"] = "example"
    layer = write(fleet.directory / "host_data/lab1.yaml", *blocks("off-host-backups", "yaml"))
    edit(layer, "sftp:backup.example.net:/srv/hermes", "/home/agent/restic")
    fleet.run("apply", "--yes", "--release")
    host.sh("systemctl --user start hermes-backup.service")
    repository = subprocess.check_output(host.command("tar -c restic"))
    lose_the_host()
    subprocess.run(host.command("tar -x"), input=repository, check=True)
    host.log_in_as("deploy")
    with Reader("off-host-backups", fleet, alpha="lab1", ada="agent") as reader:
        # The lab has no network from which to install the role's other packages.
        reader.bash(reader.take("pyinfra") + """ 'packages=["restic"]'""", stdin="\n")
        reader.fleet_command("restore")
        reader.fleet_command("apply")
    assert host.chat("again").endswith("moved / rebuilt / again")
    host.sh("systemctl --user is-active hermes-backup.timer")
