"""From a typed MCP server to its entry in `config.yaml`, and its secrets in `.env`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Any

from ..host.formats import trees
from ..host.request import MCP_CONNECTION_KEYS, DeclaredServer
from .document import Reference
from .problems import Location
from .schema import McpServer, Profile


def secrets(name: str, server: McpServer) -> Iterator[tuple[Location, str, Reference]]:
    """Each secret's place in the entry, and the variable that holds it."""
    values: dict[Location, Any] = {("url",): server.url, ("bearer_token",): server.bearer_token}
    values |= {("env", key): value for key, value in server.env.items()}
    values |= {("headers", key): value for key, value in server.headers.items()}
    for at, value in values.items():
        if isinstance(value, Reference):
            yield at, re.sub(r"[^A-Z0-9]", "_", f"MCP_{name}_{at[-1]}".upper()), value


def declared(
    name: str, server: McpServer, read: Callable[[Location, str, Reference], str]
) -> DeclaredServer:
    found = list(secrets(name, server))
    references = {tuple(map(str, at)): f"${{{variable}}}" for at, variable, _ in found}
    entry = trees.changed(server.model_dump(exclude_defaults=True, warnings=False), references)
    if token := entry.pop("bearer_token", None):
        entry["headers"] = {**entry.get("headers", {}), "Authorization": f"Bearer {token}"}
    connection = {key: entry.pop(key) for key in MCP_CONNECTION_KEYS if key in entry}
    return {
        "connection": connection,
        "settings": [(list(keys), value) for keys, value in trees.leaves(entry)],
        "variables": {variable: read(at, variable, secret) for at, variable, secret in found},
    }


def clashes(profile: Profile) -> Iterator[tuple[Location, str]]:
    holders = dict.fromkeys(profile.env, "`env`")
    for name, server in profile.mcp_servers.items():
        for at, variable, _ in secrets(name, server):
            if variable in holders:
                advice = f"would be kept in {variable}, which {holders[variable]} has; rename one"
                yield ("mcp_servers", name, *at), advice
            holders[variable] = ".".join(map(str, (name, *at)))
        settings = declared(name, server, lambda *_: "")["settings"]
        ours = [*([key] for key in MCP_CONNECTION_KEYS), *(keys for keys, _ in settings)]
        if any(
            trees.overlap(("mcp_servers", name, *keys), other)
            for keys in ours
            for other, _ in trees.leaves(profile.config)
        ):
            yield ("mcp_servers", name), "is also declared in `config.mcp_servers`; keep one"
