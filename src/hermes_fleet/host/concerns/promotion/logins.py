"""`auth.json`: named profiles borrow from the root's file, so a promotion must not empty it.

A refresh token works once, so each login is moved and never ends up in two files.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ...formats import trees
from ...formats.trees import as_json, section
from ...planning import edits
from ...planning.draft import Draft

_STORES = ("providers", "credential_pool")


def held(tree: Any) -> dict[trees.KeyPath, Any]:
    return {
        (store, provider): login
        for store in _STORES
        for provider, login in section(tree, store).items()
        if login
    }


def _lent(old: Any, new: Any) -> dict[trees.KeyPath, Any]:
    own = held(new)
    return {keys: login for keys, login in held(old).items() if keys not in own}


def after_lending(old: dict[str, Any], new: dict[str, Any]) -> tuple[bytes, bytes]:
    """The files of the old default and of the new one."""
    lent = _lent(old, new)
    emptied = trees.changed(old, dict.fromkeys(lent, trees.ABSENT))
    return as_json(emptied), as_json(trees.changed(new, lent))


def merge(draft: Draft, old_home: Path) -> None:
    old_file, new_file = old_home / "auth.json", draft.root / "auth.json"
    if draft.view.resolve(old_file) == draft.view.resolve(new_file):
        return
    old, new = section(draft.json(old_file)), section(draft.json(new_file))
    lent = _lent(old, new)
    replaced = {provider for _, provider in held(old).keys() - lent.keys()}
    if replaced and draft.named_profiles():
        draft.note(
            f"Profiles that borrow the root's login for {', '.join(sorted(replaced))} "
            f"will use that of {draft.root_profile.name}."
        )
    if lent:
        emptied, filled = after_lending(old, new)
        effects = edits.writing(draft, new_file, filled, 0o600)
        effects += edits.writing(draft, old_file, emptied, 0o600)
        providers = sorted({provider for _, provider in lent})
        details = [f"+ the old default's login for {provider}" for provider in providers]
        draft.add("update", new_file, details, effects, "stop", draft.root)
