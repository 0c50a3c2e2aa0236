"""History: every chat is stored where this Hermes will look for it, under the key it will use.

Nothing is declared for it. It follows from the layout, the gateway's mode and the generation, so
one planner covers every way from one layout to another, and repairs what was done by hand.
"""

from __future__ import annotations

from ...planning import settings
from ...planning.draft import Draft
from . import pruning, seeds, silencing
from .placement import Placement


def plan(draft: Draft) -> None:
    is_due = "gateway" in draft.declared or draft.stage == "settling" or draft.moves
    # After a refusal, the draft may have bots and routes that no host will ever have.
    if draft.plan.refusals or not (
        is_due or (draft.plan.is_disruptive and settings.is_multiplexed(draft))
    ):
        return
    placement = Placement(draft)
    pruning.prevent(draft, placement)
    silencing.note(draft, placement)
    guards = seeds.plan(draft, placement)
    moved = {home for home in placement.homes if home.before.path in draft.moves}
    is_settled = not moved and placement.is_settled
    if is_settled and not guards:
        return
    # Imported late, as a settled host never needs them.
    from . import obstacles, routes, sessions

    rewritten = moved | (set() if is_settled else sessions.plan(draft, placement))
    involved = rewritten | routes.plan(draft, placement, guards)
    sessions.hide(draft, guards)
    involved |= {placement.root} if guards else set()
    obstacles.refuse(draft, placement, involved, rewritten)
    draft.plan.promises.stores = [
        placement.store(home) for home in placement.homes if home in involved
    ]
