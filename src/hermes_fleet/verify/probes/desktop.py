"""Starts the desktop app's backend as the app does, and asks it what the app asks."""

from __future__ import annotations

import importlib.util
import json
import re
import secrets
import shlex
import socket
import time
from pathlib import Path
from typing import Any

from dotenv import dotenv_values

from . import MODULE_PREFIX, NotChecked, history
from .processes import TIMED_OUT, started

_SECONDS = 120
_ADDRESS = "127.0.0.1"
_READY = re.compile(r"^HERMES_BACKEND_READY port=(\d+)\s", re.MULTILINE)


def _obstacle(root: Path, home: Path) -> str | None:
    table = "SELECT 1 FROM sqlite_master WHERE name = 'session_admissions'"
    if importlib.util.find_spec(f"{MODULE_PREFIX}hermes_state_local") or history.query(root, table):
        return "this Hermes has the unified runtime, whose app does not use `serve`"
    needed = ("fastapi", "uvicorn", "websockets")
    if missing := [name for name in needed if not importlib.util.find_spec(name)]:
        return f"this Hermes lacks {', '.join(missing)}"
    if dotenv_values(home / ".env").get("HERMES_DESKTOP") == "1":
        return "HERMES_DESKTOP in .env would make it run cron jobs"
    return None


def _await_greeting(port: int, token: str) -> None:
    from websockets.exceptions import WebSocketException
    from websockets.sync.client import connect

    url, deadline = (
        f"ws://{_ADDRESS}:{port}/api/ws?token={token}",
        time.monotonic() + history.SECONDS,
    )
    try:
        # Given a socket, the library looks for no proxy.
        with (
            socket.create_connection((_ADDRESS, port)) as direct,
            connect(url, sock=direct, open_timeout=history.SECONDS) as channel,
        ):
            while True:
                event = json.loads(channel.recv(deadline - time.monotonic())).get("params") or {}
                if event.get("type") == "gateway.ready":
                    return
    except (OSError, WebSocketException) as error:
        kind = type(error).__name__
        raise AssertionError(f"its WebSocket sends no gateway.ready ({kind})") from None


def answer(request: dict[str, Any]) -> bool:
    root, home, profile = Path(request["root"]), Path(request["home"]), request["profile"]
    if obstacle := _obstacle(root, home):
        raise NotChecked("the desktop backend", obstacle)
    command = [request["command"], "--profile", profile, "serve", "--host", _ADDRESS, "--port", "0"]
    if profile != "default":
        # Without the app's HERMES_DESKTOP, Hermes would start over as the default profile.
        command.append("--isolated")
    token = secrets.token_urlsafe(32)
    variables = {"HERMES_HOME": str(root), "HERMES_DASHBOARD_SESSION_TOKEN": token}
    with started(command, _SECONDS, **variables) as (process, output):
        while not (ready := _READY.search(output())):
            status = process.poll()
            assert status not in TIMED_OUT, f"it announced no port in {_SECONDS} s"
            assert status is None, (
                f"it exited with status {status}; run `{shlex.join(command)}` to see why"
            )
            time.sleep(0.05)
        server = history.Server(_ADDRESS, int(ready[1]), {"X-Hermes-Session-Token": token})
        _await_greeting(server.port, token)
        current = server.get("/api/profiles/active", "the active profile")["current"]
        assert current == profile, f"it runs as {current}, not {profile}"
        return history.compare(server, home)
