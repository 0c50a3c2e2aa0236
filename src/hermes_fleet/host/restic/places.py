"""Where the scheduled backup keeps its files. docs/formats.md describes them."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from ..hermes.layout import OUR_DIRECTORY

FORMAT = 1


class Places(NamedTuple):
    root: Path

    @property
    def directory(self) -> Path:
        return self.root / OUR_DIRECTORY / "restic"

    @property
    def settings(self) -> Path:
        return self.directory / "settings.json"

    @property
    def program(self) -> Path:
        return self.directory / "program.zip"

    @property
    def status(self) -> Path:
        return self.directory / "status.json"

    @property
    def origin(self) -> Path:
        """Holds a random name for this home, which tells its own backups from others."""
        return self.root / OUR_DIRECTORY / "origin"

    @property
    def outgoing(self) -> Path:
        return self.directory / "outgoing"
