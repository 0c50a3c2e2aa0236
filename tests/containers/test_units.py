import json

from support.containers import UNIT

SIMPLE = "profiles: {coder: {}}\n"
SYSTEM_UNIT = """
[Service]
User=agent
ExecStart=/opt/hermes/bin/hermes -p coder gateway run
[Install]
WantedBy=multi-user.target
"""


def steps(report):
    return [
        " ".join([step["action"], step["subject"], *step["details"]]) for step in report["steps"]
    ]


def add_system_gateway(host):
    host.sh("hermes profile create coder --no-skills")
    host.sh("echo 'gateway: {standalone: true}' > .hermes/profiles/coder/config.yaml")
    host.sh(
        "cat > /etc/systemd/system/bot.service; systemctl enable --now bot",
        "root",
        stdin=SYSTEM_UNIT,
    )
    host.await_gateway(home=".hermes/profiles/coder")


def test_a_converged_host_costs_one_command_and_a_changed_one_two(empty):
    host, fleet = empty, empty.fleet
    assert host.commands_during(lambda: fleet.run("apply", "--yes")) == 3
    assert host.commands_during(lambda: fleet.run("apply", "--yes")) == 1
    assert host.commands_during(lambda: fleet.pyinfra("deploy.py", stdin="\n")) == 1
    for run in (lambda: fleet.run("apply", "--yes"), lambda: fleet.pyinfra("deploy.py", "-y")):
        host.sh("rm .local/bin/juniper")
        assert host.commands_during(run) == 2


def test_an_unhealthy_gateway_is_drift_whatever_systemd_says(empty):
    host, fleet = empty, empty.fleet
    fleet.declare(SIMPLE + "gateway: {environment: {ODD: 'a \"b\" $c %h\\'}}")
    fleet.run("apply", "--yes")
    assert 'ODD=a "b" $c %h\\\0' in host.sh(f"cat /proc/{host.status()['pid']}/environ") + "\0"

    # Later generations take up a new profile by themselves.
    if not host.is_later_hermes:
        host.sh("hermes profile create trial --no-skills")
        assert steps(fleet.report("plan", status=3)) == [
            f"restart {UNIT} it does not serve trial serves default, coder, trial"
        ]
        fleet.run("apply", "--yes")

    host.sh(f"systemctl --user stop {UNIT}; loginctl disable-linger")
    assert host.status()["gateway_state"] == "running" or host.is_later_hermes
    assert len(fleet.report("verify", status=1)["errors"]) == 2
    assert fleet.report("apply", "--yes")["gateway"] == "start"
    fleet.run("verify")

    host.sh(
        f"cd .config/systemd/user/{UNIT}.d; printf '[Service]\\nExecStart=\\nExecStart=/bin/sleep 999\\n' > zzz.conf"
    )
    host.sh("systemctl --user daemon-reload")
    assert "another drop-in" in fleet.report("plan", status=1)["errors"][0]
    host.sh(f"rm .config/systemd/user/{UNIT}.d/zzz.conf")
    fleet.run("apply", "--yes")

    fleet.declare(SIMPLE + "gateway: {state: stopped}")
    fleet.run("verify", status=1)
    assert fleet.report("apply", "--yes")["gateway"] == "stop"
    assert host.running_units() == []
    fleet.run("plan")
    fleet.run("verify")


def test_through_sudo_a_system_unit_is_retired_and_linger_set_without_polkit(empty):
    host, fleet = empty, empty.fleet
    add_system_gateway(host)
    host.sh("rm /etc/sudoers.d/agent /usr/bin/pkcheck; systemctl mask --now polkit", "root")
    fleet.declare(SIMPLE)

    [error] = fleet.report("apply", "--yes", status=1)["errors"]
    assert "systemctl disable --now bot.service; loginctl enable-linger agent" in error
    assert host.sh("systemctl is-active bot") == "active"

    host.sh(
        "echo deploy:sesame | chpasswd; echo 'deploy ALL=(ALL) ALL' > /etc/sudoers.d/deploy", "root"
    )
    host.log_in_as("deploy", _sudo_password="sesame")
    assert "delete system unit bot.service the gateway of coder" in steps(
        fleet.report("apply", "--yes")
    )
    assert (
        host.sh("systemctl is-active bot; systemctl is-enabled bot", check=False)
        == "inactive\ndisabled"
    )
    assert host.sh("find ~agent ! -user agent", "root") == ""
    fleet.run("plan")
    fleet.run("verify")


def test_as_root_a_failure_brings_the_system_unit_back(empty):
    host, fleet = empty, empty.fleet
    add_system_gateway(host)
    host.sh("rm /usr/bin/sudo", "root")
    host.log_in_as("root")
    fleet.declare(SIMPLE + "gateway: {environment: {PYTHONHOME: /nowhere}}")
    assert fleet.report("apply", "--yes", status=1)["status"] == "rolled_back"
    assert (
        host.sh("systemctl is-active bot; systemctl is-enabled bot; ls /var/lib/systemd/linger")
        == "active\nenabled"
    )

    fleet.declare(SIMPLE)
    fleet.run("apply", "--yes")
    fleet.run("verify")
    assert host.sh("find ~agent ! -user agent", "root") == ""


def test_what_cannot_be_read_or_stopped_is_refused_before_anything_stops(empty):
    host, fleet = empty, empty.fleet
    fleet.declare(SIMPLE)
    fleet.run("apply", "--yes")
    pid = host.status()["pid"]
    fleet.declare("profiles: {coder: {config: {a: 1}, env: {A: b}}}")

    def refusal():
        report = fleet.report("apply", "--yes", status=1)
        assert report["status"] == "refused"
        return report["errors"][0]

    host.sh(
        "echo 'b: 2' > .hermes/profiles/coder/config.yaml; chmod 0 .hermes/profiles/coder/config.yaml"
    )
    assert "profiles/coder/config.yaml: Permission denied" in refusal()
    host.sh("chmod 600 .hermes/profiles/coder/config.yaml; chmod 500 .hermes/profiles/coder")
    assert "agent cannot write to ~/.hermes/profiles/coder" in refusal()
    host.sh("chmod 700 .hermes/profiles/coder")
    host.sh("mv /usr/bin/python3.11 /usr/bin/python3.away", "root")
    assert "python3 is not installed" in refusal()
    host.sh("mv /usr/bin/python3.away /usr/bin/python3.11", "root")
    assert host.status()["pid"] == pid

    before = host.status()
    host.sh(
        f"systemctl --user stop {UNIT}; setsid -f hermes gateway run >/dev/null 2>&1 </dev/null"
    )
    assert f"process {host.await_gateway(before)['pid']} (hermes) is a gateway" in refusal()


def test_operations_work_alone_beside_stock_ones_without_a_fleet(hand_built):
    host, fleet = hand_built, hand_built.fleet
    fleet.deploy("""
        from pyinfra.operations import files

        hermes.credentials({"assistant": ["telegram"]})
        promoted = hermes.promotion("assistant")
        files.file("promoted", _if=promoted.did_change)
    """)
    ssh_config = f"ssh_config_file={host.lab / 'ssh_config'}"
    run = fleet.execute("pyinfra", "@ssh/lab1", "deploy.py", "--data", ssh_config, "-y", "--json")
    assert json.loads(run.stdout)["results"]["totals"]["success"] == 3
    assert host.running_units() == ["hermes-gateway-coder.service", UNIT]
    assert "the shed key" in host.chat("hello")
    assert host.sh("ls promoted") == "promoted"
    fleet.run("plan")


def test_long_work_is_named_and_more_profiles_cost_verify_no_more_commands(empty):
    host, fleet = empty, empty.fleet
    drop_in = f".config/systemd/user/{UNIT}.d"
    slow = "[Service]\nExecStartPre=/bin/sleep 3\n"
    host.sh(f"mkdir -p {drop_in}; cat > {drop_in}/slow.conf", stdin=slow)
    counts = []
    for names in ("ab", "abcdefgh"):
        fleet.declare(json.dumps({"profiles": {name: {"soul": "SOUL.md.j2"} for name in names}}))
        assert "lab1: starting gateways...\n" in fleet.run("apply", "--yes").stderr
        counts.append(host.commands_during(lambda: fleet.run("verify")))
    assert counts[1] == counts[0]
