"""Who owns the logins at the root.

A former default leaves its logins there for the profiles that borrow them. Its ownership record
says so, and a login returns to it when a new default brings its own for that provider.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ...formats import trees
from ...formats.trees import ABSENT, KeyPath, as_json, section
from ...hermes.layout import Profile
from ...planning import edits, ownership
from ...planning.draft import Draft
from . import logins

# A login that is a whole file. The others are named `STORE/PROVIDER`, by their key in `auth.json`.
ANTHROPIC_FILE = ".anthropic_oauth.json"
# Each name is true while it is lent, and false if the loan has ended without a return.
_SECTION = "lent_logins"
# In the host record: the logins that stayed at the root during the last promotion.
INHERITED = "inherited_logins"


def update(draft: Draft, candidate: Profile, is_kept: bool) -> None:
    """Call this before the moves of a promotion."""
    at_root, own = _list_logins(draft, draft.root), _list_logins(draft, candidate.path)
    own = {name: file for name, file in own.items() if file != at_root.get(name)}
    unclaimed = at_root.keys() - own.keys()
    for lender in draft.named_profiles():
        if not (lent := list_lent(draft, lender)):
            continue
        unclaimed -= lent
        with ownership.record(draft, lender, _SECTION) as record:
            for name in sorted(lent):
                has_other = _list_logins(draft, lender.path).get(name) not in (
                    None,
                    at_root.get(name),
                )
                if name not in at_root or has_other or lender == candidate:
                    record[name] = False
                elif name in own:
                    _return_login(draft, lender, name)
                    del record[name]
    if is_kept and unclaimed:
        with ownership.record(draft, draft.root_profile, _SECTION) as record:
            record.update(dict.fromkeys(sorted(unclaimed), True))


def lend_again(draft: Draft) -> None:
    """For a rollback: a login that the run had returned goes back to the root, as it is now."""
    for old in draft.before.named_profiles():
        if (lender := draft.successor(old)) is None:
            continue
        recorded = section(draft.before.json(old.ownership_file), _SECTION)
        for name in sorted(list_lent(draft, lender) - recorded.keys() - {ANTHROPIC_FILE}):
            keys = get_keys(name)
            login = trees.lookup(draft.before.json(old.path / "auth.json"), keys)
            edit_logins(draft, draft.root, {keys: login}, f"~ {lender.name}'s login for {keys[1]}")
            edit_logins(
                draft, lender.path, {keys: ABSENT}, f"- the login for {keys[1]}, which it lends"
            )


def record_loan(draft: Draft, lender: Profile, keys: KeyPath) -> None:
    with ownership.record(draft, lender, _SECTION) as record:
        record["/".join(keys)] = True


def list_root_logins(draft: Draft) -> list[str]:
    return sorted(_list_logins(draft, draft.root))


def get_keys(name: str) -> KeyPath:
    return tuple(name.split("/", 1))


def list_lent(draft: Draft, profile: Profile) -> set[str]:
    record = section(draft.json(profile.ownership_file), _SECTION)
    return {name for name, is_lent in record.items() if is_lent}


def _list_logins(draft: Draft, home: Path) -> dict[str, Path]:
    """By name, the real file that holds each login."""
    file = draft.view.resolve(home / "auth.json")
    found = {"/".join(keys): file for keys in logins.held(draft.json(file))}
    if draft.view.node(home / ANTHROPIC_FILE):
        found[ANTHROPIC_FILE] = draft.view.resolve(home / ANTHROPIC_FILE)
    return found


def _return_login(draft: Draft, lender: Profile, name: str) -> None:
    if name == ANTHROPIC_FILE:
        if not draft.view.exists(lender.path / name):
            effects = edits.moving(draft, draft.root / name, lender.path / name)
            draft.add("move", f"{name} back to {lender.name}", (), effects, "stop", lender.path)
        return
    keys, stored = get_keys(name), section(draft.json(draft.root / "auth.json"))
    # Through a link, the lender would go on reading the root's file.
    if draft.view.resolve(lender.path / "auth.json") == draft.view.resolve(
        draft.root / "auth.json"
    ):
        return
    header: dict[KeyPath, Any] = {
        (key,): stored[key]
        for key in ("version", "active_provider")
        if key in stored and key not in section(draft.json(lender.path / "auth.json"))
    }
    edit_logins(draft, draft.root, {keys: ABSENT}, f"- {lender.name}'s login for {keys[1]}")
    changes = {**header, keys: trees.lookup(stored, keys)}
    edit_logins(draft, lender.path, changes, f"+ its own login for {keys[1]}")


def edit_logins(draft: Draft, home: Path, changes: dict[KeyPath, Any], detail: str) -> None:
    stored = section(draft.json(path := home / "auth.json"))
    if pending := trees.pending(stored, changes):
        content = as_json(trees.changed(stored, pending))
        edits.write(draft, path, content, [detail], 0o600, "stop", home)
