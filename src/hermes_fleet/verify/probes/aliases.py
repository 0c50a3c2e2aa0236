"""Runs aliases, to see which home each one reaches."""

from __future__ import annotations

import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from .processes import TIMED_OUT, started

_SECONDS = 60
_AT_ONCE = 8
# One shell word that runs no command of its own.
_WORD = r"""(?:[\w@%+=:,./~${}-]|'[^']*'|"[^"`(\\]*")+"""
_PLAIN = re.compile(
    rf"#!/bin/sh\n(?:#.*\n)*(?:export HERMES_HOME={_WORD}\n)?"
    rf'exec {_WORD} -p [\w-]+ "\$@"\n*'
)


def problem(alias: str, home: str) -> str | None:
    """Empty if all is well. None for the user's own script, which might do anything if run."""
    if not (os.path.isfile(alias) and os.access(alias, os.R_OK | os.X_OK)):
        return f"{alias} is missing or not executable"
    if not _PLAIN.fullmatch(Path(alias).read_text(errors="replace")):
        return None
    with started([alias, "config", "path"], _SECONDS) as (process, output):
        status = process.wait()
        reached = re.findall(r"^(/.*)/config\.yaml$", output(), re.MULTILINE)
    if status in TIMED_OUT:
        return f"`{alias} config path` did not end in {_SECONDS} s"
    if status or not reached:
        return f"`{alias} config path` gave no path (status {status}); run it to see why"
    if Path(reached[-1]).resolve() != Path(home).resolve():
        return f"it reaches {reached[-1]}, not {home}"
    return ""


def answer(request: dict[str, Any]) -> dict[str, str | None]:
    homes = request["homes"]
    paths = [f"{request['directory']}/{name}" for name in homes]
    with ThreadPoolExecutor(min(_AT_ONCE, len(os.sched_getaffinity(0)) + 1)) as pool:
        return dict(zip(homes, pool.map(problem, paths, homes.values()), strict=True))
