"""The transaction: it ends with the host in the declared state, or in the state it had."""

from __future__ import annotations

from contextlib import suppress

from . import causes, findings, lock, looking, partial_undo, progress, remembering, runs
from .effects.services import EnableLinger, StartGateways, StopGateways
from .errors import Failure, Refusal, explain
from .hermes import supervision
from .hermes.gateways import Gateways
from .hermes.pins import Build
from .journal import Journal
from .looking import Report
from .planner import Host
from .planning import redaction
from .planning.plan import Plan
from .planning.promises import Promises
from .proof import Ahead, Proof, look_ahead
from .system import login_session, processes
from .system.systemd import Systemd


def apply(host: Host) -> Report:
    request = host.request
    with lock.held(host.root, f"run {request['run']} by {request['operator']}"):
        approved, recovered = request["approved"], []
        is_detached = login_session.detach(host.systemd)
        if journal := Journal.unfinished(host.root):
            recovery = looking.recovery(host, journal)
            _require_approval(recovery, approved)
            _recover(host, journal)
            approved, recovered = None, recovery.steps
        gateways = host.observe_gateways()
        planned = looking.make_checked_plan(host, gateways)
        if planned.is_held:
            report: Report = {"status": "skipped", "notes": planned.notes}
        elif planned.steps and not planned.refusals:
            _require_approval(planned, approved)
            if planned.unbuilt:
                gateways, planned = _plan_once_built(host, planned.unbuilt)
            if recovered and request["task"]["kind"] == "rollback":
                _refuse_unseen_losses(planned)
            if planned.stops and not (is_detached or planned.enables_linger):
                raise Refusal(login_session.describe_risk(host.account))
            report = _carry_out(host, gateways, planned)
            if report["status"] == "changed":
                _take_note(host, planned)
                remembering.store(host.draft(gateways))
        else:
            report = planned.describe()
        if recovered:
            report["steps"] = [step.describe() for step in recovered] + report.get("steps", [])
            report["status"] = "changed" if report["status"] == "converged" else report["status"]
        return report


def _plan_once_built(host: Host, unbuilt: Build) -> tuple[Gateways, Plan]:
    from . import building

    progress.say("building Hermes")
    building.build_installation(unbuilt)
    gateways = host.observe_gateways()
    if (planned := looking.make_checked_plan(host, gateways)).refusals:
        raise Refusal("; ".join(planned.refusals))
    return gateways, planned


def _carry_out(host: Host, gateways: Gateways, planned: Plan) -> Report:
    task = host.request["task"]
    for prepare in planned.preparations:
        progress.say("preparing")
        prepare()
    if task["kind"] == "fetch":
        return {**planned.describe(), "status": "changed"}
    if task["kind"] == "backup":
        from .backups import making

        backup = making.make(host.draft(gateways), task)
        size, place = backup.manifest["size"] / 2**20, host.account.show(backup.directory)
        note = f"The backup is verified, and takes {size:.1f} MiB in {place}."
        planned.notes += backup.manifest["notes"]
        return {**planned.describe(), "status": "changed", "notes": [*planned.notes, note]}
    if (host.request["rehearse"] or planned.requires_rehearsal) and task["kind"] == "converge":
        planned.notes.append(_rehearse(host))
    stopping = {
        (unit, False) for service in planned.stops for unit in (service.unit, *service.jobs)
    }
    if (us := processes.own()) and us.unit in stopping:
        host.systemd.leave_unit()
    return _run(host, gateways, planned)


def _take_note(host: Host, planned: Plan) -> None:
    if host.request["task"]["kind"] == "rollback":
        causes.forget(host.root)
    elif host.request["task"]["kind"] == "converge" and not planned.deferred:
        causes.record(host.root, host.request)


def _refuse_unseen_losses(planned: Plan) -> None:
    if any(line.startswith("!") for step in planned.steps for line in step.details):
        raise Refusal(
            "the interrupted run is recovered, but going back would replace newer content; "
            "run `rollback` again to see that plan"
        )


def _require_approval(planned: Plan, approved: str | None) -> None:
    if approved is not None and not planned.is_covered_by(approved):
        raise Refusal("the host has changed since the plan was made; apply again")


def _rehearse(host: Host) -> str:
    from . import rehearsal

    progress.say("copying the home for the rehearsal")
    with rehearsal.copy_of(host) as copy:
        gateways = copy.observe_gateways()
        on_copy = copy.plan(gateways, "rehearsal")
        report = _run(copy, gateways, on_copy) if not on_copy.refusals else on_copy.describe()
        if report["status"] != "changed":
            raise Refusal(f"the rehearsal failed, and nothing was changed: {report['errors'][0]}")
        progress.say("having Hermes read the copy")
        return rehearsal.read_with_hermes(copy)


def _run(host: Host, gateways: Gateways, planned: Plan) -> Report:
    request = host.request
    # Before the run replaces any of them.
    report, credentials = planned.describe(), host.collect_credentials()
    journal = Journal.begin(
        host.root,
        request["run"],
        operator=request["operator"],
        started=runs.now(),
        sequence=runs.next_sequence(host.root),
        needs_root=planned.needs_root,
        **planned.header,
    )
    try:
        report.update(_change(host, gateways, planned, journal), status="changed")
    except Exception as error:
        report.update(status="rolled_back", errors=[explain(error)])
        progress.say("undoing the changes")
        try:
            if problems := journal.undo(host.systemd):
                report.update(status="failed", errors=[explain(error), *problems])
        except Exception as undo_error:
            problems = partial_undo.recover_intact_gateways(host, journal, undo_error)
            return {**report, "status": "failed", "errors": [explain(error), *problems]}
    report = redaction.mask_report(report, credentials)
    passing = {"digest", "needs_root", "held", *planned.observations}
    journal.finish({key: report[key] for key in report.keys() - passing})
    report.pop("proof", None)
    return {**report, "receipt": host.account.show(journal.directory / "receipt.json")}


def _change(host: Host, gateways: Gateways, planned: Plan, journal: Journal) -> Report:
    request, systemd = host.request, host.systemd
    if planned.enables_linger:
        journal.perform(EnableLinger(), systemd)
        if not login_session.detach(systemd) and planned.stops:
            raise Failure(login_session.describe_risk(host.account))
    ahead = look_ahead(planned.promises) if planned.stops else {}
    if planned.reloads:
        progress.say("letting turns finish, and stopping gateways")
        timeouts = request["drain_timeout"], request["start_timeout"]
        journal.perform(StopGateways(planned.stops, planned.failed_units, *timeouts), systemd)
    # A gateway writes until it exits, so the files are only now as we will find them.
    final = host.plan(gateways, "outage") if planned.stops else planned
    if final.refusals:
        raise Failure("; ".join(final.refusals))
    steps, notes = [*final.steps], [*planned.notes, *final.notes]
    proof, moves_history = Proof(Promises(), {}), False
    for stage in host.plan_stages(gateways, final):
        if stage.refusals:
            raise Failure("; ".join(stage.refusals))
        stage_proof, ahead = _take_steps(stage, ahead, journal, systemd), {}
        proof = proof if stage.promises == Promises() else stage_proof
        # A rollback's preview has no steps for the chats.
        steps += [step for step in stage.steps if step.concern == "history" and stage is not final]
        notes += stage.notes
        moves_history |= stage.moves_history
    journal.perform_all(final.last, systemd)
    if request["task"]["kind"] == "rollback" and moves_history:
        from . import rehearsal

        notes += rehearsal.confirm_rollback(host)
    journal.note(starts=[service._asdict() for service in final.starts])
    journal.mark("changed")
    if planned.reloads:
        progress.say("starting gateways")
        journal.perform(StartGateways(final.starts, request["start_timeout"]), systemd)
    return {
        "steps": [step.describe() for step in steps],
        "notes": list(dict.fromkeys(notes)),
        "findings": findings.after(planned, final.bots),
        "history": proof.summary(),
        "proof": proof.details(),
    }


def _take_steps(plan: Plan, ahead: Ahead, journal: Journal, systemd: Systemd) -> Proof:
    proof = Proof(plan.promises, ahead)
    for effects, check in (
        (plan.moves, proof.check_files),
        (plan.edits, proof.check_history),
        (plan.additions, lambda: None),
    ):
        progress.say("making the changes")
        journal.perform_all(effects, systemd)
        check()
    return proof


def _recover(host: Host, journal: Journal) -> None:
    supervision.restore_selector(host.root)
    # Once the changes were complete, a gateway may have run on them for days.
    kept = journal.is_past_undoing
    if not kept:
        # Somebody may have started a gateway on the half-changed home.
        supervision.stop(host.systemd, journal.units)
        try:
            journal.undo(host.systemd)
        except Exception as error:
            problems = partial_undo.recover_intact_gateways(host, journal, error)
            raise Failure("; ".join(problems)) from None
    elif host.systemd.available:
        # A gateway that does not come up is the next plan's to report.
        with suppress(Failure):
            host.systemd.reload()
            for service in journal.starts:
                supervision.start(host.systemd, host.root, service, host.request["start_timeout"])
    journal.finish(
        {"status": "changed" if kept else "rolled_back", "recovered_by": host.request["run"]}
    )
