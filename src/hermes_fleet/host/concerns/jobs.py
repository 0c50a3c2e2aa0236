"""Cron jobs by name. Their run state, and all other jobs, stay as Hermes has them."""

from __future__ import annotations

import copy
import hashlib
from datetime import datetime, timezone
from typing import Any

from ..causes import part
from ..formats.trees import ABSENT, as_json, section
from ..hermes import job_store
from ..hermes.job_store import Job
from ..hermes.layout import Profile
from ..planning import edits, ownership, redaction, settings
from ..planning.draft import Draft
from ..request import DeclaredJob


def plan(draft: Draft) -> None:
    for name, wanted in draft.declared.get("jobs", {}).items():
        profile = draft.profile(name, "jobs")
        with ownership.record(draft, profile, "jobs") as created:
            if wanted or created:
                _converge(draft, name, wanted, created)


def described(job: Job) -> dict[str, Any]:
    """A stored job in the declaration's terms."""
    schedule = section(job, "schedule")
    spellings = {"interval": f"every {schedule.get('minutes')}m", "cron": schedule.get("expr")}
    return {
        "schedule": spellings.get(str(schedule.get("kind")), "once"),
        "prompt": job.get("prompt") or None,
        "script": job.get("script") or None,
        "deliver": job_store.get_targets(job),
        "paused": not job.get("enabled", True),
    }


def is_declarable(draft: Draft, profile: Profile, job: Job) -> bool:
    """Whether declaring it as it is described would change nothing."""
    found = _compared(job)
    is_runnable = not found["script"] or _can_run(draft, profile, str(found["script"]))
    return is_runnable and _implied(found["prompt"], found["paused"]).items() <= found.items()


def _compared(job: Job) -> dict[str, Any]:
    # Hermes has further states for a job that is not paused.
    state = "paused" if job.get("state") == "paused" else "scheduled"
    others = {"name": job.get("name"), "no_agent": bool(job.get("no_agent")), "state": state}
    return described(job) | others


def _implied(prompt: str | None, paused: bool) -> dict[str, Any]:
    return {"no_agent": not prompt, "state": "paused" if paused else "scheduled"}


def _converge(
    draft: Draft, name: str, wanted: dict[str, DeclaredJob], created: dict[str, Any]
) -> None:
    profile = draft.place_of(name)
    jobs, details, parts = copy.deepcopy(settings.jobs(draft, profile)), [], []
    for title in sorted(created.keys() - wanted.keys()):
        if job := _with_id(jobs, created.pop(title)):
            jobs.remove(job)
            details.append(f"- {title}")
            parts.append(part(name, "jobs"))
    for title, declared in wanted.items():
        if (script := declared["script"]) and not _can_run(draft, profile, script):
            draft.refuse(
                f"cron job {title} of profile {profile.name} runs {script}, which is not a file "
                f"in {draft.account.show(profile.path / 'scripts')}; declare it under `files`"
            )
        job = _with_id(jobs, created.get(title)) or _namesake(draft, profile, jobs, title, created)
        if is_new := job is None:
            job = _new(profile, title, jobs)
            jobs.append(job)
            created[title] = job["id"]
        if lines := _update(draft, job, title, declared, is_new):
            details += lines
            parts.append(part(name, "jobs", title))
    if details:
        draft.parts = parts
        edits.require_unshared(draft, profile, profile.jobs_file)
        content = as_json({**section(draft.json(profile.jobs_file)), "jobs": jobs})
        edits.write(draft, profile.jobs_file, content, details)


def _with_id(jobs: list[Job], identity: Any) -> Job | None:
    return next((job for job in jobs if identity and job.get("id") == identity), None)


def _namesake(
    draft: Draft, profile: Profile, jobs: list[Job], title: str, created: dict[str, Any]
) -> Job | None:
    """One that an operator made by hand is taken over. One from a chat has an origin."""
    created.pop(title, None)
    found = [
        job for job in jobs if job.get("name") == title and job.get("id") not in created.values()
    ]
    if found[1:] or any(job.get("origin") for job in found):
        draft.refuse(
            f"profile {profile.name} has cron jobs of its own that are called {title} "
            f"({', '.join(map(settings.job_name, found))}); rename them, or the declared one"
        )
    return found[0] if found else None


def _new(profile: Profile, title: str, jobs: list[Job]) -> Job:
    # Twelve hex digits, as Hermes' API demands, and the same each time that the plan is made.
    identity = f"{profile.name}/{title}"
    while _with_id(jobs, identity := hashlib.sha256(identity.encode()).hexdigest()[:12]):
        pass
    # Without Hermes' snapshot of the model, the job keeps running when the profile's changes.
    return {
        "id": identity,
        "name": title,
        "repeat": {"times": None, "completed": 0},
        "created_at": datetime.now(timezone.utc).isoformat(),
    }


def _update(draft: Draft, job: Job, title: str, declared: DeclaredJob, is_new: bool) -> list[str]:
    """Changes the job in place, and says how."""
    found, paused = _compared(job), declared["paused"]
    deliver = job_store.retarget(declared["deliver"], {draft.root_profile.name: "default"})
    wanted = {**declared, "schedule": declared["schedule"]["display"], "deliver": deliver}
    whole = {**wanted, "name": title, **_implied(declared["prompt"], paused)}
    changes = {key: value for key, value in whole.items() if is_new or found[key] != value}
    pausing = {"enabled": not paused, "paused_at": None, "paused_reason": None}
    # Hermes works out a missing time at its next tick. An old one would fire at once.
    anew = {"next_run_at": None}
    stored_as: dict[str, Job] = {
        "schedule": {
            "schedule": declared["schedule"],
            "schedule_display": wanted["schedule"],
            **anew,
        },
        "paused": pausing if paused else {**pausing, **anew},
        "prompt": {"prompt": declared["prompt"] or ""},
    }
    for key, value in changes.items():
        job |= stored_as.get(key, {key: value})
    if is_new:
        before, shown = {}, {key: value for key, value in wanted.items() if value}
    else:
        # What a prompt or a name has become on the host is the user's private text.
        before = {**found, "prompt": "...", "name": "..."}
        shown = {key: value for key, value in changes.items() if key in wanted} or changes
    return [
        redaction.change((key,), before.get(key, ABSENT), value, draft.secrets).replace(
            " ", f" {title}.", 1
        )
        for key, value in shown.items()
    ]


def _can_run(draft: Draft, profile: Profile, script: str) -> bool:
    """Hermes blocks a script that lies outside `scripts/`, also by a link."""
    scripts = draft.view.resolve(profile.path / "scripts")
    node = draft.view.node(scripts / script)
    return bool(node and node.is_file and scripts in draft.view.resolve(scripts / script).parents)
