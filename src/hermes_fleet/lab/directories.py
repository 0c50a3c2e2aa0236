"""Directory hosts: an account's home in a directory, with real Hermes and no systemd."""

from __future__ import annotations

import fcntl
import os
import shutil
import sys
from pathlib import Path
from typing import Any

from .commands import GUEST, HERMES_VERSION, LabError, cache_directory, progress, run

COMMAND_VARIABLE = "HERMES_FLEET_LAB_HERMES"
# Nothing listens on the discard port, so Hermes' attempts to reach the internet end here.
_NO_PROXY_THERE = "http://127.0.0.1:9"


def hermes_command() -> Path:
    """The Hermes for directory hosts, installed on first use."""
    if chosen := os.environ.get(COMMAND_VARIABLE):
        if not os.access(chosen, os.X_OK):
            raise LabError(f"{COMMAND_VARIABLE} must name the `hermes` of a virtual environment")
        return Path(chosen).absolute()
    environment = cache_directory() / f"hermes-{HERMES_VERSION}"
    python, complete = environment / "bin/python", environment / "complete"
    with open(f"{environment}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (complete.exists() and python.exists()):
            if sys.version_info >= (3, 14):
                raise LabError(
                    f"Hermes {HERMES_VERSION} needs Python 3.11 to 3.13; install it with one of "
                    f"those, and set {COMMAND_VARIABLE} to its `hermes`"
                )
            progress(f"Installing Hermes {HERMES_VERSION} into {environment} (once)...")
            shutil.rmtree(environment, ignore_errors=True)
            run([sys.executable, "-m", "venv", environment])
            run([python, "-m", "pip", "install", "--no-compile", f"hermes-agent=={HERMES_VERSION}"])
            complete.touch()
    return environment / "bin/hermes"


def environment(directory: Path) -> dict[str, str]:
    """All the variables that a command on this host gets."""
    return {
        "HOME": str(directory / "home"),
        "PATH": f"{directory / 'bin'}:{os.defpath}",
        "XDG_CACHE_HOME": str(directory / "cache"),
        "TMPDIR": str(directory / "tmp"),
        "LC_ALL": "C.UTF-8",
        "HTTP_PROXY": _NO_PROXY_THERE,
        "HTTPS_PROXY": _NO_PROXY_THERE,
        "NO_PROXY": "127.0.0.1",
        "HERMES_DISABLE_LAZY_INSTALLS": "1",
    }


def create(directory: Path, hermes: Path, hand_built: bool) -> dict[str, Any]:
    """Returns the host's entry in the lab's inventory."""
    for name in ("home", "bin", "cache", "tmp"):
        (directory / name).mkdir(parents=True)
    (directory / "bin/python3").symlink_to(Path(sys.executable).resolve())
    (directory / "bin/hermes").symlink_to(hermes)
    if hand_built:
        python = hermes.resolve().with_name("python")
        run(
            [python, "-I", GUEST / "hand_built.py", directory.name, "--no-systemd"],
            environment=environment(directory),
        )
    declaration = {
        "user": None,
        "home": "~/.hermes",
        "command": str(hermes),
        "gateway": {"state": "installed"},
    }
    return {"directory_host": True, "hermes": declaration}
