"""The gateway: one multiplexer, or one for each profile that needs it, each in a user unit."""

from __future__ import annotations

from ...planning import settings
from ...planning.draft import Draft
from . import bot_settings, env_lines, hook_files, job_timers, mode, routes, secondaries, units


def plan(draft: Draft) -> None:
    declared = draft.declared.get("gateway")
    if declared:
        mode.plan(draft, declared["mode"])
    is_multiplexed = settings.is_multiplexed(draft)
    if declared or (is_multiplexed and draft.moves):
        routes.plan(draft, declared["routes"] if declared else None)
    # Whatever restarts a multiplexer makes it read every profile anew.
    is_reloaded = declared or draft.plan.is_disruptive
    if is_reloaded:
        if is_multiplexed and not mode.is_standalone(draft):
            secondaries.plan(draft)
            env_lines.plan(draft)
        bot_settings.plan(draft)
    units.plan(draft)
    if is_reloaded:
        hook_files.plan(draft)
    job_timers.plan(draft)
