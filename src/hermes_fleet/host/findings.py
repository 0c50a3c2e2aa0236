"""What the operator should know about a host, although no declaration manages it."""

from __future__ import annotations

import time
from collections.abc import Mapping
from pathlib import Path

from .concerns.gateway import health
from .hermes import gateway_status
from .hermes.gateways import Unit
from .planning import settings
from .planning.draft import Draft
from .planning.plan import Plan

_LOOPING_RESTARTS, _LOOPING_SECONDS = 3, 60


def of(draft: Draft) -> list[dict[str, str]]:
    """Each has a `kind` and a `text`."""
    found, now = [], draft.before if draft.plan.steps else draft
    declared = draft.declared.get("profiles")
    for profile in settings.secondaries(draft) if declared is not None else ():
        if profile.name not in (declared or ()):
            jobs = settings.enabled_jobs(draft, profile)
            run = f", and its cron jobs run ({', '.join(jobs)})" if jobs else ""
            found.append(
                (
                    "undeclared_profile",
                    f"Profile {profile.name} is not declared, but is served{run}.",
                )
            )
    for unit in draft.gateways.units if draft.gateways.managed else ():
        log = f"see `journalctl {'-u' if unit.file.system else '--user -u'} {unit.file.name}`"
        if _is_looping(unit):
            found.append(("looping_gateway", f"{unit} keeps restarting; {log}."))
        elif unit.file.links and not unit.is_active:
            found.append(("dead_gateway", f"{unit} is enabled, but not running; {log}."))
        elif unit.gateway and unit.gateway.state == "running":
            bots = health.bots(now, now.profile_at(unit.home))
            found += [("failed_bot", text) for text in unit.gateway.silent(bots)]
    return [{"kind": kind, "text": text} for kind, text in found]


def after(planned: Plan, started: Mapping[Path, set[str]]) -> list[dict[str, str]]:
    """Once a plan is carried out. `started` has the bots of each gateway that it started."""
    found = [
        finding
        for finding in planned.observations.get("findings", ())
        if finding["kind"] == "undeclared_profile" or not (started or planned.stops)
    ]
    for home, bots in started.items():
        if gateway := gateway_status.live(home):
            found += [{"kind": "failed_bot", "text": text} for text in gateway.silent(bots)]
    return found


def _is_looping(unit: Unit) -> bool:
    is_young = not unit.gateway or time.time() - unit.gateway.process.started_at < _LOOPING_SECONDS
    return (
        unit.is_active and is_young and int(unit.loaded.get("NRestarts") or 0) >= _LOOPING_RESTARTS
    )
