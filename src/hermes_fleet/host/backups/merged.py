"""A promoted profile's own files in the directories that it shares with the installation."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from .. import runs
from ..concerns.promotion.transfer import MERGED_DIRECTORIES
from ..errors import Refusal
from ..journal import Journal
from . import store


def paths(root: Path) -> list[str]:
    """Within the root. The journals tell, and on a rebuilt host the backups that came to it."""
    found = {path for backup in store.all_of(root) for path in backup.manifest.get("merged", ())}
    for past in runs.all_of(root):
        # What a damaged journal would have told is left out, and the plan names that.
        with suppress(Refusal, ValueError):
            for _, entry in Journal.stored(root, past.directory).effects:
                if entry["undo"] == "move_back" and root in Path(entry["destination"]).parents:
                    found.add(str(Path(entry["destination"]).relative_to(root)))
    return sorted(
        path
        for path in found
        if path.partition("/")[0] in MERGED_DIRECTORIES and os.path.lexists(root / path)
    )
