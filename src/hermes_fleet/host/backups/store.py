"""Backups as they lie on a host. The format is described in docs/formats.md."""

from __future__ import annotations

import hashlib
import json
import os
import stat
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from .. import disk
from ..concerns.promotion.transfer import MERGED_DIRECTORIES
from ..errors import Refusal
from ..hermes.layout import HOST_WIDE, OUR_DIRECTORY, belongs_to_root
from ..restic.places import Places
from ..system.account import Account
from . import bulk

FORMAT = 1
MANIFEST, INDEX, FILES = "manifest.json", "index.jsonl", "files"
_MANIFEST_KEYS = {
    **dict.fromkeys(("run", "operator", "created", "origin", "account_home", "root"), str),
    "index_sha256": str,
    **{"created_ns": int, "size": int, "transactions": list, "gateways": list, "profiles": dict},
}


class Entry(NamedTuple):
    # The first name is that of an area.
    path: str
    kind: Literal["directory", "file", "database", "link"]
    mode: int
    modified_ns: int
    # For a directory, file or database, this is set if it was reached through a link.
    link: str | None = None
    sha256: str | None = None

    @property
    def parts(self) -> tuple[str, ...]:
        return tuple(self.path.split("/"))


def areas(account: Account, root: Path) -> dict[str, Path]:
    places = {"units": account.units, "bin": account.bin, "desktop": account.desktop_config}
    return {"hermes": root, **places}


def directory(root: Path) -> Path:
    return root / OUR_DIRECTORY / "backups"


def origin_file(root: Path) -> Path:
    return Places(root).origin


def unlabelled_name(run: str) -> str:
    return f"backup-{run}"


def is_a_profiles(name: str) -> bool:
    """For an entry of the root. Of the merged directories, only a profile's part is saved."""
    return name in MERGED_DIRECTORIES or not (belongs_to_root(name) or name in HOST_WIDE)


@dataclass(frozen=True)
class Backup:
    directory: Path
    manifest: dict[str, Any]

    @property
    def name(self) -> str:
        return self.directory.name

    @property
    def profiles(self) -> list[str]:
        """The root's comes first."""
        return list(self.manifest["profiles"])

    @property
    def is_labelled(self) -> bool:
        return self.name != unlabelled_name(self.manifest["run"])

    def file(self, entry: Entry) -> str:
        return f"{self.directory}/{FILES}/{entry.path}"

    def home(self, profile: str) -> Path:
        """The directory with what is saved of a profile."""
        within = Path(self.manifest["profiles"][profile]["path"]).relative_to(self.manifest["root"])
        return self.directory / FILES / "hermes" / within

    def profile_of(self, entry: Entry) -> tuple[str | None, tuple[str, ...]]:
        """The profile that the entry is part of, if any, and its path within that."""
        area, *rest = entry.parts
        if area == "hermes" and rest[:1] == ["profiles"] and rest[1:2] and rest[1] in self._named:
            return rest[1], tuple(rest[2:])
        if area == "hermes" and (not rest or is_a_profiles(rest[0])):
            return self.profiles[0], tuple(rest)
        return None, tuple(rest)

    @cached_property
    def _named(self) -> frozenset[str]:
        return frozenset(self.profiles[1:])

    @cached_property
    def entries(self) -> list[Entry]:
        """Each directory comes before what it holds."""
        found, digest = [], hashlib.sha256()
        with suppress(FileNotFoundError, ValueError, TypeError):
            with (self.directory / INDEX).open("rb") as file:
                for line in file:
                    digest.update(line)
                    found.append(Entry(**json.loads(line.decode())))
            leaves = any(entry.path.startswith("/") or ".." in entry.parts for entry in found)
            if digest.hexdigest() == self.manifest["index_sha256"] and not leaves:
                return found
        raise self._damaged(INDEX)

    def verify(self) -> None:
        def size(entry: Entry) -> int:
            try:
                status = os.stat(self.file(entry))
            except (FileNotFoundError, NotADirectoryError):
                raise self._damaged(entry.path) from None
            if not stat.S_ISREG(status.st_mode):
                raise self._damaged(entry.path)
            return status.st_size

        files = [entry for entry in self.entries if entry.sha256]
        digests = bulk.each(lambda entry: disk.digest(self.file(entry)), files, size)
        for entry, digest in zip(files, digests, strict=True):
            if digest != entry.sha256:
                raise self._damaged(entry.path)

    def _damaged(self, path: str) -> Refusal:
        return Refusal(f"{path} in the backup {self.name} is missing or damaged; use another")


@dataclass(frozen=True)
class Unreadable:
    """A backup that is neither used nor pruned, and stands in the way of nothing else."""

    directory: Path
    problem: Literal["damaged", "unknown format"]

    def refusal(self) -> Refusal:
        path = self.directory / MANIFEST
        if self.problem == "damaged":
            return Refusal(f"{path} is missing or damaged; move its directory away")
        return Refusal(f"{path} has an unknown format; upgrade hermes-fleet")


def opened(path: Path) -> Backup | Unreadable:
    with suppress(OSError, ValueError, TypeError, KeyError):
        manifest = json.loads((path / MANIFEST).read_bytes())
        if manifest["format"] != FORMAT:
            return Unreadable(path, "unknown format")
        if all(isinstance(manifest[key], kind) for key, kind in _MANIFEST_KEYS.items()):
            return Backup(path, manifest)
    return Unreadable(path, "damaged")


def _all(root: Path) -> list[Backup | Unreadable]:
    # One that is being made, or removed, has a hidden name.
    return [opened(path) for path in directory(root).glob("[!.]*") if path.is_dir()]


def all_of(root: Path) -> list[Backup]:
    """The oldest first."""
    found = (backup for backup in _all(root) if isinstance(backup, Backup))
    return sorted(found, key=lambda backup: backup.manifest["created_ns"])


def unreadable(root: Path) -> dict[str, Unreadable]:
    return {found.directory.name: found for found in _all(root) if isinstance(found, Unreadable)}
