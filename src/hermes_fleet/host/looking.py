"""`plan`: what a transaction would do. It loads none of the code that only changes need."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any

from . import causes, hold, lock, remembering
from .errors import Refusal
from .hermes.gateways import Gateways
from .hermes.layout import UNFINISHED
from .planner import Host
from .planning.plan import Plan, Step

if TYPE_CHECKING:
    from .journal import Journal

Report = dict[str, Any]


def plan(host: Host) -> Report:
    if (host.root / UNFINISHED).is_symlink():
        from .journal import Journal

        with lock.held(host.root, None):
            if journal := Journal.unfinished(host.root):
                return recovery(host, journal).describe()
    request, gateways = host.request, host.observe_gateways()
    report = make_checked_plan(host, gateways).describe()
    is_whole = request["is_whole"] and request["task"]["kind"] == "converge"
    if request["records"] and is_whole and report["status"] == "converged":
        with suppress(Refusal, OSError), lock.held(host.root, f"run {request['run']}"):
            causes.record(host.root, request)
            hold.drop_if_outdated(draft := host.draft(gateways))
            remembering.store(draft)
    return report


def make_checked_plan(host: Host, gateways: Gateways) -> Plan:
    """The plan, refused if the host does not meet its preconditions."""
    planned = host.plan(gateways)
    kind = host.request["task"]["kind"]
    has_work = planned.steps or planned.refusals
    if kind == "converge" and host.request["requires_adoption"] and has_work:
        from . import unadopted

        # What cannot be read is among the refusals already.
        with suppress(Refusal, OSError):
            planned.refusals += unadopted.list_violations(host.draft(gateways))
    if kind in ("converge", "rollback") and planned.steps and not planned.refusals:
        from . import preflight

        planned.refusals += preflight.list_violations(host.account, host.root, planned)
    return planned


def recovery(host: Host, journal: Journal) -> Plan:
    header = journal.header
    if host.request["task"]["kind"] in ("backup", "fetch"):
        raise Refusal(
            f"run {header['run']} was interrupted; `apply` or `rollback` recovers it first"
        )
    if host.request["no_restart"]:
        raise Refusal(f"run {header['run']} was interrupted; apply without --no-restart")
    first = (
        "its changes are complete, and stay"
        if journal.is_past_undoing
        else "its changes are undone"
    )
    details = [first, "then the host is planned again, and changed as that plan says"]
    subject = f"the interrupted run {header['run']} by {header['operator']}"
    step = Step("transaction", "recover", subject, details, disruption="stop")
    return Plan([step], needs_root=header["needs_root"])
