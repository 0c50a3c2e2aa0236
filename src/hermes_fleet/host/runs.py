"""The transactions that a host has had."""

from __future__ import annotations

import json
import os
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from .hermes.layout import OUR_DIRECTORY, UNFINISHED

# The status of a transaction whose journal and receipt do not tell how it ended.
DAMAGED = "damaged"


@dataclass(frozen=True)
class Past:
    directory: Path
    # Empty if neither the journal nor the receipt can be read.
    header: dict[str, Any]

    @property
    def run(self) -> str:
        return str(self.header.get("run", self.directory.name))

    @property
    def kind(self) -> str:
        return str(self.header.get("kind", "apply"))

    @property
    def started(self) -> str:
        return str(self.header.get("started") or timestamp(self.directory.stat().st_mtime))

    def receipt(self) -> dict[str, Any]:
        """Empty if it is missing or damaged."""
        return _read_receipt(self.directory)

    @cached_property
    def status(self) -> str:
        if status := self.receipt().get("status"):
            return str(status)
        if (self.directory.parents[2] / UNFINISHED).resolve() == self.directory.resolve():
            return "unfinished"
        with suppress(OSError):
            lines = (self.directory / "journal.jsonl").read_bytes().splitlines()
            entries = list(map(parse_object, lines))
            marks = {entry.get("mark") for entry in entries}
            if "undoing" in marks:
                return "rolled_back"
            if entries and all(entries) and "changed" in marks:
                return "changed"
            if len(entries) == 1 and not (self.directory / "receipt.json").exists():
                return "unfinished"
        return DAMAGED


def now() -> str:
    return timestamp(time.time())


def timestamp(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def all_of(root: Path) -> list[Past]:
    """The oldest first, by sequence number. Those without a readable header come last."""
    found = []
    for directory in (root / OUR_DIRECTORY).glob("transactions/*"):
        line = b""
        with suppress(OSError), (directory / "journal.jsonl").open("rb") as file:
            line = file.readline()
        # Without a whole first line or a receipt, it ended before it had begun.
        if line.endswith(b"\n") or os.path.exists(directory / "receipt.json"):
            header = _validate_header(parse_object(line))
            # The receipt repeats the header.
            found.append(Past(directory, header or _validate_header(_read_receipt(directory))))

    def order(past: Past) -> tuple[bool, int, str, int, str]:
        name = past.directory.name
        # Only journals of format 1 have no sequence number.
        return not past.header, past.header.get("sequence", 0), past.started, len(name), name

    return sorted(found, key=order)


def next_sequence(root: Path) -> int:
    return 1 + max((int(past.header.get("sequence", 0)) for past in all_of(root)), default=0)


def undone_by(pasts: list[Past]) -> dict[str, str]:
    """The directory name of each transaction that a rollback has undone, and that rollback's id."""
    return {
        name: past.run
        for past in pasts
        if past.header.get("undoes") and past.status == "changed"
        for name in past.header["undoes"]
    }


def size(directory: Path) -> int:
    return sum(
        os.lstat(os.path.join(parent, name)).st_size
        for parent, _, names in os.walk(directory)
        for name in names
    )


def parse_object(content: bytes) -> dict[str, Any]:
    """Empty unless `content` is a JSON object."""
    with suppress(ValueError):
        if isinstance(found := json.loads(content), dict):
            return found
    return {}


def _read_receipt(directory: Path) -> dict[str, Any]:
    with suppress(OSError):
        return parse_object((directory / "receipt.json").read_bytes())
    return {}


def _validate_header(header: dict[str, Any]) -> dict[str, Any]:
    """Returns `header`, or nothing if a key that orders or lists the runs is invalid."""
    has_strings = all(isinstance(header.get(key), str) for key in ("run", "operator", "started"))
    return header if has_strings and isinstance(header.get("sequence", 0), int) else {}
