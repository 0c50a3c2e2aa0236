"""Backups and rollbacks, with real gateways."""

import subprocess

import pytest
from support.containers import UNIT, eventually
from support.fleets import BIN

OLD_UNITS = ["hermes-gateway-assistant.service", "hermes-gateway-coder.service", UNIT]
ENTRY_POINTS = """find .local/bin .config .hermes/active_profile ! -type d ! -name 'hermes-gateway*.service' | sort | xargs sha256sum
    ls .config/systemd/user .config/systemd/user/*.wants .hermes/profiles/*/{.env,SOUL.md} | grep -v profiles/default"""


def test_a_promotion_is_rolled_back_with_the_chat_that_it_had(hand_built):
    host, fleet = hand_built, hand_built.fleet
    host.chat("before")
    before = host.sh(ENTRY_POINTS)
    pid = host.status(".hermes/profiles/assistant")["pid"]
    fleet.run("backup", "--label", "first")
    assert host.status(".hermes/profiles/assistant")["pid"] == pid
    fleet.run("apply", "--yes")
    host.chat("promoted")
    host.chat("routed", chat=-10020001)

    assert fleet.report("rollback", "--yes")["gateway"] == "restart"

    assert host.sh(ENTRY_POINTS) == before
    # On later generations, coder's gateway exits over the token that it shares.
    assert set(OLD_UNITS) - set(host.running_units()) <= (
        {OLD_UNITS[1]} if host.is_later_hermes else set()
    )
    assert host.chat("back").endswith("under the pot / before / promoted / back")
    assert "routed" in host.sh("hermes -p coder sessions export -")
    assert fleet.report("rollback", "--yes")["status"] == "converged"
    assert fleet.report("apply", "--yes", status=1)["status"] == "skipped"
    fleet.run("apply", "--yes", "--release")
    assert host.chat("again", chat=-10020001) == "coder-model was shown: routed / again"

    fleet.run("rollback", "--yes", "--to", "first")
    assert host.sh(ENTRY_POINTS) == before
    assert host.chat("twice").endswith("promoted / back / twice")


@pytest.mark.gateways()
@pytest.mark.parametrize("layout", ["wheel", "installer"])
def test_a_backup_restored_onto_an_empty_host_passes_verify_and_resumes_the_chat(
    hand_built, lab_up
):
    host, fleet = hand_built, hand_built.fleet
    fleet.run("apply", "--yes")
    host.chat("before the fire")
    fleet.run("backup", "--label", "nightly")
    archive = subprocess.check_output(host.command("tar -c .hermes/.hermes-fleet/backups/nightly"))
    fleet.run("lab", "down")
    lab_up(fleet=fleet)
    subprocess.run(host.command("umask 077; tar -x"), input=archive, check=True)

    fleet.run("rollback", "--yes", "--to", "nightly")

    fleet.run("verify")
    fleet.run("plan")
    assert host.chat("after").endswith("under the pot / before the fire / after")


@pytest.mark.gateways("assistant")
def test_a_rollback_that_loses_its_connection_and_then_its_host_ends_in_the_old_layout(hand_built):
    host, fleet = hand_built, hand_built.fleet
    fleet.run("apply", "--yes")
    host.chat("promoted")
    with subprocess.Popen(
        [BIN / "hermes-fleet", "rollback", "--yes"], cwd=fleet.directory
    ) as controller:
        host.sh(
            "until test -e .hermes/profiles/assistant/SOUL.md; do :; done; kill -STOP $(lslocks -rn -o PID,PATH | grep fleet/lock | cut -d' ' -f1)"
        )
        controller.kill()
    assert "is changing this host" in fleet.report("plan", status=1)["errors"][0]
    boot = host.sh("stat -c %Z /run/systemd/system")
    host.sh("pkill -KILL -u agent -f '^python3 -I -S'; systemctl reboot", "root", check=False)
    eventually(lambda: host.sh("stat -c %Z /run/systemd/system", check=False) not in ("", boot))
    assert "recover the interrupted run" in fleet.run("plan", status=3).stdout
    fleet.run("rollback", "--yes")
    assert "hermes-gateway-assistant.service" in host.running_units()
    assert host.chat("back").endswith("under the pot / promoted / back")


@pytest.mark.gateways()
def test_a_backup_on_a_full_or_read_only_disk_fails_clearly(hand_built):
    host, fleet = hand_built, hand_built.fleet
    fleet.run("backup", "--label", "first")
    backups = "/home/agent/.hermes/.hermes-fleet/backups"
    host.sh(f"mount -t tmpfs -o size=8m,mode=700,uid=agent none {backups}", "root")
    assert "MiB free; make room" in fleet.report("backup", status=1)["errors"][0]
    host.sh(f"mount -o remount,ro,size=1g {backups}", "root")
    assert "Read-only file system" in fleet.report("backup", status=1)["errors"][0]
    host.sh(f"umount {backups}; install -m 600 /dev/null ~agent/.hermes/workspace/roots", "root")
    assert "add it to `backups.exclude`" in fleet.report("backup", status=1)["errors"][0]
    assert [entry["id"] for entry in fleet.report("history")["entries"]] == ["first"]


@pytest.mark.gateways("assistant")
def test_a_run_that_starts_inside_the_gateways_unit_outlives_it(hand_built):
    host, fleet = hand_built, hand_built.fleet
    fleet.run("apply", "--yes")
    pid = host.status()["pid"]
    # Each later login of the Hermes user lands in that unit's cgroup, as the agent's commands do.
    join = f"echo $1 > /sys/fs/cgroup$(sed -n s/^0:://p /proc/{pid}/cgroup)/cgroup.procs"
    host.sh(
        "cat > /usr/local/bin/join; chmod +x /usr/local/bin/join",
        "root",
        stdin=f"#!/bin/sh\n{join}\n",
    )
    host.sh("sed -i '1i test -e ~/joins && sudo join $$' .bashrc; touch joins")
    assert UNIT in host.sh("cat /proc/self/cgroup")

    subprocess.run([BIN / "hermes-fleet", "rollback", "--yes"], cwd=fleet.directory, check=False)

    host.sh("rm ~agent/joins", "root")
    receipts = 'cat ~agent/.hermes/.hermes-fleet/transactions/*/receipt.json | grep -c \'"status": "changed"\''
    eventually(lambda: host.sh(receipts, "root") == "2")
    assert "the shed key" in host.chat("back")
