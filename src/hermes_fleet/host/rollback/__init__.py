"""Going back: to before a run, or to a backup. It is planned, and undone, like any transaction.

Nothing old is copied over what is there. The runs are undone one at a time, newest first: the
layout is moved back and each edit is taken back, so all that has happened since comes along.
"""

from __future__ import annotations

from collections.abc import Collection
from functools import partial
from pathlib import Path

from .. import hold
from ..concerns import restic
from ..hermes import layout, soundness
from ..planning.draft import Draft
from ..request import RollbackTask
from . import choice, damage, gateways, moves, restoring, tracing, undoing, versions
from .stages import Stages


def plan(draft: Draft, task: RollbackTask) -> None:
    draft.concern = "rollback"
    goal, profile = choice.goal(draft, task), task["profile"]
    journals = [choice.journal_of(draft, past) for past in goal.undone]
    stages, damaged, set_aside = Stages(draft), set[Path](), dict[Path, Path]()
    way_back = moves.predict(draft, journals)
    if goal.backup:
        follow = way_back.follow
        set_aside = tracing.find_set_aside_profiles(draft, goal.backup, profile, follow)
        damaged = stages.add(
            partial(damage.set_aside, backup=goal.backup, only=profile, follow=follow)
        )
    if draft.stage == "first":
        _refuse_damaged_databases(draft, way_back, damaged)
    for journal in journals:
        stages.add(partial(undoing.undo_transaction, journal=journal))
    if set_aside:
        stages.add(partial(undoing.return_profiles, locations=set_aside))
    if goal.backup:
        root_is_lost = draft.root in damaged
        stages.add(partial(restoring.plan, goal=goal, only=profile, root_is_lost=root_is_lost))
    versions.plan(stages, journals, goal.backup)
    moves.withdraw_outside_directories(draft, journals)
    if draft.plan.steps or journals:
        _conclude(draft, goal)
    is_done = goal.repeated and not draft.plan.steps
    gateways.plan(draft, journals, None if profile or is_done else goal.backup)
    if journals:
        restic.follow_units(draft)
    if draft.plan.steps:
        hold.place(draft, filter(None, (past.header.get("declaration") for past in goal.undone)))


def _refuse_damaged_databases(draft: Draft, way: moves.WayBack, replaced: Collection[Path]) -> None:
    homes = [profile.path for profile in draft.before.profiles()]
    moved = {home for home in homes if any(hop.follow(home) != home for hop in way.hops)}
    # A named profile that is set aside takes its database along unread.
    ours = draft.root / layout.OUR_DIRECTORY
    live = {home for home in moved if ours not in way.follow(home).parents}
    rewritten = (live | {draft.root}).difference(replaced) if moved else set()
    for database in sorted(home / "state.db" for home in rewritten):
        if database.exists() and soundness.is_damaged(database):
            shown = draft.account.show(database)
            draft.refuse(f"{shown} is damaged; repair it, or roll back to a backup")


def _conclude(draft: Draft, goal: choice.Goal) -> None:
    draft.concern = "rollback"
    if draft.plan.is_disruptive:
        draft.plan.settles = {}
        draft.add("update", "chats", ["each goes, with all its messages, where Hermes then looks"])
    # So that the run counts as undone, also where somebody has undone its edits by hand.
    for run in dict.fromkeys(past.run for past in goal.undone):
        draft.add("update", f"the record of run {run}", ["+ undone"])
    draft.plan.header = {
        "kind": "rollback",
        "goal": goal.description,
        "undoes": [past.directory.name for past in goal.undone],
    }
