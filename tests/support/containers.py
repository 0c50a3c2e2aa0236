"""A container host, looked at over its own SSH connection."""

import json
import subprocess
import time

import yaml

UNIT = "hermes-gateway.service"


def eventually(condition, seconds=60):
    start_time = time.monotonic()
    while not (result := condition()):
        elapsed = time.monotonic() - start_time
        assert elapsed < seconds, f"the condition is still false after {seconds} s"
        # Most conditions log in over SSH, which takes CPU time from the awaited process.
        time.sleep(min(0.1 + elapsed / 10, 0.5))
    return result


class Container:
    def __init__(self, fleet, name="lab1"):
        self.fleet, self.name = fleet, name
        self.lab = fleet.directory / ".lab"

    def command(self, script, user="agent"):
        return ["ssh", "-F", str(self.lab / "ssh_config"), f"{user}@{self.name}", script]

    def sh(self, script, user="agent", stdin="", check=True):
        done = subprocess.run(
            self.command(script, user),
            input=stdin,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=120,
        )
        assert done.returncode == 0 or not check, done.stdout + done.stderr
        return done.stdout.strip()

    @property
    def is_later_hermes(self):
        """Whether the Hermes under test is a later one than 0.19."""
        code = "import importlib.util as u; print(bool(u.find_spec('hermes_state_common')))"
        return self.sh("lab-python", stdin=code) == "True"

    def chat(self, text, chat=41, options=""):
        return self.sh(f"lab-chat --chat {chat} {options} '{text}'")

    def recorded(self, name):
        fetch = f"import urllib.request as u; print(u.urlopen('http://127.0.0.1:8099/lab/{name}').read().decode())"
        return json.loads(self.sh("python3", stdin=fetch))

    def prompts(self):
        return self.recorded("prompts")

    def sent(self):
        return self.recorded("sent")

    def status(self, home=".hermes"):
        return json.loads(
            self.sh(f"cat ~agent/{home}/gateway_state.json", "root", check=False) or "{}"
        )

    def await_gateway(self, other_than=None, home=".hermes"):
        def running():
            status = self.status(home)
            is_new = status.get("start_time") != (other_than or {}).get("start_time")
            return is_new and status.get("gateway_state") == "running" and status

        return eventually(running)

    def running_units(self):
        listed = self.sh(
            "systemctl --user list-units --plain --no-legend --all --state=active,failed 'hermes*' 'bot*'"
        )
        return [line.split()[0] for line in listed.splitlines()]

    def log_in_as(self, user, hermes_user="agent", hermes=None, **settings):
        path = self.lab / "hosts.yaml"
        inventory = yaml.safe_load(path.read_text())
        host = inventory["hosts"][self.name]
        host.update(ssh_user=user, **settings)
        host["hermes"].update({"user": hermes_user, "command": None, **(hermes or {})})
        path.write_text(yaml.safe_dump(inventory))

    def commands_during(self, action):
        """How many commands sshd runs for the action."""
        count = "journalctl --sync; journalctl -q -t sshd | grep -c 'Starting session: .* for agent' || true"
        before = int(self.sh(count, "root"))
        action()
        return int(self.sh(count, "root")) - before
