"""Running the programs that a lab is built with."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

import click

GUEST = Path(__file__).parent / "guest"
HERMES_VERSION = "0.19.0"


class LabError(click.ClickException):
    pass


def run(
    command: Sequence[str | Path], stdin: str = "", environment: Mapping[str, str] | None = None
) -> str:
    done = subprocess.run(
        command, input=stdin, env=environment, capture_output=True, text=True, errors="replace"
    )
    if done.returncode:
        output = "\n".join((done.stderr or done.stdout).splitlines()[-15:])
        raise LabError(f"`{' '.join(map(str, command))}` failed:\n{output}")
    return done.stdout


def cache_directory() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hermes-fleet-lab"
    cache.mkdir(0o700, parents=True, exist_ok=True)
    return cache


def progress(message: str) -> None:
    click.echo(message, err=True)
