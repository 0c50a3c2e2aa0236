"""What a profile's gateway must do to count as healthy."""

from __future__ import annotations

from ...errors import Refusal
from ...hermes import hooks
from ...hermes.gateways import Unit
from ...hermes.layout import PROFILE_MARKERS, Profile
from ...hermes.platforms import PLATFORMS
from ...planning import settings
from ...planning.answering import unseen_bots
from ...planning.bots import Bots
from ...planning.draft import Draft
from . import own_unit, unit_settings
from .unit_settings import DROP_IN


def fault(draft: Draft, unit: Unit, profile: Profile) -> str | None:
    """Why the profile's running unit must restart although our files are right, if it must."""
    arguments = own_unit.arguments(profile)
    wrapper = unit_settings.get_settings(draft).wrapper or ()
    command = " ".join([*wrapper, str(draft.hermes.command), *arguments])
    # systemd shows a command line before it expands that.
    loaded = unit.loaded["ExecStart"].replace("$$", "$")
    if not any(f"argv[]={prefix}{command} ;" in loaded for prefix in ("", "/usr/bin/env ")):
        if unit.loaded["NeedDaemonReload"] == "no" and DROP_IN in unit.loaded["DropInPaths"]:
            raise Refusal(f"another drop-in of {unit} replaces our ExecStart; remove that line")
        return "systemd has not loaded our drop-in"
    if unit.gateway is None or unit.gateway.home != profile.path:
        return f"no gateway for {profile.name} runs in it"
    if unit.gateway.process.arguments[-len(arguments) :] != arguments:
        return "it was started without our drop-in"
    hook_fault = hooks.get_isolation_fault(profile.path, unit.gateway.process.pid)
    return unit.gateway.fault(served(draft, profile)) or hook_fault


def _guests(draft: Draft, profile: Profile) -> list[Profile]:
    def is_served(guest: Profile) -> bool:
        if not draft.hermes.isolates_profiles:
            return True
        hidden_by = (guest.path / "gateway.parked", guest.path.parent / ".deleted" / guest.name)
        markers = (guest.path / marker for marker in PROFILE_MARKERS)
        return any(map(draft.view.exists, markers)) and not any(map(draft.view.exists, hidden_by))

    return list(filter(is_served, settings.secondaries(draft))) if profile.is_root else []


def served(draft: Draft, profile: Profile) -> list[str]:
    """The further profiles that it serves."""
    return [guest.name for guest in _guests(draft, profile)]


def _entries(draft: Draft, profile: Profile) -> dict[str, tuple[Profile, str]]:
    """Its bots as its status file calls them, each with its owner and platform."""
    found = {bot.name: (profile, bot.name) for bot in Bots(draft, profile).active()}
    for guest in _guests(draft, profile):
        prefix = f"{guest.name}:" if draft.hermes.isolates_profiles else ""
        # A guest's API key only opens its part of the default profile's listener.
        names = {bot.name for bot in Bots(draft, guest).active()} - {"api_server"}
        found |= {f"{prefix}{name}": (guest, name) for name in names}
    return found


def bots(draft: Draft, profile: Profile) -> set[str]:
    return set(_entries(draft, profile))


def _is_new(draft: Draft, owner: Profile, name: str) -> bool:
    platform = PLATFORMS[name]
    if "gateway" not in draft.declared or not (given := Bots(draft, owner).portable(platform)):
        return False
    earlier = (Bots(draft.before, profile) for profile in draft.before.profiles())
    known = {held.identity for bots in earlier for held in bots.holdings(platform)}
    return any(held.identity not in known for held in given)


def required_bots(draft: Draft, profile: Profile) -> list[str]:
    """A bot that worked before, or is new, must work. One that was failing is no reason to undo."""
    worked = set()
    for unit in draft.gateways.units:
        for entry in unit.gateway.connected if unit.gateway else ():
            guest, _, platform = entry.rpartition(":")
            home = draft.root / "profiles" / guest if guest else unit.home
            worked.add((draft.moves.get(home, home), platform))
    # With only one bot on a platform, it is the one that worked, whoever had it.
    platforms = [bot.name for found in draft.profiles() for bot in Bots(draft, found).active()]
    sole = {platform for _, platform in worked if platforms.count(platform) == 1}
    required = {
        entry
        for entry, (owner, platform) in _entries(draft, profile).items()
        if platform in sole or (owner.path, platform) in worked or _is_new(draft, owner, platform)
    }
    return sorted(required | unseen_bots(draft, profile))
