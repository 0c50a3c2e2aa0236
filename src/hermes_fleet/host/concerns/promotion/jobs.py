"""Names and paths in cron jobs, in their scripts, and in results that await delivery."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from ...effects.cells import Cells
from ...effects.json_cells import RewriteJsonCells
from ...formats.trees import KeyPath, as_json, section
from ...hermes import database, job_store, keys
from ...hermes.job_store import Job
from ...hermes.layout import Profile
from ...hermes.relocation import Relocation
from ...planning import edits, redaction, settings, usage
from ...planning.draft import Draft

_SCRIPT_KEYS = ("script", "monitor_script")
_PATH_KEYS = ("workdir", *_SCRIPT_KEYS)
_TARGET_KEYS = ("deliver", "failure_deliver")
_DELIVERIES = Cells("deliveries", "job_json", "rewrite((_), '')", "status = 'pending'")


def follow(draft: Draft, relocation: Relocation) -> None:
    """A value that an earlier step has set is right as it is."""
    for profile in draft.profiles():
        if old := draft.predecessor(profile):
            _follow_jobs(draft, profile, old, relocation)
            _follow_scripts(draft, profile, old, relocation)
            _follow_deliveries(draft, profile, old, relocation)


def _rewrite_job(renames: dict[str, str], relocation: Relocation, job: Any, _: str = "") -> Any:
    if not isinstance(job, dict):
        return job
    changes = {key: job_store.retarget(job[key], renames) for key in _TARGET_KEYS if key in job}
    changes |= {k: relocation.path(job[k]) for k in _PATH_KEYS if isinstance(job.get(k), str)}
    if isinstance(job.get("prompt"), str):
        changes["prompt"] = relocation.text(job["prompt"])
    return {**job, **changes}


def _follow_jobs(draft: Draft, profile: Profile, former: Profile, relocation: Relocation) -> None:
    jobs = copy.deepcopy(settings.jobs(draft, profile))
    as_found = {settings.job_name(job): job for job in settings.jobs(draft.before, former)}
    details = []
    for job in jobs:
        name = settings.job_name(job)
        for key, new in _rewrite_job(draft.renames, relocation, job).items():
            if new != (old := job[key]) == as_found.get(name, {}).get(key):
                job[key] = new
                if key == "prompt":
                    details += [f"~ {name}.prompt: {move}" for move in relocation.describe(old)]
                else:
                    details.append(redaction.change((name, key), old, new, draft.secrets))
    if details:
        stored = draft.json(profile.jobs_file)
        content = as_json({**stored, "jobs": jobs} if isinstance(stored, dict) else jobs)
        edits.write(
            draft, profile.jobs_file, content, details, disruption="stop", home=profile.path
        )


def _follow_scripts(
    draft: Draft, profile: Profile, former: Profile, relocation: Relocation
) -> None:
    """The plan shows the paths alone, as the lines around them may hold secrets."""
    entries = draft.declared.get("files", {}).get(profile.name, {}).values()
    managed = [*section(draft.json(profile.ownership_file), "files"), *chain(*entries)]
    declared = {profile.path / path for path in managed}
    for path, text in _read_job_scripts(draft, profile, settings.jobs(draft, profile)):
        as_found = usage.read_script(draft.before, former.path / path.relative_to(profile.path))
        if text == as_found and path not in declared and (moves := relocation.describe(text)):
            content = relocation.text(text).encode(errors="surrogateescape")
            details = [f"~ {move}" for move in moves]
            edits.write(draft, path, content, details, disruption="stop", home=profile.path)


def is_relocated_script(path: Path, old: object, written: object, back: Relocation) -> bool:
    """Whether a run changed only the paths in this script, which `follow` can change back."""
    if not ("scripts" in path.parts and isinstance(old, bytes) and isinstance(written, bytes)):
        return False
    return back.text(os.fsdecode(written)) == os.fsdecode(old)


def _read_job_scripts(
    draft: Draft, profile: Profile, jobs: list[Job]
) -> Iterator[tuple[Path, str]]:
    """The scripts that jobs run, and those that a prompt or such a script names in turn."""
    unused = usage.list_scripts(draft, profile) if jobs else []
    pending = [str(job.get(key) or "") for job in jobs for key in (*_SCRIPT_KEYS, "prompt")]
    while pending:
        caller = pending.pop()
        for path in [path for path in unused if _is_named(path, caller)]:
            unused.remove(path)
            if text := usage.read_script(draft, path):
                pending.append(text)
                yield path, text


def _is_named(script: Path, text: str) -> bool:
    imports = (f"import {script.stem}", f"from {script.stem} ") if script.suffix == ".py" else ()
    return any(name in text for name in (script.name, *imports))


def _read_pending_jobs(path: Path | None) -> list[Any]:
    if path is None:
        return []
    with database.reading(path) as connection:
        if not database.columns(connection, _DELIVERIES.table):
            return []
        rows = connection.execute(f"SELECT job_json FROM deliveries WHERE {_DELIVERIES.where}")
        return [keys.loaded(text) for (text,) in rows]


def _follow_deliveries(
    draft: Draft, profile: Profile, former: Profile, relocation: Relocation
) -> None:
    rewrite = partial(_rewrite_job, dict(draft.renames), relocation)
    path = profile.path / "cron/deliveries.db"
    if any(rewrite(job) != job for job in _read_pending_jobs(draft.view.on_disk(path))):
        effect = RewriteJsonCells(draft.view.resolve(path), [_DELIVERIES], rewrite)
        details = ["~ the targets of pending deliveries"]
        draft.add("update", path, details, [effect], "stop", profile.path)
    directory = Path("cron/bot_chat_pending")
    for name in draft.view.names(profile.path / directory):
        path = profile.path / directory / name
        record = section(draft.json(path)) if name.endswith(".json") else {}
        if record.get("status") == "queued" and record == draft.before.json(
            former.path / directory / name
        ):
            # The home of the root is no moved path, so a whole profile is looked up apart.
            home, target = Path(str(record.get("home"))), str(record.get("profile") or "")
            changes: dict[KeyPath, Any] = {
                ("home",): str(draft.departed.get(home) or home),
                ("profile",): draft.renames.get(target, target),
                ("job",): rewrite(record.get("job")),
            }
            edits.json_keys(draft, path, changes, profile)
