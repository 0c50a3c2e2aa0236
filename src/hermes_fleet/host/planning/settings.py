"""Settings that several concerns need, read as Hermes would read them."""

from __future__ import annotations

from typing import Any

from ..formats.trees import ABSENT, KeyPath, lookup
from ..hermes.layout import Profile
from .bots import TRUE_WORDS
from .draft import Draft

MULTIPLEX_VARIABLE = "GATEWAY_MULTIPLEX_PROFILES"
MULTIPLEXER_KEYS = ("multiplex_profiles", "profile_routes")
STANDALONE_KEY: KeyPath = ("gateway", "standalone")


def gateway_key(draft: Draft, key: str) -> KeyPath:
    """Where the root's config has this gateway setting. The top level beats `gateway`."""
    at_top = draft.config(draft.root_profile).get(key) is not None
    return (key,) if at_top else ("gateway", key)


def is_multiplexed(draft: Draft) -> bool:
    root = draft.root_profile
    setting = lookup(draft.config(root), gateway_key(draft, "multiplex_profiles"))
    if _is_true(draft.env(root).get(MULTIPLEX_VARIABLE) or setting):
        return True
    # A later Hermes may multiplex without being asked to.
    unit = draft.gateways.root_unit
    is_serving = unit and unit.gateway and unit.gateway.served - {"default"}
    if setting is not ABSENT or not is_serving or not draft.hermes.isolates_profiles:
        return False
    before = draft.before
    return (
        lookup(before.config(before.root_profile), gateway_key(before, "multiplex_profiles"))
        is ABSENT
    )


def _is_true(setting: Any) -> bool:
    return str(setting).strip().lower() in TRUE_WORDS


def secondaries(draft: Draft) -> list[Profile]:
    """The named profiles that the root's gateway serves, declared or not."""
    if not is_multiplexed(draft):
        return []
    return [
        profile
        for profile in draft.named_profiles()
        if not (
            _is_true(lookup(draft.config(profile), STANDALONE_KEY))
            and draft.hermes.has_standalone_key
        )
    ]


def routes(draft: Draft) -> list[dict[str, Any]]:
    found = lookup(draft.config(draft.root_profile), gateway_key(draft, "profile_routes"))
    return [route for route in found if isinstance(route, dict)] if isinstance(found, list) else []


def jobs(draft: Draft, profile: Profile) -> list[dict[str, Any]]:
    stored = draft.json(profile.jobs_file) or []
    found = stored.get("jobs", []) if isinstance(stored, dict) else stored
    if not isinstance(found, list) or not all(isinstance(job, dict) for job in found):
        raise draft.broken(profile.jobs_file, "does not hold a list of jobs")
    return found


def job_name(job: dict[str, Any]) -> str:
    # A job's name defaults to the start of its prompt, which is the user's private text.
    return str(job.get("id"))


def enabled_jobs(draft: Draft, profile: Profile) -> list[str]:
    return [job_name(job) for job in jobs(draft, profile) if job.get("enabled", True)]
