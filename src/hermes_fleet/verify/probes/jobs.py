"""Compares a profile's cron jobs with the declared ones."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .settings import stored_jobs


def faults(home: Path, job: dict[str, Any], expected: dict[str, Any]) -> Iterator[str]:
    schedule, deliver = job.get("schedule") or {}, job.get("deliver") or "local"
    if any(schedule.get(k) != expected["schedule"].get(k) for k in ("kind", "minutes", "expr")):
        yield "has another schedule"
    yield from (
        f"has another {k}" for k in ("prompt", "script") if (job.get(k) or None) != expected[k]
    )
    if (",".join(deliver) if isinstance(deliver, list) else deliver) != expected["deliver"]:
        yield "delivers elsewhere"
    if bool(job.get("no_agent")) == bool(expected["prompt"]):
        yield "has another no_agent"
    if bool(job.get("enabled", True)) == expected["paused"]:
        yield "is not paused" if expected["paused"] else "is paused"
    if expected["script"] and not (home / "scripts" / expected["script"]).is_file():
        yield "lacks its script"


def answer(request: dict[str, Any]) -> dict[str, list[str]]:
    home, found, failed = Path(request["home"]), list[str](), []
    for name, expected in request["jobs"].items():
        # The agent may have given a job of its own the same name.
        namesakes = [job for job in stored_jobs(home) if job.get("name") == name]
        if job := min(namesakes, key=lambda job: bool(job.get("origin")), default=None):
            found += [f"{name} {fault}" for fault in faults(home, job, expected)]
            has_failed = job.get("last_status") == "error" or job.get("last_delivery_error")
            failed += [name] if has_failed and not expected["paused"] else []
        else:
            found.append(f"{name} is missing")
    return {"faults": found, "failed": failed}
