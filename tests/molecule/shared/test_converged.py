import os
import subprocess

testinfra_hosts = ["ansible://lab1"]


def test_the_packaged_suite_passes(host):
    fleet = os.path.join(os.environ["MOLECULE_EPHEMERAL_DIRECTORY"], "fleet")
    assert subprocess.run(["hermes-fleet", "verify", "--fleet", fleet]).returncode == 0


def test_one_gateway_runs(host):
    units = host.check_output("systemctl --user list-units --plain --no-legend 'hermes*'")
    assert [line.split()[:3] for line in units.splitlines()] == [
        ["hermes-gateway.service", "loaded", "active"]
    ]
