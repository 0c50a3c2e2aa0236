"""Which gateways stop before the files change, and which start after."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ...errors import Refusal
from ...formats.trees import section
from ...hermes.gateways import Unit
from ...hermes.layout import Profile
from ...hermes.supervision import Service
from ...planning import settings
from ...planning.draft import Draft, WantedUnit
from ...system import processes
from ...system.systemd import Systemd
from . import health, job_timers, mode, own_unit, units

_LONGEST_DRAIN = 24 * 3600


def plan(draft: Draft, resumed: Sequence[Service] = ()) -> None:
    """`resumed` are units that a rollback starts as they once ran."""
    gateways, retired = draft.gateways, draft.retired_units
    disrupted = disrupted_homes(draft)
    units.suspend_boot_links(draft)
    _check_unmanaged(draft, disrupted)
    if not gateways.managed:
        return
    for unit in retired:
        if unit.is_active:
            _stop(draft, unit)
        if unit.file.system:
            _as_root(draft, unit)
        elif unit.loaded.get("ActiveState") == "failed":
            draft.plan.failed_units.append(unit.file.name)
    settled = [*retired]
    for wanted in draft.wanted_units:
        if wanted.running or "gateway" in draft.declared:
            own = units.existing(draft, wanted.profile)
            settled += [own] if own else []
            _own_unit(draft, wanted, own, disrupted)
    for other in gateways.units:
        if other.is_active and other.home in disrupted and other not in settled:
            _stop(draft, other)
            home = other.home if draft.view.is_directory(other.home) else draft.root
            _start(draft, other, draft.profile_at(home), "to take up the changes")
    for service in resumed:
        _resume(draft, service)
    _timers(draft)
    draft.plan.reloads = bool(draft.plan.stops) or any(
        step.concern == "gateway" for step in draft.plan.steps
    )
    started = [draft.profile_at(Path(service.home)) for service in draft.plan.starts]
    started += settings.secondaries(draft) if draft.root_profile in started else []
    if draft.plan.stops and any(mode.drops_pending_messages(draft, found) for found in started):
        draft.note("This Hermes drops the Telegram messages that arrive while it restarts.")


def disrupted_homes(draft: Draft) -> set[Path | None]:
    """The directories whose gateways must not run across the steps."""
    homes = {step.home for step in draft.plan.steps if step.disruption != "none"}
    homes |= {*draft.disrupted, *draft.moves, *draft.moves.values()}
    served = [*settings.secondaries(draft), *settings.secondaries(draft.before)] if homes else []
    return homes | ({draft.root} if any(found.path in homes for found in served) else set())


def _check_unmanaged(draft: Draft, disrupted: set[Path | None]) -> None:
    gateways, declared = draft.gateways, draft.declared.get("gateway")
    if declared and declared["state"] != "installed" and not gateways.managed:
        raise Refusal("this host does not run systemd; declare `gateway.state: installed`")
    running = [*gateways.unsupervised]
    if not gateways.managed:
        running += [unit.gateway for unit in gateways.units if unit.gateway]
    for gateway in running:
        who = f"{gateway.process} is a gateway for {draft.account.show(gateway.home)}"
        is_wanted = gateway.home in (wanted.profile.path for wanted in draft.wanted_units)
        if declared and (gateways.managed or not is_wanted):
            draft.refuse(f"{who} that no unit of its own runs; stop it")
        elif gateway.home in disrupted:
            draft.note(f"The {who}; restart it to take up the changes.")


def _own_unit(
    draft: Draft, wanted: WantedUnit, unit: Unit | None, disrupted: set[Path | None]
) -> None:
    profile = wanted.profile
    if not wanted.running:
        if unit and unit.is_active:
            _stop(draft, unit)
            details = [f"also stops {name}" for name in _list_dependents(draft, unit)]
            draft.add("stop", unit.file.name, details, disruption="restart")
        return
    linger(draft)
    if unit is None or not unit.is_active:
        draft.plan.preparations.append(Systemd(draft.account).require_unit_directory)
        _start(draft, unit, profile, None)
        return
    needs_changes = profile.path in disrupted or unit.home in disrupted
    if reason := "to take up the changes" if needs_changes else health.fault(draft, unit, profile):
        _stop(draft, unit)
        _start(draft, unit, profile, reason)


def linger(draft: Draft) -> None:
    if not (draft.gateways.lingers or draft.plan.enables_linger):
        draft.plan.enables_linger = True
        draft.plan.needs_root += ["linger"] if draft.gateways.linger_needs_root else []
        draft.add(
            "update", f"linger for {draft.account.name}", ["+ user units run without a login"]
        )


def _resume(draft: Draft, service: Service) -> None:
    if not service.system:
        linger(draft)
    elif service.unit not in draft.plan.needs_root:
        draft.plan.needs_root.append(service.unit)
    is_running = service.key in (stopped.key for stopped in draft.plan.stops)
    # Of the bots that it had then, those that the profile still has must connect.
    profile = draft.profile_at(Path(service.home))
    bots = sorted(health.bots(draft, profile).intersection(service.bots))
    current = next((unit for unit in draft.gateways.units if unit.key == service.key), None)
    dependents = sorted({*service.dependents, *_list_dependents(draft, current)})
    service = service._replace(dependents=dependents)
    draft.plan.starts.append(service._replace(bots=bots, served=health.served(draft, profile)))
    draft.add("restart" if is_running else "start", service.unit, ["as it ran then"])


def _timers(draft: Draft) -> None:
    """A gateway that starts takes the timers along; one that runs on does not."""
    unit = draft.gateways.root_unit
    stays_up = unit and unit.is_active and unit.key not in (s.key for s in draft.plan.stops)
    is_declared = "gateway" in draft.declared or any(draft.declared.get("jobs", {}).values())
    for name in job_timers.names(draft) if stays_up and is_declared else ():
        if (timer := job_timers.timer(name)) not in draft.gateways.active_timers:
            draft.plan.starts.append(Service(timer, False, str(draft.root), must_be_healthy=False))
            draft.add("start", timer)


def _as_root(draft: Draft, unit: Unit) -> None:
    name = unit.file.name
    if unit.file.path and not unit.file.runs_as(draft.account):
        draft.refuse(
            f"{unit} runs this home's gateway as another user; "
            f"run `sudo systemctl disable --now {name}`"
        )
    elif name not in draft.plan.needs_root:
        draft.plan.needs_root.append(name)


def _stop(draft: Draft, unit: Unit) -> None:
    if unit.file.system:
        _as_root(draft, unit)
        if unit.dependents:
            draft.refuse(
                f"stopping {unit} would also stop {', '.join(unit.dependents)}, which hermes-fleet "
                "may not start again; stop that first, or remove the dependency"
            )
        # Our part that runs as root could not leave the unit.
        if (us := processes.own()) and us.unit == unit.key:
            draft.refuse(
                f"this run was started by {unit}, and would stop itself; start it from elsewhere"
            )
    draft.plan.stops.append(as_it_runs(draft, unit)._replace(own_drain=_own_drain(draft, unit)))


def _own_drain(draft: Draft, unit: Unit) -> float:
    before, variable = draft.before, "HERMES_RESTART_DRAIN_TIMEOUT"
    # What a rollback repairs may be unreadable, and Hermes ignores what is not a number.
    with suppress(Refusal, OSError, ValueError):
        profile = before.profile_at(unit.home)
        variables = {**dict(unit.file.environment), **before.env(profile)}
        agent = section(before.config(profile), "agent")
        seconds = float(str(agent.get("restart_drain_timeout", variables.get(variable, 0))))
        return min(seconds, _LONGEST_DRAIN) if seconds > 0 else 0
    return 0


def as_it_runs(draft: Draft, unit: Unit) -> Service:
    """What it takes to start the unit again as it is now."""
    gateway = unit.gateway
    service = Service(*unit.key, str(unit.home), must_be_healthy=False)
    if gateway and gateway.state in ("running", "draining"):
        follows = unit.home == draft.root and not unit.names_its_profile
        service = service._replace(
            bots=sorted(gateway.connected), must_be_healthy=True, follows_selector=follows
        )
    if unit.is_root_unit:
        service = service._replace(jobs=sorted(draft.gateways.job_services))
    return service._replace(dependents=() if unit.file.system else unit.dependents)


def _list_dependents(draft: Draft, unit: Unit | None) -> list[str]:
    """The units to start again after this one."""
    retired = [other.file.name for other in draft.retired_units]
    return [name for name in (unit.dependents if unit else ()) if name not in retired]


def _start(draft: Draft, unit: Unit | None, profile: Profile, reason: str | None) -> None:
    name, system = unit.key if unit else (own_unit.name_for(profile), False)
    served = health.served(draft, profile)
    draft.plan.bots[profile.path] = health.bots(draft, profile)
    has_drop_in = not system and draft.view.exists(own_unit.drop_in_file(draft, name))
    follows = profile.is_root and not (has_drop_in or (unit and unit.names_its_profile))
    bots = health.required_bots(draft, profile)
    service = Service(name, system, str(profile.path), served, bots, follows_selector=follows)
    dependents = _list_dependents(draft, unit)
    draft.plan.starts.append(service._replace(dependents=dependents))
    details = [reason] if reason else []
    if dependents:
        details.append(f"also restarts {', '.join(dependents)}, which systemd stops with it")
    if served:
        details.append(f"serves {', '.join([profile.name, *served])}")
    draft.add(
        "restart" if reason else "start", name, details, disruption="restart" if reason else "none"
    )
