"""Steps that take a platform's settings out of a profile."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from ..formats.trees import ABSENT
from ..hermes.layout import Profile
from ..hermes.platforms import Platform
from . import edits
from .bots import CONFIG, ENV, Bots, Place
from .draft import Draft


def removing(places: Iterable[Place]) -> dict[Place, Any]:
    return dict.fromkeys(places, ABSENT)


def disabling(bots: Bots, platform: Platform) -> dict[Place, Any]:
    changes: dict[Place, Any] = {Place(CONFIG, ("platforms", platform.name, "enabled")): False}
    # A top-level block beats the one under `platforms`.
    top_level = Place(CONFIG, (platform.name, "enabled"))
    if bots.value(top_level) is not ABSENT:
        changes[top_level] = False
    return changes


def change(draft: Draft, profile: Profile, changes: Mapping[Place, Any]) -> None:
    for file in sorted({place.file for place in changes}):
        keys = {place.keys: value for place, value in changes.items() if place.file == file}
        if file == ENV:
            edits.env(draft, profile, {k[0]: None if v is ABSENT else v for k, v in keys.items()})
        elif file == CONFIG:
            edits.config(draft, profile, keys)
        else:
            edits.json_keys(draft, profile.path / file, keys, profile)
