"""The installations that we build, side by side. `~/.local/bin/hermes` leads to the one in use."""

from __future__ import annotations

import hashlib
import itertools
import json
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ..formats.trees import as_json
from ..request import Pin
from ..system.account import Account
from . import installation
from .installation import Installation, environments

FORMAT = 1
MARKER, AS_DECLARED = "built.json", "pin.json"


@dataclass(frozen=True)
class Build:
    pin: Pin
    directory: Path
    account: Account
    root: Path

    @property
    def command(self) -> Path:
        return self.account.bin / "hermes"

    @property
    def is_checkout(self) -> bool:
        """Whether upstream's installer builds it."""
        return not self.pin["package"]

    @property
    def checkout(self) -> Path:
        return self.directory / "hermes-agent"

    @property
    def has_launcher(self) -> bool:
        """From 0.22 on, a checkout has its own package manager instead of a `venv`."""
        packages = (self.checkout, self.checkout / environments.PACKAGE)
        return any((directory / "pm").is_dir() for directory in packages)

    @property
    def program(self) -> Path:
        if not self.is_checkout:
            return self.directory / "bin/hermes"
        return self.checkout / (".hermes" if self.has_launcher else "venv") / "bin/hermes"

    @property
    def hermes(self) -> Installation:
        """It has no code until it is built, and a checkout has no program until it is in use."""
        python: Path | None = self.program.with_name("python")
        candidates = [self.checkout, *environments.list_library_directories(python, self.program)]
        code = next(filter(environments.has_hermes_code, candidates), None)
        if self.has_launcher:
            python = environments.find_recorded_python(self.checkout, [self.root])
        # Tags before 0.22 are dates, such as v2026.9.24.
        version = re.search(r"(?:^v|==\s*|-)(\d{1,3}\.\d[\w.]*)", self._name)
        return Installation(self.command, self.program, code, python, version and version[1])

    @property
    def commit(self) -> str:
        return (self.checkout / ".git/HEAD").read_text().strip()

    @property
    def marker(self) -> bytes:
        version = self.commit if self.is_checkout else self.hermes.version
        return as_json({"format": FORMAT, "source": self.source, "version": version})

    @property
    def source(self) -> str:
        return self.pin["package"] or f"{'commit' if self.pin['commit'] else 'tag'} {self._name}"

    @property
    def _name(self) -> str:
        return self.pin["package"] or self.pin["commit"] or self.pin["tag"]

    @cached_property
    def is_built(self) -> bool:
        """Not if it has since been updated in place, or has lost its program or its Python."""
        with suppress(OSError):
            is_same = (self.directory / MARKER).read_bytes() == self.marker
            needed = [] if self.is_checkout else [self.program, self.program.with_name("python")]
            return is_same and all(map(Path.is_file, needed))
        return False

    @cached_property
    def is_in_use(self) -> bool:
        return (
            self.is_built and installation.find_program(self.account, self.command) == self.program
        )


def of(account: Account, root: Path, pin: Pin) -> Build:
    """One that was ever built is left as it is, as a gateway or a rollback may need it."""
    source: list[str | None]
    if pin["package"]:
        source = [pin["package"], pin["python"]]
    elif pin["commit"]:
        source = [pin["commit"]]
    else:
        source = ["tag", pin["repository"], pin["tag"]]
    name = hashlib.sha256(json.dumps(source).encode()).hexdigest()[:12]
    names = (f"{name}.{number}" if number > 1 else name for number in itertools.count(1))
    directory = installation.pinned_directory(account)
    builds = (Build(pin, directory / name, account, root) for name in names)
    return next(b for b in builds if b.is_built or not (b.directory / MARKER).exists())
