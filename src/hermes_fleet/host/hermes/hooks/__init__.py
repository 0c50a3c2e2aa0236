"""Gateway hooks that hermes-fleet installs in a profile's `hooks/` directory.

Each module of this package is the `handler.py` of one hook. It runs inside the gateway, on Hermes'
Python, and imports nothing from hermes-fleet. Hermes executes it before any bot connects, and only
logs an error in it, so a handler's last action is to write the gateway's PID to `logs/NAME.pid`.
"""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

ISOLATION = "hermes-fleet-isolation"
TELEGRAM = "hermes-fleet-telegram"
MANIFEST_FILE, HANDLER_FILE = "HOOK.yaml", "handler.py"

_MODULE_FILES = {ISOLATION: "profile_isolation.py", TELEGRAM: "telegram_backlog.py"}


def get_directory(home: Path, name: str) -> Path:
    return home / "hooks" / name


def read_handler(name: str) -> bytes:
    return Path(__file__).with_name(_MODULE_FILES[name]).read_bytes()


def is_loaded(home: Path, name: str, pid: int) -> bool:
    with suppress(OSError):
        return (home / f"logs/{name}.pid").read_bytes() == b"%d\n" % pid
    return False


def get_isolation_fault(home: Path, pid: int) -> str | None:
    """The health fault of a gateway that runs without its installed isolation hook."""
    is_installed = (get_directory(home, ISOLATION) / MANIFEST_FILE).exists()
    if is_installed and not is_loaded(home, ISOLATION, pid):
        return f"it has not loaded the hook {ISOLATION}"
    return None
