"""`hermes-fleet restore`: fetch each host's snapshot, then roll back to it."""

from __future__ import annotations

from dataclasses import replace
from glob import escape
from typing import TYPE_CHECKING

from . import session
from .options import Hosts

if TYPE_CHECKING:
    from ..operations.report import Report


def restore(hosts: Hosts, yes: bool, snapshot: str | None) -> dict[str, Report]:
    with session.engine_for(hosts) as engine:
        from pyinfra.context import ctx_host

        from ..operations import tasks
        from ..operations.asking import RELEASE_KEY

        def prepare() -> None:
            tasks.fetch(snapshot)
            tasks.install_if_missing()

        engine.set_data(RELEASE_KEY, True)
        # This replaces nothing, so there is no question yet.
        planned = session.plan(engine, hosts, prepare)
        fetched = session.carry_out(engine, hosts, planned, "Fetch", yes=True)
    backups = {host: str(found.found) for host, found in fetched.items() if not found.is_error}
    if not backups:
        return fetched
    hosts = replace(hosts, limit=tuple(map(escape, backups)))
    with session.engine_for(hosts) as engine:
        planned = session.plan(engine, hosts, lambda: tasks.rollback(backups[ctx_host.get().name]))
        restored = session.carry_out(engine, hosts, planned, "Restore", yes)
    for host, report in restored.items():
        report.notes = [*fetched[host].notes, *report.notes]
    return fetched | restored
