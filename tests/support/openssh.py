"""An sshd container that many fleet hosts reach, each through an SSH config of its own."""

import os
import pty
import re
import select
import subprocess
from contextlib import contextmanager
from textwrap import dedent

import yaml

from .containers import Container
from .fleets import BIN, new_fleet, write

PASSWORD = "it's $a \\sesame!"
# Reachable only through a jump, as it is on the container's own loopback.
INNER_PORT = 2222
# Records whom each host logged in as, and on which connection.
RECORDING_DEPLOY = """
    from pathlib import Path
    from pyinfra import host
    _, output = host.run_shell_command('echo "$(id -un) ${SSH_CONNECTION#* }"')
    Path(f"{host.name}.login").write_text(output.stdout)
"""


def generate_key(path, *options, passphrase=""):
    command = ["ssh-keygen", "-q", "-t", "ed25519", "-N", passphrase, "-f", path, *options]
    subprocess.run(command, check=True)
    return path


class Server(Container):
    def __init__(self, fleet):
        super().__init__(fleet)
        self.port = int(re.search(r"Port (\d+)", (self.lab / "ssh_config").read_text())[1])
        self.host_key = " ".join((self.lab / "host_key.pub").read_text().split()[:2])
        self.address = f"[127.0.0.1]:{self.port}"
        self.inner_address = f"[127.0.0.1]:{INNER_PORT}"
        fleet.environment.pop("SSH_AUTH_SOCK", None)
        fleet.environment.pop("SSH_ASKPASS", None)

    def configure_sshd(self, text):
        self.sh("cat > /etc/ssh/sshd_config.d/0-test.conf", "root", stdin=dedent(text))
        self.sh(f"/usr/sbin/sshd -p {INNER_PORT}; systemctl restart ssh", "root")

    def write_config(self, directory, text="", known_hosts=None, has_key=True):
        """`text` comes first, and so overrides the defaults. Returns a host's inventory entry."""
        if known_hosts is None:
            known_hosts = f"{self.address},{self.inner_address} {self.host_key}\n"
        write(directory / "known_hosts", known_hosts.encode())
        defaults = f"""
            Host jump
              Port {self.port}
              IdentityFile {self.lab}/key
            Host *
              HostName 127.0.0.1
              Port {self.port}
              User agent
              IdentityFile {self.lab / "key" if has_key else "none"}
              UserKnownHostsFile "{directory}/known_hosts"
              GlobalKnownHostsFile /dev/null
              # The default costs several times the CPU.
              KexAlgorithms curve25519-sha256
        """
        config = write(directory / "config", dedent(text) + dedent(defaults))
        return {"ssh_config_file": str(config)}

    def set_hosts(self, **entries):
        write(self.lab / "hosts.yaml", yaml.safe_dump({"hosts": entries}, sort_keys=False))
        for record in self.fleet.directory.glob("*.login"):
            record.unlink()

    def get_logins(self):
        """By host: the user and the client's port, as `RECORDING_DEPLOY` found them."""
        records = self.fleet.directory.glob("*.login")
        return {record.stem: tuple(record.read_text().split()[:2]) for record in records}

    def get_errors(self, *arguments, **options):
        reports = self.fleet.reports(*(arguments or ["plan"]), status=(0, 1), **options)
        return {name: " ".join(report["errors"]) for name, report in reports.items()}

    def count_log_lines(self, pattern):
        script = f"journalctl --sync; journalctl -q | grep -cE '{pattern}'"
        return int(self.sh(script, "root", check=False))


@contextmanager
def start_server(directory):
    fleet = new_fleet(directory / "fleet")
    fleet.run("lab", "up", "--containers")
    try:
        server = Server(fleet)
        fleet.declare("profiles: {coder: {}}\ngateway: {state: installed}")
        server.sh("chpasswd", "root", stdin=f"deploy:{PASSWORD}")
        yield server
    finally:
        fleet.run("lab", "down")


class Terminal:
    def __init__(self, descriptor, process):
        self._descriptor, self.process, self.screen = descriptor, process, ""

    def wait_for(self, text, count=1):
        while self.screen.count(text) < count:
            assert select.select([self._descriptor], [], [], 60)[0], self.screen
            self.screen += os.read(self._descriptor, 4096).decode(errors="replace")

    def type_line(self, line):
        os.write(self._descriptor, f"{line}\n".encode())


@contextmanager
def run_on_terminal(fleet, *arguments):
    """Standard output stays a pipe."""
    controller, device = pty.openpty()
    command = ["setsid", "--ctty", "--wait", BIN / "hermes-fleet", *arguments]
    streams = {"stdin": device, "stderr": device, "stdout": subprocess.PIPE}
    environment = {**fleet.environment, "TERM": "dumb"}
    with subprocess.Popen(command, cwd=fleet.directory, env=environment, **streams) as process:
        try:
            yield Terminal(controller, process)
        finally:
            os.close(device)
            os.close(controller)
