"""Everything that knows a profile by its name or path, and so must follow it."""

from __future__ import annotations

from ...hermes.relocation import Relocation
from ...planning.draft import Draft
from . import (
    checkpoints,
    databases,
    host_settings,
    jobs,
    loans,
    memory,
    mentions,
    multiplexer,
    plugins,
    references,
    rooms,
    webhooks,
)
from .change import Change


def plan(draft: Draft, change: Change, relocation: Relocation) -> None:
    multiplexer.follow(draft)
    memory.pin(draft)
    _follow(draft, relocation)
    if change.promoted:
        plugins.keep_dashboards(draft, draft.moves[draft.root])
        host_settings.carry(draft, change.listeners, relocation)


def back(draft: Draft, relocation: Relocation) -> None:
    """For a rollback, which has taken back the run's edits: what was added since follows too."""
    _follow(draft, relocation)
    if draft.root in draft.moves:
        loans.lend_again(draft)
        host_settings.carry_newer(draft, relocation)


def _follow(draft: Draft, relocation: Relocation) -> None:
    for old in draft.before.profiles():
        if old.path in draft.moves:
            new = draft.successor(old)
            name = new.name if new else "old default" if old.is_root else old.name
            draft.plan.promises.profiles[name] = old.path, draft.moves[old.path]
    databases.rewrite(draft, relocation)
    rooms.follow(draft)
    references.rewrite(draft, relocation)
    webhooks.follow_subscriptions(draft, relocation)
    jobs.follow(draft, relocation)
    checkpoints.follow(draft, relocation)
    if draft.stage == "first":
        mentions.note(draft, relocation)
