"""A Hermes process that sees the home at another path, as in a container."""

import os
import subprocess
import sys
from contextlib import contextmanager

import pytest
from support.hosts import PROMOTE

from hermes_fleet.host.system import processes

# Uses Hermes' own code for the lock and the status file.
GATEWAY = """
from gateway import status
assert status.acquire_gateway_runtime_lock()
status.write_runtime_status(gateway_state="running")
"""
CONTAINER_ID = "0123456789abcdef" * 4


@contextmanager
def run_in_namespaces(host, code, python=sys.executable):
    mount_point = host.directory / "data"
    mount_point.mkdir()
    script = 'mount --bind "$1" "$HERMES_HOME" && exec "$2" -c "$3"'
    command = "unshare --map-root-user --net --mount --pid --kill-child --mount-proc sh -c".split()
    program = f"import os\n{code}\nprint('ready', flush=True)\nos.read(0, 1)"
    with subprocess.Popen(
        [*command, script, "sh", host.root, python, program],
        env={"PATH": os.environ["PATH"], "HOME": str(host.home), "HERMES_HOME": str(mount_point)},
        cwd=host.home,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as process:
        assert process.stdout.readline() == b"ready\n"
        yield


def test_a_file_that_is_open_under_another_mount_point_is_found(hand_built):
    code = "file = open(os.environ['HERMES_HOME'] + '/profiles/assistant/state.db')"
    with run_in_namespaces(hand_built, code):
        refusal = hand_built.refusal(PROMOTE)
    assert (
        "in the container where its PID is 1 has ~/.hermes/profiles/assistant/state.db" in refusal
    )
    assert "stop that container first" in refusal
    hand_built.converge()


def test_a_gateway_in_a_container_blocks_a_promotion(hand_built):
    with run_in_namespaces(hand_built, GATEWAY, hand_built.command.with_name("python")):
        assert "in the container where its PID is 1" in hand_built.refusal(PROMOTE)
        plan = hand_built.plan("profiles: {default: {config: {a: 1}}}", only="profiles")
        assert "restart it to take up the changes" in " ".join(plan["notes"])


def test_a_gateway_in_a_container_gets_no_unit(empty):
    empty.root.mkdir(exist_ok=True)
    with run_in_namespaces(empty, GATEWAY, empty.command.with_name("python")):
        empty.converge("profiles: {default: {config: {a: 1}}}\ngateway: {state: installed}")
    assert empty.config(empty.root)["a"] == 1
    assert not list(empty.units.rglob("hermes-gateway*"))


@pytest.mark.parametrize(
    ("cgroup", "expected"),
    [
        (f"/system.slice/docker-{CONTAINER_ID}.scope", "0123456789ab"),
        (f"/docker/{CONTAINER_ID}", "0123456789ab"),
        (f"/user.slice/user@1000.service/libpod-{CONTAINER_ID}.scope/container", "0123456789ab"),
        (f"/system.slice/hermes.service/libpod-payload-{CONTAINER_ID}", "0123456789ab"),
        ("/lxc.payload.agents/user.slice/user@1000.service/hermes-gateway.service", "agents"),
        (r"/machine.slice/machine-my\x2dagents.scope/payload", "my-agents"),
        ("/system.slice/docker.service", None),
        ("/user.slice/user@1000.service/app.slice/hermes-gateway.service", None),
    ],
)
def test_the_container_is_named_by_its_cgroup(cgroup, expected):
    assert processes.parse_container(f"0::{cgroup}\n") == expected
