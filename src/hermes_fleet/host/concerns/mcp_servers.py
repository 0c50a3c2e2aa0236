"""MCP servers: entries of `config.yaml`, which refer to their secrets in `.env`."""

from __future__ import annotations

from typing import Any

from ..causes import part
from ..formats import dotenv_file, trees
from ..formats.trees import ABSENT, KeyPath
from ..hermes.layout import Profile
from ..planning import edits, ownership
from ..planning.draft import Draft
from ..request import MCP_CONNECTION_KEYS, DeclaredServer
from . import profiles

KEY = "mcp_servers"


def plan(draft: Draft) -> None:
    for name, servers in draft.declared.get("mcp_servers", {}).items():
        profile = draft.profile(name, KEY)
        with ownership.record(draft, profile, KEY) as created:
            _entries(draft, name, servers, created)
        with ownership.record(draft, profile, "mcp_variables") as written:
            _variables(draft, name, servers, written)
        if servers and draft.hermes.lacks_package("mcp"):
            draft.note(
                "This Hermes lacks the `mcp` package, and ignores MCP servers until you install "
                "hermes-agent[mcp]."
            )


def configured(draft: Draft, profile: Profile) -> dict[str, Any]:
    return {str(name): entry for name, entry in trees.section(draft.config(profile), KEY).items()}


def _entries(
    draft: Draft, name: str, servers: dict[str, DeclaredServer], created: dict[str, Any]
) -> None:
    profile = draft.place_of(name)
    present, changes, parts = configured(draft, profile), dict[KeyPath, Any](), []
    in_config = {keys[:2] for file, keys in draft.claims if file == profile.config_file}
    for server in sorted(created.keys() - servers.keys()):
        del created[server]
        if server in present and (KEY, server) not in in_config:
            changes[KEY, server] = ABSENT
            parts.append(part(name, KEY))
    for server, wanted in servers.items():
        values = trees.leaves(wanted["connection"], (KEY, server))
        profiles.refuse_paths_that_move(draft, profile, [(".".join(k), v) for k, v in values])
        if server not in present:
            created[server] = True
        if differences := _differences(trees.section(present, server), wanted):
            changes |= {(KEY, server, *keys): value for keys, value in differences.items()}
            parts.append(part(name, KEY, server))
    draft.parts = parts
    edits.config(draft, profile, changes)


def _differences(entry: dict[str, Any], wanted: DeclaredServer) -> dict[KeyPath, Any]:
    """How to reach a server is ours as a whole: a leftover `url` would beat a new `command`."""
    keys: dict[KeyPath, Any] = {(key,): ABSENT for key in MCP_CONNECTION_KEYS if entry.get(key)}
    keys |= {(key,): value for key, value in wanted["connection"].items()}
    keys |= {tuple(path): value for path, value in wanted["settings"]}
    return trees.pending(entry, keys)


def _variables(
    draft: Draft, name: str, servers: dict[str, DeclaredServer], written: dict[str, Any]
) -> None:
    profile = draft.place_of(name)
    text, changes, parts = draft.text(profile.env_file), dict[str, str | None](), []
    wanted = {k: value for server in servers.values() for k, value in server["variables"].items()}
    for variable in sorted(written.keys() - wanted.keys()):
        if (profile.env_file, (variable,)) in draft.claims:
            del written[variable]
        elif f"${{{variable}}}" not in draft.text(profile.config_file):
            del written[variable]
            changes[variable] = None
            parts.append(part(name, KEY))
    for variable, value in wanted.items():
        if variable not in draft.env(profile):
            written[variable] = True
        if dotenv_file.differs(text, variable, value):
            changes[variable] = value
            parts.append(part(name, "env", variable))
    draft.parts = parts
    edits.env(draft, profile, changes)
