"""A fleet directory, driven through the real commands."""

import fcntl
import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from textwrap import dedent

BIN = Path(sys.executable).parent
REPOSITORY = Path(__file__).parent.parent.parent
TOKEN = "700000001:lab-token-for-the-stand-in"


def write(path, content, mode=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, dict | list):
        content = json.dumps(content)
    path.write_bytes(content if isinstance(content, bytes) else dedent(content).encode())
    if mode is not None:
        path.chmod(mode)
    return path


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@contextmanager
def lock_file(path):
    """Excludes the other test processes, for a cache entry that is built on first use."""
    with open(path, "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


class Fleet:
    # A `ForkServerPool`, while pytest runs without --no-fork-server.
    fork_servers = None

    def __init__(self, directory):
        self.directory = directory
        self.keys = directory.parent / "config/hermes-fleet/keys"
        self.environment = {**os.environ, "XDG_CONFIG_HOME": str(self.keys.parent.parent)}

    def declare(self, text, host=None):
        """Sets what is under `hermes`, for all hosts or for one."""
        body = "".join(f"  {line}\n" for line in dedent(text).splitlines())
        path = f"host_data/{host}.yaml" if host else "group_data/all.yaml"
        write(self.directory / path, f"hermes:\n{body}")

    def execute(self, program, *arguments, status=0, env=None, stdin=""):
        argv = [BIN / program, *map(str, arguments)]
        env = {**self.environment, **(env or {})}
        if self.fork_servers and self.fork_servers.can_run(argv, env):
            done = self.fork_servers.run_command(argv, self.directory, env, stdin)
        else:
            done = subprocess.run(
                argv, cwd=self.directory, env=env, input=stdin, capture_output=True, text=True
            )
        done.output = done.stdout + done.stderr
        assert "Traceback" not in done.output, done.output
        assert done.returncode in (status if isinstance(status, tuple) else [status]), done.output
        return done

    def run(self, *arguments, **options):
        return self.execute("hermes-fleet", *arguments, **options)

    def reports(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)["hosts"]

    def report(self, *arguments, **options):
        return self.reports(*arguments, **options)["lab1"]

    def statuses(self, *arguments, **options):
        return [report["status"] for report in self.reports(*arguments, **options).values()]

    def store(self, **secrets):
        if not (self.directory / "secrets.yaml").exists():
            self.run("secrets", "init")
        for name, value in secrets.items():
            self.run("secrets", "set", name, stdin=value)

    def pyinfra(self, *arguments, **options):
        return self.execute("pyinfra", "inventory/hosts.py", *arguments, **options)

    def deploy(self, text):
        header = "from hermes_fleet import operations as hermes\n"
        write(self.directory / "deploy.py", header + dedent(text))


def new_fleet(directory, *options):
    directory.mkdir(exist_ok=True)
    fleet = Fleet(directory)
    fleet.run("init", ".", *options)
    return fleet
