"""The hold that keeps an unattended run from redoing what a rollback has undone."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .effects.files import Put
from .errors import Refusal
from .formats.trees import as_json, section
from .hermes.layout import OUR_DIRECTORY
from .planning.draft import Draft

FORMAT = 1


def _file(draft: Draft) -> Path:
    return draft.root / OUR_DIRECTORY / "hold.json"


def _read(draft: Draft) -> dict[str, Any]:
    hold = section(draft.json(_file(draft)))
    if hold and hold.get("format") != FORMAT:
        raise Refusal(f"{_file(draft)} has an unknown format; upgrade hermes-fleet")
    return hold


def place(draft: Draft, declarations: Iterable[str]) -> None:
    """Holds the host against these declarations, and against the one that it has now."""
    held = {*_read(draft).get("declarations", ()), *declarations, draft.request["declaration"]}
    hold = {"format": FORMAT, "run": draft.request["run"], "declarations": sorted(held)}
    draft.plan.last.append(Put(_file(draft), as_json(hold)))
    draft.note(
        "The declaration is not changed, and may still ask for the newer state. `apply --yes` "
        "skips this host until the declaration changes, or you pass --release."
    )


def drop_if_outdated(draft: Draft) -> None:
    """For a host that meets its whole declaration with no change."""
    if (hold := _read(draft)) and draft.request["declaration"] not in hold["declarations"]:
        _file(draft).unlink()


def check(draft: Draft) -> None:
    """For a plan that converges the host."""
    if not (draft.plan.steps and (hold := _read(draft))):
        return
    is_held = draft.request["declaration"] in hold["declarations"]
    if is_held and not draft.request["release"]:
        draft.plan.is_held = True
        draft.note(
            f"This host was rolled back by run {hold['run']}, and the declaration has not changed "
            "since. It is changed only with --release, or if you confirm the plan."
        )
    # An operation that is used alone has only a part of the declaration.
    elif is_held or draft.request["is_whole"]:
        draft.plan.last.append(Put(_file(draft), None))
