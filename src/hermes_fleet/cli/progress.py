"""Saying how far a command is, on standard error: live on a terminal, else in plain lines."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

import gevent
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

OnHost = Callable[[str, str], None]

_LONG_SECONDS = 2


class Activity(str):
    """What a host is busy with, in place of its status. It is shown if it takes long."""


@contextmanager
def showing(title: str, total: int, is_live: bool, in_lines: bool) -> Iterator[OnHost]:
    """Gives what to call with each host's name and status, as soon as that is known."""
    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    statuses, activities = dict[str, str](), dict[str, str]()
    timers: dict[str, gevent.Greenlet] = {}
    is_live = is_live and console.is_terminal
    text = TextColumn("{task.description}", markup=False)
    counts = TextColumn("{task.fields[counts]}", markup=False)
    columns = (text, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), counts)
    progress = Progress(*columns, console=console, transient=True, redirect_stdout=False)
    task = progress.add_task(title, total=total, counts="")

    def show(host: str, what: str, as_line: bool) -> None:
        if is_live:
            counted = Counter([*statuses.values(), *activities.values()])
            found = ", ".join(f"{count} {name}" for name, count in counted.items())
            progress.update(task, completed=len(statuses), counts=found)
        elif as_line:
            console.print(f"  {host}: {what}", soft_wrap=True)

    def on_long_work(host: str, activity: str) -> None:
        activities[host] = activity
        show(host, f"{activity}...", as_line=True)

    def on_host(host: str, status: str) -> None:
        activities.pop(host, None)
        if host in timers:
            timers.pop(host).kill(block=False)
        if isinstance(status, Activity):
            timers[host] = gevent.spawn_later(_LONG_SECONDS, on_long_work, host, status)
        elif statuses.get(host) != (status := status.replace("_", " ")):
            statuses[host] = status
            show(host, status, in_lines)

    try:
        with progress if is_live else nullcontext():
            yield on_host
    finally:
        gevent.killall(list(timers.values()))
