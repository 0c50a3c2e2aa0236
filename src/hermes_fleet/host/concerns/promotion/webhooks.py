"""Webhook routes, which a later Hermes binds to a profile by its name."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...formats.trees import ABSENT, KeyPath, section
from ...hermes.relocation import Relocation
from ...planning import edits
from ...planning.bots import Place
from ...planning.draft import Draft

SUBSCRIPTIONS = "webhook_subscriptions.json"
_ROUTE = re.compile(r"((?:[^\0]*\0)*?webhook\0(?:extra\0)?routes\0[^\0]*)\0(.*)")


def is_binding(keys: KeyPath) -> bool:
    """Whether this key of `config.yaml` holds the profile of a route."""
    found = _ROUTE.fullmatch("\0".join(keys))
    return bool(found and found[2] == "profile")


def follow_binding(draft: Draft, route: str, name: str, is_host_wide: bool) -> str:
    """On a profile's own listener, `default` is that profile, wherever it moves."""
    new_name = draft.renames.get(name, name) if is_host_wide or name != "default" else name
    if new_name != name:
        prefix = "" if new_name == "default" else f"/p/{new_name}"
        draft.note(f"The URL path of webhook {route} becomes {prefix}/webhooks/{route}.")
    return new_name


def bind_default_routes(draft: Draft, values: Mapping[Place, Any]) -> dict[Place, Any]:
    """The `profile` keys for the routes among `values` that have none, and so mean `default`."""
    bindings = {}
    for file, keys in values if _binds_default(draft) else ():
        if found := _ROUTE.fullmatch("\0".join(keys)):
            route = tuple(found[1].split("\0"))
            if (place := Place(file, (*route, "profile"))) not in values:
                bindings[place] = follow_binding(draft, route[-1], "default", is_host_wide=True)
    return bindings


def _binds_default(draft: Draft) -> bool:
    return draft.hermes.isolates_profiles and "default" in draft.renames


def follow_subscriptions(draft: Draft, relocation: Relocation) -> None:
    for old in draft.before.profiles():
        old_path = old.path / SUBSCRIPTIONS
        path = Path(relocation.path(str(old_path)))
        if (profile := draft.profile_at(path.parent)) not in draft.profiles():
            continue
        is_host_wide = old.is_root and profile.is_root
        found = section(draft.before.json(old_path))
        changes: dict[KeyPath, Any] = {}
        for route, values in section(draft.json(path)).items():
            name = section(values).get("profile", ABSENT)
            # A binding that an earlier step has set is right as it is.
            if not isinstance(values, dict) or name != section(found, route).get("profile", ABSENT):
                continue
            if name is ABSENT and is_host_wide and _binds_default(draft):
                name = "default"
            if isinstance(name, str):
                changes[route, "profile"] = follow_binding(draft, route, name, is_host_wide)
        if changes:
            edits.json_keys(draft, path, changes, profile)
