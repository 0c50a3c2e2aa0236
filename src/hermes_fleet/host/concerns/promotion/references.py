"""Paths and names in every profile's settings that a move outdates."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any

from ...formats import dotenv_file, trees
from ...formats.trees import KeyPath
from ...hermes.layout import Profile
from ...hermes.relocation import Relocation
from ...planning import edits, usage
from ...planning.draft import Draft
from . import webhooks

_KANBAN_NAMES = [
    ("kanban", key) for key in ("orchestrator_profile", "default_assignee", "dispatch_profiles")
]
# Prompts are free text, and a rule that protects a path must go on protecting it.
WORDING = re.compile(r"^(approvals|security)\.|personalities\.|prompts?(\.|$)")


def rewrite(draft: Draft, relocation: Relocation) -> None:
    """A value that an earlier step has set is right as it is."""
    before = draft.before
    for profile in draft.profiles():
        if (old := draft.predecessor(profile)) is None:
            continue
        changes = {
            keys: follow_value(draft, relocation, keys, value)
            for keys, value in _as_found(draft.config(profile), before.config(old))
        }
        if usage.EXTERNAL_SKILLS in changes:
            entries = changes[usage.EXTERNAL_SKILLS]
            changes[usage.EXTERNAL_SKILLS] = _follow_relative(entries, old, profile, relocation)
        edits.config(draft, profile, changes)
        legacy = profile.path / "gateway.json"
        values = _as_found(draft.json(legacy), before.json(old.path / legacy.name))
        edits.json_keys(
            draft, legacy, {keys: relocation.value(value) for keys, value in values}, profile
        )
        _env(draft, profile, old, relocation)


def follow_value(
    draft: Draft, relocation: Relocation, keys: KeyPath, value: Any, is_host_wide: bool = False
) -> Any:
    """The value of a config key after the moves."""
    if webhooks.is_binding(keys) and isinstance(value, str):
        return webhooks.follow_binding(draft, keys[-2], value, is_host_wide)
    if names_profiles(keys):
        return rename_profiles(value, draft.renames)
    return value if WORDING.search(".".join(keys)) else relocation.value(value)


def names_profiles(keys: KeyPath) -> bool:
    return keys in _KANBAN_NAMES or webhooks.is_binding(keys)


def rename_profiles(names: Any, renames: Mapping[str, str]) -> Any:
    """For one name, a list of them, or a string with commas between them."""
    if isinstance(names, list):
        return [rename_profiles(name, renames) for name in names]
    if not isinstance(names, str):
        return names
    return re.sub(r"[^,\s]+", lambda name: renames.get(name[0], name[0]), names)


def _follow_relative(entry: Any, old: Profile, new: Profile, relocation: Relocation) -> Any:
    if isinstance(entry, list):
        return [_follow_relative(item, old, new, relocation) for item in entry]
    if not usage.is_relative_path(entry):
        return entry
    old_target = os.path.normpath(old.path / entry.strip())
    target = relocation.path(old_target)
    if target == os.path.normpath(new.path / entry.strip()) or not os.path.exists(old_target):
        return entry
    return os.path.relpath(target, new.path)


def _as_found(tree: Any, found: Any) -> list[tuple[trees.KeyPath, Any]]:
    leaves = trees.leaves(trees.section(tree))
    return [(keys, value) for keys, value in leaves if trees.same(trees.lookup(found, keys), value)]


def _env(draft: Draft, profile: Profile, former: Profile, relocation: Relocation) -> None:
    """Changes the text in place, so that quotes and `${HOME}` stay."""
    entries = dotenv_file.entries(draft.text(profile.env_file))
    present, as_found = draft.env(profile), draft.before.env(former)
    same = {name for name, value in present.items() if as_found.get(name) == value}
    moved = [relocation.text(entry.text) if entry.name in same else entry.text for entry in entries]
    names = [entry.name for entry, text in zip(entries, moved, strict=True) if text != entry.text]
    if names:
        edits.require_unshared(draft, profile, profile.env_file)
        details = [f"~ {name}: its path follows the move" for name in names]
        edits.write(
            draft, profile.env_file, "".join(moved).encode(), details, 0o600, "stop", profile.path
        )
