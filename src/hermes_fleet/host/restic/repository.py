"""Calls to restic. The repository and its secrets reach it only through its environment."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

from ..errors import Refusal
from ..planning import redaction
from ..request import Restic
from ..system import processes
from ..system.account import Account

_PATH = f"/usr/local/bin:{os.defpath}"
# restic goes on retrying a server that does not answer.
_ANSWER_SECONDS = 60


def require_program() -> None:
    if not shutil.which("restic", path=_PATH):
        raise Refusal("restic is not installed; install it, as roles/host.py does")


class Repository:
    def __init__(self, account: Account, settings: Restic) -> None:
        self._account, self._settings = account, settings

    def prepare(self) -> None:
        """Creates it, unless it opens."""
        if not self._is_initialized():
            self._run("init", timeout=_ANSWER_SECONDS)

    def _is_initialized(self) -> bool:
        try:
            self._run("cat", "config", "--no-lock", timeout=_ANSWER_SECONDS)
        except Refusal as unopened:
            if "Is there a repository" not in str(unopened):
                raise
            return False
        return True

    def list_snapshots_if_initialized(self) -> list[dict[str, Any]]:
        return self.snapshots() if self._is_initialized() else []

    def snapshots(self) -> list[dict[str, Any]]:
        """The oldest first."""
        listed = self._run("snapshots", "--json", "--no-lock", timeout=_ANSWER_SECONDS)
        return json.loads(listed) or []

    def save(self, directory: Path, origin: str) -> None:
        # A lock that a killed run has left would keep `forget` out for good.
        self._run("unlock")
        self._run("backup", "--host=hermes-fleet", f"--tag={origin}", ".", directory=directory)

    def forget(self, origin: str) -> None:
        """Only this home's own: an empty, rebuilt host must not push out the lost one's."""
        if keep := [f"--keep-{unit}={count}" for unit, count in self._settings["keep"].items()]:
            self._run("forget", f"--tag={origin}", "--group-by=tags", "--prune", *keep)

    def restore(self, snapshot: str, directory: Path) -> None:
        self._run("restore", snapshot, "--no-lock", f"--target={directory}")

    def _run(
        self, *arguments: str, directory: Path | None = None, timeout: float | None = None
    ) -> str:
        require_program()
        settings, place = self._settings, self._settings["repository"]
        environment = {
            "PATH": _PATH,
            "HOME": str(self._account.home),
            **settings["environment"],
            "RESTIC_REPOSITORY": str(self._account.expand(place)) if place[0] == "~" else place,
            "RESTIC_PASSWORD": settings["password"],
        }
        advice = "correct `backups.restic`, or the repository"
        try:
            done = processes.run(
                ["restic", *arguments], environment, timeout, directory or self._account.home
            )
        except subprocess.TimeoutExpired:
            raise Refusal(
                f"the restic repository gave no answer in {timeout} s; {advice}"
            ) from None
        if done.returncode:
            lines = done.stderr.strip().splitlines()[-3:]
            secrets = [place, settings["password"], *settings["environment"].values()]
            cause = " ".join(redaction.text(line, list(filter(None, secrets))) for line in lines)
            raise Refusal(f"`restic {arguments[0]}` failed: {cause}; {advice}")
        return done.stdout
