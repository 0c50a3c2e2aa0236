"""The record that a deploy has changed this host, and has not run to its end since.

It is on the host so that a rerun from any controller finds it. docs/formats.md describes it.
"""

from __future__ import annotations

import json
from contextlib import suppress
from pathlib import Path

from . import disk
from .errors import Refusal, explain
from .formats.trees import as_json
from .hermes.layout import OUR_DIRECTORY
from .request import Checkpoint

FORMAT = 1


def _get_path(root: Path) -> Path:
    return root / OUR_DIRECTORY / "checkpoint.json"


def read(root: Path) -> Checkpoint | None:
    path = _get_path(root)
    try:
        content = path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise Refusal(f"{explain(error)}; correct its owner or mode") from None
    with suppress(ValueError, KeyError, TypeError):
        stored = json.loads(content)
        if stored["format"] != FORMAT:
            raise Refusal(f"{path} has an unknown format; upgrade hermes-fleet")
        return {
            "run": str(stored["run"]),
            "changed_operations": list(map(str, stored["changed_operations"])),
            "blocks_rollout": bool(stored["blocks_rollout"]),
        }
    raise Refusal(
        f"{path} is damaged; run your deploy's checks on this host by hand, and remove it"
    )


def write(root: Path, checkpoint: Checkpoint | None) -> None:
    path = _get_path(root)
    if checkpoint:
        disk.make_directory(root)
        disk.make_directory(path.parent)
    disk.put(path, as_json({"format": FORMAT, **checkpoint}) if checkpoint else None)
