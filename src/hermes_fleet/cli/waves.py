"""The order in which a rollout changes hosts."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..operations.report import Report


@dataclass(frozen=True)
class Rollout:
    # None lets one host go first if the change restarts gateways on several.
    canary: int | None = 0
    batch: int | None = None
    # None never stops.
    max_failures: int | None = None

    def tolerates(self, failure_count: int) -> bool:
        return self.max_failures is None or failure_count <= self.max_failures


def list_blocking_hosts(
    planned: Mapping[str, Report], changing: Collection[str], rollout: Rollout
) -> list[str]:
    """The hosts that must pass before the others change, and are not even going to be tried."""
    pending = [host for host, report in planned.items() if report.is_error or report.steps]
    canaries = pending[: rollout.canary or 0]
    return [
        host
        for host in pending
        if host not in changing and (host in canaries or planned[host].blocks_rollout)
    ]


def waves(
    planned: Mapping[str, Report], rollout: Rollout, predecessors: Mapping[str, Collection[str]]
) -> list[list[str]]:
    """Hosts whose last deploy did not pass go first, after those that must give up a bot."""
    first = [host for host, report in planned.items() if report.blocks_rollout]
    for host in first:
        first += [old for old in predecessors.get(host, ()) if old in planned and old not in first]
    retried = {host: report for host, report in planned.items() if host in first}
    others = {host: report for host, report in planned.items() if host not in first}
    return [*_split(retried, rollout, predecessors), *_split(others, rollout, predecessors)]


def _split(
    planned: Mapping[str, Report], rollout: Rollout, predecessors: Mapping[str, Collection[str]]
) -> list[list[str]]:
    """In inventory order, except that a bot's new host comes in a later wave than its old one."""
    ahead = list(planned)
    sizes = [rollout.canary] if rollout.canary else []
    restarting = [host for host in ahead if planned[host].gateway in ("restart", "stop")]
    # Canaries that restart nothing say nothing about the restart.
    if rollout.canary != 0 and restarting[1:] and restarting[0] not in ahead[: sum(sizes)]:
        first = next((host for host in restarting if not predecessors.get(host)), restarting[0])
        ahead.insert(sum(sizes), ahead.pop(ahead.index(first)))
        sizes.insert(0, 1)
    found = []
    while ahead:
        waiting = set(ahead)
        ready = [host for host in ahead if waiting.isdisjoint(predecessors.get(host, ()))]
        # Hosts that wait for each other were refused when they were planned.
        found.append((ready or ahead)[: sizes.pop() if sizes else rollout.batch])
        waiting.difference_update(found[-1])
        ahead = [host for host in ahead if host in waiting]
    return found
