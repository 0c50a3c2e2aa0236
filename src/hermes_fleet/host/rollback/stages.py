"""A rollback is a sequence of stages, such as the undo of one run, within one transaction.

The plan previews each stage on the view that the previous one leaves. The transaction plans each
again from disk, because a view cannot show what an earlier stage does to the databases.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from ..concerns.gateway import restarts
from ..effects.files import Put
from ..planning import settings
from ..planning.draft import Draft

T = TypeVar("T")


class Stages:
    def __init__(self, whole: Draft) -> None:
        self.whole = whole

    def add(self, plan_stage: Callable[[Draft], T]) -> T:
        """Previews the stage, and returns the result of `plan_stage`."""
        stage = self._create_draft()
        result = plan_stage(stage)
        self._merge(stage)
        if stage.plan.steps:
            self.whole.plan.stages.append(self._bind(plan_stage))
        return result

    def _bind(self, plan_stage: Callable[[Draft], object]) -> Callable[[Draft], None]:
        def plan_from_disk(stage: Draft) -> None:
            self._prepare(stage)
            plan_stage(stage)

        return plan_from_disk

    def _prepare(self, stage: Draft) -> None:
        stage.concern = "rollback"
        # An earlier stage may remove the link to it.
        if hermes := self.whole.replaced_hermes:
            stage.hermes = stage.before.hermes = hermes

    def _create_draft(self) -> Draft:
        whole = self.whole
        stage = whole.create_sibling(whole.view)
        is_first = not whole.plan.steps
        stage.before = whole.before if is_first else whole.create_sibling(whole.view.copy())
        self._prepare(stage)
        return stage

    def _merge(self, stage: Draft) -> None:
        whole, plan = self.whole, self.whole.plan
        if not plan.steps:
            # Only the first stage compares the databases as they are now.
            plan.promises = stage.plan.promises
        plan.steps += stage.plan.steps
        # This stage may have removed a boot link that an earlier one deferred.
        plan.last = [
            effect
            for effect in (*plan.last, *stage.plan.last)
            if not isinstance(effect, Put) or whole.view.exists(effect.path)
        ]
        for note in stage.plan.notes:
            whole.note(note)
        for refusal in stage.plan.refusals:
            whole.refuse(refusal)
        whole.disrupted |= stage.disrupted
        if stage.moves:
            self._merge_moves(stage)

    def _merge_moves(self, stage: Draft) -> None:
        whole = self.whole
        for profile in whole.before.profiles():
            location = whole.moves.get(profile.path, profile.path)
            if location in stage.moves:
                whole.moves[profile.path] = stage.moves[location]
        # The chats move after this stage, as its gateway mode requires. The final one may differ.
        whole.disrupted.update(filter(None, restarts.disrupted_homes(stage)))
        if secondaries := settings.secondaries(stage):
            whole.disrupted |= {whole.root, *(profile.path for profile in secondaries)}
