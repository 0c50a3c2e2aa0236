"""Values and files that a profile is given once. From then on they are the agent's."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from .. import disk
from ..causes import part
from ..formats.trees import ABSENT, KeyPath, lookup, section
from ..hermes.layout import Profile
from ..planning import edits, ownership, placing
from ..planning.draft import Draft
from ..request import FileSet


def plan(draft: Draft) -> None:
    for name, wanted in draft.declared.get("initial", {}).items():
        profile = draft.profile(name, "initial")
        # All that a new profile has is a copy of what it was cloned from.
        is_new = draft.predecessor(profile) is None
        with ownership.record(draft, profile, "initial") as given:
            draft.parts = [part(name, "initial")]
            if not draft.defers:
                _config(draft, profile, wanted["config"], given, is_new)
            _files(draft, profile, wanted["files"], given, is_new)
        # A file that was managed until now is handed over, not pruned.
        for concern in ("files", "skills"):
            with ownership.record(draft, profile, concern) as owned:
                for path in owned.keys() & wanted["files"].keys():
                    del owned[path]


def untouched(draft: Draft, profile: Profile) -> list[Path]:
    """The files that still are as they were given."""
    given = section(draft.json(profile.ownership_file), "initial")
    return [
        profile.path / path
        for path, digest in given.items()
        if isinstance(digest, str)
        and (found := draft.view.on_disk(profile.path / path))
        and found.is_file()
        and disk.digest(found) == digest
    ]


def _config(
    draft: Draft,
    profile: Profile,
    wanted: list[tuple[list[str], Any]],
    given: dict[str, Any],
    is_new: bool,
) -> None:
    changes = {}
    for keys, value in wanted:
        if (noted := json.dumps(keys)) not in given:
            given[noted] = True
            if is_new or not _is_set(draft.config(profile), tuple(keys)):
                changes[tuple(keys)] = value
    edits.config(draft, profile, edits.get_config_changes(draft, profile, changes))


def _is_set(config: dict[Any, Any], keys: KeyPath) -> bool:
    """A value further up counts too, as the key would displace it."""
    if (model := config.get("model")) and isinstance(model, str):
        config = {**config, "model": {"default": model}}
    above = (lookup(config, keys[:length]) for length in range(1, len(keys)))
    return lookup(config, keys) is not ABSENT or any(
        found not in (ABSENT, None, "") and not isinstance(found, dict) for found in above
    )


def _files(
    draft: Draft, profile: Profile, wanted: FileSet, given: dict[str, Any], is_new: bool
) -> None:
    if not (pending := [path for path in wanted if path not in given]):
        return
    places = placing.Places(draft, profile)
    for declared in pending:
        path = places.of(declared)
        restarts = placing.is_read_at_start(path)
        if restarts and draft.defers:
            continue
        given[declared] = wanted[declared][0]
        if is_new or not draft.view.exists(places.home / path):
            draft.add_previewed(
                "create",
                profile.path / path,
                ["written once, and then the agent's"],
                places.writing(path, *wanted[declared]),
                "restart" if restarts else "none",
                profile.path,
            )
