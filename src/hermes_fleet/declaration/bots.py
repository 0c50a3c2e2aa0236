"""The bot credentials that a declaration gives to a host."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from ..host.formats.trees import ABSENT, lookup
from ..host.hermes import platforms
from ..host.hermes.platforms import PLATFORMS, Platform
from .document import Reference
from .problems import Location, Problem
from .schema import Declaration, Profile

# A platform, and what tells one of its bots from another. A secret that was not read stands
# for itself.
Bot = tuple[str, tuple[str | Reference, ...]]


def declared(declaration: Declaration, values: Mapping[Reference, str]) -> dict[Bot, Location]:
    found = {}
    for name, profile in declaration.present.items():
        for platform in _mentioned(profile):
            qualifiers = [
                next((value for _, value in _settings(profile, platform, setting, values)), "")
                for setting in platform.qualifiers.split()
            ]
            for at, value in _settings(profile, platform, platform.identities, values):
                is_list = platform.name == "slack" and isinstance(value, str)
                for part in str(value).split(",") if is_list else [value]:
                    identity = part.strip() if isinstance(part, str) else part
                    if identity:
                        found[platform.name, (identity, *qualifiers)] = ("profiles", name, *at)
    return found


def _mentioned(profile: Profile) -> list[Platform]:
    has_blocks = any(key in ("platforms", "gateway") or key in PLATFORMS for key in profile.config)
    named = PLATFORMS.values() if has_blocks else map(platforms.of_variable, profile.env)
    return [
        platform
        for platform in dict.fromkeys(named)
        if platform and not platform.is_local
        # Tools use these variables too.
        if platform.name in profile.bots or not platform.shared_with_tools
    ]


def _settings(
    profile: Profile, platform: Platform, written: str, values: Mapping[Reference, str]
) -> Iterator[tuple[Location, str | Reference]]:
    for variable, keys in platforms.settings(written):
        places: dict[Location, Any] = {("env", variable): profile.env.get(variable, ABSENT)}
        for block in platforms.blocks(platform) if keys else ():
            places["config", *block, *keys] = lookup(profile.config, (*block, *keys))
        for at, value in places.items():
            if isinstance(value, Reference):
                yield at, values.get(value, value)
            # What a variable of the host's stands for is not known here.
            elif isinstance(value, str | int) and "${" not in str(value):
                yield at, str(value)


def duplicates(by_host: Mapping[str, Mapping[Bot, Problem]]) -> list[Problem]:
    """Each host comes with the place at which it is given each bot."""
    hosts: dict[Bot, list[str]] = defaultdict(list)
    for host, bots in by_host.items():
        for bot in bots:
            hosts[bot].append(host)
    found = []
    for bot, names in hosts.items():
        if names[1:]:
            at, more = by_host[names[1]][bot], f" and {len(names) - 2} more" if names[2:] else ""
            message = (
                f"gives the same {bot[0]} bot to {names[0]}{', ' if more else ' and '}{names[1]}"
                f"{more}; a bot answers from one host, so declare it for only one"
            )
            found.append(Problem(at.position, at.location, message))
    return found
