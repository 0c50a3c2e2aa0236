"""Planning and making a backup."""

from __future__ import annotations

import hashlib
import json
import os
import secrets
import shutil
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .. import disk, progress, runs
from ..concerns.gateway import restarts
from ..errors import Failure, Refusal, explain
from ..listing import some_of
from ..planning.draft import Draft
from ..request import BackupTask
from . import bulk, contents, copying, lineage, retention, store
from .store import Backup

# What must stay free, so that a backup never fills the disk under a running gateway.
_SPARE_BYTES = 64 << 20
_BLOCK_BYTES = 4096


def _name(draft: Draft, task: BackupTask) -> str:
    return task["label"] or store.unlabelled_name(draft.request["run"])


def plan(draft: Draft, task: BackupTask) -> None:
    older, name = store.all_of(draft.root), _name(draft, task)
    draft.concern = "backup"
    if name in (backup.name for backup in older):
        draft.note(f"The backup {name} exists already.")
    elif unreadable := store.unreadable(draft.root).get(name):
        raise unreadable.refusal()
    elif not draft.root.is_dir():
        raise Refusal(f"{draft.account.show(draft.root)} does not exist; there is nothing to save")
    else:
        home = contents.Home(draft, task["exclude"])
        details = [f"+ profiles {', '.join(profile.name for profile in home.profiles())}"]
        if installation := home.installation():
            details.append(f"without what counts as installation: {some_of(installation, most=20)}")
        if task["exclude"]:
            details.append(f"without what is excluded: {', '.join(task['exclude'])}")
        draft.add("create", f"backup {name}", details)
        for backup in retention.surplus(draft, older, task):
            draft.add(
                "delete", f"backup {backup.name}", [f"only {task['keep']} without a label are kept"]
            )
        if system := [str(unit) for unit in draft.gateways.units if unit.file.system]:
            draft.note(f"The backup does not hold {', '.join(system)}.")


def make(draft: Draft, task: BackupTask) -> Backup:
    """The caller holds the lock."""
    directory, older = store.directory(draft.root), store.all_of(draft.root)
    disk.make_directory(directory)
    for unfinished in directory.glob(".*"):
        shutil.rmtree(unfinished)
    staged, final = directory / ".new", directory / _name(draft, task)
    try:
        if os.path.lexists(final):
            raise Failure(f"{final} exists, and is no complete backup; move it away")
        progress.say("copying the home")
        backup = _write(draft, staged, contents.Home(draft, task["exclude"]))
        progress.say("verifying the backup")
        with bulk.meanwhile(disk.sync_file_system, staged):
            backup.verify()
        disk.put(staged / store.MANIFEST, json.dumps(backup.manifest, indent=2).encode() + b"\n")
        staged.rename(final)
        disk.sync(directory)
    except PermissionError as error:
        advice = f"make it readable for {draft.account.name}, or add it to `backups.exclude`"
        raise Failure(f"{explain(error)}; {advice}") from None
    finally:
        shutil.rmtree(staged, ignore_errors=True)
    retention.prune(retention.surplus(draft, older, task))
    return Backup(final, backup.manifest)


def _require_space(directory: Path, found: list[contents.Found]) -> None:
    logs = (f"{item.source}-wal" for item in found if item.source.endswith(".db"))
    needed = sum(item.size + _BLOCK_BYTES for item in found) + _SPARE_BYTES
    needed += sum(os.path.getsize(log) for log in logs if os.path.exists(log))
    if (free := shutil.disk_usage(directory).free) < needed:
        raise Refusal(
            f"the backup needs {needed >> 20} MiB in {directory}, which has {free >> 20} MiB free; "
            "make room, or leave large directories out with `backups.exclude`"
        )


def _write(draft: Draft, staged: Path, home: contents.Home) -> Backup:
    manifest, found = _manifest(draft, home), list(contents.listed(draft, home))
    _require_space(staged.parent, found)
    files = staged / store.FILES
    disk.make_directory(staged)
    files.mkdir(0o700)
    for item in found:
        if item.entry.kind == "directory":
            os.mkdir(f"{files}/{item.entry.path}", 0o700)
    copier, index, size = copying.Copier(files), bytearray(), 0
    for entries in bulk.each(copier.copy, found, lambda item: item.size):
        for entry in entries:
            index += json.dumps(entry._asdict()).encode() + b"\n"
            size += os.path.getsize(f"{files}/{entry.path}") if entry.sha256 else 0
    disk.put(staged / store.INDEX, bytes(index))
    notes = _notes(draft, [item.source for item in found if home.hides_data(item)], copier.plain)
    index_sha256 = hashlib.sha256(index).hexdigest()
    return Backup(staged, {**manifest, "notes": notes, "size": size, "index_sha256": index_sha256})


def _notes(draft: Draft, links: list[str], plain: dict[str, str]) -> list[str]:
    def shown(paths: Iterable[str]) -> str:
        return some_of(sorted(draft.account.show(Path(path)) for path in paths))

    notes = [
        f"Copied as a plain file, which may not open, as {reason}: "
        f"{shown(path for path in plain if plain[path] == reason)}."
        for reason in sorted(set(plain.values()))
    ]
    if links:
        notes.append(f"Saved as a link, without its data outside the Hermes home: {shown(links)}.")
    return notes


def _manifest(draft: Draft, home: contents.Home) -> dict[str, Any]:
    origin = store.origin_file(draft.root)
    if not origin.exists():
        disk.put(origin, secrets.token_hex(8).encode())
    running = [unit for unit in draft.gateways.units if unit.is_active and not unit.file.system]
    earlier = [backup.manifest["created_ns"] for backup in store.all_of(draft.root)]
    return {
        "format": store.FORMAT,
        "run": draft.request["run"],
        "operator": draft.request["operator"],
        "created": runs.now(),
        # It orders the backups, so it increases even if the clock has been set back.
        "created_ns": max([time.time_ns(), *(created_ns + 1 for created_ns in earlier)]),
        "origin": origin.read_text(),
        "transactions": [past.directory.name for past in runs.all_of(draft.root)],
        "account_home": str(draft.account.home),
        "root": str(draft.root),
        "profiles": {
            profile.name: {
                "path": str(profile.path),
                "scope": draft.scope(profile.path),
                "identities": lineage.identities(profile.path),
            }
            for profile in home.profiles()
        },
        "merged": home.merged,
        "was_pruned": draft.hermes.prunes_sessions,
        "gateways": [restarts.as_it_runs(draft, unit)._asdict() for unit in running],
    }
