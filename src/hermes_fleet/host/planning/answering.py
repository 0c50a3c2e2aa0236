"""Which profile answers a chat: the one that a route names, or else the bot's owner."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from ..formats.trees import section
from ..hermes.layout import Profile
from ..hermes.platforms import PLATFORMS
from . import settings
from .bots import Bots
from .draft import Draft

Route = dict[str, Any]

_WEIGHTS = {"thread_id": 8, "chat_id": 4, "guild_id": 2}


def bots_of(draft: Draft, profile: Profile) -> set[str]:
    """The platforms on which this profile's adapters run, including those that only show live."""
    return _in_files(draft, profile) | unseen_bots(draft, profile)


def _in_files(draft: Draft, profile: Profile) -> set[str]:
    blocks = section(draft.config(profile), "platforms")
    plugins = {name for name in blocks if section(blocks, str(name)).get("enabled") is True}
    known = {platform.name for platform in Bots(draft, profile).active()}
    return known | set(map(str, plugins.difference(PLATFORMS)))


def unseen_bots(draft: Draft, profile: Profile) -> set[str]:
    """Connected bots that are in no file that we read: a plugin's, or a secret manager's."""
    found: set[str] = set()
    before = draft.before
    for unit in draft.gateways.units:
        if unit.gateway and draft.departed.get(unit.home, unit.home) == profile.path:
            # Hermes 0.19 lists the bots of all the profiles that it serves as its own.
            guests = settings.secondaries(before) if unit.home == draft.root else []
            seen = (_in_files(before, owner) for owner in (before.profile_at(unit.home), *guests))
            found |= unit.gateway.connected_in_this_run.difference(*seen)
    return found


class Answering:
    """How the multiplexer shares out chats, as the draft has it now."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._by_chat: dict[tuple[str, str], list[tuple[int, int, Route]]] = defaultdict(list)
        for position, route in enumerate(settings.routes(draft)):
            if route.get("enabled", True):
                weight = sum(weight for key, weight in _WEIGHTS.items() if route.get(key))
                # An id that is not text never matches.
                chat = repr(route.get("chat_id") or None)
                self._by_chat[str(route.get("platform")), chat].append((-weight, position, route))

    @cached_property
    def _profiles(self) -> dict[str, Profile]:
        served = [self._draft.root_profile, *settings.secondaries(self._draft)]
        return {profile.hermes_name: profile for profile in served}

    @cached_property
    def owners(self) -> Mapping[str, list[Profile]]:
        """For each platform, the served profiles that have a bot on it."""
        found = defaultdict(list)
        for profile in self._profiles.values():
            for platform in sorted(bots_of(self._draft, profile)):
                found[platform].append(profile)
        return dict(found)

    @cached_property
    def taking_turns(self) -> list[Profile]:
        """The profiles that answer any chat."""
        names = {
            str(route.get("profile")) for found in self._by_chat.values() for *_, route in found
        }
        names |= {owner.hermes_name for owners in self.owners.values() for owner in owners}
        return [profile for name, profile in self._profiles.items() if name in names]

    def transport(self, profile: Profile, platform: str) -> Profile:
        """The profile whose bot carries this profile's chats on the platform."""
        owners = self.owners.get(platform, [])
        if profile in owners:
            return profile
        return owners[0] if len(owners) == 1 else self._draft.root_profile

    def profile(self, platform: str, origin: Mapping[str, Any]) -> Profile | None:
        """For a Hermes with one bot a platform. None if no route or bot that we know has it."""
        chat = {**origin, "guild_id": origin.get("guild_id") or origin.get("scope_id")}
        matching = [
            ranked
            for chat_id in {repr(chat.get("chat_id")), repr(chat.get("parent_chat_id")), "None"}
            for ranked in self._by_chat.get((platform, chat_id), ())
            if all(
                not ranked[2].get(key) or ranked[2][key] == chat.get(key)
                for key in ("thread_id", "guild_id")
            )
        ]
        if matching:
            return self._profiles.get(str(min(matching)[2].get("profile")))
        return next(iter(self.owners.get(platform, ())), None)
