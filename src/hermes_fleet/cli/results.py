"""One report for a host, out of all the operations of its deploy."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pyinfra.api import Host

from ..operations.report import Report, Step, printable
from ..operations.transaction import Transaction, transactions
from .deploy_progress import get_progress
from .pyinfra_output import SUDO_ADVICE


def planned(host: Host) -> Report:
    report, progress = Report(status="converged"), get_progress(host)
    for key, transaction in _operations(host):
        data = host.state.ops[host][key]
        if transaction and (plan := transaction.planned):
            # The steps before it may well remove the reason.
            if plan.status == "refused" and report.steps:
                reasons = [f"as things are, it is refused: {error}" for error in plan.errors]
                report.steps.append(_step(host, key, ["planned after the steps above", *reasons]))
            else:
                _include(report, plan)
        # pyinfra evaluates `_if` only when it runs, so a hook is no sign of drift.
        elif data.operation_meta.will_change and not data.global_arguments.get("_if"):
            part = "deferred" if progress.is_deferred(key) else "steps"
            _include(report, Report.model_validate({"status": "drifted", part: [_step(host, key)]}))
    if not report.is_error:
        _include(report, progress.describe_previous(is_finished=False))
    report.blocks_rollout = bool(progress.previous and progress.previous.blocks_rollout)
    return report


def outcome(host: Host, stopped_by: str) -> Report:
    report, progress = Report(status="converged"), get_progress(host)
    has_failed = host in host.state.failed_hosts
    for key, transaction in _operations(host):
        result = host.state.ops[host][key].operation_meta
        if not result.is_complete():
            if not has_failed:
                report.status = "failed" if report.steps else "skipped"
                report.errors.append(printable(f"the deploy stopped early: {stopped_by}"))
                # pyinfra asks for sudo's password, although nobody may be there to answer.
                report.errors += [SUDO_ADVICE] if "EOFError" in stopped_by else []
            break
        if transaction and (found := transaction.outcome or transaction.planned):
            # An operation whose `_if` was false has a plan, but did not run.
            if found.status != "drifted" or not found.steps:
                _include(report, found)
        elif key in progress.deferred:
            _include(report, Report(status="drifted", deferred=[_step(host, key)]))
        elif result.did_change() and key not in progress.replayed:
            _include(report, Report(status="changed", steps=[_step(host, key)]))
        elif result.did_error() and has_failed:
            report.errors.append(f"{_step(host, key).subject} failed")
    if not (has_failed or report.errors or progress.deferred):
        _include(report, progress.describe_previous(is_finished=True))
    return report


def _operations(host: Host) -> Iterator[tuple[str, Transaction | None]]:
    """The host's operations by hash, in order: our transactions, and all that are not ours."""
    ours = {row._hash: found for found in transactions(host) for row in found.rows}
    for key in host.state.ops[host]:
        if key not in ours or ours[key].rows[0]._hash == key:
            yield key, ours.get(key)


def _step(host: Host, key: str, details: Sequence[str] = ()) -> Step:
    name = ", ".join(sorted(host.state.get_op_meta(key).names))
    return Step(concern="deploy", action="run", subject=name, details=list(details))


def _include(report: Report, part: Report) -> None:
    is_only_deferred = part.status == "drifted" and not part.steps and report.status == "changed"
    if not (report.is_error or is_only_deferred) and part.status != "converged":
        report.status = part.status
    if part.gateway != "none":
        report.gateway = part.gateway
    report.steps += part.steps
    report.deferred += part.deferred
    report.findings = list(dict.fromkeys([*report.findings, *part.findings]))
    report.version = part.version or report.version
    report.found = part.found or report.found
    report.notes = list(dict.fromkeys([*report.notes, *part.notes]))
    report.errors += part.errors
    report.history.update(part.history)
    report.entries += part.entries
    report.held = report.held or part.held
    report.receipt = part.receipt or report.receipt
