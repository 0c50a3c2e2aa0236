import subprocess

import pytest
from support.containers import UNIT, eventually
from support.fleets import BIN, TOKEN

OLD_UNITS = ["hermes-gateway-assistant.service", "hermes-gateway-coder.service", UNIT]
DECLARATION = """
    default_profile: assistant
    profiles:
      assistant: {bots: [telegram], %s}
      coder: {}
"""


def test_a_chat_begun_before_apply_carries_on(hand_built):
    host, fleet = hand_built, hand_built.fleet
    assert host.running_units() == OLD_UNITS
    assert "my cat is Miso" in host.chat("my cat is Miso")
    assert "profiles/assistant" in host.prompts()[0]["messages"][0]["content"]

    plan = fleet.run("plan", status=3).stdout
    assert "The gateway will restart" in plan
    assert "drops the Telegram messages" not in plan
    report = fleet.report("apply", "--yes")

    assert report["history"]["assistant"]["messages"]["count"] == 4
    assert host.running_units() == [UNIT]
    seen = len(host.prompts())
    assert host.chat("who is my cat") == (
        "assistant-model was shown: the shed key is under the pot / my cat is Miso / who is my cat"
    )
    system_prompt = host.prompts()[seen]["messages"][0]["content"]
    assert "the assistant on lab1" in system_prompt and "profiles/assistant" not in system_prompt
    assert host.chat("fix the build", chat=-10020001) == "coder-model was shown: fix the build"
    assert host.sh("lab-chat --chat 7 --user 7 --timeout 3 let-me-in", check=False) == ""
    assert "assistant-model running" in " ".join(host.sh(".local/bin/june profile list").split())
    assert len(fleet.report("verify")["checks"]) == 25

    # Hermes rewrites its unit at every start, and that unit follows the selector.
    host.sh(f"echo '# by hand' >> .config/systemd/user/{UNIT}; hermes profile use coder")
    before = host.status()
    host.sh(f"systemctl --user daemon-reload; systemctl --user restart {UNIT}")
    restarted = host.await_gateway(other_than=before)
    host.sh("hermes profile use default")
    assert "by hand" not in host.sh(f"cat .config/systemd/user/{UNIT}")
    fleet.run("plan")
    assert fleet.report("apply", "--yes")["status"] == "converged"
    assert host.status()["pid"] == restarted["pid"]

    host.sh("systemctl reboot", "root", check=False)
    host.await_gateway(other_than=restarted)
    assert "my cat is Miso" in host.chat("after the reboot")
    fleet.run("plan")


@pytest.mark.gateways()
def test_only_a_change_that_needs_it_restarts_and_a_running_turn_finishes(hand_built):
    host, fleet = hand_built, hand_built.fleet
    fleet.declare(DECLARATION % "")
    fleet.pyinfra("deploy.py", "-y")
    host.chat("first")
    pid = host.status()["pid"]

    fleet.declare(DECLARATION % "aliases: [juniper], config: {model: {default: newer-model}}")
    assert fleet.report("apply", "--yes")["gateway"] == "none"
    assert host.chat("second").startswith("newer-model")
    assert host.status()["pid"] == pid

    fleet.declare(DECLARATION % "env: {A: b}")
    with subprocess.Popen(
        host.command("lab-chat 'wait 8'"), stdout=subprocess.PIPE, text=True
    ) as slow:
        eventually(lambda: host.status()["active_agents"])
        assert fleet.report("apply", "--yes")["gateway"] == "restart"
        assert slow.stdout.read().endswith("wait 8\n")
    assert host.status()["pid"] != pid

    fleet.declare(DECLARATION % "env: {A: c}" + "    gateway: {drain_timeout: 1}")
    with subprocess.Popen(host.command("lab-chat --timeout 600 'wait 600'")) as endless:
        eventually(lambda: host.status()["active_agents"])
        assert fleet.report("apply", "--yes")["status"] == "changed"
        assert endless.poll() is None
        endless.terminate()


@pytest.mark.gateways()
def test_a_message_sent_during_a_restart_is_answered(hand_built):
    host, fleet = hand_built, hand_built.fleet
    fleet.declare(DECLARATION % "" + "    gateway: {state: stopped}")
    fleet.run("apply", "--yes")
    fleet.declare(DECLARATION % "")
    with subprocess.Popen(
        host.command("lab-chat --timeout 30 meanwhile"), stdout=subprocess.PIPE
    ) as waiting:
        eventually(lambda: host.sh("ss -Htn state established dport = 8099"))
        fleet.run("apply", "--yes")
        assert b"meanwhile" in waiting.stdout.read()


def test_a_gateway_that_does_not_come_up_undoes_the_migration(hand_built):
    host, fleet = hand_built, hand_built.fleet
    host.chat("before")
    places = (
        ".hermes/profiles/*/{.env,config.yaml,SOUL.md} .hermes/active_profile .local/bin .config"
    )
    files = f"find {places} ! -type d | sort | xargs sha256sum"
    # The stand-in rejects this token.
    host.sh("sed -i /BOT_TOKEN/d .hermes/profiles/coder/.env")
    before = host.sh(files)
    fleet.declare(
        DECLARATION % "env: {TELEGRAM_BOT_TOKEN: '999999:revoked'}"
        + "    gateway: {start_timeout: 15}"
    )

    report = fleet.report("apply", "--yes", status=1)

    assert report["status"] == "rolled_back" and f"{UNIT} is not healthy" in report["errors"][0]
    assert host.sh(files) == before
    # On later generations, coder's gateway had exited over the token that it shared.
    expected = [unit for unit in OLD_UNITS if not (host.is_later_hermes and "coder" in unit)]
    assert host.running_units() == expected
    assert host.chat("after").endswith("the shed key is under the pot / before / after")


def test_a_reboot_in_mid_promotion_starts_no_gateway_and_the_next_apply_recovers(hand_built):
    host, fleet = hand_built, hand_built.fleet
    # The transaction takes a while to rewrite these rows, which it does after the moves.
    rows = """CREATE TABLE tasks (assignee);
        WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 100000)
        INSERT INTO tasks SELECT 'assistant' FROM numbers"""
    database = ".hermes/profiles/assistant/projects.db"
    host.sh(
        "python3", stdin=f"import sqlite3; sqlite3.connect({database!r}).executescript({rows!r})"
    )
    with subprocess.Popen(
        [BIN / "hermes-fleet", "apply", "--yes"], cwd=fleet.directory
    ) as controller:
        host.sh("""until test -L .hermes/.hermes-fleet/unfinished; do sleep .02; done
            pid=$(lslocks -rn -o PID,PATH | grep fleet/lock | cut -d' ' -f1)
            until test -e .hermes/projects.db; do sleep .005; done; kill -9 $pid""")
    assert controller.returncode == 1
    before = host.status(".hermes/profiles/coder")
    host.sh("systemctl reboot", "root", check=False)
    host.await_gateway(before, ".hermes/profiles/coder")

    assert host.running_units() == ["hermes-gateway-coder.service"]
    assert "recover the interrupted run" in fleet.run("plan", status=3).stdout
    fleet.run("apply", "--yes")
    assert "the shed key" in host.chat("recovered")


@pytest.mark.gateways("assistant")
def test_a_bot_that_we_cannot_see_must_connect_again_too(hand_built):
    host, fleet = hand_built, hand_built.fleet
    before = host.status(".hermes/profiles/assistant")
    # Only this profile's Python has the token now, and nothing that we read tells of it.
    is_assistant = "os.environ.get('HERMES_HOME', '').endswith('assistant')"
    inject = f"import os; {is_assistant} and os.environ.update(TELEGRAM_BOT_TOKEN={TOKEN!r})"
    host.sh("cd /opt/hermes/lib/*/site-packages && cat > token.pth", "root", inject)
    host.sh("sed -i /BOT_TOKEN/d .hermes/profiles/*/.env")
    host.sh("systemctl --user restart hermes-gateway-assistant")
    host.await_gateway(before, ".hermes/profiles/assistant")
    fleet.declare(DECLARATION % "" + "    gateway: {start_timeout: 15}")
    report = fleet.report("apply", "--yes", status=1)
    assert report["status"] == "rolled_back" and "telegram is not connected" in report["errors"][0]
    assert "the shed key" in host.chat("still here")


@pytest.mark.gateways()
def test_a_full_disk_undoes_the_migration(hand_built):
    host, fleet = hand_built, hand_built.fleet
    host.sh("mv .hermes full; mkdir .hermes")
    grow = "UPDATE sessions SET system_prompt = hex(randomblob(5000000))"
    host.sh(
        "python3",
        stdin=f"import sqlite3; sqlite3.connect('full/profiles/assistant/state.db').executescript({grow!r})",
    )
    host.sh("mount -t tmpfs -o size=96m,mode=700,uid=agent none ~agent/.hermes", "root")
    host.sh(f"cp -a full/. .hermes; systemctl --user start {OLD_UNITS[0]}")
    before = host.await_gateway(home=".hermes/profiles/assistant")
    fill = "fallocate -l $(($(df -m --output=avail .hermes | tail -1) - 6))m .hermes/shared/filler"
    host.sh(f"mkdir -p .hermes/shared; {fill}")
    assert "free some space" in fleet.report("apply", "--yes", status=1)["errors"][0]
    # Now it fills up only once the transaction has begun.
    wait = "until [ -L .hermes/.hermes-fleet/unfinished ]; do sleep 0.02; done"
    host.sh(f"rm .hermes/shared/filler; ({wait}; {fill}) >/dev/null 2>&1 &")

    report = fleet.report("apply", "--yes", status=1)

    assert report["status"] == "rolled_back" and "disk is full" in report["errors"][0]
    assert (
        host.await_gateway(before, ".hermes/profiles/assistant")["platforms"]["telegram"]["state"]
        == "connected"
    )


@pytest.mark.gateways("assistant")
def test_the_transaction_finishes_alone_when_the_controller_is_killed(hand_built):
    host, fleet = hand_built, hand_built.fleet
    with subprocess.Popen(
        [BIN / "hermes-fleet", "apply", "--yes"], cwd=fleet.directory
    ) as controller:
        eventually(lambda: host.sh("readlink .hermes/.hermes-fleet/unfinished", check=False))
        controller.kill()
    eventually(
        lambda: host.sh("cat .hermes/.hermes-fleet/transactions/*/receipt.json", check=False)
    )
    fleet.run("plan")
    assert "the shed key" in host.chat("still there")
