"""Taking back a transaction's edits of files, key by key."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from .. import disk
from ..concerns.promotion import logins
from ..effects.effect import Effect
from ..effects.files import Put, SetMode
from ..errors import Refusal
from ..formats import merging
from ..formats.trees import KeyPath
from ..hermes import history, layout
from ..journal import Journal
from ..planning import edits
from ..planning.draft import Draft
from ..planning.plan import Action
from . import departed, key_names, moves
from .moves import WayBack

# These follow the layout as they are now. An old copy would bring back old routes, checkpoints
# and revoked approvals.
_CARRIED = (
    *(history.MIRROR, "gateway_voice_mode.json", ".clean_shutdown", "pairing/*.json"),
    *("checkpoints/store/*", "checkpoints/store/*/*", "checkpoints/store/refs/hermes/*"),
    f"{layout.OUR_DIRECTORY}/hold.json",
)
_READ_AT_START = (".env", "config.yaml", "gateway.json", "slack_tokens.json", "honcho.json")
_KEYED = (*_READ_AT_START, merging.LOGINS, "profile.yaml", "cron/jobs.json")

Content = bytes | str | None


@dataclass
class Edit:
    """All that one transaction did to one path."""

    path: Path
    old: Content
    mode: int
    written: Content
    # When the transaction last wrote, for a journal of format 1, which does not say what.
    unknown_since: int | None
    # Where the root's `auth.json` of that time ends up.
    borrower: Path
    is_mode_only: bool = False

    @property
    def is_link(self) -> bool:
        return isinstance(self.old, str) or isinstance(self.written, str)


def collect(draft: Draft, journal: Journal, way: WayBack) -> list[Edit]:
    """The newest first, each with the path at which its file ends up."""
    deleted = moves.deleted_since(draft, journal, way)
    for name in sorted(deleted):
        draft.note(f"Profile {name} was deleted since. Only a backup can bring it back.")
    # Not the receipt's time: a recovery may have written that days later.
    ended = (journal.directory / "journal.jsonl").stat().st_mtime_ns
    by_path: dict[Path, Edit] = {}
    for number, entry in reversed(journal.effects):
        if entry["undo"] not in ("restore", "set_mode"):
            continue
        position, keep = way.positions[number], journal.kept(number)
        path = way.follow(moves.named(draft, entry["path"]), position)
        if any(map(path.match, _CARRIED)) or draft.set_aside("") in path.parents:
            continue
        edit = Edit(
            path,
            old=entry.get("link") or disk.get(keep)[0],
            mode=entry["mode"],
            written=entry.get("new_link") or disk.get(keep.with_suffix(".new"))[0],
            unknown_since=ended if journal.header["format"] == 1 else None,
            borrower=way.follow(draft.root / merging.LOGINS, position),
            is_mode_only=entry["undo"] == "set_mode",
        )
        # Only a file has a mode. Without its saved copy, the undo would delete it.
        if edit.mode and edit.old is None and not edit.is_mode_only:
            raise Refusal(f"{keep} is missing, so run {journal.header['run']} cannot be undone")
        later = by_path.setdefault(path, edit)
        if later.is_mode_only:
            by_path[path] = edit
        elif edit.is_mode_only:
            later.mode = edit.mode
        else:
            later.old, later.mode = edit.old, edit.mode
    return [
        edit
        for edit in _with_lending(draft, list(by_path.values()))
        if not departed.has_held(draft, edit.path)
        and not departed.is_entry_point(draft, deleted, edit.path, edit.old)
    ]


def _with_lending(draft: Draft, of_one_run: list[Edit]) -> list[Edit]:
    """A promotion's two edits of logins are one move, which is taken back whole or not at all."""
    contents = (edit for edit in of_one_run if not (edit.is_link or edit.is_mode_only))
    # The newest comes first, and the borrower's file was written first.
    if len(pair := [edit for edit in contents if _kind(draft, edit.path) == merging.LOGINS]) != 2:
        return of_one_run
    lender, borrower = pair
    if draft.view.resolve(borrower.path) != draft.view.resolve(borrower.borrower):
        return of_one_run
    if departed.has_held(draft, lender.path):
        return [edit for edit in of_one_run if edit is not borrower]
    if lender.unknown_since is not None:
        old, new = (merging.keyed(merging.LOGINS, _bytes(edit.old)) for edit in pair)
        lender.written, borrower.written = logins.after_lending(old, new)
        lender.unknown_since = borrower.unknown_since = None
    return of_one_run


def _bytes(content: Content) -> bytes | None:
    return content if isinstance(content, bytes) else None


def _readers(draft: Draft, path: Path) -> list[Path]:
    """The profiles' files with keys that are this one, or links to it."""
    target, files = _resolve(draft, path), []
    for profile in draft.profiles():
        home = draft.view.node(profile.path)
        for name in _KEYED if home else ():
            # This runs for every edit, so only a link or a file of that name is resolved.
            node = home and home.child(name)
            if "/" in name or name == target.name or (node and node.target):
                files.append(profile.path / name)
    return [file for file in files if _resolve(draft, file) == target]


def _resolve(draft: Draft, path: Path) -> Path:
    """Between the moves and the repair of the links, a link may lead to itself."""
    with suppress(Refusal):
        return draft.view.resolve(path)
    return path


def _kind(draft: Draft, path: Path) -> str:
    """The name by which Hermes reads the file. Behind a link, it may have any other."""
    readers = [] if path.name in _KEYED or path.name == merging.JOBS else _readers(draft, path)
    return readers[0].name if readers else path.name


def links(draft: Draft, all_edits: list[Edit]) -> None:
    for edit in all_edits:
        if edit.is_link:
            _revert(draft, edit)


def record(draft: Draft, all_edits: list[Edit]) -> None:
    for edit in all_edits:
        if edit.path == draft.record_file:
            _revert(draft, edit)


def files(draft: Draft, all_edits: list[Edit]) -> None:
    # The set-aside copies come last, once it is known whether their originals are back.
    ours = draft.root / layout.OUR_DIRECTORY
    for edit in sorted(all_edits, key=lambda edit: edit.path.is_relative_to(ours)):
        if not edit.is_link and edit.path != draft.record_file and not _is_sole_copy(draft, edit):
            _revert(draft, edit)


def _is_sole_copy(draft: Draft, edit: Edit) -> bool:
    """Whether it is the set-aside copy of a file that is not back in its profile."""
    directory = departed.home_of(draft, edit.path)
    if not (directory and directory.suffix in (".edited", ".again") and edit.old is None):
        return False
    profile = draft.place_of(directory.name.partition(".")[0])
    node = draft.view.node(original := profile.path / edit.path.relative_to(directory))
    if node and node.is_file and draft.view.read(original) == edit.written:
        return False
    if draft.view.exists(edit.path):
        show = draft.account.show
        draft.note(f"What {show(original)} held before the run stays in {show(edit.path)}.")
    return True


def _present(draft: Draft, path: Path) -> Content:
    node = draft.view.node(path, follow=False)
    return (node.target or draft.view.read(path)) if node else None


def _revert(draft: Draft, edit: Edit) -> None:
    path, node = edit.path, draft.view.node(edit.path, follow=False)
    if edit.is_mode_only:
        if node and node.permissions != edit.mode:
            details = [f"~ mode: {node.permissions:04o} -> {edit.mode:04o}"]
            draft.add("update", path, details, [SetMode(path, edit.mode)])
        return
    if node and node.is_directory:
        if edit.old is None or not _remove_empty_tree(draft, path):
            draft.note(f"{draft.account.show(path)} is a directory by now, and stays.")
            return
        node = None
    # Moved into the user's dotfiles, say. Through a link that profiles share, we write nothing.
    is_linked_since = node and node.target and edit.old is not None and not edit.is_link
    if is_linked_since and draft.view.node(path) and len(_readers(draft, path)) == 1:
        _revert(draft, replace(edit, path=draft.view.resolve(path)))
        return
    present = _present(draft, path)
    content, replaced = _merged(draft, edit, present)
    if replaced not in ([], [()]) and draft.root in draft.moves:
        # `login_owners` puts each newer login back.
        replaced = [] if _kind(draft, path) == merging.LOGINS else replaced
    is_the_agents = path.is_relative_to(draft.root) and path.name not in _READ_AT_START
    if content is None and replaced == [()] and is_the_agents:
        draft.note(f"{draft.account.show(path)} has changed since the run made it, and stays.")
    elif content != present:
        mode = edit.mode or (node.permissions if node else 0) or 0o600
        # Hermes rewrites its own unit at every start.
        is_hermes_own = path.parent == draft.account.units and path.name.startswith(
            "hermes-gateway"
        )
        put(draft, path, content, mode, [] if is_hermes_own else replaced)


def _remove_empty_tree(draft: Draft, top: Path) -> bool:
    """Adds no step, and returns False, if the directory `top` holds anything but directories."""
    paths = [top]
    for path in paths:
        if not ((node := draft.view.node(path, follow=False)) and node.is_directory):
            return False
        paths += [path / name for name in draft.view.names(path)]
    effects = moves.remove_empty_directories(draft, paths[::-1])
    draft.add_previewed("delete", top, ["- the empty directory"], effects, "none", None)
    return True


def _merged(draft: Draft, edit: Edit, present: Content) -> tuple[Content, list[KeyPath]]:
    old, written, name = edit.old, edit.written, _kind(draft, edit.path)
    # To delete the file is one way to log out.
    if name == merging.LOGINS and present is None and written is not None:
        return None, []
    if edit.unknown_since is not None:
        # What an earlier step has written may hold anything newer.
        node = draft.view.node(edit.path, follow=False)
        if not node or (node.origin and os.lstat(node.origin).st_mtime_ns <= edit.unknown_since):
            return old, []
        # Their newer state matters most, and their paths are mended apart.
        return (present, []) if name in (merging.JOBS, merging.LOGINS) else (old, [()])
    if isinstance(old, str) or isinstance(written, str) or isinstance(present, str):
        return old, [] if present in (written, None) else [()]
    if name == merging.LOGINS and old and edit.borrower != edit.path:
        borrowed = draft.view.read(edit.borrower)
        old = merging.with_refreshed_logins(old, written, borrowed, got_them=bool(borrowed))
    return merging.revert(name, old, written, present)


def put(draft: Draft, path: Path, content: Content, mode: int, replaced: list[KeyPath]) -> None:
    """The step that gives a path its old content. `replaced` names the newer content that goes."""
    present, kind = _present(draft, path), _kind(draft, path)
    changed: list[KeyPath] = [()]
    if not (isinstance(content, str) or isinstance(present, str)):
        changed = merging.differences(kind, content, present)
    versions = _bytes(content), _bytes(present)
    details = [f"~ {keys}"] if (keys := key_names.shown(kind, changed, versions)) else []
    if replaced:
        keys = key_names.shown(kind, replaced, versions)
        what = f"the newer {keys}" if keys else "newer content"
        details.append(f"! replaces {what}; the present file is saved with this run's journal")
    effects: list[Effect] = [] if content is None else edits.directories(draft, path.parent)
    effects.append(Put(path, content, mode, present if isinstance(present, bytes) else None))
    home = _gateway_of(draft, path, changed)
    action: Action = "delete" if content is None else "create" if present is None else "update"
    deferred: list[Effect] = []
    if content is not None and path.parent.name.endswith(".wants"):
        # Only once all else is in place, so that a reboot starts no gateway on a half-moved home.
        deferred = [effects.pop()]
    draft.add(action, path, details, effects, "restart" if home else "none", home)
    draft.plan.last += draft.preview(deferred)


def _gateway_of(draft: Draft, path: Path, changed: list[KeyPath]) -> Path | None:
    """The directory of the profile whose gateway must restart for this change, if one must."""
    for unit in draft.gateways.units:
        drop_ins = f"{unit.file.name}.d"
        if path.parent.name == drop_ins or (
            unit.is_root_unit and layout.JOB_UNIT_PREFIX in path.name
        ):
            return unit.home
    if all(keys[:1] == ("model",) for keys in changed):
        return None
    return next((f.parent for f in _readers(draft, path) if f.name in _READ_AT_START), None)
