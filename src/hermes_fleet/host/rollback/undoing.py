"""The stages that move profiles: the undo of one transaction, and a return from set-aside."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from ..concerns import active_profile, desktop
from ..concerns.promotion import following, jobs, links
from ..hermes.relocation import Relocation
from ..journal import Journal
from ..planning.draft import Draft
from . import moves, reverts, shared_files


def undo_transaction(draft: Draft, journal: Journal) -> None:
    found_links = links.find(draft, draft.hermes.entries_in(draft.root))
    way_back = moves.plan(draft, journal)
    edits = reverts.collect(draft, journal, way_back)
    reverts.links(draft, edits)
    reverts.record(draft, edits)
    relocation = moves.conclude(draft, way_back)
    if relocation:
        links.repair(draft, found_links, relocation)
    draft.plan.moving_steps = len(draft.plan.steps)
    if relocation and draft.moves:
        edits = [edit for edit in edits if not _is_edited_script(draft, edit, relocation)]
    reverts.files(draft, edits)
    if relocation and draft.moves:
        following.back(draft, relocation)
        shared_files.plan(draft, way_back)
        active_profile.plan(draft)
        desktop.follow_selector(draft)
    moves.withdraw_directories(draft, journal, way_back)


def _is_edited_script(draft: Draft, edit: reverts.Edit, relocation: Relocation) -> bool:
    """Its old copy would discard the edits since the run. `following.back` rewrites it in place."""
    if not jobs.is_relocated_script(edit.path, edit.old, edit.written, relocation):
        return False
    node = draft.view.node(edit.path)
    return bool(node and node.is_file and draft.view.read(edit.path) != edit.written)


def return_profiles(draft: Draft, locations: Mapping[Path, Path]) -> None:
    """`locations` maps each set-aside directory to the profile directory that it becomes."""
    found_links = links.find(draft, draft.hermes.entries_in(draft.root), locations)
    way_back = moves.WayBack()
    for set_aside, directory in locations.items():
        moves.move_back(draft, way_back, set_aside, directory)
    if relocation := moves.conclude(draft, way_back):
        links.repair(draft, found_links, relocation)
    draft.plan.moving_steps = len(draft.plan.steps)
