"""sudo's password, pyinfra's stock operations, and inventories that are not a fleet's."""

import os
import random

import pytest
from support.fleets import write
from support.openssh import PASSWORD, run_on_terminal, start_server

FAILLOCK = """\
auth required pam_faillock.so preauth
auth [success=1 default=bad] pam_unix.so nodelay
auth [default=die] pam_faillock.so authfail nodelay
auth sufficient pam_faillock.so authsucc
account required pam_unix.so
session required pam_permit.so
"""
# The real sudo, with sudo-rs's prompt format, and its `-n`, which is a failed attempt to PAM.
SUDO_RS = """\
#!/bin/bash
if [ "$2" = -n ]; then
    /usr/bin/sudo -S true </dev/null 2>/dev/null
    echo 'sudo: interactive authentication is required' >&2
    exit 1
fi
exec /usr/bin/sudo "${@:1:3}" "[sudo: $4] Password: " "${@:5}"
"""
STOCK_COMMAND = "from pyinfra.operations import server\nserver.shell('true', _sudo=True)"


@pytest.fixture(scope="module")
def shared_server(containers_work, tmp_path_factory):
    with start_server(tmp_path_factory.mktemp("sudo")) as server:
        server.sh("cat > /etc/pam.d/sudo", "root", stdin=FAILLOCK)
        server.sh(
            """echo 'deploy ALL=(ALL) ALL' > /etc/sudoers.d/deploy
            mount -t tmpfs -o noexec none /tmp""",
            "root",
        )
        server.sh("cat > ~deploy/.bashrc", "root", stdin="cat /proc/$$/cmdline >> ~/commands\n")
        server.configure_sshd("MaxSessions 1")
        yield server


@pytest.fixture
def server(shared_server):
    shared_server.fleet.deploy("hermes.converge()")
    shared_server.sh("faillock --user deploy --reset; rm -f /usr/local/bin/sudo", "root")
    return shared_server


def log_in(server, directory, **data):
    entry = server.write_config(directory, "User deploy")
    server.set_hosts(lab1={**entry, "hermes": {"user": "agent"}, **data})


def pop_failure_count(server):
    listing = server.sh("faillock --user deploy; faillock --user deploy --reset", "root")
    return sum(line.endswith(" V") for line in listing.splitlines())


def test_a_wrong_sudo_password_is_one_attempt_whatever_runs(server, tmp_path):
    log_in(server, tmp_path, _sudo_password="wrong")
    for command in (["plan"], ["verify"]):
        assert "correct `_sudo_password`" in server.get_errors(*command)["lab1"]
        assert pop_failure_count(server) == 1
    server.fleet.deploy(STOCK_COMMAND.replace("True", "True, _retries=2, _retry_delay=0"))
    assert "correct `_sudo_password`" in server.get_errors("apply", "--yes")["lab1"]
    assert pop_failure_count(server) == 1


@pytest.mark.parametrize("program", ["sudo", "sudo-rs"])
def test_the_sudo_password_is_asked_for_on_a_terminal_and_otherwise_named(
    server, tmp_path, program
):
    if program == "sudo-rs":
        server.sh("install /dev/stdin /usr/local/bin/sudo", "root", stdin=SUDO_RS)
    log_in(server, tmp_path)
    assert "sudo needs a password; set `_sudo_password`" in server.get_errors()["lab1"]
    for deploy, arguments, status in (
        ("hermes.converge()", ["plan"], 3),
        (STOCK_COMMAND, ["apply", "-y"], 0),
    ):
        server.fleet.deploy(deploy)
        with run_on_terminal(server.fleet, *arguments) as terminal:
            terminal.wait_for("sudo password: ")
            terminal.type_line(PASSWORD)
            assert terminal.process.wait(60) == status
    assert pop_failure_count(server) == 0


def test_sudo_without_a_password_needs_no_temporary_directory(server, tmp_path):
    entry = {**server.write_config(tmp_path), "hermes": {"user": "deploy"}, "_temp_dir": "/missing"}
    server.set_hosts(lab1=entry)
    assert server.fleet.statuses("plan", status=3) == ["drifted"]


def test_stock_operations_transfer_files_and_keep_secrets_out_of_arguments(server, tmp_path):
    content = random.Random(0).randbytes(300_000)
    write(server.fleet.directory / "blob", content)
    log_in(server, tmp_path, _sudo_password=PASSWORD)
    server.fleet.deploy(r"""
        from io import StringIO
        from pyinfra import host
        from pyinfra.operations import files, server

        host.run_shell_command(r'''cp .bashrc quiet; echo "printf 'caf\351'; trap 'printf bye' EXIT" >> .bashrc''')
        host.put_file("blob", "it's a $blob")
        host.get_file("it's a $blob", "plain-copy")
        host.run_shell_command("mv quiet .bashrc")
        files.put("blob", "/root/blob", _sudo=True)
        files.put(StringIO("Zoë\n"), "/root/text", _sudo=True)
        files.get("/root/blob", "root-copy", _sudo=True)
        server.shell("cat > /root/input; echo $KEY >> /root/input", _sudo=True, _stdin=["a", "b"], _env={"KEY": "c"})
        server.shell("id -un > login; pwd >> login", _sudo=True, _sudo_user="agent", _chdir="/home/agent")
        server.shell("test -t 1 && id -un > /root/terminal", _sudo=True, _get_pty=True)
        server.shell("exit 7", _success_exit_codes=[7])
        assert host.run_shell_command("[[ $BASH ]]", _shell_executable=None)[0]
        server.shell("sleep 30", _timeout=1, _ignore_errors=True)
    """)
    spy = f'#!/bin/sh\necho "$@" >> {tmp_path}/calls\nexec /usr/bin/ssh "$@"\n'
    write(tmp_path / "bin/ssh", spy, 0o700)

    result = server.fleet.pyinfra(
        "deploy.py", "-y", "-vv", env={"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    )

    for name in ("plain-copy", "root-copy"):
        assert (server.fleet.directory / name).read_bytes() == content
    written = server.sh("cd /root; cat text input ~agent/login terminal", "root")
    assert written.split() == ["Zoë", "a", "b", "c", "agent", "/home/agent", "root"]
    assert "timed out after 1s" in result.output
    arguments = (tmp_path / "calls").read_text() + server.sh(
        "cat ~deploy/commands; journalctl", "root"
    )
    assert "hermes-fleet-script" in arguments and "sesame" not in arguments + result.output
    assert server.sh("ls /tmp | grep hermes-fleet", "root", check=False) == ""


def test_our_operations_work_over_pyinfras_own_ssh_connector(server, tmp_path):
    # That connector opens a session before the last one is closed.
    server.sh("rm /etc/ssh/sshd_config.d/0-test.conf; systemctl restart ssh", "root")
    data = {"ssh_hostname": "lab1", "ssh_config_file": str(server.lab / "ssh_config")}
    hosts = [("password", {**data, "ssh_user": "deploy", "_sudo_password": PASSWORD})]
    hosts.append(("root", {**data, "ssh_user": "root"}))
    write(tmp_path / "inventory.py", f"hosts = {hosts}")
    server.fleet.deploy("""
        from pyinfra import host
        assert type(host.connector).__name__ == "SSHConnector"
        hermes.profiles(profiles={host.name + "-made": {}}, user="agent", home=f"~/{host.name}")
    """)
    server.fleet.execute("pyinfra", tmp_path / "inventory.py", "deploy.py", "-y")
    owners = server.sh("stat -c %U password/profiles/password-made root/profiles/root-made")
    assert owners.split() == ["agent", "agent"]
