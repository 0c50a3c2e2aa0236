"""Memory providers that derive a profile's identity from its name, and would start afresh."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ...formats.trees import as_json, section
from ...hermes.layout import Profile
from ...planning import edits
from ...planning.draft import Draft

_DETAILS = ["~ pinned, so that the profile keeps its memories"]


def pin(draft: Draft) -> None:
    pairs = [(old, new) for old in draft.before.profiles() if (new := draft.successor(old))]
    # The root comes first, as the others may fall back on its file.
    for old, new in sorted(pairs, key=lambda pair: not pair[1].is_root):
        provider = section(draft.config(new), "memory").get("provider")
        if provider == "honcho":
            _honcho(draft, old, new)
        elif provider == "hindsight" and old.hermes_name != new.hermes_name:
            files = [
                new.path / "hindsight/config.json",
                draft.account.home / ".hindsight/config.json",
            ]
            _template(draft, new, files, "bank_id_template", "{profile}", old.hermes_name)
        elif provider == "supermemory" and old.hermes_name != new.hermes_name:
            files = [new.path / "supermemory.json"]
            _template(draft, new, files, "container_tag", "{identity}", old.hermes_name)
            if "{identity}" in (tag := draft.env(new).get("SUPERMEMORY_CONTAINER_TAG", "")):
                pinned = tag.replace("{identity}", old.hermes_name)
                edits.env(draft, new, {"SUPERMEMORY_CONTAINER_TAG": pinned})


def _first(draft: Draft, files: list[Path]) -> dict[str, Any] | None:
    return next((section(draft.json(file)) for file in files if draft.view.node(file)), None)


def _template(
    draft: Draft, profile: Profile, files: list[Path], key: str, placeholder: str, name: str
) -> None:
    settings = _first(draft, files) or {}
    if placeholder in (template := str(settings.get(key))):
        _write(draft, profile, files[0], {**settings, key: template.replace(placeholder, name)})


def _write(draft: Draft, profile: Profile, path: Path, settings: dict[str, Any]) -> None:
    edits.require_unshared(draft, profile, path)
    edits.write(draft, path, as_json(settings), _DETAILS, 0o600, "restart", profile.path)


def _honcho(draft: Draft, old: Profile, new: Profile) -> None:
    # The variable for this is no way: under a multiplexer it would hold for every profile.
    settings, old_host, block = _honcho_identity(draft.before, old)
    present, _, present_block = _honcho_identity(draft, new)
    common = {key: value for key, value in settings.items() if key != "hosts"}
    if (block, common) != (present_block, {k: v for k, v in present.items() if k != "hosts"}):
        path = new.path / "honcho.json"
        hosts = section(settings, "hosts") if new.is_root or draft.view.node(path) else {}
        others = {name: found for name, found in hosts.items() if name != old_host}
        host = _honcho_host(draft, new, settings)
        _write(draft, new, path, {**common, "hosts": {**others, host: block}})


def _honcho_identity(draft: Draft, profile: Profile) -> tuple[dict[str, Any], str, dict[str, Any]]:
    """The settings that Hermes would read, the profile's entry in them, and that entry in full."""
    files = [home / "honcho.json" for home in (profile.path, draft.root)]
    found = _first(draft, [*files, draft.account.home / ".honcho/config.json"])
    settings = found or {}
    host = _honcho_host(draft, profile, settings)
    hosts = section(settings, "hosts")
    block = section(hosts, host) or section(hosts, host.replace("hermes_", "hermes.", 1))
    defaults = {"workspace": "hermes" if found is None else host, "aiPeer": host}
    names = {key: block.get(key) or settings.get(key) or name for key, name in defaults.items()}
    return settings, host, {**block, **names}


def _honcho_host(draft: Draft, profile: Profile, settings: dict[str, Any]) -> str:
    chosen = draft.env(profile).get("HERMES_HONCHO_HOST", "").strip()
    if profile.is_root:
        return chosen or str(settings.get("defaultHost") or "hermes")
    return chosen or f"hermes_{profile.name.strip('_')}"
