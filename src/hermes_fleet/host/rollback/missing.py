"""Copying back what a backup has and the host lacks."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from .. import disk
from ..backups.store import Backup, Entry
from ..effects.restoring import CopyBack, Item
from ..formats import merging
from ..hermes import layout
from ..hermes.relocation import Relocation
from ..planning.draft import Draft
from . import sessions

# Hermes reads these both in a profile and in its `platforms`, and we move approvals between the
# two. So one that is missing may have gone on in the other place, and an old copy would be merged
# into it, or hide it.
_PAIRING = "pairing"
_LOGIN_STORES = (("whatsapp", "session"), ("matrix", "store"))
_APPROVALS = "-approved.json"


def copy(
    draft: Draft,
    backup: Backup,
    wanted: Iterable[tuple[Entry, Path]],
    relocation: Relocation | None,
) -> set[Path]:
    """Returns the paths that are restored."""
    view, items, tops = draft.view, [], []
    # The directories that are made, and those below which nothing is.
    made: dict[Path, Path] = {}
    skipped: set[Path] = set()
    restored: set[Path] = set()
    for entry, path in wanted:
        (profile, within), parent = backup.profile_of(entry), path.parent
        if parent in skipped or (profile and _has_gone_on(draft, path, within)):
            skipped.add(path)
            continue
        if _is_log(backup, entry) and Path(str(path).rpartition("-")[0]) not in restored:
            continue
        if (directory := made.get(parent)) is not None:
            place = path if directory == parent else directory / path.name
        else:
            place = view.resolve(path, follow=entry.kind != "link")
            if node := view.node(place, follow=False):
                skipped |= set() if node.is_directory else {path}
                continue
            above = _directories(draft, place.parent, made)
            items += [Item(new, None, None, 0o755, entry.modified_ns) for new in above]
        target = entry.link and (relocation.path(entry.link) if relocation else entry.link)
        if target and (entry.kind == "link" or view.node(place.parent / target)):
            items.append(Item(place, None, target, 0, 0))
            skipped.add(path)
        elif within == ("state.db",) and not sessions.can_be_copied_whole(
            draft, Path(backup.file(entry))
        ):
            continue
        else:
            source = None if entry.kind == "directory" else backup.file(entry)
            items.append(Item(place, source, None, entry.mode, entry.modified_ns))
            made |= {path: place} if entry.kind == "directory" else {}
        restored.add(path)
        if parent not in restored:
            tops.append(path)
        if profile and path.name.endswith(_APPROVALS) and parent.name == _PAIRING:
            draft.note(
                f"The {path.name.removesuffix(_APPROVALS)} approvals of {profile} are the "
                "backup's. Revoke again any that you have revoked since then."
            )
    if items:
        _add(draft, items, tops)
    return restored


def _has_gone_on(draft: Draft, path: Path, within: tuple[str, ...]) -> bool:
    """Whether the host has this in a newer form, which nothing of the backup's may join."""
    if within == ("logs",):
        return draft.view.exists(path)
    inner = within[1:] if within[:1] == ("platforms",) else within
    if len(inner) != 2 or not (inner[0] == _PAIRING or inner in _LOGIN_STORES):
        return False
    home = path.parents[len(within) - 1]
    both = home.joinpath(*inner), home.joinpath("platforms", *inner)
    return any(map(draft.view.exists if inner[0] == _PAIRING else draft.view.names, both))


def _is_log(backup: Backup, entry: Entry) -> bool:
    """Of a database that was copied as a plain file."""
    return entry.path.endswith(disk.DATABASE_SIDECARS) and disk.is_sqlite(
        backup.file(entry).rpartition("-")[0]
    )


def _directories(draft: Draft, directory: Path, made: dict[Path, Path]) -> list[Path]:
    """The directories down to this one that are still to be made. They count as made now."""
    above = [directory, *directory.parents]
    found = [path for path in reversed(above) if not draft.view.exists(path) and path not in made]
    made.update({path: path for path in found})
    return found


def _add(draft: Draft, items: list[Item], tops: list[Path], most: int = 20) -> None:
    details = [f"+ {draft.account.show(path)}" for path in tops[:most]]
    details += [f"and {len(tops) - most} more"] if tops[most:] else []
    draft.add("create", "what is missing, from the backup", details, [CopyBack(items)])
    paths = {item.path for item in items}
    for profile in draft.profiles():
        if any(draft.view.resolve(profile.path / name) in paths for name in layout.PROFILE_MARKERS):
            draft.add(
                "update", f"profile {profile.name}", ["+ is read anew"], (), "restart", profile.path
            )
        if profile.path / merging.LOGINS in paths:
            draft.note(
                f"The logins of {profile.name} are the backup's. One that was refreshed since then "
                "will ask you to log in again."
            )
