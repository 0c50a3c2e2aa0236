"""The connector, compared with `ssh` itself on a real sshd."""

import json
import os
import re
import shlex
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import pytest
from support.containers import eventually
from support.fleets import BIN, write
from support.openssh import (
    INNER_PORT,
    PASSWORD,
    RECORDING_DEPLOY,
    generate_key,
    run_on_terminal,
    start_server,
)

# Copies between a TCP port and standard input and output, after a delay.
RELAY = """
    import os, select, socket, sys, time
    time.sleep(float(sys.argv[2]))
    server = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
    targets = {0: server.fileno(), server.fileno(): 1}
    while block := os.read(source := select.select(targets, [], [])[0][0], 1 << 16):
        os.write(targets[source], block)
"""
JUMP = f"Host !jump *\n  Port {INNER_PORT}\n  ProxyJump jump\n"
TRUST_HINT = "The host key is unknown"


class Case(NamedTuple):
    # The user that both must log in as; or else a part of our error message.
    expected: str
    config: str = ""
    known_hosts: str | None = None
    has_key: bool = True


USERS = ("agent", "deploy")
# fmt: off
CASES = {
    "known": Case("agent"),
    "changed": Case("has changed", known_hosts="{address} {other}\n"),
    "changed-below-ca": Case("has changed", known_hosts="@cert-authority *.example.net {ca}\n{address} {other}\n"),
    "changed-accept-new": Case("has changed", "StrictHostKeyChecking accept-new", "{address} {other}\n"),
    "revoked": Case("revoked", known_hosts="@revoked * {key}\n{address} {key}\n"),
    "revoked-accept-new": Case("revoked", "StrictHostKeyChecking accept-new", "@revoked * {key}\n"),
    "revoked-file": Case("revoked", "RevokedHostKeys {lab}/host_key.pub"),
    "unknown": Case(TRUST_HINT, known_hosts=""),
    "unknown-strict": Case(TRUST_HINT, "StrictHostKeyChecking yes", ""),
    "unknown-batch": Case(TRUST_HINT, "BatchMode yes", ""),
    "negated-pattern": Case(TRUST_HINT, known_hosts="*,!{address},!127.0.0.1 {key}\n"),
    "no-final-newline": Case("agent", "StrictHostKeyChecking accept-new", "other.example.net {other}"),
    "hashed": Case("agent", known_hosts="{hashed}"),
    "wildcard-crlf-junk": Case("agent", known_hosts="# note\r\n\r\nnot a key\r\n[127.0.0.?]:* {key} note\r\n"),
    "second-key": Case("agent", known_hosts="{address} {other}\n{address} {key}\n"),
    "host-certificate": Case("agent", known_hosts="@cert-authority {address} {ca}\n"),
    "revoked-ca": Case("revoked", known_hosts="@cert-authority {address} {ca}\n@revoked * {ca}\n"),
    "host-key-alias": Case("agent", "HostKeyAlias alias", "alias {key}\n"),
    "second-known-hosts": Case("agent", "UserKnownHostsFile {directory}/known_hosts {lab}/known_hosts", ""),
    "known-hosts-command": Case("agent", "KnownHostsCommand /bin/cat {lab}/known_hosts", ""),
    "second-identity": Case("agent", "IdentityFile {keys}/other"),
    "wrong-identity": Case("Permission denied", "IdentityFile {keys}/other", has_key=False),
    "user-certificate": Case("agent", "IdentityFile {keys}/certified", has_key=False),
    **{f"agent-{n}": Case("agent", "IdentityAgent {agent}", has_key=False) for n in range(2)},
    "agent-slow-host": Case("agent", "IdentityAgent {agent}\nProxyCommand {relay} %p 1", has_key=False),
    "identities-only": Case("Permission denied", "IdentityAgent {agent}\nIdentitiesOnly yes", has_key=False),
    "match-exec": Case("deploy", 'Match exec "test %n = match-exec"\n  User deploy'),
    "match-exec-false": Case("agent", 'Match exec "test %n = other"\n  User deploy'),
    "match-final": Case("agent", "Match final all\n  IdentityFile {lab}/key", has_key=False),
    "include-two": Case("deploy", "Include {keys}/empty.conf {keys}/deploy.conf"),
    "include-twice": Case("deploy", "Include {keys}/deploy.conf\nInclude {keys}/deploy.c*"),
    "time-units": Case("agent", "ServerAliveInterval 1m\nConnectTimeout 2m"),
    "syntax": Case("deploy", 'hOST "syntax" other\n\tuser="deploy"  # note\nIgnoreUnknown UseKeychain\nUseKeychain yes'),
    "bad-option": Case("Bad configuration option: colour", "Colour blue"),
    "no-common-cipher": Case("no matching cipher", "Ciphers 3des-cbc"),
    "proxy-jump": Case("agent", JUMP),
    "proxy-jump-none": Case("agent", "ProxyJump none\nProxyJump jump"),
    "unknown-jump": Case(f"through jump: Host key verification failed. {TRUST_HINT}", JUMP, "{inner} {key}\n"),
    "unknown-behind-jump": Case(f"connect: Host key verification failed. {TRUST_HINT}", JUMP, "{address} {key}\n"),
    "closed-behind-jump": Case("Connection refused", "Host !jump *\n  Port 2223\n  ProxyJump jump"),
    "failing-proxy": Case("no route today", "ProxyCommand sh -c 'echo no route today >&2'"),
    "banner-after-12-s": Case("agent", "ProxyCommand {relay} %p 12"),
    "own-control-path": Case("agent", "ControlMaster auto\nControlPath {socket}\nControlPersist 1"),
}
# fmt: on


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    directory = tmp_path_factory.mktemp("keys")
    for name in ("other", "ca", "certified"):
        generate_key(directory / name)
    sign = ["ssh-keygen", "-q", "-s", directory / "ca", "-I", "test"]
    subprocess.run([*sign, "-n", "agent", directory / "certified.pub"], check=True)
    write(directory / "empty.conf", "")
    write(directory / "deploy.conf", "User deploy\n")
    write(directory / "relay.py", RELAY)
    return directory


@pytest.fixture(scope="module")
def shared_server(containers_work, tmp_path_factory, keys):
    with start_server(tmp_path_factory.mktemp("openssh")) as server:
        public_key = write(keys / "host.pub", server.host_key)
        sign = ["ssh-keygen", "-q", "-s", keys / "ca", "-I", "test", "-h", "-n", "127.0.0.1"]
        subprocess.run([*sign, public_key], check=True)
        for name in ("host-cert.pub", "ca.pub"):
            server.sh(f"cat > /etc/lab/{name}", "root", stdin=(keys / name).read_text())
        server.configure_sshd("""
            HostCertificate /etc/lab/host-cert.pub
            TrustedUserCAKeys /etc/lab/ca.pub
            MaxStartups 200
            Match User deploy
              PasswordAuthentication yes
        """)
        yield server


@pytest.fixture
def server(shared_server):
    shared_server.fleet.deploy(RECORDING_DEPLOY)
    return shared_server


@pytest.fixture
def agent_socket(server, tmp_path_factory):
    path = tmp_path_factory.mktemp("agent") / "socket"
    with subprocess.Popen(["ssh-agent", "-D", "-a", path], stdout=subprocess.DEVNULL) as agent:
        try:
            eventually(path.exists)
            environment = {"SSH_AUTH_SOCK": str(path)}
            subprocess.run(["ssh-add", "-q", server.lab / "key"], env=environment, check=True)
            yield str(path)
        finally:
            agent.terminate()


def run_ssh(server, entry, name):
    """Returns the user that `ssh` logs in as without a terminal, or None."""
    result = subprocess.run(
        ["ssh", "-F", entry["ssh_config_file"], name, "id -un"],
        env=server.fleet.environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        start_new_session=True,
        text=True,
    )
    return result.stdout.strip() or None


def test_every_config_and_known_hosts_form_has_the_result_that_it_has_with_ssh(
    server, keys, agent_socket, tmp_path, tmp_path_factory
):
    hashed = write(tmp_path / "hashed", f"{server.address} {server.host_key}\n")
    subprocess.run(["ssh-keygen", "-q", "-H", "-f", hashed], check=True, capture_output=True)
    values = {
        **{name: (keys / f"{name}.pub").read_text().strip() for name in ("other", "ca")},
        **{"address": server.address, "inner": server.inner_address, "key": server.host_key},
        **{"lab": server.lab, "keys": keys, "agent": agent_socket, "hashed": hashed.read_text()},
        "relay": f"{sys.executable} -IS {keys}/relay.py",
    }
    entries = {"ssh": {}, "fleet": {}}
    for client in entries:
        values["socket"] = f"/tmp/hermes-fleet-test-{os.getpid()}-{client}"
        for name, case in CASES.items():
            directory = values["directory"] = tmp_path / client / name
            config = case.config.format(**values)
            known_hosts = case.known_hosts and case.known_hosts.format(**values)
            entries[client][name] = server.write_config(
                directory, config, known_hosts, case.has_key
            )
    server.set_hosts(**entries["fleet"])

    with ThreadPoolExecutor(4) as pool:
        errors = pool.submit(server.get_errors)
        users = pool.map(lambda name: run_ssh(server, entries["ssh"][name], name), reversed(CASES))
        ssh_users, errors = dict(zip(reversed(CASES), users, strict=True)), errors.result()

    expected = {name: c.expected if c.expected in USERS else None for name, c in CASES.items()}
    assert ssh_users == expected
    logins = server.get_logins()
    assert {name: logins.get(name, [None])[0] for name in CASES} == ssh_users, errors
    unexplained = {
        n: errors[n] for n in CASES if not expected[n] and CASES[n].expected not in errors[n]
    }
    assert unexplained == {}
    for name in CASES:
        ours, theirs = (tmp_path / client / name / "known_hosts" for client in ("fleet", "ssh"))
        assert ours.read_bytes() == theirs.read_bytes(), name


def test_the_command_in_the_error_trusts_an_unknown_host_or_jump_host(server, tmp_path):
    strict = "BatchMode yes\nStrictHostKeyChecking yes\n"
    server.set_hosts(
        direct=server.write_config(tmp_path / "a b", strict, ""),
        inner=server.write_config(
            tmp_path / "c", strict + JUMP, f"{server.inner_address} {server.host_key}\n"
        ),
    )
    confirm = write(tmp_path / "confirm", "#!/bin/sh\necho yes\n", 0o700)
    environment = {
        **server.fleet.environment,
        "SSH_ASKPASS": confirm,
        "SSH_ASKPASS_REQUIRE": "force",
    }
    for error in server.get_errors().values():
        subprocess.run(shlex.split(error.partition("run: ")[2]), env=environment, check=True)
    assert server.get_errors() == {"direct": "", "inner": ""}


def test_on_a_terminal_unknown_keys_are_asked_about_in_turn_and_outside_the_timeout(
    server, tmp_path
):
    names = ("first", "second")
    server.set_hosts(
        **{n: server.write_config(tmp_path / n, f"HostKeyAlias {n}", "") for n in names}
    )
    with run_on_terminal(server.fleet, "plan", "--json", "--timeout", "6") as terminal:
        terminal.wait_for("[fingerprint])?")
        time.sleep(6.5)
        terminal.type_line("yes")
        terminal.wait_for("[fingerprint])?", 2)
        terminal.type_line("no")
        reports = json.loads(terminal.process.communicate(timeout=60)[0])["hosts"]
    trusted, declined = re.findall(r"authenticity of host '(\w+)", terminal.screen)
    assert terminal.screen.index("yes\r\n") < terminal.screen.index(f"host '{declined}")
    assert (reports[trusted]["status"], reports[declined]["status"]) == ("converged", "unreachable")
    assert server.host_key in (tmp_path / trusted / "known_hosts").read_text()
    assert (tmp_path / declined / "known_hosts").read_text() == ""


def write_locked_key(server, path):
    write(path, (server.lab / "key").read_bytes(), 0o600)
    command = ["ssh-keygen", "-q", "-p", "-a", "1", "-P", "", "-N", PASSWORD, "-f", path]
    subprocess.run(command, check=True, capture_output=True)
    return str(path)


def test_on_a_terminal_a_passphrase_is_asked_for_once_for_all_hosts(server, tmp_path_factory):
    directory = tmp_path_factory.mktemp("locked")
    entry = server.write_config(directory, has_key=False)
    entry["ssh_key"] = write_locked_key(server, directory / "key")
    server.set_hosts(first=entry, second=dict(entry))
    with run_on_terminal(server.fleet, "plan") as terminal:
        terminal.wait_for("Enter passphrase")
        terminal.type_line(PASSWORD)
        assert terminal.process.wait(60) == 0
    assert server.get_logins().keys() == {"first", "second"}


def test_the_connection_keys_work_and_no_password_is_in_an_argument_or_a_log(
    server, keys, agent_socket, tmp_path
):
    keyless = server.write_config(tmp_path / "keyless", "BatchMode yes", has_key=False)
    plain = server.write_config(tmp_path / "plain")
    interactive = "RemoteCommand tmux\nRequestTTY force\nStdinNull yes\nSessionType none\nForkAfterAuthentication yes"
    locked = write_locked_key(server, tmp_path / '100% "locked"')
    write(server.fleet.directory / "relative", (server.lab / "key").read_bytes(), 0o600)
    deploy = {**keyless, "ssh_user": "deploy", "ssh_allow_agent": False}
    password_jump = f"Host jump\n  User deploy\n  PubkeyAuthentication no\n{JUMP}"
    flaky = (
        f"ProxyCommand sh -c 'mkdir {tmp_path}/tried || exec {sys.executable} {keys}/relay.py %p 0'"
    )
    cases = {
        "password": ("deploy", {**deploy, "ssh_password": PASSWORD}),
        "wrong-password": ("Permission denied", {**deploy, "ssh_password": "wrong sesame"}),
        "no-password": ("set `ssh_password`", {**deploy, **server.write_config(tmp_path / "asks", has_key=False)}),
        "jump-password": ("needs a response to \"deploy@", {**server.write_config(tmp_path / "jump", password_jump), "ssh_password": PASSWORD}),
        "passphrase": ("agent", {**keyless, "ssh_key": locked, "ssh_key_password": PASSWORD, "ssh_allow_agent": False}),
        "wrong-passphrase": ("set `ssh_key_password`", {**keyless, "ssh_key": locked, "ssh_key_password": "no", "ssh_allow_agent": False}),
        "relative-key": ("agent", {**keyless, "ssh_key": "relative", "ssh_allow_agent": False}),
        "missing-key": ("which is not a file", {**keyless, "ssh_key": "missing"}),
        "agent": ("agent", {**keyless, "ssh_look_for_keys": False}),
        "no-agent": ("Permission denied", {**keyless, "ssh_allow_agent": False}),
        "address": ("agent", {**server.write_config(tmp_path / "address", "Port 9\nHostName %h"), "ssh_hostname": "127.0.0.1", "ssh_port": server.port}),
        "accept-new": ("agent", {**plain, "ssh_known_hosts_file": str(tmp_path / "new 100%"), "ssh_strict_host_key_checking": "accept-new"}),
        "retry": ("agent", {**server.write_config(tmp_path / "retry", flaky), "ssh_connect_retries": 1}),
        "interactive": ("agent", server.write_config(tmp_path / "interactive", interactive)),
    }  # fmt: skip
    server.set_hosts(**{name: entry for name, (_, entry) in cases.items()})
    spy = f'#!/bin/sh\n{{ echo "$@"; env; }} >> {tmp_path}/calls\nexec /usr/bin/ssh "$@"\n'
    write(tmp_path / "bin/ssh", spy, 0o700)
    environment = {"SSH_AUTH_SOCK": agent_socket, "PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    failures = server.count_log_lines("Failed password")

    result = server.fleet.run("plan", "--json", "-vvv", status=1, env=environment)

    reports, logins = json.loads(result.stdout)["hosts"], server.get_logins()
    outcomes = {n: logins[n][0] if n in logins else reports[n]["errors"][0] for n in cases}
    assert {
        n: text
        for n, text in outcomes.items()
        if not (text == cases[n][0] or (cases[n][0] not in USERS and cases[n][0] in text))
    } == {}
    assert server.count_log_lines("Failed password") == failures + 1
    assert server.host_key in (tmp_path / "new 100%").read_text()
    calls = (tmp_path / "calls").read_text()
    assert "NumberOfPasswordPrompts" in calls and "sesame" not in calls + result.output


def test_a_connection_is_reused_until_its_settings_or_trust_change_and_as_the_config_says(
    server, tmp_path
):
    own_socket = Path(f"/tmp/hermes-fleet-test-{os.getpid()}-own")
    configs = {
        "default": "",
        "other-host-unshared": "Host other\n  ControlPath none",
        "own-path": f"ControlMaster auto\nControlPath {own_socket}\nControlPersist 60",
        "no-master": "ControlMaster no",
        "no-path": "ControlPath none",
        "no-persist": "ControlPersist no",
        "edited": "",
        "revoked": "",
    }
    entries = {name: server.write_config(tmp_path / name, text) for name, text in configs.items()}
    server.set_hosts(**entries)
    server.fleet.run("plan")
    first = server.get_logins()
    assert len(set(first.values())) == len(configs) and own_socket.is_socket()

    server.write_config(tmp_path / "edited", "User deploy")
    write(tmp_path / "revoked/known_hosts", f"@revoked * {server.host_key}\n")
    server.set_hosts(**entries)
    assert "revoked" in server.get_errors()["revoked"]
    second = server.get_logins()
    reused = {name for name in second if second[name] == first[name]}
    assert reused == {"default", "other-host-unshared", "own-path"}
    assert second["edited"][0] == "deploy"


def test_a_host_with_an_error_gets_a_new_login_next_time(server, tmp_path):
    server.fleet.deploy(RECORDING_DEPLOY + "    hermes.converge()")
    server.set_hosts(lab1={**server.write_config(tmp_path), "python_interpreter": "/missing"})
    logins = []
    for _ in range(2):
        server.fleet.run("plan", status=1)
        logins.append(server.get_logins()["lab1"])
    assert logins[0] != logins[1]


def count_masters(config_file):
    pattern = f"^ssh .* -N -f .*{config_file}"
    return len(subprocess.run(["pgrep", "-f", pattern], capture_output=True).stdout.split())


def test_masters_and_descriptors_are_bounded_and_two_commands_may_race(server, tmp_path):
    entry = server.write_config(tmp_path)
    server.set_hosts(**{f"host{number}": dict(entry) for number in range(16)})
    limit = "from hermes_fleet.transport import connection\nconnection.MAX_MASTERS = 4\n"
    config = write(server.fleet.directory / "config.py", limit)
    try:
        command = [
            "prlimit",
            "--nofile=56",
            BIN / "pyinfra",
            "inventory/hosts.py",
            "deploy.py",
            "-y",
        ]
        options = {"cwd": server.fleet.directory, "env": server.fleet.environment}
        subprocess.run(command, check=True, **options)
    finally:
        config.unlink()
    assert len(server.get_logins()) == 16
    eventually(lambda: 0 < count_masters(entry["ssh_config_file"]) <= 4, 10)

    entry = server.write_config(tmp_path / "race", 'ProxyJump none\nMatch exec "sleep 0.5"')
    server.set_hosts(lab1=entry)
    with ThreadPoolExecutor() as pool:
        list(pool.map(server.fleet.run, ["plan"] * 3))
    assert count_masters(entry["ssh_config_file"]) == 1


def test_no_login_goes_to_a_host_that_the_limit_or_the_inventorys_code_excludes(server, tmp_path):
    proxy = f"ProxyCommand touch {tmp_path}/contacted"
    server.set_hosts(
        lab1=server.write_config(tmp_path / "lab1"), other=server.write_config(tmp_path, proxy)
    )
    server.fleet.run("plan", "--limit", "lab1")
    inventory = server.fleet.directory / "inventory/hosts.py"
    original = inventory.read_text()
    try:
        inventory.write_text(f"{original}all = all[:1]\n")
        server.fleet.run("plan")
    finally:
        inventory.write_text(original)
    assert not (tmp_path / "contacted").exists()
    assert server.fleet.statuses("plan", status=1) == ["converged", "unreachable"]
    assert (tmp_path / "contacted").exists()


def test_the_timeout_covers_connecting_and_ends_the_proxy(server, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1]
        server.set_hosts(lab1=server.write_config(tmp_path, f"Host jump\n  Port {port}\n{JUMP}"))
        assert "no answer in 2 s" in server.get_errors("plan", "--timeout", 2)["lab1"]
        with silent.accept()[0] as client:
            client.settimeout(10)
            assert client.makefile("rb").read().startswith(b"SSH-2.0-OpenSSH")
