"""Declared values that would put back a name or a path that the run moves."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Iterator

from ...formats import trees
from ...hermes import job_store
from ...hermes.layout import Profile
from ...hermes.relocation import Relocation
from ...planning import settings, usage
from ...planning.draft import Draft
from . import references


def refuse_outdated(draft: Draft) -> None:
    # A path at the root is valid afterwards too, and then means the new default's.
    vacated = {old: new for old, new in draft.moves.items() if old != draft.root}
    relocation = usage.build_relocation(draft, vacated)
    for profile in draft.profiles():
        for subject, text in _list_texts(draft, profile):
            _refuse_paths(draft, f"{subject} of profile {profile.name}", text, relocation)
        _refuse_config_names(draft, profile)
        _refuse_job_names(draft, profile)
    gateway = draft.declared.get("gateway")
    for name, value in gateway["environment"].items() if gateway else ():
        _refuse_paths(draft, f"gateway.environment.{name}", value, relocation)


def _refuse_paths(draft: Draft, subject: str, text: str, relocation: Relocation) -> None:
    if moves := relocation.describe(text):
        draft.refuse(
            f"{subject} is declared with a path that this plan moves ({', '.join(moves)}); "
            "declare the new path"
        )


def _list_texts(draft: Draft, profile: Profile) -> Iterator[tuple[str, str]]:
    declared = draft.declared
    if values := declared.get("profiles", {}).get(profile.name):
        for keys, value in values["config"]:
            if not references.WORDING.search(key := ".".join(keys)):
                yield key, str(value)
        yield from ((name, value or "") for name, value in values["env"].items())
    for name, server in declared.get("mcp_servers", {}).get(profile.name, {}).items():
        yield f"MCP server {name}", str(server)
    for name, job in declared.get("jobs", {}).get(profile.name, {}).items():
        yield f"cron job {name}", f"{job['prompt']}\n{job['script']}"
    for files in declared.get("files", {}).get(profile.name, {}).values():
        for path, (digest, _) in files.items():
            if path.startswith("scripts/"):
                yield path, _read_declared_file(draft, profile, path, digest)


def _read_declared_file(draft: Draft, profile: Profile, path: str, digest: str) -> str:
    """A request has previews of small files only, and the host may have a larger one already."""
    if preview := draft.request["previews"].get(digest):
        return base64.b64decode(preview).decode(errors="replace")
    text = usage.read_script(draft, profile.path / path) or ""
    is_declared = hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest() == digest
    return text if is_declared else ""


def _get_renames(draft: Draft, is_on_host: bool) -> dict[str, str]:
    """`default` is outdated only in a value that the host has already, for the old default."""
    return {old: new for old, new in draft.renames.items() if is_on_host or old != "default"}


def _refuse_config_names(draft: Draft, profile: Profile) -> None:
    values, old = draft.declared.get("profiles", {}).get(profile.name), draft.predecessor(profile)
    for path, value in values["config"] if values else ():
        if references.names_profiles(keys := tuple(path)):
            is_on_host = bool(old and trees.lookup(draft.before.config(old), keys) == value)
            # Unless an earlier step has changed it, `default` still means the same profile.
            is_on_host &= trees.lookup(draft.config(profile), keys) != value
            renamed = references.rename_profiles(value, _get_renames(draft, is_on_host))
            if renamed != value:
                _refuse_name(draft, profile, ".".join(keys), value, renamed)


def _refuse_job_names(draft: Draft, profile: Profile) -> None:
    old = draft.predecessor(profile)
    stored = settings.jobs(draft.before, old) if old else []
    for name, job in draft.declared.get("jobs", {}).get(profile.name, {}).items():
        is_on_host = any(
            found.get("name") == name and job_store.get_targets(found) == job["deliver"]
            for found in stored
        )
        # `jobs` writes `default` for the root's name, so that name is never outdated.
        renames = {k: v for k, v in _get_renames(draft, is_on_host).items() if v != "default"}
        renames |= {
            k: draft.root_profile.name
            for k, v in draft.renames.items()
            if v == "default" and k != draft.root_profile.name
        }
        if (renamed := job_store.retarget(job["deliver"], renames)) != job["deliver"]:
            _refuse_name(draft, profile, f"jobs.{name}.deliver", job["deliver"], renamed)


def _refuse_name(draft: Draft, profile: Profile, key: str, old: object, new: object) -> None:
    draft.refuse(
        f"{key} of profile {profile.name} is declared as {old}, but this plan changes that "
        f"profile's name in Hermes; declare {new}"
    )
