"""The options that several commands share."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

Command = Callable[..., None]
DIRECTORY = click.Path(file_okay=False, resolve_path=True, path_type=Path)
_FILE = click.Path(dir_okay=False, resolve_path=True, path_type=Path)


@dataclass(frozen=True)
class Hosts:
    """Which hosts a command reaches, and how it reports on them."""

    fleet: Path
    limit: tuple[str, ...]
    as_json: bool
    verbose: int
    timeout: float
    report: Path | None = None
    metrics: Path | None = None


def fleet_option(command: Command) -> Command:
    """`--fleet` may come before or after the command's name."""

    @click.option("--fleet", type=DIRECTORY, help="The fleet directory.  [default: .]")
    @functools.wraps(command)
    def with_fleet(fleet: Path | None, **options: Any) -> None:
        outer = click.get_current_context().find_root().params.get("fleet")
        command(fleet=fleet or outer or Path.cwd().resolve(), **options)

    return with_fleet


def host_options(command: Command) -> Command:
    """The command gets them as its first argument."""

    @fleet_option
    @click.option(
        "--limit",
        multiple=True,
        metavar="PATTERN",
        help="Only this group, or the hosts that match this glob. May be repeated.",
    )
    @click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
    @click.option(
        "--timeout",
        type=click.FloatRange(0, min_open=True),
        default=120,
        show_default=True,
        metavar="SECONDS",
        help="How long a host gets to connect and to plan.",
    )
    @click.option("-v", "--verbose", count=True, help="Show pyinfra's progress; -vv its commands.")
    @functools.wraps(command)
    def with_hosts(**options: Any) -> None:
        ours = {name: options.pop(name) for name in Hosts.__dataclass_fields__ if name in options}
        command(Hosts(**ours), **options)

    return with_hosts


def _in_a_directory(
    context: click.Context, option: click.Parameter, path: Path | None
) -> Path | None:
    if path and not path.parent.is_dir():
        raise click.BadParameter(f"{path.parent} is not a directory")
    return path


def file_options(command: Command) -> Command:
    for name, text in (
        ("--metrics", "Write Prometheus metrics."),
        ("--report", "Write an HTML page."),
    ):
        command = click.option(name, type=_FILE, callback=_in_a_directory, help=text)(command)
    return command


yes_option = click.option("-y", "--yes", is_flag=True, help="Do not ask before changing hosts.")
