"""Hermes in a container, set up and run without hermes-fleet."""

import io
import json
import re
import shlex
import tarfile
from base64 import b64encode
from dataclasses import dataclass, field

from support.containers import eventually

ACCOUNT_HOME = "/home/agent"
STAND_INS = "http://127.0.0.1:8099"


def home(name):
    return f"{ACCOUNT_HOME}/.hermes" + ("" if name == "default" else f"/profiles/{name}")


@dataclass(frozen=True)
class Profile:
    """Its model has its name, so a reply shows who gave it."""

    name: str
    bot: int | None = None
    env: dict = field(default_factory=dict)
    # Approvals, unlike variables, cannot reach another profile through the process environment.
    paired: tuple = (41,)
    pairing_directory: str = "pairing"
    home_mode: str = "real"
    telegram: dict = field(default_factory=dict)
    gateway: dict = field(default_factory=dict)

    def files(self):
        config = {
            "model": {
                "provider": "custom",
                "default": self.name,
                "base_url": f"{STAND_INS}/v1",
                "api_key": "lab-model-key",
                "context_length": 131072,
            },
            "platforms": {"telegram": {"extra": {"base_url": f"{STAND_INS}/bot"}, **self.telegram}},
            "terminal": {"cwd": f"{home(self.name)}/workspace", "home_mode": self.home_mode},
            "gateway": self.gateway,
            "model_catalog": {"enabled": False},
            "curator": {"enabled": False},
            "security": {"tirith_enabled": False, "allow_lazy_installs": False},
        }
        env = {"HERMES_TELEGRAM_DISABLE_FALLBACK_IPS": 1, **self.env}
        if self.bot:
            env["TELEGRAM_BOT_TOKEN"] = f"70000000{self.bot}:lab-token-for-the-stand-in"
        approved = {user: {"user_name": "User", "approved_at": 0} for user in self.paired}
        return {
            "config.yaml": json.dumps(config),
            ".env": "".join(f"{key}={value}\n" for key, value in env.items()),
            f"{self.pairing_directory}/telegram-approved.json": json.dumps(approved),
            # Copying the bundled skills takes much of a first start.
            ".no-bundled-skills": "",
            "workspace/.keep": "",
            "home/.keep": "",
        }


class BareHermes:
    def __init__(self, host):
        self.host = host
        # A login takes longer than most of what we wait for. This one ends with the container.
        with (host.lab / "ssh_config").open("a") as config:
            config.write(f"ControlMaster auto\nControlPath {host.lab}/%r\nControlPersist yes\n")
        self.is_later = host.is_later_hermes

    def reset(self, *profiles):
        # Hermes' state is about to go, so it need not stop in order.
        self.host.sh("systemctl --user kill --signal KILL 'bare-*'")
        self.stop()
        self.host.sh("rm -rf .hermes .local/state/hermes")
        self.configure(*profiles)

    def configure(self, *profiles):
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w") as archive:
            for profile in profiles:
                for name, text in profile.files().items():
                    member = tarfile.TarInfo(f"{home(profile.name)}/{name}".lstrip("/"))
                    member.size = len(text)
                    archive.addfile(member, io.BytesIO(text.encode()))
        self.host.sh("base64 -d | tar -xmC /", stdin=b64encode(packed.getvalue()).decode())

    def start(self, name):
        # SIGINT is the signal after which Hermes resumes no turn unasked.
        self.host.sh(
            f"rm -f {home(name)}/cron/ticker_*; systemd-run --user --unit bare-{name}"
            f" -p KillSignal=SIGINT -p KillMode=mixed hermes -p {name} gateway run"
        )
        # 0.19 drops routed messages for a moment after it says "running". Cron starts later.
        eventually(lambda: self.exists(f"{home(name)}/cron/ticker_heartbeat"))

    def stop(self):
        self.host.sh("systemctl --user stop 'bare-*' && systemctl --user reset-failed 'bare-*'")

    def exists(self, path):
        return bool(self.host.sh(f"ls -d {path}", check=False))

    def log(self):
        return self.host.sh("find .hermes -name gateway.log -exec cat {} +")

    def chat(self, text, bot, user=41):
        return self.host.sh(f"lab-chat --bot {bot} --chat {user} --user {user} {shlex.quote(text)}")

    def run(self, command, bot, user=41):
        """What the command prints in the terminal tool of the bot's profile."""
        return self.chat(f"run {command}", bot, user).rpartition(" => ")[2]

    def answering_bot(self, bot, user):
        """Which bot brings the model's reply to a message, or None if Hermes refuses the user.

        Only a refusal in the log counts as one: a slow gateway is silent too.
        """

        def outcomes():
            fetch = f"import urllib.request as u; print(u.urlopen('{STAND_INS}/lab/sent').read().decode())"
            sent = json.loads(self.host.sh("python3", stdin=fetch))
            replies = [one for one in sent if one["chat"] == user and "was shown" in one["text"]]
            return replies, re.findall(rf"[Uu]nauthorized user:? {user}\b", self.log())

        before = outcomes()
        self.host.sh(f"lab-chat --bot {bot} --chat {user} --user {user} --timeout 0", check=False)
        replies, _ = eventually(lambda: (now := outcomes()) != before and now)
        return replies[-1]["bot"] if replies != before[0] else None

    def admits(self, user, bot):
        return self.answering_bot(bot, user) is not None
