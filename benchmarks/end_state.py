"""The state that our `apply` leaves, written down for the peers to converge to."""

import io
import json
import tarfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

from .labs import Lab

_HOME = "/home/agent"
_PACK = "tar -c --exclude=.hermes-fleet --ignore-failed-read --warning=none"

# For each host and path: its mode, and a file's content, a link's target, or None.
State = dict[str, dict[str, tuple[int, bytes | str | None]]]


def read(lab: Lab, paths: Collection[str] = ()) -> State:
    """These paths; by default, everything but our own journals."""
    chosen = f"--no-recursion {' '.join(paths)}" if paths else ".hermes .config .local"
    return {host: _unpacked(found) for host, found in lab.on_all(f"{_PACK} {chosen}").items()}


def _unpacked(packed: bytes) -> dict[str, tuple[int, bytes | str | None]]:
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        return {
            entry.name: (
                entry.mode,
                archive.extractfile(entry).read() if entry.isfile() else entry.linkname or None,
            )
            for entry in archive
        }


def write(state: State, directory: Path, is_running: bool) -> None:
    (directory / "host_vars").mkdir(exist_ok=True)
    for host, entries in state.items():
        found: dict[str, Any] = {"directories": [], "files": [], "links": []}
        for number, (path, (mode, content)) in enumerate(sorted(entries.items())):
            entry = {"path": f"{_HOME}/{path}", "mode": f"{mode:o}"}
            if content is None:
                found["directories"].append(entry)
            elif isinstance(content, str):
                found["links"].append({**entry, "target": content})
            else:
                source = directory / f"{host}-{number}"
                source.write_bytes(content)
                found["files"].append({**entry, "source": str(source)})
        found["is_running"] = is_running
        (directory / f"host_vars/{host}.json").write_text(json.dumps(found))
