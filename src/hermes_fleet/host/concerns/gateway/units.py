"""Which profiles have a unit, and the retirement of all other gateway units."""

from __future__ import annotations

import os

from ...effects.effect import Effect
from ...effects.files import Put
from ...hermes.gateways import Unit
from ...hermes.layout import Profile
from ...planning import settings
from ...planning.answering import bots_of
from ...planning.draft import Draft, WantedUnit
from . import mode, own_unit, succession, unit_variables


def plan(draft: Draft) -> None:
    declared = draft.declared.get("gateway")
    installed = [unit for unit in draft.gateways.units if _is_installed(draft, unit)]
    if declared:
        state, is_standalone = declared["state"], mode.is_standalone(draft)
        runners = filter(lambda found: _has_work(draft, found), draft.profiles())
        draft.wanted_units = [
            WantedUnit(profile, enabled=state != "stopped", running=state == "running")
            for profile in (runners if is_standalone else [draft.root_profile])
        ]
    else:
        draft.wanted_units = _successors(draft, installed)
    kept = [existing(draft, wanted.profile) for wanted in draft.wanted_units]
    # Without a declared gateway, units only follow the profiles that move.
    draft.retired_units = [
        unit
        for unit in installed
        if unit not in kept and (declared or (unit.home in draft.moves and not unit.is_root_unit))
    ]
    succession.refuse_losses(draft, installed, kept)
    for unit in draft.retired_units:
        _retire(draft, unit)
    root_unit = draft.gateways.root_unit
    if root_unit in kept and root_unit and _changes_hands(draft):
        unit_variables.refuse_credentials(draft, root_unit, draft.root)
    in_containers = {gateway.home for gateway in draft.gateways.containerized}
    for wanted in draft.wanted_units:
        if wanted.profile.path in in_containers:
            # A unit would start a second gateway at the next boot.
            continue
        if not (declared or wanted.profile.is_root):
            mode.keep_apart(draft, wanted.profile)
        own_unit.install(draft, wanted.profile, wanted.enabled)


def existing(draft: Draft, profile: Profile) -> Unit | None:
    """The profile's own unit, if the host has it already."""
    key = own_unit.name_for(profile), False
    units = (unit for unit in draft.gateways.units if unit.key == key)
    return next((unit for unit in units if profile.is_root or unit.home == profile.path), None)


def _has_work(draft: Draft, profile: Profile) -> bool:
    return bool(bots_of(draft, profile) or settings.enabled_jobs(draft, profile))


def _changes_hands(draft: Draft) -> bool:
    """Whether the root's unit comes to run another profile, or further ones."""
    if "gateway" not in draft.declared:
        return False
    # 0.19 ignores the unit's keys once it multiplexes, even with one profile.
    is_scoped = settings.secondaries(draft) or not draft.hermes.isolates_profiles
    joins = (
        is_scoped and settings.is_multiplexed(draft) and not settings.is_multiplexed(draft.before)
    )
    return bool(joins or draft.root in draft.moves)


def _successors(draft: Draft, installed: list[Unit]) -> list[WantedUnit]:
    """A unit in its new place for each profile that moves with one, and is not multiplexed."""
    served, found = settings.secondaries(draft), []
    for old, new in draft.departed.items():
        units = [unit for unit in installed if unit.home == old]
        profile = draft.profile_at(new) if new else None
        if not units or profile is None or profile in served:
            continue
        # The root often has a unit that nothing needs.
        if old != draft.root or _has_work(draft, profile):
            enabled = any(unit.file.links for unit in units)
            found.append(WantedUnit(profile, enabled, any(unit.is_active for unit in units)))
    return found


def suspend_boot_links(draft: Draft) -> None:
    """A gateway that started on a half-moved home would answer from an empty history."""
    homes = {*draft.moves, *draft.disrupted}
    for unit in draft.gateways.units if homes else ():
        for link in unit.file.links if unit.is_root_unit or unit.home in homes else ():
            if link.is_relative_to(draft.account.home) and link.is_symlink():
                draft.plan.first.append(Put(link, None))
                if draft.view.exists(link):
                    draft.plan.last.append(Put(link, os.readlink(link)))


def _is_own_file(draft: Draft, unit: Unit) -> bool:
    path = unit.file.path
    # The file of a template also serves its other instances.
    return (
        path is not None and path.is_relative_to(draft.account.home) and path.name == unit.file.name
    )


def _is_installed(draft: Draft, unit: Unit) -> bool:
    return bool(unit.is_active or unit.gateway or unit.file.links or _is_own_file(draft, unit))


def _retire(draft: Draft, unit: Unit) -> None:
    file = unit.file
    if not draft.gateways.managed and (file.system or unit.gateway):
        draft.refuse(
            f"{unit} must be stopped, which `gateway.state: installed` never does; "
            "stop and disable it"
        )
    elif not file.system and not all(
        link.is_relative_to(draft.account.home) for link in file.links
    ):
        draft.refuse(
            f"{unit} is enabled for all users; run `sudo systemctl --global disable {file.name}`"
        )
    effects: list[Effect] = []
    if not file.system:
        paths = sorted(
            {*file.links, *([file.path] if file.path and _is_own_file(draft, unit) else [])}
        )
        paths += filter(draft.view.exists, [own_unit.drop_in_file(draft, file.name)])
        effects += [Put(draft.view.resolve(path, follow=False), None) for path in paths]
    elif file.links:
        from ...effects.services import DisableSystemUnit

        draft.plan.first.append(DisableSystemUnit(file.name))
    name = "the default profile" if unit.home == draft.root else unit.home.name
    draft.add("delete", str(unit), [f"the gateway of {name}"], effects, "restart", unit.home)
