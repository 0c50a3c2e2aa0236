"""`hermes-fleet lab`."""

from __future__ import annotations

from pathlib import Path

import click

from .options import fleet_option


@click.group()
def lab() -> None:
    """Disposable hosts on this machine."""


@lab.command()
@fleet_option
@click.option(
    "--hosts", "count", type=click.IntRange(1, 1000), default=1, show_default=True, help="How many."
)
@click.option("--containers", is_flag=True, help="Hosts with real sshd and systemd. Needs root.")
@click.option(
    "--hand-built",
    is_flag=True,
    help="Start with three profiles, a shared token and a gateway each.",
)
@click.option(
    "--group", "groups", multiple=True, metavar="NAME", help="Put the hosts in this group."
)
@click.option(
    "--layout",
    type=click.Choice(["wheel", "installer"]),
    default="wheel",
    show_default=True,
    help="Hermes 0.19.0 from its wheel, or a later one as upstream's installer lays it out.",
)
@click.option(
    "--source",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="With --layout installer: a git checkout of Hermes, whose HEAD is installed.",
)
def up(
    fleet: Path,
    count: int,
    containers: bool,
    hand_built: bool,
    groups: tuple[str, ...],
    layout: str,
    source: Path | None,
) -> None:
    """Start a lab. Until `lab down`, its hosts stand in for the inventory's."""
    from ..lab import lifecycle

    if layout == "installer" and not containers:
        raise click.UsageError("--layout installer needs --containers")
    if source and layout != "installer":
        raise click.UsageError("--source needs --layout installer")
    names = lifecycle.up(fleet, count, containers, hand_built, groups, layout, source)
    click.echo(f"The lab is up: {', '.join(names)}.")


@lab.command()
@fleet_option
def down(fleet: Path) -> None:
    """Stop the lab and delete its hosts."""
    from ..lab import lifecycle

    click.echo("The lab is down." if lifecycle.down(fleet) else "No lab is up.")
