"""Reading the secret that a declaration refers to."""

from __future__ import annotations

import functools
import os
import subprocess
from pathlib import Path
from typing import TYPE_CHECKING

from ..document import MAX_FILE_BYTES, FromCommand, FromEnvironment, Reference
from .errors import SecretError

if TYPE_CHECKING:
    from .store import Store


def check(fleet: Path, reference: Reference) -> None:
    """What can be said without reading it."""
    if not isinstance(reference, FromEnvironment | FromCommand):
        _store_with(fleet, reference.name)


def read(fleet: Path, reference: Reference) -> str:
    if isinstance(reference, FromEnvironment):
        # An empty variable is what CI gives for a secret that was never set.
        if not (value := os.environ.get(reference.variable, "")):
            raise SecretError(f"needs the environment variable {reference.variable}; set it")
        return value
    if isinstance(reference, FromCommand):
        value, problem = _output(fleet, reference.command)
        if problem:
            raise SecretError(f"its command {problem}; run it by hand to see why")
        return value
    return _store_with(fleet, reference.name).get(reference.name)


def _store_with(fleet: Path, name: str) -> Store:
    found = _store(fleet)
    if found is None or name not in found.tokens:
        first = "" if found else "`hermes-fleet secrets init`, then "
        raise SecretError(
            f"there is no secret {name}; run {first}`hermes-fleet secrets set {name}`"
        )
    return found


@functools.cache
def _store(fleet: Path) -> Store | None:
    from . import store

    return store.read(fleet)


def forget() -> None:
    """For after the store has changed."""
    _store.cache_clear()


@functools.cache
def _output(fleet: Path, command: str) -> tuple[str, str]:
    """It runs once for all hosts, also if it fails, as it may ask for a passphrase."""
    with subprocess.Popen(command, shell=True, cwd=fleet, stdout=subprocess.PIPE) as process:
        assert process.stdout
        printed = process.stdout.read(MAX_FILE_BYTES + 1)
    if len(printed) > MAX_FILE_BYTES:
        return "", f"printed more than the limit of {MAX_FILE_BYTES >> 20} MiB"
    if process.returncode:
        return "", f"ended with status {process.returncode}"
    try:
        value = printed.decode("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        return "", "did not print UTF-8 text"
    return value, "" if value else "printed nothing"
