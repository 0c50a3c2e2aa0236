"""Bringing a snapshot back as one of the host's backups, for a rollback to restore."""

from __future__ import annotations

import shutil
from functools import partial
from typing import Any

from .. import disk
from ..errors import Refusal
from ..planning.draft import Draft
from ..request import FetchTask
from ..restic.repository import Repository
from . import store


def plan(draft: Draft, task: FetchTask) -> None:
    draft.concern = "restic"
    repository = Repository(draft.account, task["restic"])
    snapshots = repository.snapshots()
    chosen = _choose(snapshots, task["snapshot"])
    name = f"restic-{chosen['short_id']}"
    draft.plan.observations = {"found": name}
    earlier = [found for found in snapshots if found.get("tags") != chosen.get("tags")]
    if earlier and not task["snapshot"]:
        raise Refusal(
            f"this host was rebuilt, so its latest snapshot, {_shown(chosen)}, may be of an empty "
            f"home; the last from before is {_shown(earlier[-1])}. Choose with --snapshot"
        )
    if name not in (backup.name for backup in store.all_of(draft.root)):
        draft.add("create", f"backup {name}", [f"+ from the snapshot {_shown(chosen)}"])
        draft.plan.preparations.append(partial(_fetch, draft, repository, chosen["id"], name))


def _choose(snapshots: list[dict[str, Any]], wanted: str | None) -> dict[str, Any]:
    if not snapshots:
        raise Refusal("its restic repository has no snapshot yet")
    if matching := [found for found in snapshots if found["id"].startswith(wanted or "")]:
        return matching[-1]
    latest = ", ".join(map(_shown, snapshots[-5:]))
    raise Refusal(f"its restic repository has no snapshot {wanted}; the latest are {latest}")


def _shown(snapshot: dict[str, Any]) -> str:
    return f"{snapshot['short_id']} of {snapshot['time'][:16].replace('T', ' ')}"


def _fetch(draft: Draft, repository: Repository, snapshot: str, name: str) -> None:
    directory = store.directory(draft.root)
    staged = directory / ".new"
    disk.make_directory(directory)
    shutil.rmtree(staged, ignore_errors=True)
    try:
        disk.make_directory(staged)
        repository.restore(snapshot, staged)
        if isinstance(backup := store.opened(staged), store.Unreadable):
            raise Refusal(f"the snapshot {snapshot[:8]} is no backup that this version can read")
        backup.verify()
        disk.sync_file_system(staged)
        disk.move(staged, directory / name)
        disk.sync(directory)
    finally:
        shutil.rmtree(staged, ignore_errors=True)
