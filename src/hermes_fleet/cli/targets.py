"""The run or backup that a rollback goes to, which is the same on all its hosts.

Each host lists its runs by sequence number, and those lists order the runs. Timestamps decide only
between two runs that no chain of shared hosts relates.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

import click

from ..operations.report import Entry, Report


class Target(NamedTuple):
    id: str
    # The runs after it, for hosts that it did not change. None if no host lists it as a run.
    later_runs: list[str] | None


def of_rollback(histories: Mapping[str, Report], asked: str | None) -> Target:
    entries = [entry for report in histories.values() for entry in report.entries]
    silent = {host: report.errors for host, report in histories.items() if report.is_error}
    order = _RunOrder(histories)
    if asked:
        if not silent and asked not in (entry.id for entry in entries):
            raise click.UsageError(f"no host has a run or backup {asked}; `history` lists them")
        return Target(asked, order.list_later_runs(asked) if asked in order.runs else None)
    for host, errors in silent.items():
        # If only that host had the latest run, the one before it would be undone on the others.
        raise click.ClickException(
            f"{host} cannot say which run was its latest ({errors[0]}); name the run with --to"
        )
    if not order.runs:
        raise click.UsageError("no run has changed these hosts; to restore a backup, pass --to")
    latest = order.find_latest_run()
    click.echo(f"The latest run is {latest.id}, by {latest.operator}.", err=True)
    return Target(latest.id, [])


class _RunOrder:
    def __init__(self, histories: Mapping[str, Report]) -> None:
        self.runs: dict[str, Entry] = {}
        self._successors: dict[str, set[str]] = defaultdict(set)
        self._predecessors: dict[str, set[str]] = defaultdict(set)
        for report in histories.values():
            runs = {entry.id: entry for entry in report.entries if entry.kind == "apply"}
            self.runs |= runs
            for earlier, later in pairwise(runs):
                self._successors[earlier].add(later)
                self._predecessors[later].add(earlier)

    def find_latest_run(self) -> Entry:
        # Two concurrent runs can reach two hosts in opposite orders. Then each has a successor.
        latest, *others = [run for run in self.runs if not self._successors[run]] or self.runs
        for run in others:
            latest = run if self._has_later_timestamps(run, latest) else latest
        return self.runs[latest]

    def list_later_runs(self, target: str) -> list[str]:
        later = _find_reachable(self._successors, target)
        unrelated = self.runs.keys() - later - _find_reachable(self._predecessors, target)
        later |= {run for run in sorted(unrelated) if self._has_later_timestamps(run, target)}
        return sorted(later - {target})

    def _has_later_timestamps(self, run: str, other: str) -> bool:
        """Compares by the controllers' clocks, with which ids begin, and by the hosts' clocks."""
        own, others = ((key.partition("-")[0], self.runs[key].time) for key in (run, other))
        if own[0] != others[0] and own[1] != others[1] and (own > others) != (own[1] > others[1]):
            raise click.ClickException(
                f"the runs {other} and {run} changed different hosts, and the clocks of the "
                "controller and of the hosts disagree on their order; select the hosts with --limit"
            )
        return (own, run) > (others, other)


def _find_reachable(edges: Mapping[str, set[str]], start: str) -> set[str]:
    """Includes `start`."""
    reachable, pending = {start}, [start]
    while pending:
        discovered = edges.get(pending.pop(), set()) - reachable
        reachable |= discovered
        pending += discovered
    return reachable
