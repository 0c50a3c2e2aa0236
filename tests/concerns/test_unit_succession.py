"""What a replaced unit provided, and what depends on it. `tests/containers` has the real systemd."""

import json
import re

import pytest
from support.fleets import write
from support.hosts import describe

PROMOTE = "default_profile: assistant\nprofiles: {assistant: {bots: [telegram]}, coder: {}}\n"
DROP_IN = "hermes-gateway.service.d/zz-hermes-fleet.conf"
CODER_UNIT = "hermes-gateway-coder.service"


def write_override(host, unit, text):
    return write(host.units / f"{unit}.d/override.conf", text)


@pytest.mark.parametrize("unit", ["hermes-gateway.service", "hermes-gateway-assistant.service"])
def test_a_wrapper_is_refused_until_it_is_declared(hand_built, unit):
    host = hand_built
    command = f"/usr/bin/with-secrets --token hunter2 {host.command} gateway run"
    write_override(host, unit, f"[Service]\nExecStart=\nExecStart={command}\n")
    write(host.coder / "cron/jobs.json", {"jobs": [{"id": "j", "enabled": True}]})
    refusal = host.refusal(PROMOTE)
    assert "`gateway.wrapper: [/usr/bin/with-secrets, ARGUMENTS]`" in refusal
    assert f"{unit}.d/override.conf" in refusal and "hunter2" not in refusal
    assert host.plan(PROMOTE + "gateway: {wrapper: []}")["status"] == "drifted"

    host.converge(PROMOTE + "gateway: {wrapper: [~/with-secrets, 'a $b %c', 7]}")
    prefix = f'ExecStart="{host.home}/with-secrets" "a $$b %%c" "7" "{host.command}" --profile'
    assert f"{prefix}=default gateway run" in (host.units / DROP_IN).read_text()
    assert f"{prefix} coder cron tick" in (host.units / "hermes-cron-coder.service").read_text()


def test_a_command_that_sets_more_up_than_hermes_counts_as_a_wrapper(hand_built):
    run = "hermes -p coder gateway run"
    write(hand_built.home / "secret-bot", f"#!/bin/sh\n. ~/secrets\nexec {run}\n")
    write(hand_built.home / "plain-bot", f"#!/bin/sh\nset -e\n. /x/bin/activate\nexec {run}\n")
    for command, is_refused in {
        "%h/secret-bot": True,
        "/bin/bash %h/secret-bot": True,
        f"/bin/bash -lc '{run}'": True,
        f"/bin/sh -c 'KEY=$(pass bot) {run}'": True,
        f"/usr/bin/env HTTPS_PROXY=x {run}": True,
        f"/usr/bin/python3 /x/vault.py {run}": True,
        "%h/plain-bot": False,
        f"/usr/bin/env PATH=/x {run}": False,
    }.items():
        write_override(hand_built, CODER_UNIT, f"[Service]\nExecStart=\nExecStart={command}\n")
        output = describe(hand_built.plan(PROMOTE))
        assert ("does more than run Hermes" in output) == is_refused, command
        assert is_refused or f"delete {CODER_UNIT}" in output


HARDENING = """\ufeff[Unit]\r
After=network-online.target\r
Requires=vpn.service\r
[Service]\r
# MemoryHigh=1G\r
ProtectSystem=strict\r
NoNewPrivileges = yes\r
MemoryMax=2G\r
CPUQuota=50%\r
CPUQuota=\r
ReadWritePaths=%h/a\r
ReadWritePaths=%h/b\r
ExecStartPre=/bin/login-to hunter2\r
"""


def test_the_directives_of_a_retired_unit_are_refused_with_the_lines_to_declare(hand_built):
    host = hand_built
    write_override(host, CODER_UNIT, HARDENING.encode())
    write(host.coder / "cron/jobs.json", {"jobs": [{"id": "j", "enabled": True}]})
    refusal = host.refusal(PROMOTE)
    directives = json.loads(re.search("`gateway.directives: (.*?)`", refusal)[1])
    assert directives == {
        "Unit": {"Requires": "vpn.service"},
        "Service": {
            "ProtectSystem": "strict",
            "NoNewPrivileges": "yes",
            "MemoryMax": "2G",
            "ReadWritePaths": ["%h/a", "%h/b"],
            "ExecStartPre": "...",
        },
    }

    # A directive may also be on the host already, or be dropped.
    write_override(host, "hermes-gateway.service", "[Service]\nMemoryMax=2G\n")
    del directives["Service"]["MemoryMax"]
    directives["Service"] |= {"ExecStartPre": "/bin/true", "ProtectSystem": [], "Nice": 5}
    host.converge(PROMOTE + f"gateway: {{directives: {json.dumps(directives)}}}")
    shared = "Nice=5\nNoNewPrivileges=yes\nReadWritePaths=%h/a\nReadWritePaths=%h/b\n"
    drop_in = (host.units / DROP_IN).read_text()
    assert "[Unit]\nRequires=vpn.service\n[Service]" in drop_in
    assert drop_in.endswith("ExecStartPre=/bin/true\n" + shared)
    job_service = (host.units / "hermes-cron-coder.service").read_text()
    assert job_service.endswith(shared) and "ExecStartPre" not in job_service


def test_a_profile_that_leaves_the_multiplexer_keeps_what_its_unit_provided(empty):
    write(empty.coder / ".env", "MATTERMOST_TOKEN=own\n")
    empty.converge("profiles: {}")
    write_override(empty, "hermes-gateway.service", "[Service]\nMemoryMax=2G\nEnvironment=PATH=/x")
    refusal = empty.refusal("profiles: {}\ngateway: {mode: standalone}")
    assert f"successor {CODER_UNIT} would lack" in refusal
    assert '"MemoryMax": "2G"' in refusal and "sets PATH, which" in refusal


def test_a_run_without_a_declared_gateway_keeps_the_declared_unit_settings(empty):
    write(empty.coder / ".env", "MATTERMOST_TOKEN=own\n")
    gateway = {
        "mode": "standalone",
        "environment": {"ODD": 'a "b" $c %h\\\n'},
        "wrapper": ["/bin/with-secrets", "$x y"],
        "directives": {"Service": {"MemoryMax": "2G"}},
    }
    empty.converge(json.dumps({"profiles": {"coder": {}}, "gateway": gateway}))
    declaration = {"default_profile": "coder", "profiles": {"coder": {}}, "gateway": gateway}
    empty.converge(json.dumps(declaration), only="promotion")
    drop_in = (empty.units / DROP_IN).read_text()
    assert "MemoryMax=2G" in drop_in and "with-secrets" in drop_in
    assert empty.plan(only="gateway")["status"] == "converged"


def test_a_unit_that_depends_on_a_retired_one_is_refused(hand_built):
    host = hand_built
    write(host.units / "unrelated.service", f"[Unit]\nAfter=x-{CODER_UNIT}\n#Requires={CODER_UNIT}")
    for name, text in {
        "bridge.service": f"[Unit]\nBindsTo=a.service {CODER_UNIT}",
        "proxy.service.d/order.conf": f"[Unit]\nAfter={CODER_UNIT}",
        "nightly.timer": f"[Timer]\nUnit={CODER_UNIT}",
        "watch.service": "[Service]\nExecStart=systemctl --user restart hermes-gateway-coder",
        "hermes-gateway-coder.path": "[Path]\nPathExists=/x",
        f"{CODER_UNIT}.wants/tunnel.service": "",
    }.items():
        file = write(host.units / name, text)
        [error] = host.plan(PROMOTE)["errors"]
        assert f"through ~/.config/systemd/user/{name}; remove that dependency, or" in error
        write(file, text.replace("hermes-gateway-coder", "hermes-gateway"))
        if "hermes-gateway-coder" in name:
            file.unlink()
    host.converge(PROMOTE)


@pytest.mark.parametrize("mode", ["multiplex", "standalone"])
def test_a_second_home_of_one_user_is_refused_as_such(empty, mode):
    write(empty.coder / ".env", "MATTERMOST_TOKEN=own\n")
    empty.converge(f"profiles: {{}}\ngateway: {{mode: {mode}}}")
    empty.overrides["home"] = "~/.hermes-b"
    [error] = empty.plan("profiles: {}")["errors"]
    assert f"but that of {empty.root}. " in error and "One Unix user has one managed home" in error
    assert "move it away" not in error


def test_a_key_in_the_unit_is_not_lost_when_a_single_profile_is_multiplexed(empty):
    unit = f"[Service]\nExecStart={empty.command} gateway run\nEnvironment=OPENROUTER_API_KEY=x\n"
    write(empty.units / "hermes-gateway.service", unit)
    assert "sets OPENROUTER_API_KEY, but" in empty.refusal("profiles: {}")


def test_invalid_unit_settings_are_reported_together(empty):
    empty.fleet.declare("""
        gateway:
          wrapper: ["with-secrets --flag"]
          directives:
            Install: {WantedBy: x}
            Service: {ExecStart: x, Nice: "1\\nUser=root", ExecStop: "...", A-B: 1, TasksMax: !env N}
    """)
    output = " ".join(empty.fleet.run("check", status=2).output.split())
    for expected in (
        "give each argument as an item",
        "Install",
        "declare `gateway.wrapper` instead",
        "must be one line",
        "has the placeholder",
        "is not the name of a systemd directive",
        "and no secret",
    ):
        assert expected in output
