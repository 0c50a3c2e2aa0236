"""Hermes' opt-out from making its files private, for homes that a group shares."""

from __future__ import annotations

from pathlib import Path

from ..formats.trees import section
from ..hermes.layout import OUR_DIRECTORY
from .draft import Draft

# Hermes takes any value but the empty one for true.
_OPT_OUT_VARIABLES = ("HERMES_SKIP_CHMOD", "HERMES_CONTAINER")


def is_chmod_skipped(draft: Draft, path: Path) -> bool:
    """Whether `path` is in a profile whose `.env` or gateway has Hermes leave modes as they are."""
    if not path.is_relative_to(draft.root) or path.is_relative_to(draft.root / OUR_DIRECTORY):
        return False
    profiles = [profile for profile in draft.profiles() if path.is_relative_to(profile.path)]
    environments = [section(draft.declared, "gateway", "environment")]
    for profile in profiles:
        declared = section(draft.declared, "profiles", profile.name, "env")
        environments.append({**draft.env(profile), **declared})
    # Before the moves of this plan, a profile's unit has its old directory.
    homes = {profile.path for profile in profiles}
    environments += [
        dict(unit.file.environment)
        for unit in draft.gateways.units
        if draft.moves.get(unit.home, unit.home) in homes
    ]
    return any(environment.get(name) for environment in environments for name in _OPT_OUT_VARIABLES)
