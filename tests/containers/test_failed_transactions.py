"""No gateway stops for a change that cannot succeed, or stays down without cause."""

import subprocess

from support.containers import UNIT, eventually
from support.fleets import BIN

ASSISTANT, CODER = "hermes-gateway-assistant.service", "hermes-gateway-coder.service"
PROMOTE = "default_profile: assistant\nprofiles: {assistant: {bots: [telegram]}, coder: {}}\n"
UNFINISHED = "readlink ~agent/.hermes/.hermes-fleet/unfinished"
# Ends the sshd process of each of the Hermes user's sessions, as a lost connection does.
DROP_CONNECTIONS = """for session in $(loginctl show-user agent --value -p Sessions); do
    kill $(pgrep -P $(loginctl show-session $session --value -p Leader)); done"""
# The new gateway fails to start, and leaves a database that the undo cannot write.
BREAK_START = "[Service]\nExecStartPre=/bin/sh -c 'chmod 444 %h/.hermes/state.db; exit 1'\n"


def apply_and_drop_ssh(host):
    """Returns once the transaction has ended, without a login of the Hermes user meanwhile."""
    command = [BIN / "hermes-fleet", "apply", "--yes"]
    count_receipts = "ls ~agent/.hermes/.hermes-fleet/transactions/*/receipt.json | wc -l"
    receipt_count = int(host.sh(count_receipts, "root"))
    with subprocess.Popen(command, cwd=host.fleet.directory, stdout=subprocess.PIPE) as run:
        eventually(lambda: run.poll() is not None or host.sh(UNFINISHED, "root", check=False))
        assert run.poll() is None, run.stdout.read()
        host.sh(DROP_CONNECTIONS, "root", check=False)
        assert b"the outcome is unknown" in run.stdout.read()
    eventually(lambda: int(host.sh(count_receipts, "root")) > receipt_count)


def test_preconditions_a_failed_undo_and_a_dropped_connection(hand_built):
    host, fleet = hand_built, hand_built.fleet
    coder_home = ".hermes/profiles/coder"
    before = host.status(coder_home)
    host.sh(f"sed -i /TELEGRAM/d {coder_home}/.env; systemctl --user restart {CODER}")
    host.await_gateway(before, coder_home)
    fleet.declare(PROMOTE)

    pid = host.status(".hermes/profiles/assistant")["pid"]
    workspace = f"~agent/{coder_home}/workspace"
    host.sh(f"chown root {workspace}; chmod 755 {workspace}", "root")
    host.sh("chmod 444 .hermes/profiles/assistant/state.db")
    errors = "\n".join(fleet.report("apply", "--yes", status=1)["errors"])
    assert f"agent cannot write to ~/{coder_home}/workspace;" in errors
    assert "agent cannot write to ~/.hermes/profiles/assistant/state.db;" in errors
    assert host.sh(f"systemctl --user show --value -p MainPID {ASSISTANT}") == str(pid)
    host.sh(f"chown agent {workspace}", "root")
    host.sh("chmod 600 .hermes/profiles/assistant/state.db")

    drop_in = f".config/systemd/user/{UNIT}.d/break.conf"
    host.sh(f"mkdir -p $(dirname {drop_in}); cat > {drop_in}", stdin=BREAK_START)
    # The second run fails to recover the first.
    for _ in range(2):
        errors = "\n".join(fleet.report("apply", "--yes", status=1)["errors"])
        assert f"{CODER} runs again" in errors and f"{ASSISTANT} stays stopped" in errors
        assert host.running_units() == [CODER]
        assert host.sh("ls .config/systemd/user/default.target.wants") == CODER
    host.sh(f"rm {drop_in}; chmod 600 .hermes/state.db*")
    assert fleet.report("apply", "--yes")["status"] == "changed"
    assert "the shed key" in host.chat("still there")

    settings = "printf '[Login]\\nKillUserProcesses=yes\\n' >> /etc/systemd/logind.conf"
    host.sh(f"{settings}; systemctl restart systemd-logind", "root")
    fleet.declare(PROMOTE + "gateway: {environment: {A: b}}")
    apply_and_drop_ssh(host)
    assert fleet.report("plan")["status"] == "converged"

    # Retiring a system unit needs the root helper, which must outlive the session too.
    system_unit = "[Service]\nUser=agent\n"
    system_unit += "ExecStart=/opt/hermes/bin/hermes -p coder gateway run --force\n"
    system_unit += "[Install]\nWantedBy=multi-user.target\n"
    before = host.status(coder_home)
    host.sh(
        "cat > /etc/systemd/system/bot.service; systemctl enable --now bot", "root", system_unit
    )
    host.await_gateway(before, coder_home)
    apply_and_drop_ssh(host)
    assert fleet.report("plan")["status"] == "converged"
    assert host.sh("systemctl is-enabled bot", check=False) == "disabled"
