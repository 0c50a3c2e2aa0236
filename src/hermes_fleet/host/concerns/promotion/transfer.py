"""The moves of directories that a promotion or a new name takes."""

from __future__ import annotations

from pathlib import Path

from ... import disk
from ...effects.effect import Effect
from ...effects.files import Put
from ...effects.moves import Move, MoveProfile
from ...hermes import history, layout
from ...hermes.layout import Profile
from ...hermes.relocation import Relocation
from ...planning import edits, usage
from ...planning.draft import Draft
from . import host_files, links, loans, logins
from .change import Change

# Names that the root has for the installation, and that a profile may use for its own things.
MERGED_DIRECTORIES = ("bin", "tools", "models", "backups")


def plan(draft: Draft, change: Change) -> Relocation:
    root, show = draft.root, draft.account.show
    installed = draft.hermes.entries_in(root)
    found_links = links.find(draft, installed)
    paths: dict[Path, Path] = {}
    if change.promoted:
        loans.update(draft, change.promoted, is_kept=bool(change.kept_as))
    for name, old in change.renamed.items():
        new = paths[old.path] = draft.moves[old.path] = root / "profiles" / name
        draft.renames[old.name] = name
        effects = [*edits.moving(draft, old.path, new), *_reviving(draft, name)]
        subject = f"profile {name} from {show(old.path)} to {show(new)}"
        draft.add("move", subject, (), effects, "stop", old.path)
    if candidate := change.promoted:
        kept = change.kept_as
        old_home = root / "profiles" / kept if kept else draft.set_aside("default")
        host_wide = host_files.find_staying(draft, change, candidate)
        staying = _borrowed(draft, candidate) | installed | host_wide
        nested = host_files.list_nested(draft, candidate)
        host_files.note_departures(draft, old_home, staying, is_kept=bool(kept))
        paths |= _vacate_root(draft, old_home, staying, kept)
        paths |= _move_in(draft, candidate, change.root_name, staying, host_wide)
        host_files.return_nested(draft, old_home, nested)
        paths |= {root / path: root / path for path in nested}
        draft.moves |= {candidate.path: root, root: old_home}
        draft.renames |= {candidate.name: "default", **({"default": kept} if kept else {})}
    moved = usage.build_relocation(draft, paths)
    links.repair(draft, found_links, moved)
    if change.promoted and "auth.json" not in staying:
        logins.merge(draft, old_home)
    return moved


def _reviving(draft: Draft, name: str) -> list[Effect]:
    """A later Hermes does not see a profile that has the name of one that it once deleted."""
    tombstone = draft.root / "profiles/.deleted" / name
    return [Put(draft.view.resolve(tombstone), None)] if draft.view.exists(tombstone) else []


def _vacate_root(
    draft: Draft, old_home: Path, staying: frozenset[str], kept_as: str | None
) -> dict[Path, Path]:
    """Returns where each path goes."""
    root = draft.root
    names = [name for name in draft.view.names(root) if not layout.belongs_to_root(name)]
    effects = [*edits.directories(draft, old_home), MoveProfile(root, old_home, staying)]
    subject = f"the old default profile to {draft.account.show(old_home)}"
    if kept_as:
        effects += _reviving(draft, kept_as)
    elif history.has_sessions(draft.view.on_disk(draft.root_profile.database)):
        draft.note("The chats of the old default stay in its database, but no bot continues them.")
    draft.add("move", subject, (), effects, "stop", root)
    return {root / name: old_home / name for name in names if name not in staying}


def _move_in(
    draft: Draft,
    candidate: Profile,
    new_name: str,
    staying: frozenset[str],
    host_wide: frozenset[str],
) -> dict[Path, Path]:
    """Returns where each path goes."""
    root, view, shown = draft.root, draft.view, draft.account.show
    leftovers = draft.set_aside(f"{new_name}.leftovers")
    effects: list[Effect] = [MoveProfile(candidate.path, root, layout.RUNTIME | staying)]
    clashing = [
        Path(name)
        for name in sorted(draft.hermes.entries_in(root))
        if not layout.belongs_to_root(name) and view.exists(candidate.path / name)
    ]
    for name in view.names(candidate.path):
        if not (layout.belongs_to_root(name) or name in host_wide):
            continue
        entries = [Path(name)]
        # Sidecars move with their database, and two repositories cannot be merged.
        if name in host_wide and name.endswith(disk.DATABASE_SIDECARS):
            continue
        can_merge = name in MERGED_DIRECTORIES or (name in host_wide and name != ".git")
        if can_merge and all(
            _is_real_directory(draft, home / name) for home in (root, candidate.path)
        ):
            entries = [Path(name, entry) for entry in view.names(candidate.path / name)]
        for entry in entries:
            if can_merge and not view.exists(root / entry):
                effects.append(Move(candidate.path / entry, root / entry))
            else:
                clashing.append(entry)
    effects += edits.moving(draft, candidate.path, leftovers)
    inherited = {loans.INHERITED: loans.list_root_logins(draft)}
    effects += edits.recording(draft, root_name=new_name, **inherited)
    details = [f"its own {entry} is set aside in {shown(leftovers)}" for entry in clashing]
    subject = f"profile {new_name} from {shown(candidate.path)} to {shown(root)}"
    draft.add("move", subject, details, effects, "stop", root)
    return {
        candidate.path: root,
        **{candidate.path / entry: leftovers / entry for entry in clashing},
    }


def _is_real_directory(draft: Draft, path: Path) -> bool:
    node = draft.view.node(path, follow=False)
    return node is not None and node.is_directory


def _borrowed(draft: Draft, candidate: Profile) -> frozenset[str]:
    """The root's files that the candidate falls back on, having none of its own."""
    view = draft.view
    return frozenset(
        name
        for name in ("auth.json", "honcho.json", loans.ANTHROPIC_FILE)
        if not view.exists(candidate.path / name)
        or view.resolve(candidate.path / name) == view.resolve(draft.root / name)
    )
