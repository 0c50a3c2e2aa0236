"""The rule for a Hermes or a database that is newer than any that the tests run.

Its settings, files and backups are managed as usual. Where it stores history is an assumption, so
history is moved only if that Hermes itself then finds every session and chat in a copy.
"""

from __future__ import annotations

from contextlib import suppress

from ..errors import Refusal
from ..hermes import history
from ..hermes.installation import NEWEST_TESTED_SCHEMA
from .draft import Draft


def describe_untested_version(draft: Draft) -> str | None:
    """What is newer than we know, in the home as it is now; None if nothing is."""
    if draft.hermes.is_newer_than_tested:
        return f"Hermes {draft.hermes.version or 'on this host'}"
    for profile in draft.before.profiles():
        # An unreadable database is refused by the step that needs it, if one does.
        with suppress(Refusal):
            if (schema := history.schema_version(profile.database)) > NEWEST_TESTED_SCHEMA:
                return f"Schema {schema} of {draft.account.show(profile.database)}"
    return None


def require_rehearsal(draft: Draft) -> None:
    if draft.plan.moves_history and (subject := describe_untested_version(draft)):
        draft.plan.requires_rehearsal = True
        draft.note(
            f"{subject} is newer than hermes-fleet has been tested with, so the change is first "
            "rehearsed on a copy, in which this Hermes must find every session and chat."
        )
