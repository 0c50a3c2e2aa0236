"""Keeping the hosts' secret values out of the plain text of an adopted declaration."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any

from ..host.formats import trees
from ..host.planning import redaction
from .declaring import Found, Value

_ENTRY_KINDS = {"mcp_servers": "MCP server", "jobs": "cron job"}


def remove_secrets(declaration: dict[str, Any], secrets: Collection[str]) -> list[str]:
    """Edits `declaration` in place, and returns a note on each setting that it removes.

    A config value that contains one of `secrets` goes to the store. Other free text cannot be a
    `!secret`, so its entry is left undeclared, and stays on the host as it is.
    """
    removed = _remove_entries(declaration["gateway"], ["routes"], secrets)
    removed += _remove_entries(declaration, ["install"], secrets)
    for profile in declaration.get("profiles", {}).values():
        removed += _remove_entries(profile, ["display_name"], secrets)
        for kind in _ENTRY_KINDS:
            entries = profile.get(kind, {})
            _remove_entries(entries, [*entries], secrets)
        config = profile.get("config", {})
        changes = {
            keys: Value(value) if isinstance(value, str) else trees.ABSENT
            for keys, value in trees.leaves(config)
            if not isinstance(value, Value) and redaction.contains_secret(value, secrets)
        }
        config.update(trees.changed(config, changes))
    return [
        f"`{key}` is not adopted, as it repeats a secret or a value from `.env`."
        for key in dict.fromkeys(removed)
    ]


def _remove_entries(
    mapping: dict[str, Any], keys: list[str], secrets: Collection[str]
) -> list[str]:
    removed = [
        key
        for key in keys
        if key in mapping and redaction.contains_secret([key, _get_values(mapping[key])], secrets)
    ]
    for key in removed:
        del mapping[key]
    return removed


def _get_values(entry: Any) -> Any:
    """Without the entry's own keys, such as `schedule`, which are ours and not the host's."""
    return [*entry.values()] if isinstance(entry, dict) else entry


def list_omissions(found: Found, declaration: dict[str, Any]) -> Iterator[str]:
    """A note for each profile whose MCP servers or jobs are not all in `declaration`."""
    for name, profile in found.profiles.items():
        for kind, noun in _ENTRY_KINDS.items():
            declared = trees.section(declaration, "profiles", name, kind)
            # Not by name: Hermes names a job after its prompt.
            if count := len(getattr(profile, kind).keys() - declared.keys()):
                yield (
                    f"Profile {name} keeps {count} undeclared {noun}{'s' * (count > 1)}: an entry "
                    "that may hold a secret, or that does not fit the declaration, is not adopted."
                )
