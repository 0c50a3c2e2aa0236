"""Builds a host as people do by hand. It runs on Hermes' own Python, as the Hermes user.

The real assistant is a named profile. `coder` was cloned from it, bot token and all. Each of
the three profiles has its own gateway unit.
"""

from __future__ import annotations

import importlib.util
import json
import os
import subprocess
import sys
import time
from pathlib import Path

HOME = Path.home()
ROOT = Path(os.environ.get("HERMES_HOME") or HOME / ".hermes").resolve()
ASSISTANT, CODER = ROOT / "profiles/assistant", ROOT / "profiles/coder"
HAS_SYSTEMD = "--no-systemd" not in sys.argv
# The first argument is the host's name. No two hosts may have the same bot.
TOKEN_SUFFIX = "" if sys.argv[1] == "lab1" else f"-{sys.argv[1]}"

CONFIG = """\
# The model and Telegram are stand-ins on this host's loopback.
model:
  provider: custom
  default: {model}
  base_url: http://127.0.0.1:8099/v1
  api_key: ${{LAB_MODEL_KEY}}
  context_length: 131072
platforms:
  telegram:
    extra:
      base_url: http://127.0.0.1:8099/bot
      base_file_url: http://127.0.0.1:8099/file/bot
terminal:
  cwd: {home}/workspace
model_catalog: {{enabled: false}}
curator: {{enabled: false}}
security: {{tirith_enabled: false, allow_lazy_installs: false}}
"""
COMMON_ENV = "LAB_MODEL_KEY=lab-model-key\nHERMES_GATEWAY_MAX_STARTS=0\n"
BOT_ENV = f"""\
TELEGRAM_BOT_TOKEN=700000001:lab-token-for-the-stand-in{TOKEN_SUFFIX}
TELEGRAM_ALLOWED_USERS=41 # the lab's one user
TELEGRAM_HOME_CHANNEL=41
HERMES_TELEGRAM_DISABLE_FALLBACK_IPS=1
"""


def hermes(*arguments: str) -> None:
    subprocess.run(["hermes", *arguments], stdin=subprocess.DEVNULL, check=True)


def configure(home: Path, model: str, works_in: Path | None = None) -> None:
    config = CONFIG.format(model=model, home=works_in or home)
    # Later generations multiplex unless a profile opts out.
    if home != ROOT and importlib.util.find_spec("hermes_cli.gateway_migrate"):
        config += "gateway:\n  standalone: true\n"
    (home / "config.yaml").write_text(config)


def create_profiles() -> None:
    (ROOT / "workspace").mkdir(parents=True)
    configure(ROOT, "old-model")
    (ROOT / ".env").write_text(COMMON_ENV)
    hermes("profile", "create", "assistant", "--no-skills")
    configure(ASSISTANT, "assistant-model")
    (ASSISTANT / ".env").write_text(COMMON_ENV + BOT_ENV)
    (ASSISTANT / "SOUL.md").write_text("You are Juniper.\n")
    hermes("profile", "create", "coder", "--clone-from", "assistant")
    configure(CODER, "coder-model", works_in=ASSISTANT)
    # Later generations leave bot tokens out of a clone.
    (CODER / ".env").write_text(COMMON_ENV + BOT_ENV)
    hermes("profile", "alias", "assistant", "--name", "june")


def use_assistant() -> None:
    # Hermes' modules read this when they are imported.
    os.environ["HERMES_HOME"] = str(ASSISTANT)
    from cron.jobs import create_job, pause_job
    from gateway.config import GatewayConfig, Platform
    from gateway.session import SessionSource, SessionStore

    store = SessionStore(ASSISTANT / "sessions", GatewayConfig())
    source = SessionSource(platform=Platform.TELEGRAM, chat_id="41", chat_type="dm", user_id="41")
    session = store.get_or_create_session(source).session_id
    store.append_to_transcript(
        session, {"role": "user", "content": "the shed key is under the pot"}
    )
    store.append_to_transcript(session, {"role": "assistant", "content": "I will remember that."})
    (ASSISTANT / ".clean_shutdown").touch()

    (ASSISTANT / "memories/MEMORY.md").write_text("The shed key is under the pot.\n")
    (ASSISTANT / "workspace/notes.md").write_text("Water the ferns.\n")
    (ASSISTANT / "workspace/code").symlink_to("../../coder/workspace")
    (CODER / "workspace/notes.md").symlink_to(ASSISTANT / "workspace/notes.md")
    (ASSISTANT / "scripts").mkdir(exist_ok=True)
    (ASSISTANT / "scripts/digest.sh").write_text("#!/bin/sh\necho nothing new\n")
    workdir, script = str(ASSISTANT / "workspace"), str(ASSISTANT / "scripts/digest.sh")
    create_job("Write the digest.", "every 24h", name="digest", script=script, workdir=workdir)
    pause_job(create_job("Tidy up.", "every 1h", name="tidy", workdir=workdir)["id"])

    desktop = HOME / ".config/Hermes"
    desktop.mkdir(parents=True)
    (desktop / "active-profile.json").write_text(json.dumps({"profile": "assistant"}))


def install_units() -> None:
    from hermes_cli.gateway import generate_systemd_unit, get_systemd_unit_path

    for home in (ROOT, ASSISTANT, CODER):
        os.environ["HERMES_HOME"] = str(home)
        if HAS_SYSTEMD:
            hermes("gateway", "install", "--start-now", "--start-on-login")
            wait_for_gateway(home)
        else:
            unit = get_systemd_unit_path()
            wants = unit.parent / "default.target.wants"
            wants.mkdir(parents=True, exist_ok=True)
            unit.write_text(generate_systemd_unit())
            (wants / unit.name).symlink_to(unit)


def wait_for_gateway(home: Path) -> None:
    """Until it runs or, like coder's, has found its token taken."""
    status = home / "gateway_state.json"
    for _ in range(600):
        if status.exists() and json.loads(status.read_text())["gateway_state"] != "starting":
            return
        time.sleep(0.1)
    sys.exit(f"the gateway of {home} did not start")


if __name__ == "__main__":
    create_profiles()
    use_assistant()
    install_units()
    (ROOT / "active_profile").write_text("assistant\n")
