"""`cron/jobs.json`, which a running scheduler rewrites around each job that it runs."""

from __future__ import annotations

import fcntl
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..errors import Failure
from ..formats import json_reading, trees
from ..formats.merging import JOBS

LOCK_SECONDS = 30.0

_BOT_CHAT = re.compile(r"(?i)(\bbot-chat: *)([\w-]+)")

Job = dict[str, Any]


def get_targets(job: Job) -> Any:
    """The job's `deliver`, with commas between several targets."""
    deliver = job.get("deliver") or "local"
    return ",".join(map(str, deliver)) if isinstance(deliver, list) else deliver


def retarget(targets: Any, renames: Mapping[str, str]) -> Any:
    """A later Hermes can deliver a job's result to another profile."""
    if isinstance(targets, list):
        return [retarget(target, renames) for target in targets]
    if not isinstance(targets, str):
        return targets
    return _BOT_CHAT.sub(lambda to: to[1] + renames.get(to[2].lower(), to[2]), targets)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Holds Hermes' lock, if the path is a job store that Hermes has ever opened."""
    lock = path.with_name(".jobs.lock")
    if path.name != JOBS or not lock.exists():
        yield
        return
    deadline = time.monotonic() + LOCK_SECONDS
    with lock.open("rb") as file:
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    raise Failure(f"another process keeps {lock} locked; apply again") from None
                time.sleep(0.05)
        yield


def is_store(path: Path) -> bool:
    return path.name == JOBS and (
        path.parent.name == "cron" or path.with_name(".jobs.lock").exists()
    )


def rebased(base: bytes | None, edited: bytes, present: bytes | None) -> bytes | None:
    """The edit from `base` to `edited`, made to `present`. None if jobs cannot be told apart.

    A job that has lost its id is gone: taking back the keys that added it leaves its run state.
    """
    before, after, now = jobs_in(base), jobs_in(edited), jobs_in(present)
    if before is None or after is None or now is None:
        return None
    old, new, found = _by_id(before), _by_id(after), _by_id(now)
    has_strangers = len(after) - len(new) > len(old.keys() - new.keys())
    if has_strangers or (len(old), len(found)) != (len(before), len(now)):
        return None
    if present == base and len(new) == len(after):
        return edited
    jobs = [
        _edited(job, old[name], new[name]) if name in old else job
        for name, job in found.items()
        if name in new or name not in old
    ]
    jobs += [job for name, job in new.items() if name not in old and name not in found]
    return trees.as_json({**trees.section(_parse(present)), "jobs": jobs})


def _edited(job: Job, old: Job, new: Job) -> Job:
    kept = {key: value for key, value in job.items() if key in new or key not in old}
    return kept | {key: value for key, value in new.items() if key not in old or old[key] != value}


def _parse(content: bytes | None) -> Any:
    return json_reading.parse((content or b"").decode("utf-8-sig").strip() or "[]")


def jobs_in(content: bytes | None) -> list[Job] | None:
    try:
        stored = _parse(content)
    except ValueError:
        return None
    jobs = stored.get("jobs", []) if isinstance(stored, dict) else stored
    return jobs if isinstance(jobs, list) and all(isinstance(job, dict) for job in jobs) else None


def _by_id(jobs: list[Job]) -> dict[str, Job]:
    return {str(job["id"]): job for job in jobs if job.get("id")}
