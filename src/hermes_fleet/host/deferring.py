"""`--no-restart`: planning only what no gateway has to stop for."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from .concerns.gateway import restarts
from .formats.trees import section
from .planning.draft import Draft
from .planning.edits import LIVE_KEYS
from .planning.plan import Plan, Step
from .request import Declared, DeclaredProfile


def what_needs_a_restart(whole: Draft, converge: Callable[[Draft], None]) -> Draft:
    """A draft of the rest, which lists what it leaves out of the whole."""
    is_upgraded = whole.build and not whole.build.is_in_use
    draft = _draft_of(whole, {} if whole.moves or is_upgraded else _harmless(whole))
    if draft.declared:
        converge(draft)
    if draft.plan.stops or draft.plan.refusals or not draft.plan.steps:
        draft = _draft_of(whole, {})
    _start_dead_gateways(whole, draft.plan)
    left = (_remainder(step, draft.plan) for step in whole.plan.steps)
    draft.plan.deferred = [*whole.plan.deferred, *filter(None, left)]
    return draft


def _start_dead_gateways(whole: Draft, plan: Plan) -> None:
    """Those that none of the waiting steps concerns."""
    if whole.plan.enables_linger or whole.plan.needs_root:
        return
    if any(step.concern == "credentials" for step in whole.plan.steps):
        return
    starting = {step.subject: step for step in whole.plan.steps if step.action == "start"}
    waiting = restarts.disrupted_homes(whole)
    for service in whole.plan.starts:
        home = Path(service.home)
        if service.unit in starting and service.must_be_healthy and home not in waiting:
            plan.steps.append(starting[service.unit])
            plan.starts.append(service)
            plan.bots[home], plan.reloads = whole.plan.bots[home], True
            plan.header = whole.plan.header
            plan.is_held = whole.plan.is_held


def _draft_of(whole: Draft, declared: Declared) -> Draft:
    request = whole.request.copy()
    request.update({"declared": declared, "is_whole": False})
    draft = Draft(request, whole.account, whole.root, whole.gateways, whole.stage)
    draft.secrets |= whole.secrets
    draft.defers = True
    return draft


def _harmless(whole: Draft) -> Declared:
    declared, now = whole.declared, whole.before

    waiting = {step.home for step in whole.plan.steps if step.effects and step.disruption != "none"}

    def exists(name: str) -> bool:
        return now.exists(now.place_of(name))

    found: Declared = {
        "profiles": {
            name: _live_part(wanted, waiting.isdisjoint({now.place_of(name).path, now.root}))
            for name, wanted in declared.get("profiles", {}).items()
            if wanted["state"] == "present" and exists(name)
        }
    }
    # These planners leave out for themselves what has to wait.
    for concern in ("initial", "files", "skills", "jobs"):
        by_profile = section(declared, concern)
        found[concern] = {name: its for name, its in by_profile.items() if exists(name)}
    if aliases := declared.get("aliases"):
        names = {name: its for name, its in aliases["names"].items() if exists(name)}
        found["aliases"] = {
            "names": names,
            "complete": aliases["complete"] and names == aliases["names"],
        }
    if "restic" in declared:
        found["restic"] = declared["restic"]
    for selector in ("active_profile", "desktop"):
        if selector in declared and exists(declared[selector]):
            found[selector] = declared[selector]
    return found


def _live_part(wanted: DeclaredProfile, is_all_live: bool) -> DeclaredProfile:
    # Another model may only work with a key or a provider that has to wait.
    live = LIVE_KEYS if is_all_live else ()
    return {
        **wanted,
        "config": [(keys, value) for keys, value in wanted["config"] if keys[0] in live],
        "absent_config": [keys for keys in wanted["absent_config"] if keys[0] in live],
        "env": {},
    }


def _remainder(step: Step, taken: Plan) -> Step | None:
    alike = [
        found
        for found in taken.steps
        if (found.concern, found.subject) == (step.concern, step.subject)
    ]
    details = [line for line in step.details if not any(line in found.details for found in alike)]
    parts = [part for part in step.parts if not any(part in found.parts for found in alike)]
    return step._replace(details=details, parts=parts) if details or not alike else None
