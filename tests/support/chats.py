"""Chatting on a directory host, where no gateway runs: only its way to a session does."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

from support.fleets import write

from hermes_fleet.lab import directories

BOTS = {"assistant": "telegram", "coder": "discord", "intern": None}


@contextmanager
def hermes_0_19(directory):
    """One process for all the turns of a test session, as Hermes is slow to import."""
    (directory / "home").mkdir()
    command = [
        directories.hermes_command().with_name("python"),
        "-I",
        Path(__file__).with_name("gateway_0_19.py"),
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        command, env=directories.environment(directory), text=True, **pipes
    ) as worker:

        def turn(**message):
            print(json.dumps(message), file=worker.stdin, flush=True)
            return json.loads(worker.stdout.readline())

        yield turn


class Chats:
    """Three profiles, each with a gateway of its own at first. Each one's soul is its first name."""

    def __init__(self, host, turn, get_later_turn=None):
        self.host, self._turn, self._get_later_turn = host, turn, get_later_turn
        for name, platform in BOTS.items():
            write(host.root / "profiles" / name / "SOUL.md", name)
            token = f"{platform.upper()}_BOT_TOKEN=token-of-{name}\n" if platform else "A=b\n"
            write(host.root / "profiles" / name / ".env", token)
        write(host.root / "SOUL.md", "nameless")

    def upgrade(self):
        self.host.pretend_later_hermes()
        self._turn = self._get_later_turn()

    def say(self, platform, chat, text):
        """The first name of the profile that answers, and the user's turns that it is shown."""
        host, root = self.host, self.host.root
        homes = {"default": root, **{path.name: path for path in root.glob("profiles/*")}}
        token = f"{platform.upper()}_BOT_TOKEN"
        [owner] = [name for name, home in homes.items() if token in host.env(home)]
        configs = {
            name: (home / "config.yaml").exists() and (host.config(home) or {}).get("gateway")
            for name, home in homes.items()
        }
        settings = configs["default"] or {}
        multiplexes = bool(settings.get("multiplex_profiles")) and not (
            owner != "default" and (configs[owner] or {}).get("standalone")
        )
        profile, shown = self._turn(
            gateway=str(root if multiplexes else homes[owner]),
            multiplexes=multiplexes,
            routes=settings.get("profile_routes") or [],
            owner=owner,
            platform=platform,
            chat=chat,
            text=text,
        )
        return (homes[profile] / "SOUL.md").read_text(), shown
