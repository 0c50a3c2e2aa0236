"""Session keys: `agent:NAMESPACE:CHAT`.

The namespace is `main` for the profile that a gateway runs as, and the profile's name for each
further one that it serves.
"""

from __future__ import annotations

import json
from collections.abc import Collection
from typing import Any, NamedTuple

MAIN = "main"
# SQL for the rows of `sessions` that a gateway has keyed. An API client chooses its own key.
IS_GATEWAYS = "(source IS NOT 'api_server' OR session_key GLOB 'agent:*:api_server:*')"


def join(namespace: str, chat: str = "") -> str:
    return f"agent:{namespace}:{chat}"


def split(key: Any) -> tuple[str, str]:
    """The namespace and the chat; both empty for anything that is not a session key."""
    parts = key.split(":", 2) if isinstance(key, str) else []
    return (parts[1], parts[2]) if len(parts) == 3 and parts[0] == "agent" else ("", "")


def platform(key: str) -> str:
    return split(key)[1].partition(":")[0]


def hermes_name(namespace: str) -> str:
    return "default" if namespace == MAIN else namespace


def loaded(text: Any) -> Any:
    """What a column of JSON holds; None if Hermes could not read it either."""
    try:
        return json.loads(text)
    except (TypeError, ValueError, RecursionError):
        return None


class Rekeying(NamedTuple):
    old: str
    new: str
    # None for all the chats of the namespace.
    chats: Collection[str] | None = None

    def key(self, value: Any) -> Any:
        namespace, chat = split(value)
        moves = namespace == self.old and (self.chats is None or chat in self.chats)
        return join(self.new, chat) if moves else value

    def origin(self, origin: Any) -> Any:
        if not isinstance(origin, dict):
            return origin
        # Hermes compares origins whole, and its own have no profile in the main namespace.
        others = {name: value for name, value in origin.items() if name != "profile"}
        return others if self.new == MAIN else {**others, "profile": self.new}

    def record(self, value: Any) -> Any:
        """A JSON value with its keys changed, and the origin beside each of them."""
        if isinstance(value, list):
            return list(map(self.record, value))
        if not isinstance(value, dict):
            return self.key(value)
        changed = {name: self.record(item) for name, item in value.items()}
        if "origin" in value and changed.get("session_key") != value.get("session_key"):
            changed["origin"] = self.origin(value["origin"])
        return changed
