"""`history`: a host's transactions and backups."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import Any

from . import runs
from .backups import store


def entries(root: Path) -> list[dict[str, Any]]:
    """The oldest first, and then the backups that cannot be read."""
    pasts = runs.all_of(root)
    undone, found = runs.undone_by(pasts), []
    for past in pasts:
        concerns = Counter(step["concern"] for step in past.receipt().get("steps", ()))
        changes = ", ".join(f"{concern} ({count})" for concern, count in concerns.items())
        found.append(
            {
                "id": past.run,
                "kind": past.kind,
                "time": past.started,
                "operator": past.header.get("operator", ""),
                "changes": past.header.get("goal") or changes,
                "size": runs.size(past.directory),
                "outcome": past.status,
                "undone_by": undone.get(past.directory.name),
            }
        )
    indexes = {past.directory.name: index for index, past in enumerate(pasts)}

    def get_preceding_index(backup: store.Backup) -> int:
        return max((indexes.get(name, -1) for name in backup.manifest["transactions"]), default=-1)

    # A backup comes after the transactions that its manifest lists, whatever its timestamp.
    for backup in sorted(store.all_of(root), key=get_preceding_index)[::-1]:
        found.insert(
            get_preceding_index(backup) + 1,
            {
                "id": backup.name,
                "kind": "backup",
                "time": backup.manifest["created"],
                "operator": backup.manifest["operator"],
                "changes": f"profiles {', '.join(backup.profiles)}",
                "size": backup.manifest["size"],
                "outcome": "verified",
            },
        )
    found += [
        {
            "id": name,
            "kind": "backup",
            "time": runs.timestamp(backup.directory.stat().st_mtime),
            "operator": "",
            "changes": "",
            "size": runs.size(backup.directory),
            "outcome": backup.problem,
        }
        for name, backup in store.unreadable(root).items()
    ]
    return found
