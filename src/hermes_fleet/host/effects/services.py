"""Effects on gateway units. They happen around the changes to files, not among them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ..errors import Failure, NotResumed
from ..hermes import supervision
from ..hermes.supervision import Service
from .effect import Context, Effect, Undo


@dataclass(frozen=True)
class EnableLinger(Effect):
    def prepare(self, context: Context) -> Undo:
        return {"undo": "disable_linger"}

    def perform(self, context: Context) -> None:
        context.systemd.set_linger(True)
        if not supervision.wait(lambda: context.systemd.user_manager_runs, 30):
            raise Failure("the user's systemd manager did not start; is libpam-systemd installed?")


def disable_linger(context: Context) -> None:
    if context.systemd.lingers:
        context.systemd.set_linger(False)


@dataclass(frozen=True)
class DisableSystemUnit(Effect):
    unit: str

    def prepare(self, context: Context) -> Undo:
        return {"undo": "enable_system_unit", "unit": self.unit}

    def perform(self, context: Context) -> None:
        disable_system_unit(context, self.unit)


@dataclass(frozen=True)
class EnableSystemUnit(Effect):
    unit: str

    def prepare(self, context: Context) -> Undo:
        return {"undo": "disable_system_unit", "unit": self.unit}

    def perform(self, context: Context) -> None:
        enable_system_unit(context, self.unit)


def disable_system_unit(context: Context, unit: str) -> None:
    context.systemd.control("disable", [unit], system=True)


def enable_system_unit(context: Context, unit: str) -> None:
    context.systemd.control("enable", [unit], system=True)


@dataclass(frozen=True)
class SwitchTimer(Effect):
    """Also has systemd read its files again."""

    unit: str
    runs: bool
    ran: bool

    def prepare(self, context: Context) -> Undo:
        return {"undo": "switch_timer", "unit": self.unit, "runs": self.ran}

    def perform(self, context: Context) -> None:
        switch_timer(context, self.unit, self.runs)


def switch_timer(context: Context, unit: str, runs: bool) -> None:
    systemd = context.systemd
    if not runs:
        supervision.stop(systemd, [Service(unit, False, str(context.root))])
    systemd.reload()
    # An undo comes here before it puts the files back; the next plan starts the timer then.
    if runs and systemd.show([unit], False)[unit].get("LoadState") == "loaded":
        systemd.control("start", [unit], False)


@dataclass(frozen=True)
class StopGateways(Effect):
    services: Sequence[Service]
    # Retired user units that have failed; systemd would go on listing them.
    failed_units: Sequence[str]
    drain_timeout: float
    start_timeout: float

    def prepare(self, context: Context) -> Undo:
        services = [service._asdict() for service in self.services]
        return {"undo": "resume_gateways", "services": services, "timeout": self.start_timeout}

    def perform(self, context: Context) -> None:
        supervision.drain(context.systemd, self.services, self.drain_timeout)
        supervision.stop(context.systemd, self.services)
        supervision.cancel_drain(self.services)
        context.systemd.forget_failures(self.failed_units, system=False)


def in_starting_order(services: Iterable[Service]) -> list[Service]:
    """Of two gateways with one token, the first to start gets the bot."""
    return sorted(services, key=lambda service: (not service.must_be_healthy, not service.bots))


def resume_gateways(context: Context, services: list[dict[str, Any]], timeout: float) -> None:
    stopped = in_starting_order(Service(**service) for service in services)
    supervision.cancel_drain(stopped)
    context.systemd.reload()
    problems = []
    for service in stopped:
        try:
            supervision.start(context.systemd, context.root, service, timeout)
        except Failure as failure:
            problems.append(str(failure))
    if problems:
        raise NotResumed(f"the old state is back, but {'; '.join(problems)}")


@dataclass(frozen=True)
class StartGateways(Effect):
    services: Sequence[Service]
    start_timeout: float

    def prepare(self, context: Context) -> Undo:
        return {
            "undo": "stop_gateways",
            "services": [service._asdict() for service in self.services],
        }

    def perform(self, context: Context) -> None:
        context.systemd.reload()
        for service in self.services:
            supervision.start(context.systemd, context.root, service, self.start_timeout)


def stop_gateways(context: Context, services: list[dict[str, Any]]) -> None:
    supervision.stop(context.systemd, [Service(**service) for service in services])
