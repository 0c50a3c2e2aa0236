"""The files that stayed at the root during a promotion, and the old default's own ones."""

from __future__ import annotations

from pathlib import Path

from ..concerns.promotion import loans
from ..hermes import layout
from ..listing import some_of
from ..planning import edits
from ..planning.draft import Draft
from . import login_owners
from .moves import WayBack


def plan(draft: Draft, way: WayBack) -> None:
    if draft.root not in draft.moves:
        return
    returning = draft.predecessor(draft.root_profile)
    login_owners.plan(draft, way, returning)
    if not returning:
        return
    paths = (way.follow(returning.path / name) for name in draft.before.view.names(returning.path))
    shown = []
    for path in paths:
        if path.parent == draft.root or not _is_own_entry(draft, path):
            continue
        if path.name == loans.ANTHROPIC_FILE:
            _return_login_file(draft, path)
        else:
            shown.append(draft.account.show(path))
    if shown:
        draft.note(
            f"These entries of {returning.name} are set aside, as those at the root are shared "
            f"by all profiles: {some_of(shown)}."
        )


def _is_own_entry(draft: Draft, path: Path) -> bool:
    """Not a file of a process, and not a link to the root's entry."""
    is_shared = draft.view.resolve(path) == draft.view.resolve(draft.root / path.name)
    return bool(draft.view.node(path)) and path.name not in layout.RUNTIME and not is_shared


def _return_login_file(draft: Draft, own_file: Path) -> None:
    """The root's file goes with the outgoing default, which was using it."""
    root_file, effects = draft.root / own_file.name, []
    if draft.view.exists(root_file):
        destination = draft.moves[draft.root] / own_file.name
        if draft.view.exists(destination):
            destination = own_file.with_name(f"{own_file.name}.replaced")
            draft.note(f"The root's login is set aside in {draft.account.show(destination)}.")
        effects += draft.preview(edits.moving(draft, root_file, destination))
    effects += draft.preview(edits.moving(draft, own_file, root_file))
    details = [f"+ {draft.root_profile.name}'s own login"]
    draft.add_previewed("update", root_file, details, effects, "stop", draft.root)
