"""What a running gateway says about itself."""

from __future__ import annotations

import json
import stat
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import Refusal
from ..formats.trees import section
from ..request import MAX_FILE_BYTES
from ..system import open_files, processes

STATUS_FILE = "gateway_state.json"


class LiveGateway(NamedTuple):
    home: Path
    process: processes.Process
    state: str
    active_agents: int
    served: frozenset[str]
    connected: frozenset[str]
    # Of the default profile, and without entries that an earlier run left in the file.
    connected_in_this_run: frozenset[str]

    def fault(self, served: Collection[str], bots: Collection[str] = ()) -> str | None:
        """What keeps it from being healthy, if anything."""
        if self.state != "running":
            return f"it is {self.state}"
        # A gateway with one profile may list none.
        if missing := set(served) - self.served - {"default"}:
            return f"it does not serve {', '.join(sorted(missing))}"
        if missing := set(bots) - self.connected:
            return f"{', '.join(sorted(missing))} is not connected"
        return None

    def silent(self, bots: Collection[str]) -> list[str]:
        """A note for each of these bots that is not connected."""
        owner = self.home.name if self.home.parent.name == "profiles" else "the default profile"
        return [
            f"The {bot} bot is not connected to the gateway of {owner}."
            for bot in sorted(set(bots) - self.connected)
        ]


def live(home: Path) -> LiveGateway | None:
    """The gateway that runs as this profile. The file outlives its process, so both must match."""
    status = _read(home)
    process = processes.find(status["pid"]) if isinstance(status.get("pid"), int) else None
    if process is None or process.start_time != status.get("start_time"):
        # A gateway in a container records the PID that it has there.
        process = open_files.find_lock_holder(home / "gateway.lock")
        if process is None or process.container is None:
            return None
    platforms = section(status, "platforms")
    connected = [name for name in platforms if section(platforms, name).get("state") == "connected"]
    served = status.get("served_profiles")
    # Hermes writes these times in UTC.
    started = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(process.started_at))
    return LiveGateway(
        home,
        process,
        state=str(status.get("gateway_state")),
        active_agents=status.get("active_agents") or 0,
        served=frozenset(map(str, served if isinstance(served, list) else ())),
        connected=frozenset(connected),
        connected_in_this_run=frozenset(
            name
            for name in connected
            if ":" not in name and str(platforms[name].get("updated_at")) >= started
        ),
    )


def has_desired_state(home: Path) -> bool:
    return "desired_state" in _read(home)


def _read(home: Path) -> dict[str, Any]:
    with suppress(FileNotFoundError, NotADirectoryError):
        found = (home / STATUS_FILE).stat()
        if not stat.S_ISREG(found.st_mode) or found.st_size > MAX_FILE_BYTES:
            raise Refusal(
                f"{home / STATUS_FILE} is not a regular file within the limit of "
                f"{MAX_FILE_BYTES >> 20} MiB; move it away"
            )
    try:
        return section(json.loads((home / STATUS_FILE).read_bytes()))
    except (FileNotFoundError, NotADirectoryError, ValueError, RecursionError):
        return {}
