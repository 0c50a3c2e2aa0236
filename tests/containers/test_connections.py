import socket
import subprocess

import pytest
import yaml
from support.containers import eventually
from support.fleets import BIN, write


@pytest.fixture
def host(empty):
    empty.fleet.declare("profiles: {coder: {}}\ngateway: {state: installed}")
    return empty


def test_hosts_that_do_not_answer_hold_up_no_other(host):
    with socket.create_server(("127.0.0.1", 0)) as mute, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        ports = {"mute": mute.getsockname()[1], "closed": closed.getsockname()[1], "lab1": None}
        config = {"ssh_config_file": str(host.lab / "ssh_config")}
        hosts = {
            name: config | ({"ssh_port": port} if port else {}) for name, port in ports.items()
        }
        write(host.lab / "hosts.yaml", yaml.safe_dump({"hosts": hosts}, sort_keys=False))
        reports = host.fleet.reports("apply", "--yes", "--timeout", 8, status=1)
    assert [r["status"] for r in reports.values()] == ["unreachable", "unreachable", "changed"]
    assert "no answer in 8 s" in reports["mute"]["errors"][0]
    assert "Connection refused" in reports["closed"]["errors"][0]


def test_a_host_that_freezes_in_a_change_is_given_up_and_finishes_alone(hand_built):
    host, fleet = hand_built, hand_built.fleet
    command = [BIN / "hermes-fleet", "apply", "--yes", "--timeout", "10"]
    with subprocess.Popen(command, cwd=fleet.directory, stdout=subprocess.PIPE, text=True) as run:
        freeze = "until [ -L ~agent/.hermes/.hermes-fleet/unfinished ]; do sleep 0.05; done; pkill -STOP -u agent sshd"
        host.sh(freeze, "root")
        assert "the outcome is unknown" in run.communicate(timeout=100)[0]
    eventually(lambda: fleet.report("plan", status=(0, 1, 3))["status"] == "converged")


def test_a_connection_that_drops_at_the_question_is_made_again(host):
    command = [BIN / "hermes-fleet", "apply"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=host.fleet.directory, **pipes) as run:
        assert any(line.startswith("Plan:") for line in run.stdout)
        host.sh("pkill -u agent sshd; while pgrep -u agent sshd; do sleep 0.1; done", "root")
        assert "1 host changed" in run.communicate("y\n")[0]
