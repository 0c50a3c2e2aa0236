"""Each chat's voice mode, which the gateway that serves the chat keeps in a file."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from ...formats.trees import ABSENT, KeyPath, section
from ...hermes import keys
from ...planning import edits
from ...planning.draft import Draft
from .homes import Home

_FILE = "gateway_voice_mode.json"


def follow(draft: Draft, sources: Mapping[tuple[Home, str], tuple[Home, str]]) -> None:
    """`sources` has, for each route's new home and key, the old ones."""
    homes = {home for home, _ in sources.values()}
    modes = {home: section(draft.json(home.directory / _FILE)) for home in homes}
    changes: dict[Home, dict[KeyPath, Any]] = defaultdict(dict)
    for (new_home, new_key), (home, key) in sources.items():
        if modes[home] and (new_home, new_key) != (home, key):
            platform, _, chat = keys.split(key)[1].partition(":")
            # Ids may hold colons themselves, so each start of the rest is tried.
            parts = chat.split(":")[1:]
            for length in range(1, len(parts) + 1):
                name = ":".join([platform, *parts[:length]])
                for old in (_prefixed(draft, key, name), name):
                    if old in modes[home]:
                        new = _prefixed(draft, new_key, name)
                        changes[new_home][(new,)] = modes[home][old]
                        if old != name and (home, old) != (new_home, new):
                            changes[home].setdefault((old,), ABSENT)
                        break
    for home, its_changes in changes.items():
        if home.after:
            edits.json_keys(draft, home.directory / _FILE, its_changes, home.after)


def _prefixed(draft: Draft, key: str, name: str) -> str:
    namespace = keys.split(key)[0]
    is_plain = namespace == keys.MAIN or not draft.hermes.isolates_profiles
    return name if is_plain else f"{namespace}:{name}"
