"""`profile_defaults`: a layer beneath each declared profile."""

from __future__ import annotations

from typing import Any

from ..host.formats.trees import section
from . import layers
from .schema import ProfileDefaults


def applied(hermes: Any) -> Any:
    """What is under `hermes`, with the defaults in each profile. Mistakes are left as they are."""
    given = section(hermes, "profile_defaults")
    shared = {key: value for key, value in given.items() if key in ProfileDefaults.model_fields}
    if not (shared and (profiles := section(hermes, "profiles"))):
        return hermes
    merged = {name: layers.merge_values(shared, own) for name, own in profiles.items()}
    return {**hermes, "profiles": merged}
