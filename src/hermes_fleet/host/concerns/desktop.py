"""The desktop app's own selector, which keeps it from starting if it names a missing profile."""

from __future__ import annotations

import codecs
import os
import re
from pathlib import Path
from typing import Any

from ..formats.trees import ABSENT, KeyPath, lookup, section
from ..planning import edits
from ..planning.draft import Draft
from ..system import login_scripts


def plan(draft: Draft) -> None:
    if draft.declared.get("desktop") or draft.moves:
        _require_the_apps_directory(draft)
    follow_selector(draft)
    _overrides(draft, draft.account.desktop_config / "connection.json")


def _require_the_apps_directory(draft: Draft) -> None:
    """The app has the variables of a desktop session, which a command over SSH may lack."""
    ours, show = draft.account.desktop_config, draft.account.show
    for script, config in login_scripts.config_homes(draft.account):
        theirs = config / ours.name
        if os.path.isdir(theirs) and theirs.resolve() != ours.resolve():
            draft.refuse(
                f"{show(script)} sets XDG_CONFIG_HOME, so the desktop app reads {show(theirs)}, "
                f"but this run would change {show(ours)}; make that a link to the app's directory"
            )


def _mentions_departure(draft: Draft, path: Path) -> bool:
    names = {draft.root_profile.name, *(directory.name for directory in draft.moves)}
    return any(
        re.search(rf'"\s*{re.escape(name)}\s*"', draft.text(path), re.IGNORECASE)
        for name in names
        if draft.current_name(name) != name
    )


def follow_selector(draft: Draft) -> None:
    path = draft.account.desktop_config / "active-profile.json"
    declared = draft.declared.get("desktop")
    if declared is None and not _mentions_departure(draft, path):
        return
    selector = draft.json(path)
    named = {keys: lookup(selector, keys) for keys in _local_places(draft, selector)}
    named = {keys: name for keys, name in named.items() if isinstance(name, str)}
    if declared is None:
        # The file stays: without one, the app guesses a profile.
        changes = {
            keys: draft.current_name(name) or "default"
            for keys, written in named.items()
            if (name := written.strip().lower()) not in ("default", draft.current_name(name))
        }
    else:
        changes = dict.fromkeys(
            [("profile",), *named], draft.profile(declared, "desktop").hermes_name
        )
    edits.json_keys(draft, path, changes)
    if (content := draft.view.read(path) or b"").startswith(codecs.BOM_UTF8):
        details = ["- the byte order mark, which JSON does not allow"]
        edits.write(draft, path, content.removeprefix(codecs.BOM_UTF8), details)


def _local_places(draft: Draft, selector: Any) -> list[KeyPath]:
    """The keys that name a profile of this host. Other connections name remote profiles."""
    registry = section(draft.json(draft.account.desktop_config / "connections.json"))
    listed = registry.get("connections")
    connections = [section(entry) for entry in listed] if isinstance(listed, list) else []
    local = [
        "local",
        *(str(entry.get("id")) for entry in connections if entry.get("kind") == "local"),
    ]
    places: list[KeyPath] = [("profile",), *(("connectionProfiles", name) for name in local)]
    if section(selector, "defaultRoute").get("connectionId") in (None, *local):
        places.append(("defaultRoute", "profile"))
    return places


def _overrides(draft: Draft, path: Path) -> None:
    """Connection settings are keyed by the local profile's name, and follow the profile."""
    if not (_mentions_departure(draft, path) or draft.root in draft.moves):
        return
    overrides = section(draft.json(path), "profiles")
    names = {name: draft.current_name(name) for name in overrides}
    if draft.root in draft.moves and "default" in names:
        names["default"] = draft.renames.get("default")
    elif "default" in names:
        # Settings that the default has by now count for more than those under its old name.
        names.pop(draft.root_profile.name, None)
    changed = {old: new for old, new in names.items() if old != new and (new or old == "default")}
    changes: dict[KeyPath, Any] = {("profiles", old): ABSENT for old in changed}
    changes.update({("profiles", new): overrides[old] for old, new in changed.items() if new})
    edits.json_keys(draft, path, changes)
