"""What has left other people without a gateway, or with one that only looked well."""

import json
import subprocess

import pytest
from support.containers import UNIT, eventually

ODD = "a \"b\" 'c' $d ${e} %h %z \\n \\\n\t\f\u2028[f] é\\"


def environment(host):
    listed = host.sh(f"cat /proc/{host.status()['pid']}/environ")
    return dict(entry.partition("=")[::2] for entry in listed.split("\0"))


def test_a_half_made_multiplexer_is_finished_and_outlasts_hermes_own_unit(empty):
    host, fleet, command = empty, empty.fleet, '/home/agent/it\'s "my" $bin ${x} 100%/hermes'
    host.sh("hermes profile create ledger --no-skills; hermes profile use ledger")
    host.sh("echo 'gateway: {multiplex_profiles: true}' > .hermes/config.yaml")
    host.sh('read -r path; mkdir "${path%/*}"; ln -s /opt/hermes/bin/hermes "$path"', stdin=command)
    host.log_in_as("agent", hermes={"command": command})
    variables = {"HTTPS_PROXY": "http://127.0.0.1:9", "ODD": ODD}
    declared = {"profiles": {"ledger": {}}, "active_profile": "ledger"}
    fleet.declare(json.dumps({**declared, "gateway": {"environment": variables}}))

    assert fleet.report("plan", status=3)["gateway"] == "start"
    fleet.run("apply", "--yes")

    assert "-m hermes_cli.main gateway run" in host.sh(f"cat .config/systemd/user/{UNIT}")
    before = host.status()
    host.sh(f"systemctl --user restart {UNIT}")
    restarted = host.await_gateway(before)
    assert set(restarted["served_profiles"]) == {"default", "ledger"}
    assert environment(host).items() >= {**variables, "HERMES_HOME": "/home/agent/.hermes"}.items()
    assert str(restarted["pid"]) in host.sh("hermes -p default gateway status")
    assert fleet.report("apply", "--yes")["status"] == "converged"
    assert host.status()["pid"] == restarted["pid"]
    fleet.run("verify")

    # As a gateway says that has passed over a profile.
    passed_over = json.dumps({**host.status(), "served_profiles": ["default"]})
    host.sh("cat > .hermes/gateway_state.json", stdin=passed_over)
    assert "it does not serve ledger" in fleet.run("verify", status=1).stdout
    assert "it does not serve ledger" in fleet.run("plan", status=3).stdout


@pytest.mark.gateways()
def test_a_stop_timeout_does_not_cut_hermes_own_drain_short(hand_built):
    host, fleet, unit = hand_built, hand_built.fleet, "hermes-gateway-assistant.service"
    home = ".hermes/profiles/assistant"
    before = host.status(home)
    host.sh(f"""echo 'agent: {{restart_drain_timeout: 120}}' >> {home}/config.yaml
        cd .config/systemd/user; mkdir {unit}.d
        systemctl --user restart {unit}
        printf '[Service]\\nTimeoutStopSec=2\\n' > {unit}.d/override.conf; systemctl --user daemon-reload""")
    host.await_gateway(before, home)
    fleet.declare(
        "default_profile: assistant\nprofiles: {assistant: {bots: [telegram]}}\ngateway: {drain_timeout: 0}"
    )

    with subprocess.Popen(host.command("lab-chat 'wait 15'"), stdout=subprocess.DEVNULL) as turn:
        eventually(lambda: host.status(home)["active_agents"])
        fleet.run("apply", "--yes")
        turn.terminate()

    assert "timed out" not in host.sh(f"journalctl _COMM=systemd USER_UNIT={unit}", "root")
    # If Hermes disconnects just before it sends the reply, the next gateway delivers it.
    eventually(
        lambda: 'was shown: the shed key is under the pot / wait 15"' in json.dumps(host.sent())
    )
    assert host.sh("find /run/user/$UID/systemd -name '*.conf'", check=False) == ""
