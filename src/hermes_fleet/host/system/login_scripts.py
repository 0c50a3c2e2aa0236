"""What the user's own sessions set, and a command over SSH or sudo does not get."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from .account import Account
from .unit_files import words

_SCRIPTS = """.profile .bash_profile .bashrc .zshenv .zprofile .zshrc .cshrc .xprofile
    .config/fish/config.fish .config/environment.d/*.conf""".split()
_ASSIGNMENT = re.compile(r"^[ \t]*(?:export |setenv |set -\w+ )?XDG_CONFIG_HOME[= ](.+)", re.M)
_MAX_BYTES = 1 << 20


def config_homes(account: Account) -> Iterator[tuple[Path, Path]]:
    """Each script that plainly sets XDG_CONFIG_HOME, with that value. None is run."""
    scripts = (script for pattern in _SCRIPTS for script in sorted(account.home.glob(pattern)))
    for script in filter(os.path.isfile, scripts):
        with suppress(OSError), script.open(errors="replace") as file:
            for value in _ASSIGNMENT.findall(file.read(_MAX_BYTES)):
                yield script, account.expand_as_shell("".join(words(value)[:1]))
