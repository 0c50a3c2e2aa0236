"""What we have put into a profile, and so may take out again.

The record lies in the profile's own directory, so that it goes wherever the profile goes.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..errors import Refusal
from ..formats.trees import as_json, section
from ..hermes.layout import Profile
from . import edits
from .draft import Draft

FORMAT = 1


@contextmanager
def record(draft: Draft, profile: Profile, name: str) -> Iterator[dict[str, Any]]:
    """A section of the record to change. It is written with the last step that the block adds."""
    path, earlier_steps = profile.ownership_file, len(draft.plan.steps)
    found = section(_read(draft, profile), name)
    owned = dict(found)
    yield owned
    draft.parts = ()
    if owned == found:
        return
    edits.require_unshared(draft, profile, path)
    effects = edits.writing(draft, path, as_json({**_read(draft, profile), name: owned}))
    if len(draft.plan.steps) == earlier_steps:
        draft.add("update", path, [f"~ what is noted under {name}"], effects)
    else:
        draft.preview(effects)
        last = draft.plan.steps[-1]
        draft.plan.steps[-1] = last._replace(effects=[*last.effects, *effects])


def _read(draft: Draft, profile: Profile) -> dict[str, Any]:
    stored = draft.json(profile.ownership_file) or {"format": FORMAT}
    if not isinstance(stored, dict) or stored.get("format") != FORMAT:
        shown = draft.account.show(profile.ownership_file)
        raise Refusal(f"{shown} has an unknown format; upgrade hermes-fleet")
    return stored
