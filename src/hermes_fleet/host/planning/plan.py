"""A plan: the steps that converge a host, and what the operator should know about them."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args

from ..effects.effect import Effect
from ..hermes.pins import Build
from ..hermes.supervision import Service
from .promises import Promises

if TYPE_CHECKING:
    from .draft import Draft

# "restart": the gateway must not run across this step. "stop": nor may any other process.
Disruption = Literal["none", "restart", "stop"]
Action = Literal["create", "update", "delete", "move", "start", "restart", "stop", "recover"]
# What has changed since the host last met its declaration.
Cause = Literal["declaration", "host", "both", "unknown"]

_WITH_OUTAGE = "+outage"


class Step(NamedTuple):
    concern: str
    action: Action
    subject: str
    details: Sequence[str] = ()
    effects: Sequence[Effect] = ()
    disruption: Disruption = "none"
    # The profile directory whose gateway is disrupted.
    home: Path | None = None
    # The parts of the declaration that it follows from, where those are known.
    parts: Sequence[str] = ()
    cause: Cause = "unknown"

    def describe(self) -> dict[str, Any]:
        return {
            "concern": self.concern,
            "action": self.action,
            "subject": self.subject,
            "details": list(self.details),
            "disruption": self.disruption,
            "cause": self.cause,
        }


@dataclass
class Plan:
    steps: list[Step] = field(default_factory=list)
    # Steps that are left out, as they need a restart or are not ours to take.
    deferred: list[Step] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # What the report says about the host besides: its findings, version and bots.
    observations: dict[str, Any] = field(default_factory=dict)
    refusals: list[str] = field(default_factory=list)
    # A Hermes that is yet to be built. Until it is, the other steps are a guess.
    unbuilt: Build | None = None
    # Whether it is carried out on a copy first, also without --rehearse.
    requires_rehearsal: bool = False
    # What must succeed before the transaction begins, and needs no undo.
    preparations: list[Callable[[], None]] = field(default_factory=list)
    # Effects around those of the steps, which keep a reboot from starting a gateway half-way.
    first: list[Effect] = field(default_factory=list)
    last: list[Effect] = field(default_factory=list)
    promises: Promises = field(default_factory=Promises)
    # How many of the steps move profiles. Files are compared before later steps edit them.
    moving_steps: int = 0
    # How many of them keep the history as it is, if later ones add to it from a backup.
    proved_steps: int | None = None
    # Set if the chats are to be planned for once the steps are taken: the profiles' old names.
    settles: Mapping[str, Path] | None = None
    # If there are any, `steps` is a preview. Each stage is planned once the previous is on disk.
    stages: list[Callable[[Draft], None]] = field(default_factory=list)
    # What the journal's header says about it.
    header: dict[str, Any] = field(default_factory=dict)
    # Whether a rollback keeps it from being carried out.
    is_held: bool = False
    # Whether systemd has to be told of the changes, and which units stop and start around them.
    reloads: bool = False
    stops: list[Service] = field(default_factory=list)
    failed_units: list[str] = field(default_factory=list)
    starts: list[Service] = field(default_factory=list)
    # The bots of each started gateway, by its profile directory, whether or not they ever worked.
    bots: dict[Path, set[str]] = field(default_factory=dict)
    enables_linger: bool = False
    # What only root may do: "linger", and the names of system units.
    needs_root: list[str] = field(default_factory=list)

    def append(self, step: Step) -> None:
        """Adds a step, as part of the last one if both edit the same file for the same concern."""
        last = self.steps[-1] if self.steps else None
        same = last and (last.concern, last.subject, last.home) == (
            step.concern,
            step.subject,
            step.home,
        )
        # A step before a comparison must not take in one from after it.
        is_open = len(self.steps) not in (self.moving_steps, self.proved_steps)
        if (
            last
            and same
            and is_open
            and step.action == "update"
            and last.action in ("create", "update")
        ):
            self.steps[-1] = last._replace(
                details=[*last.details, *step.details],
                effects=[*last.effects, *step.effects],
                parts=[*last.parts, *step.parts],
                disruption=max(last.disruption, step.disruption, key=get_args(Disruption).index),
            )
        else:
            self.steps.append(step)

    @property
    def is_disruptive(self) -> bool:
        return any(step.disruption != "none" for step in self.steps)

    @property
    def moves_history(self) -> bool:
        """Whether a database is moved, rewritten, or added to from a backup."""
        return bool(self.promises.stores or self.promises.profiles or self.additions)

    @property
    def moves(self) -> list[Effect]:
        return [*self.first, *_effects(self.steps[: self.moving_steps])]

    @property
    def edits(self) -> list[Effect]:
        return _effects(self.steps[self.moving_steps : self.proved_steps])

    @property
    def additions(self) -> list[Effect]:
        return [] if self.proved_steps is None else _effects(self.steps[self.proved_steps :])

    @property
    def digest(self) -> str:
        """Ties `apply` to the plan shown. Chatting changes only the steps for history."""
        # A gateway that keeps crashing is found in another state each time.
        lasting = [step for step in self.steps if step.action not in ("start", "restart", "stop")]
        lasting = [step for step in lasting if step.concern != "history"]
        lasting = [step for step in lasting if not any(e.comes_with_use for e in step.effects)]
        shown = json.dumps([step._replace(cause="unknown").describe() for step in lasting])
        return hashlib.sha256(shown.encode()).hexdigest() + (_WITH_OUTAGE if self.stops else "")

    def is_covered_by(self, approved: str) -> bool:
        """Whether it has the approved steps, and no outage that was not approved."""
        return approved in (self.digest, self.digest + _WITH_OUTAGE)

    def describe(self) -> dict[str, Any]:
        if self.refusals:
            return {"status": "refused", "errors": self.refusals, **self.observations}
        outages = {(True, True): "restart", (True, False): "stop", (False, True): "start"}
        starts = any(service.unit.endswith(".service") for service in self.starts)
        return {
            "status": "drifted" if self.steps or self.deferred else "converged",
            "steps": [step.describe() for step in self.steps],
            "deferred": [step.describe() for step in self.deferred],
            "notes": self.notes,
            "gateway": outages.get((bool(self.stops), starts), "none"),
            "held": self.is_held,
            "digest": self.digest,
            "needs_root": self.needs_root,
            **self.observations,
        }


def _effects(steps: Sequence[Step]) -> list[Effect]:
    return [effect for step in steps for effect in step.effects]
