"""The encrypted store, `secrets.yaml`. The format is described in docs/formats.md."""

from __future__ import annotations

import fcntl
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import yaml
from cryptography.fernet import Fernet, InvalidToken

from ...host import disk
from .. import document
from ..problems import DeclarationError, Position
from . import keys
from .errors import SecretError

FILE = "secrets.yaml"
FORMAT = 1
NAME = re.compile(r"[A-Za-z0-9_][\w.@-]{0,199}", re.ASCII)
MAX_VALUE_BYTES = 64 << 10

_HEADER = "# Encrypted, and safe to commit. Change it with `hermes-fleet secrets`.\n"


@dataclass
class Store:
    key_identity: str
    tokens: dict[str, str] = field(default_factory=dict, repr=False)

    @cached_property
    def _fernet(self) -> Fernet:
        return keys.find(self.key_identity)

    def get(self, name: str) -> str:
        try:
            owner, value = json.loads(self._fernet.decrypt(self.tokens[name]))
        except (InvalidToken, ValueError):
            owner = None
        # The name is sealed with the value, so that a bad merge cannot swap two secrets.
        if owner != name:
            raise SecretError(
                f"the secret {name} is damaged, or was encrypted under another key or name; "
                f"run `hermes-fleet secrets set {name}`"
            )
        return str(value)

    def set(self, name: str, value: str) -> None:
        token = self._fernet.encrypt(json.dumps([name, value]).encode()).decode()
        # An unchanged value keeps its ciphertext, and so stays out of the diff.
        try:
            is_same = name in self.tokens and self.get(name) == value
        except SecretError:
            is_same = False
        if not is_same:
            self.tokens[name] = token

    def rekeyed(self) -> Store:
        """The new key is safe on disk before any store needs it, and the old one stays."""
        values = {name: self.get(name) for name in self.tokens}
        self._fernet  # noqa: B018 - an empty store needs its key too
        renewed = Store(keys.create())
        for name, value in values.items():
            renewed.set(name, value)
        return renewed


def read(fleet: Path) -> Store | None:
    if not (fleet / FILE).exists():
        return None
    stored = document.read(fleet, FILE).value
    identity, tokens = stored.get("key"), stored.get("secrets") or {}
    if stored.get("format") not in (FORMAT, str(FORMAT), None):
        raise DeclarationError.at(Position(FILE), "has an unknown format; upgrade hermes-fleet")
    is_whole = isinstance(tokens, dict) and all(isinstance(token, str) for token in tokens.values())
    if not (is_whole and isinstance(identity, str) and re.fullmatch("[0-9a-f]{16}", identity)):
        raise DeclarationError.at(Position(FILE), "is damaged; restore it from version control")
    return Store(identity, tokens)


def write(fleet: Path, store: Store) -> None:
    content = {
        "format": FORMAT,
        "key": store.key_identity,
        "secrets": dict(sorted(store.tokens.items())),
    }
    text = _HEADER + yaml.safe_dump(content, sort_keys=False, width=float("inf"))
    if len(text) > document.MAX_FILE_BYTES:
        raise SecretError(f"{FILE} would be over the limit of {document.MAX_FILE_BYTES >> 20} MiB")
    disk.put((fleet / FILE).resolve(), text.encode(), 0o644)


@contextmanager
def locked(fleet: Path) -> Iterator[None]:
    """Keeps two commands from each saving only its own change."""
    descriptor = os.open(fleet, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
