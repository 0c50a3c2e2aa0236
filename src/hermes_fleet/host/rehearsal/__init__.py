"""A rehearsal: the transaction on a copy of the home, which the host's own Hermes then reads."""

from __future__ import annotations

from ..planner import Host
from ..planning import untested
from .copying import copy_of
from .reading import read_with_hermes

__all__ = ["confirm_rollback", "copy_of", "read_with_hermes"]


def confirm_rollback(host: Host) -> list[str]:
    """Has an untested Hermes read a copy of the result, before any gateway starts on it.

    A rollback cannot be tried on a copy beforehand, as its journals name the real paths.
    """
    draft = host.draft(host.observe_gateways())
    # A rollback may have taken the host's only Hermes away.
    if not (draft.installed_hermes and untested.describe_untested_version(draft)):
        return []
    with copy_of(host) as copy:
        return [read_with_hermes(copy)]
