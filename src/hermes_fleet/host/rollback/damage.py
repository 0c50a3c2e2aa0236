"""Files that a restore must replace, as they can no longer be read."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from .. import disk
from ..backups import store
from ..backups.store import Backup
from ..effects.files import Put
from ..effects.moves import MoveDamaged
from ..formats import merging
from ..hermes import history, soundness
from ..hermes.layout import Profile
from ..planning import edits, writers
from ..planning.draft import Draft

_PARSED = ("config.yaml", ".env", "gateway.json", merging.LOGINS, "cron/jobs.json", history.MIRROR)


def set_aside(
    draft: Draft, backup: Backup, only: str | None, follow: Callable[[Path], Path]
) -> set[Path]:
    """Returns the directories of the profiles whose history is set aside or missing.

    `follow` tells where a path is once the runs since the backup are undone.
    """

    def saved(profile: Profile, name: str) -> Path | None:
        place = follow(profile.path / name)
        if only:
            path = backup.home(only) / name
        else:
            path = backup.directory / store.FILES / "hermes" / place.relative_to(draft.root)
        return path if path.is_file() else None

    found = set()
    for profile in [draft.place_of(only)] if only else draft.profiles():
        for name in _PARSED:
            _file(draft, profile, name, saved(profile, name))
        for name in ("projects.db", *(["kanban.db"] if profile.is_root and not only else [])):
            _database(draft, profile, name, saved(profile, name))
        if _database(draft, profile, "state.db", saved(profile, "state.db")):
            found.add(profile.path)
    return found


def _file(draft: Draft, profile: Profile, name: str, saved: Path | None) -> None:
    path, kind = draft.view.resolve(profile.path / name), Path(name).name
    present = draft.view.read(path, history.MAX_MIRROR_BYTES)
    if present is None or merging.is_readable(kind, present):
        return
    if not (saved and merging.is_readable(kind, saved.read_bytes())):
        _note_staying(draft, profile.path / name)
        return
    details = [
        "! it is damaged, and is replaced; the present file is saved with this run's journal"
    ]
    effects = [Put(path, None, based_on=present)]
    draft.add("delete", profile.path / name, details, effects, "stop", profile.path)
    # Later steps compare with the host as it was found, and would stumble over it there.
    draft.before.view.place(path, None)


def _database(draft: Draft, profile: Profile, name: str, saved: Path | None) -> bool:
    """Returns whether the profile is then without it."""
    path, kept = draft.view.resolve(profile.path / name), draft.set_aside(f"{profile.name}.damaged")
    present = draft.view.on_disk(path)
    if present and not soundness.is_damaged(present):
        return False
    # A log that has lost its database would be replayed into the restored one.
    files = [Path(f"{path}{suffix}") for suffix in ("", *disk.DATABASE_SIDECARS)]
    if not (files := [file for file in files if draft.view.exists(file)]):
        return True
    fate = "is replaced by the backup's. What it has gained since"
    if not saved or soundness.is_damaged(saved):
        # No chat can be restored, to any profile, while a history cannot be read.
        if name != "state.db":
            _note_staying(draft, profile.path / name)
            return False
        fate = "the backup has none. What it holds"
    writers.refuse_open_files(draft, files.__contains__)
    effects = edits.directories(draft, kept)
    effects += [MoveDamaged(file, kept / file.name) for file in files]
    details = [f"! it is damaged, and {fate} is only in {draft.account.show(kept)}"]
    draft.add("delete", profile.path / name, details, effects, "stop", profile.path)
    return True


def _note_staying(draft: Draft, path: Path) -> None:
    draft.note(f"{draft.account.show(path)} is damaged, and stays: the backup has no sound copy.")
