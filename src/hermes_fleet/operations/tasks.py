"""The operations that do not converge a host: backup, rollback, and those that only look."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pyinfra.api.exceptions import OperationError
from pyinfra.api.operation import OperationMeta
from pyinfra.context import ctx_host

from ..declaration import validation
from ..declaration.desired import Desired
from ..host.request import Declared, Task
from ..inventory import declaration_of
from .alone import placement_of, resolved, single_row


def backup(
    label: str | None = None,
    keep: int | None = None,
    exclude: Sequence[str] | None = None,
    **arguments: Any,
) -> OperationMeta:
    """The host has a verified backup with this label. Without a label, it gets a new one."""
    if label is not None and (mistake := validation.label_mistake(label)):
        raise OperationError(f"label: {mistake}")
    of_fleet = declaration_of(ctx_host.get())
    settings = of_fleet.declaration.backups.model_dump(exclude={"restic"}) if of_fleet else {}
    settings |= {k: v for k, v in {"keep": keep, "exclude": exclude}.items() if v is not None}
    wanted = resolved({"backups": settings}, arguments)
    backups = wanted.declaration.backups
    task: Task = {
        "kind": "backup",
        "label": label,
        "keep": backups.keep,
        "exclude": backups.exclude,
    }
    return single_row(_for_a_task(wanted), task, {"name": "Hermes: backup", **arguments})


def rollback(to: str | None = None, profile: str | None = None, **arguments: Any) -> OperationMeta:
    """The host is as before this run, or as in this backup, with all that has happened since."""
    return queue_rollback(to, profile, None, **arguments)


def queue_rollback(
    to: str | None, profile: str | None, later_runs: list[str] | None, **arguments: Any
) -> OperationMeta:
    """For the command line, which knows from all hosts' histories the runs that came after `to`."""
    if not (to or profile):
        raise OperationError("rollback needs `to`: a run's id, or a backup's name")
    task: Task = {"kind": "rollback", "to": to, "profile": profile, "later_runs": later_runs}
    wanted = _for_a_task(resolved({}, arguments))
    return single_row(wanted, task, {"name": "Hermes: rollback", **arguments})


def fetch(snapshot: str | None = None, **arguments: Any) -> OperationMeta:
    """The host has this snapshot of the fleet's, or its latest, as the backup `restic-ID`."""
    host = ctx_host.get()
    wanted = declaration_of(host)
    if not (wanted and (scheduled := wanted.concerns.get("restic"))):
        raise OperationError(f"{host.name} has no `backups.restic`; declare it, or use --limit")
    task: Task = {"kind": "fetch", "restic": scheduled["restic"], "snapshot": snapshot}
    return single_row(wanted.without_content(), task, {"name": "Hermes: fetch", **arguments})


def install_if_missing() -> None:
    """For a restore, which must not upgrade a host."""
    wanted = declaration_of(ctx_host.get())
    if wanted and (pinned := wanted.concerns.get("install")) and pinned["pin"]:
        concerns: Declared = {"install": {**pinned, "only_if_missing": True}}
        only = replace(wanted.without_content(), concerns=concerns, is_whole=False)
        single_row(only, None, {"name": "Hermes: install"})


def history(**arguments: Any) -> OperationMeta:
    """Changes nothing. The command line shows what it finds."""
    wanted = _for_a_task(resolved({}, arguments))
    return single_row(wanted, {"kind": "history"}, {"name": "Hermes: history", **arguments})


def adoption() -> OperationMeta:
    """Changes nothing. The command line writes a declaration from what it finds."""
    return single_row(_for_a_task(resolved({}, {})), {"kind": "adopt"}, {"name": "Hermes: adopt"})


def _for_a_task(wanted: Desired) -> Desired:
    """The fleet's declaration for the same home, if there is one, without what it would write."""
    of_fleet = declaration_of(ctx_host.get())
    is_same = of_fleet and placement_of(of_fleet) == placement_of(wanted)
    return (of_fleet if of_fleet and is_same else wanted).without_content()
