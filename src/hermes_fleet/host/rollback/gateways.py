"""The gateways that ran at the time to which a rollback goes."""

from __future__ import annotations

from pathlib import Path

from ..backups.store import Backup
from ..concerns.gateway import restarts
from ..effects.services import EnableSystemUnit, in_starting_order
from ..hermes.supervision import Service
from ..journal import Journal
from ..planning import placing
from ..planning.draft import Draft


def plan(draft: Draft, journals: list[Journal], backup: Backup | None) -> None:
    draft.concern = "gateway"
    resumed, ended = _recorded(draft, journals)
    for found in backup.manifest["gateways"] if backup else ():
        assert backup
        home = draft.root / Path(found["home"]).relative_to(backup.manifest["root"])
        service = Service(**found)._replace(home=str(home))
        resumed.setdefault(service.key, service)
    # Hermes would make the directory of a deleted profile anew.
    resumed = {key: s for key, s in resumed.items() if draft.view.is_directory(Path(s.home))}
    draft.disrupted |= placing.profiles_to_restart(draft)
    disrupted = restarts.disrupted_homes(draft)
    for unit in draft.gateways.units:
        is_gone = unit.file.path and not draft.view.exists(unit.file.path)
        if unit.is_active and unit.key in resumed and unit.home not in disrupted:
            del resumed[unit.key]
        elif is_gone or unit.key in resumed or unit.key in ended:
            draft.retired_units.append(unit)
            if unit.is_active and unit.key not in resumed:
                draft.add("stop", str(unit), disruption="restart", home=unit.home)
    restarts.plan(draft, [*in_starting_order(resumed.values())])
    timers = [unit for unit, _ in ended if unit in draft.gateways.active_timers]
    draft.plan.stops += [
        Service(unit, False, str(draft.root), must_be_healthy=False) for unit in timers
    ]
    if draft.gateways.managed and any(step.concern == "rollback" for step in draft.plan.steps):
        draft.plan.reloads = True


def _recorded(
    draft: Draft, journals: list[Journal]
) -> tuple[dict[tuple[str, bool], Service], set[tuple[str, bool]]]:
    """The units that ran before the transactions, and those that only they started."""
    resumed: dict[tuple[str, bool], Service] = {}
    ended: set[tuple[str, bool]] = set()
    for journal in journals:
        for _, entry in reversed(journal.effects):
            for service in (Service(**found) for found in entry.get("services", ())):
                if entry["undo"] == "stop_gateways":
                    resumed.pop(service.key, None)
                    ended.add(service.key)
                else:
                    resumed[service.key] = service
                    ended.discard(service.key)
            if entry["undo"] == "enable_system_unit":
                draft.plan.last.append(EnableSystemUnit(entry["unit"]))
                draft.plan.needs_root.append(entry["unit"])
                draft.add("update", f"system unit {entry['unit']}", ["+ starts at boot"])
    return resumed, ended
