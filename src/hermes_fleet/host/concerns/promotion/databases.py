"""Names and paths in Hermes' databases. Keys, and which database a chat is in, are `history`'s."""

from __future__ import annotations

from pathlib import Path

from ...effects.databases import RewriteDatabase
from ...hermes import database, history
from ...hermes.keys import MAIN
from ...hermes.layout import Profile
from ...hermes.relocation import Relocation
from ...planning.draft import Draft
from . import receipts

_STATE_DETAILS = (
    "~ session owners, routing scope, working directories and stored prompts",
    "sessions, keys, routes and all messages are compared before any start",
)


def rewrite(draft: Draft, relocation: Relocation) -> None:
    boards = draft.root / "kanban/boards"
    others = [draft.root / "kanban.db"]
    others += [boards / board / "kanban.db" for board in draft.view.names(boards)]
    for old in draft.before.profiles():
        if old.is_root or old.path in draft.moves:
            _state(draft, old, relocation)
            others += [new.path / "projects.db" for new in [draft.successor(old)] if new]
    for path in filter(draft.view.node, others):
        effect = RewriteDatabase(draft.view.resolve(path), relocation, draft.renames)
        draft.add("update", path, ["~ profile names and paths"], [effect], "stop", draft.root)


def _state(draft: Draft, old: Profile, relocation: Relocation) -> None:
    new, directory = draft.successor(old), draft.moves.get(old.path, old.path)
    path, label = directory / "state.db", draft.hermes.session_label
    found = draft.view.on_disk(path)
    # A database that is set aside stays exactly as it was, unless others' chats must come out.
    if found is None or not (new or _has_guests(found)):
        return
    guests, renames = {}, dict(draft.renames)
    if old.is_root:
        names = [profile.name for profile in draft.before.named_profiles()]
        guests = {name: label(renames.get(name, name)) for name in names}
    else:
        # Under a gateway of its own, a named profile calls itself that.
        renames.pop("default", None)
    scopes = (draft.before.scope(old.path), draft.scope(directory)) if new else None
    owner, target = label((new or old).hermes_name), draft.view.resolve(path)
    effects = [
        RewriteDatabase(target, relocation, renames, owner, guests, scopes),
        *(receipts.rebinding(draft, old, new, found, relocation) if new else ()),
    ]
    draft.add("update", path, _STATE_DETAILS, effects, "stop", old.path)


def _has_guests(path: Path) -> bool:
    with database.reading(path) as connection:
        return bool(history.namespaces(connection, "sessions") - {MAIN})
