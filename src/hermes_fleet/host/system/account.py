"""The Hermes user."""

from __future__ import annotations

import os
import pwd
import re
from pathlib import Path
from typing import NamedTuple


class Account(NamedTuple):
    name: str
    uid: int
    home: Path
    desktop_config: Path
    # A lab's directory host: nothing outside `home` is ours, the machine's systemd included.
    confined: bool

    @property
    def bin(self) -> Path:
        return self.home / ".local/bin"

    @property
    def units(self) -> Path:
        return self.home / ".config/systemd/user"

    def expand(self, path: str) -> Path:
        return self.home / path[2:] if path.startswith("~/") else Path(path)

    def expand_as_shell(self, path: str) -> Path:
        """For a path from a script or a unit, which may start with `$HOME`."""
        return self.expand(re.sub(r"^\$\{?HOME\}?", "~", path))

    def show(self, path: Path) -> str:
        for home in (self.home, self.home.resolve()):
            if path.is_relative_to(home):
                return str("~" / path.relative_to(home))
        return str(path)


def current(confined_to: str | None) -> Account:
    # $HOME is no guide: a run started by the agent has a profile's private home there.
    entry = pwd.getpwuid(os.getuid())
    home = Path(confined_to or entry.pw_dir)
    config = None if confined_to else os.environ.get("XDG_CONFIG_HOME")
    desktop_config = Path(config or home / ".config") / "Hermes"
    return Account(entry.pw_name, entry.pw_uid, home, desktop_config, confined_to is not None)
