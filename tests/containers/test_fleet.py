import shlex
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.containers import UNIT, eventually
from support.fleets import REPOSITORY, edit, new_fleet

GUIDE = (REPOSITORY / "docs/fleets.md").read_text()
COUNT = 6
ROTATED = "700000001:pl4nted-rotated-token"
# Each restart then leaves a list of all the host's processes in the journal.
LIST_PROCESSES = f"""cd .config/systemd/user/{UNIT}.d
printf '[Service]\\nExecStartPre=/bin/ps axeww\\n' > list.conf; systemctl --user daemon-reload"""


def on_all(hosts, action):
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(action, hosts))


def pids(hosts):
    return on_all(hosts, lambda host: host.status()["pid"])


@pytest.mark.gateways("assistant")
def test_six_hosts_by_the_guide(lab_up, tmp_path):
    fleet = new_fleet(tmp_path / "fleet", "--empty")
    hosts = lab_up("--hand-built", count=COUNT, fleet=fleet)

    def documented(command, status=0, stdin=""):
        assert f"\nhermes-fleet {command}\n" in GUIDE
        answers = "y\n" if command.startswith("apply") else stdin
        if command.startswith("secrets"):
            return fleet.run(*shlex.split(command), stdin=answers)
        return list(fleet.reports(*shlex.split(command), status=status, stdin=answers).values())

    def statuses(reports):
        return [report["status"] for report in reports]

    # Only the first host keeps the token that `coder` was cloned with.
    mend = "sed -i /TELEGRAM/d .hermes/profiles/coder/.env; systemctl --user disable --now hermes-gateway-coder"
    on_all(hosts[1:], lambda host: host.sh(mend))
    adopted = documented("adopt")
    assert statuses(adopted) == ["changed"] * COUNT
    # On each host, the job `digest` has a script outside the declaration.
    notes = [[n for n in report["notes"] if "1 undeclared" not in n] for report in adopted]
    assert list(map(bool, notes)) == [True] + [False] * (COUNT - 1)
    planned = documented("plan", status=1)
    assert statuses(planned) == ["refused"] + ["drifted"] * (COUNT - 1)
    assert "bots: [telegram]" in planned[0]["errors"][0]

    shared = tmp_path / "fleet/group_data/adopted.yaml"
    edit(shared, "  active_profile: assistant\n", "  default_profile: assistant\n")
    edit(shared, "    assistant:\n", "    assistant:\n      bots: [telegram]\n")
    old_root = shared.read_text().partition("    default:\n")[2].partition("    assistant:\n")[0]
    edit(shared, f"    default:\n{old_root}", "")
    broken = "    environment: {PYTHONHOME: /nowhere}\n"
    edit(shared, "    mode: standalone\n", f"    mode: multiplex\n{broken}")

    def old_gateways():
        return on_all(hosts[1:], lambda host: host.status(".hermes/profiles/assistant")["pid"])

    before = old_gateways()
    rollout = "apply --canary 1 --batch 10"
    assert statuses(documented(rollout, status=1)) == ["rolled_back"] + ["skipped"] * (COUNT - 1)
    assert old_gateways() == before
    assert "shed key" in hosts[0].chat("after the broken canary")

    edit(shared, broken, "    start_timeout: 300\n")
    assert fleet.statuses("apply", "--yes", "--limit", "lab1") == ["changed"]
    assert statuses(documented(rollout)) == ["converged"] + ["changed"] * (COUNT - 1)
    assert statuses(documented("verify")) == ["converged"] * COUNT
    for answer in on_all(hosts, lambda host: host.chat("after the rollout")):
        assert answer.startswith("assistant-model was shown: the shed key is under the pot")

    hosts[1].sh(LIST_PROCESSES)
    before = pids(hosts)
    documented("secrets set lab2.assistant.telegram_bot_token", stdin=ROTATED)
    assert statuses(documented("apply")) == ["converged", "changed"] + ["converged"] * (COUNT - 2)
    rotated = pids(hosts)
    assert [number for number in range(COUNT) if rotated[number] != before[number]] == [1]
    assert "after the rollout" in hosts[1].chat("with the new token")
    assert ROTATED in hosts[1].sh("cat .hermes/.env")
    logged = hosts[1].sh("journalctl --sync; journalctl -a; grep -rs . /tmp /var/tmp; true", "root")
    assert "python3 -I -S" in logged and ROTATED not in logged

    hosts[2].sh("rm .local/bin/june; sed -i s/assistant-model/other-model/ .hermes/config.yaml")
    hosts[3].sh("rm .local/bin/june; sed -i s/lab-model-key/edited/ .hermes/.env")
    hosts[4].sh(f"systemctl --user stop {UNIT}")
    hosts[5].sh("cp -r .hermes/profiles/coder .hermes/profiles/stray")
    planned = documented("plan --report drift.html --metrics drift.prom", status=3)
    assert [number for number, report in enumerate(planned) if report["steps"]] == [2, 3, 4, 5]
    assert {step["cause"] for report in planned for step in report["steps"]} == {"host"}
    assert [
        (n, found["kind"]) for n, report in enumerate(planned) for found in report["findings"]
    ] == [
        (4, "dead_gateway"),
        (5, "undeclared_profile"),
    ]
    assert 'kind="dead_gateway"} 1.0' in (fleet.directory / "drift.prom").read_text()

    repaired = documented("apply --no-restart", status=3)
    assert [number for number, report in enumerate(repaired) if report["deferred"]] == [3, 5]
    assert [number for number, pid in enumerate(pids(hosts)) if pid != rotated[number]] == [4]
    assert hosts[2].chat("repaired").startswith("assistant-model")
    hosts[3].sh("test -x .local/bin/june")
    assert documented("apply")[3]["gateway"] == "restart"
    assert statuses(documented("plan")) == ["converged"] * COUNT


@pytest.mark.gateways("assistant", "coder")
def test_a_rotation_restarts_only_the_gateway_that_uses_the_value(hand_built):
    host, fleet = hand_built, hand_built.fleet
    homes = [".hermes/profiles/assistant", ".hermes/profiles/coder"]
    fleet.store(token="700000002:first")
    fleet.declare("""
        profiles:
          assistant: {bots: [telegram]}
          coder: {env: {TELEGRAM_BOT_TOKEN: !secret token }}
        gateway: {mode: standalone}
    """)
    fleet.run("apply", "--yes")
    before = [host.status(home)["pid"] for home in homes]
    fleet.store(token="700000003:second")
    fleet.run("apply", "--yes")
    after = [host.status(home)["pid"] for home in homes]
    assert after[0] == before[0] and after[1] != before[1]
    assert host.chat("hello", options="--bot 3").startswith("coder-model")


@pytest.mark.gateways()
def test_a_failed_bot_and_a_looping_gateway_are_findings(hand_built):
    host, fleet = hand_built, hand_built.fleet
    fleet.run("apply", "--yes")

    def findings():
        return {found["kind"] for found in fleet.report("plan", status=(0, 3))["findings"]}

    assert findings() == set()
    before = host.status()
    host.sh(f"sed -i s/=700000001:/=999999:/ .hermes/.env; systemctl --user restart {UNIT}")
    host.await_gateway(other_than=before)
    assert findings() == {"failed_bot"}

    crash = "[Service]\nEnvironment=PYTHONHOME=/nowhere\nRestartSec=0.2\n"
    host.sh(f"cat > .config/systemd/user/{UNIT}.d/crash.conf", stdin=crash)
    host.sh(f"systemctl --user daemon-reload; systemctl --user restart {UNIT}")
    eventually(lambda: int(host.sh(f"systemctl --user show -P NRestarts {UNIT}")) > 3)
    assert findings() == {"looping_gateway"}


@pytest.mark.gateways("assistant")
def test_without_restarts_a_dead_gateway_starts_and_a_model_waits_for_its_provider(hand_built):
    host, fleet = hand_built, hand_built.fleet
    declaration = """
        profiles:
          assistant: {bots: [telegram]}
          coder: {env: {TELEGRAM_BOT_TOKEN: "%s"}, config: {%s}}
        gateway: {mode: standalone, start_timeout: 20}
    """
    fleet.declare(declaration % ("999999:wrong", ""))
    report = fleet.report("apply", "--yes", status=1)
    assert report["status"] == "rolled_back" and "telegram is not connected" in report["errors"][0]
    fleet.declare(declaration % ("700000002:own", ""))
    fleet.run("apply", "--yes")

    host.sh("systemctl --user stop hermes-gateway-assistant")
    provider = "model: {provider: new}, providers: {new: {base_url: 'http://127.0.0.1:8099/v1'}}"
    fleet.declare(declaration % ("700000002:own", provider))
    report = fleet.report("apply", "--yes", "--no-restart", status=3)
    assert [step["subject"] for step in report["steps"]] == ["hermes-gateway-assistant.service"]
    assert host.chat("up again").startswith("assistant-model")
    assert host.chat("as before", options="--bot 2").startswith("coder-model")
