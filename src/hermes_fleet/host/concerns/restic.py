"""Restic: a user timer with its own copy of the host program, which sends backups off the host."""

from __future__ import annotations

import base64
import re
from typing import Any

from ..effects.files import Put
from ..formats.trees import as_json, section
from ..hermes.layout import BACKUP_TIMER
from ..planning import edits, timers
from ..planning.draft import Draft
from ..request import ScheduledBackup
from ..restic import lost_data
from ..restic.places import FORMAT, Places
from ..system import interpreter
from ..system.unit_files import arguments
from .gateway import restarts

_HEADER = "# Managed by hermes-fleet.\n[Unit]\nDescription=Off-host backup of Hermes\n"
_SERVICE = """
[Service]
Type=oneshot
ExecStart=/usr/bin/env {python} -I -S -X utf8 {paths}
TimeoutStartSec=12h
Nice=10
IOSchedulingClass=idle
Restart=on-failure
RestartSec=15min
"""
_TIMER = """
[Timer]
OnCalendar={schedule}
RandomizedDelaySec=10min
Persistent=true

[Install]
WantedBy=timers.target
"""


def plan(draft: Draft) -> None:
    if "restic" not in draft.declared:
        return
    timer, service, _ = _units(draft)
    for path in (timer, service):
        if draft.view.exists(path) and not draft.text(path).startswith(_HEADER):
            draft.refuse(f"{draft.account.show(path)} is not ours; move it away")
    if wanted := draft.declared["restic"]:
        if draft.stage == "first" and not draft.request["start_empty"]:
            lost_data.refuse_empty_start(draft, wanted["restic"])
        _settings(draft, wanted)
        _timer(draft, wanted["schedule"])
    else:
        places = Places(draft.root)
        if effects := timers.removal(draft, *_units(draft), places.settings, places.program):
            draft.add("delete", BACKUP_TIMER, ["the snapshots stay in the repository"], effects)
    follow_units(draft)


def as_found(draft: Draft) -> dict[str, Any] | None:
    """For `adopt`, with its secrets."""
    settings = section(draft.json(Places(draft.root).settings))
    schedule = re.search(r"(?m)^OnCalendar=(.*)", draft.text(_units(draft)[0]))
    if not (settings and schedule):
        return None
    return {
        **section(settings, "restic"),
        "schedule": schedule[1],
        "exclude": settings.get("exclude"),
    }


def _units(draft: Draft) -> timers.Files:
    return timers.files(draft, BACKUP_TIMER, "timers.target")


def _settings(draft: Draft, wanted: ScheduledBackup) -> None:
    places, request = Places(draft.root), draft.request
    settings: dict[str, Any] = {
        "format": FORMAT,
        "program": request["program"],
        **{key: dict(request)[key] for key in ("home", "command", "account_home")},
        "exclude": wanted["exclude"],
        "restic": wanted["restic"],
    }
    present = section(draft.json(places.settings))
    if present.get("program") != request["program"] or not draft.view.exists(places.program):
        archive = base64.b64decode(request["archive"])
        edits.write(draft, places.program, archive, ["this version of hermes-fleet, for the timer"])
    if present != settings:
        old, new = ({**found, **section(found, "restic")} for found in (present, settings))
        keys = [key for key in (*wanted["restic"], "exclude") if old.get(key) != new[key]]
        details = [f"~ {key}" for key in keys]
        edits.write(draft, places.settings, as_json(settings), details, 0o600)
    is_elsewhere = section(present, "restic").get("repository") != wanted["restic"]["repository"]
    if is_elsewhere and draft.view.exists(places.status):
        details = ["it is about another repository"]
        draft.add("delete", places.status, details, [Put(places.status, None)])
    if draft.gateways.managed and present.get("restic") != wanted["restic"]:
        from ..restic.repository import Repository

        draft.plan.preparations.append(Repository(draft.account, wanted["restic"]).prepare)


def _timer(draft: Draft, schedule: str) -> None:
    python = interpreter.get_unit_argument()
    paths = arguments([str(Places(draft.root).program), str(draft.root)])
    service = _SERVICE.format(python=python, paths=paths)
    timer = _TIMER.format(schedule=schedule)
    timers.install(draft, _units(draft), _HEADER + timer, _HEADER + service, 0o644, f"+ {schedule}")


def follow_units(draft: Draft) -> None:
    """The timer runs exactly if the steps leave it enabled."""
    if not draft.gateways.managed:
        return
    timer, service, link = _units(draft)
    is_wanted, runs = draft.view.exists(link), BACKUP_TIMER in draft.gateways.active_timers
    if is_wanted:
        restarts.linger(draft)
    if is_wanted != runs:
        draft.add("start" if is_wanted else "stop", BACKUP_TIMER)
    if is_wanted != runs or any(draft.text(p) != draft.before.text(p) for p in (timer, service)):
        from ..effects.services import SwitchTimer

        draft.plan.last.append(SwitchTimer(BACKUP_TIMER, is_wanted, runs))
