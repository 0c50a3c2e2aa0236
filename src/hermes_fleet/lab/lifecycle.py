"""Starting and stopping a fleet's lab, which lives in its `.lab` directory."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from pathlib import Path

import click
import yaml

from ..declaration.fleet import LAB, LAB_INVENTORY, load
from . import containers, directories, image, installer_image
from .commands import progress


def up(
    fleet: Path,
    count: int,
    in_containers: bool,
    hand_built: bool,
    groups: Sequence[str],
    layout: str = "wheel",
    source: Path | None = None,
) -> list[str]:
    lab = fleet / LAB
    if lab.exists():
        raise click.UsageError("a lab is up already; run `hermes-fleet lab down` first")
    load(fleet, "hosts")
    if in_containers:
        containers.require_tools()
    names = [f"lab{number}" for number in range(1, count + 1)]
    lab.mkdir(0o700)
    try:
        (lab / ".gitignore").write_text("*\n")
        # From here on, no command reaches the inventory's real hosts.
        (fleet / LAB_INVENTORY).write_text("hosts: {}\n")
        if layout == "installer":
            # No `command` is declared, as none is needed on such a host.
            root = installer_image.get_installer_image(source)
            hosts = containers.start(lab, names, hand_built, root, None)
        elif in_containers:
            root = image.get_wheel_image()
            hosts = containers.start(lab, names, hand_built, root, image.WHEEL_COMMAND)
        else:
            hermes = directories.hermes_command()
            if hand_built:
                progress("Building the hosts with Hermes' own commands...")
            hosts = {name: directories.create(lab / name, hermes, hand_built) for name in names}
        entries = {name: {"groups": list(groups), **entry} for name, entry in hosts.items()}
        (fleet / LAB_INVENTORY).write_text(
            yaml.safe_dump({"hosts": entries}, sort_keys=False), "utf-8"
        )
    except BaseException:
        down(fleet)
        raise
    return names


def down(fleet: Path) -> bool:
    """Says whether there was a lab."""
    lab = fleet / LAB
    if not lab.exists():
        return False
    containers.stop(lab)
    shutil.rmtree(lab)
    return True
