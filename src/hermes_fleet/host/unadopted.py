"""Keeping the declaration's defaults from changing a host that was built by hand."""

from __future__ import annotations

from . import causes
from .hermes.layout import PROFILE_MARKERS
from .planning import settings
from .planning.draft import Draft


def list_violations(present: Draft) -> list[str]:
    """`present` is a draft without steps."""
    declared = present.declared
    if causes.file(present.root).exists():
        return []
    named = present.named_profiles()
    if named and not settings.is_multiplexed(present):
        effect = "replace its profiles' gateways with one multiplexer"
    elif named or any(present.view.exists(present.root / name) for name in PROFILE_MARKERS):
        # A version, a backup or a variable is declared for the gateway that it has.
        others = ("install", "restic", "home_mode", "active_profile", "desktop")
        if any(map(declared.get, others)) or declared["gateway"]["environment"]:
            return []
        effect = "take over its gateway"
    else:
        return []
    return [
        f"no profile is declared for this host, and the defaults would {effect}; run "
        "`hermes-fleet adopt`, or declare its `profiles` or its `gateway.mode`"
    ]
