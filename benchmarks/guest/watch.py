"""Prints how long the assistant's bot is out: from the drain or stop to the next start."""

import json
import time
from contextlib import suppress
from pathlib import Path

ROOT = Path.home() / ".hermes"
deadline = time.monotonic() + 180


def serving() -> int | None:
    """The process that has the bot."""
    for home in (ROOT / "profiles/assistant", ROOT):
        with suppress(OSError, ValueError, KeyError):
            status = json.loads((home / "gateway_state.json").read_text())
            is_connected = status["platforms"]["telegram"]["state"] == "connected"
            if status["gateway_state"] == "running" and is_connected:
                return status["pid"] if Path(f"/proc/{status['pid']}").exists() else None
    return None


def moment_of(condition) -> float:
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return time.monotonic()


moment_of(serving)
old = serving()
print("watching", flush=True)
down = moment_of(lambda: serving() != old)
print(moment_of(lambda: serving() not in (old, None)) - down)
