"""The fleets that are timed."""

import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from hermes_fleet.lab import directories

from .timing import Run, run

GUEST = Path(__file__).parent / "guest"


@dataclass
class Lab:
    fleet: Path

    @cached_property
    def hosts(self) -> list[str]:
        return list(yaml.safe_load((self.fleet / ".lab/hosts.yaml").read_text())["hosts"])

    @property
    def ssh_config(self) -> Path:
        return self.fleet / ".lab/ssh_config"

    def run(self, *arguments: str, status: int = 0) -> Run:
        return run(self.fleet, "hermes-fleet", *arguments, status=status)

    def run_on_open_connections(self, *arguments: str) -> Run:
        self.run(*arguments)
        return run(self.fleet, "hermes-fleet", *arguments, reuse_connections=True)

    def pyinfra(self) -> Run:
        return run(self.fleet, "pyinfra", "-y", "inventory/hosts.py", "deploy.py")

    def bare_inventory(self) -> Path:
        """The same hosts, for a pyinfra that loads no declaration."""
        connection = {"ssh_config_file": str(self.ssh_config), "ssh_allow_agent": False}
        hosts = [(host, connection) for host in self.hosts]
        if not self.ssh_config.exists():
            hosts = [f"@hermes-lab/{host}" for host in self.hosts]
        (path := self.fleet.with_name("inventory.py")).write_text(f"hosts = {hosts}")
        return path

    def empty_deploy(self) -> Run:
        (deploy := self.fleet.with_name("empty.py")).touch()
        return run(self.fleet.parent, "pyinfra", "-y", self.bare_inventory(), deploy)

    def declare(self, declaration: dict[str, Any]) -> None:
        (self.fleet / "group_data/all.yaml").write_text(yaml.safe_dump({"hermes": declaration}))

    def sh(self, host: str, script: str, stdin: bytes = b"") -> bytes:
        """Runs it as the Hermes user, in that user's home."""
        if self.ssh_config.exists():
            return subprocess.check_output(
                ["ssh", "-F", self.ssh_config, host, script], input=stdin
            )
        environment = directories.environment(self.fleet / ".lab" / host)
        return subprocess.check_output(
            ["sh", "-c", script], input=stdin, env=environment, cwd=environment["HOME"]
        )

    def on_all(self, script: str, stdin: bytes = b"") -> dict[str, bytes]:
        with ThreadPoolExecutor(4) as pool:
            outputs = pool.map(lambda host: self.sh(host, script, stdin), self.hosts)
            return dict(zip(self.hosts, outputs, strict=True))

    def guest(self, name: str, *arguments: object) -> str:
        """Runs one of the scripts in `guest` on the first host."""
        command = " ".join(map(str, ("python3 -", *arguments)))
        return self.sh(self.hosts[0], command, (GUEST / name).read_bytes()).decode()


@contextmanager
def lab(directory: Path, *options: str) -> Iterator[Lab]:
    found = Lab(directory / "fleet")
    run(directory, "hermes-fleet", "init", found.fleet)
    found.run("lab", "up", *options)
    try:
        yield found
    finally:
        found.run("lab", "down")
        run(directory, "rm", "-rf", found.fleet)


def profile_names(count: int) -> list[str]:
    return [f"agent{number}" for number in range(count)]


def agents(profiles: int = 5, routes: int = 1, state: str = "stopped") -> dict[str, Any]:
    names = profile_names(profiles)
    return {
        "default_profile": names[0],
        "home_mode": "real",
        "profiles": {
            name: {
                "aliases": [name],
                "soul": "SOUL.md.j2",
                "config": {"agent": {"max_turns": 7}},
                "env": {"OPENROUTER_API_KEY": f"key-of-{name}"},
            }
            for name in names
        },
        "gateway": {
            "state": state,
            "routes": [
                {"name": f"r{n}", "platform": "slack", "chat_id": f"C{n}", "profile": names[-1]}
                for n in range(routes)
            ],
        },
    }


def write_configs(found: Lab, profiles: int = 5) -> None:
    """Each profile gets every default of Hermes written out, as its setup leaves them (15 kB)."""
    code = "import yaml, hermes_cli.config as c; print(yaml.safe_dump(c.DEFAULT_CONFIG))"
    python = '"$(dirname "$(readlink -f "$(command -v hermes)")")/python"'
    config = found.sh(found.hosts[0], f"HERMES_HOME=$(mktemp -d) {python} -c '{code}'")
    others = " ".join(f".hermes/profiles/{name}" for name in profile_names(profiles)[1:])
    script = f"""config=$(cat); mkdir -p .hermes {others}
        for home in .hermes {others}; do
            echo "$config" | sed "s|^  max_turns: .*|& # $home|; s|^model:.*|model: m-$home|" \\
                > "$home/config.yaml"
        done"""
    found.on_all(script, config)


def write_skills(found: Lab, files: int) -> None:
    for number in range(files):
        skill = found.fleet / f"skills/s{number // 10}"
        skill.mkdir(parents=True, exist_ok=True)
        (skill / (f"f{number}.md" if number % 10 else "SKILL.md")).write_text(f"{number} " * 800)
    skills = dict.fromkeys(path.name for path in (found.fleet / "skills").iterdir())
    found.declare({"profiles": {"default": {"skills": skills}}})
