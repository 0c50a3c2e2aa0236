"""The keys of secrets stores, which live outside every fleet."""

from __future__ import annotations

import hashlib
import os
import re
from pathlib import Path

from cryptography.fernet import Fernet

from ...host import disk
from .errors import SecretError

VARIABLE = "HERMES_FLEET_KEY"


def identify(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()[:16]


def file_of(identity: str) -> Path:
    """Named after the key, so that a new key never replaces one that a store still needs."""
    config = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
    return Path(config, "hermes-fleet/keys", identity)


def create() -> str:
    """Returns its identity."""
    key = Fernet.generate_key().decode()
    path = file_of(identify(key))
    disk.make_directory(path.parent)
    disk.put(path, f"{key}\n".encode())
    return path.name


def find(identity: str) -> Fernet:
    path = file_of(identity)
    given = re.findall(r"[^\s,]+", os.environ.get(VARIABLE, ""))
    keys = [key for key in given if identify(key) == identity]
    if not keys and path.is_file():
        if path.stat().st_mode & 0o077:
            raise SecretError(f"others can read the key in {path}; run `chmod 600` on it", True)
        keys = [path.read_text(encoding="utf-8-sig", errors="replace").strip()]
        if identify(keys[0]) != identity:
            raise SecretError(f"{path} does not hold the key {identity}; put that key there", True)
    if not keys:
        found = f"{VARIABLE} holds another key" if given else "its key is not here"
        raise SecretError(
            f"the secrets store cannot be opened, as {found}; put the key {identity} "
            f"into {path} or {VARIABLE}",
            concerns_all=True,
        )
    return Fernet(keys[0])
