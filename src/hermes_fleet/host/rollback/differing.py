"""Files that both the host and a backup have, with different content."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from .. import disk
from ..backups.store import Backup, Entry
from ..effects.files import Put
from ..effects.restoring import CopyBack, Item
from ..hermes import history
from ..listing import some_of
from ..planning import placing
from ..planning.draft import Draft

_MAX_LISTED = 20
# Hermes rewrites these in normal operation, so a difference means nothing.
_VOLATILE_PREFIXES = ("logs/", history.MIRROR)
# A file of at most this size that holds only whitespace counts as empty.
_MAX_BLANK_BYTES = 64


def plan(draft: Draft, backup: Backup, candidates: Iterable[tuple[Entry, Path]]) -> None:
    """Restores the files that are empty on the host, and names the others, which are kept."""
    kept = []
    for entry, path in candidates:
        within, saved = "/".join(backup.profile_of(entry)[1]), backup.file(entry)
        node = draft.view.node(path)
        if not (node and node.is_file and node.origin) or within.startswith(_VOLATILE_PREFIXES):
            continue
        if within.endswith(disk.DATABASE_SIDECARS) or not _is_different(node.origin, saved, entry):
            continue
        if _is_blank(node.origin) and not _is_blank(saved):
            target = draft.view.resolve(path)
            item = Item(target, saved, None, entry.mode, entry.modified_ns)
            effects = [Put(target, None, based_on=draft.view.read(target)), CopyBack([item])]
            details = ["~ it is empty, and gets the backup's content"]
            if placing.is_read_at_start(within):
                home = path.parents[within.count("/")]
                draft.add("update", path, details, effects, "restart", home)
            else:
                draft.add("update", path, details, effects)
        else:
            kept.append((not within.startswith("memories/"), draft.account.show(path)))
    if kept:
        listed = some_of([path for _, path in sorted(kept)], most=_MAX_LISTED)
        draft.note(
            f"These files differ from the backup's and are kept: {listed}. "
            "To get the backup's version of one, move it away and restore again."
        )


def _is_different(present: str, saved: str, entry: Entry) -> bool:
    status = os.stat(present)
    if status.st_size != os.path.getsize(saved):
        return True
    if status.st_mtime_ns == entry.modified_ns:
        return False
    return not os.access(present, os.R_OK) or disk.digest(present) != entry.sha256


def _is_blank(path: str) -> bool:
    is_small = os.path.getsize(path) <= _MAX_BLANK_BYTES and os.access(path, os.R_OK)
    # A crash can leave a file's blocks zeroed.
    return is_small and not Path(path).read_bytes().strip(b" \t\r\n\0")
