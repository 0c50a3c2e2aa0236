"""0.19's multiplexer connects the default profile's MCP servers, and no others."""

from __future__ import annotations

import re
from typing import Any

from ...formats.trees import section
from ...hermes.layout import Profile
from ...planning.answering import Answering
from ...planning.draft import Draft
from .. import mcp_servers


def refuse_unconnected(draft: Draft, answering: Answering) -> None:
    root = draft.root_profile
    for profile in answering.taking_turns:
        if lost := sorted(unconnected(draft, answering, profile)):
            draft.refuse(
                f"profile {profile.name} has MCP servers of its own ({', '.join(lost)}), but this "
                f"Hermes' multiplexer gives its chats only those of {root.name}; give both the "
                "same, upgrade Hermes, or declare `gateway.mode: standalone`"
            )


def unconnected(draft: Draft, answering: Answering, profile: Profile) -> set[str]:
    """The profile's servers that its chats would not get, or would get with another's secrets."""
    if profile.is_root or draft.hermes.isolates_profiles or profile not in answering.taking_turns:
        return set()
    shared = _in_effect(draft, draft.root_profile)
    return {name for name, its in _in_effect(draft, profile).items() if shared.get(name) != its}


def _in_effect(draft: Draft, profile: Profile) -> dict[str, Any]:
    """Each enabled server's entry, with the values that it refers to."""
    env = draft.env(profile)
    return {
        name: (
            {**section(entry), "enabled": True},
            {variable: env.get(variable) for variable in re.findall(r"\$\{(\w+)\}", str(entry))},
        )
        for name, entry in mcp_servers.configured(draft, profile).items()
        if section(entry).get("enabled") is not False
    }
