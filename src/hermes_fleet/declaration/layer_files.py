"""Which file of `group_data/` or `host_data/` is whose, and which are nobody's."""

from __future__ import annotations

import difflib
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from .problems import DeclarationError, Position, Problem

_ENDINGS = (".yaml", ".yml")
# What an editor, or a habit from another tool, leaves in place of those.
_WRONG_ENDING = re.compile(r"(\.ya?ml)?\.(txt|json|toml)$", re.IGNORECASE)
# `adopt` writes files for a lab's hosts too, and they outlast the lab.
_LAB_HOST = re.compile(r"lab\d+")


class LayerFiles:
    """One folder. Files are named by their path in the fleet."""

    def __init__(self, fleet: Path, folder: str) -> None:
        self._folder = folder
        self.by_owner: dict[str, list[str]] = defaultdict(list)
        self._unread: dict[str, str] = {}
        try:
            names = os.listdir(fleet / folder) if os.path.lexists(fleet / folder) else []
        except OSError as error:
            problem = f"cannot be read: {error.strerror}"
            raise DeclarationError.at(Position(folder), problem) from None
        for name in sorted(name for name in names if not name.startswith(".")):
            stem, ending = os.path.splitext(name)
            if ending.lower() in _ENDINGS:
                self.by_owner[stem].append(f"{folder}/{name}")
            else:
                self._unread[_WRONG_ENDING.sub("", name)] = f"{folder}/{name}"

    def of(self, owner: str) -> str | None:
        files = self.by_owner.get(owner, [])
        if files[1:]:
            raise DeclarationError.at(Position(files[1]), f"is {owner}'s second file; merge them")
        return files[0] if files else None

    def misnamed(self, owners: Collection[str]) -> Iterator[Problem]:
        for owner, file in self._unread.items():
            if owner in owners and owner not in self.by_owner:
                yield _problem(file, f"is not read; make it the file {self._folder}/{owner}.yaml")

    def unused(self, owners: Collection[str]) -> Iterator[tuple[str, str, str | None]]:
        """Each file that is nobody's: whose it says it is, and whose it may be meant to be."""
        without_file = [owner for owner in owners if owner not in self.by_owner]
        for name, files in self.by_owner.items():
            if name not in owners:
                yield files[0], name, _nearest(name, without_file)


def host_mistakes(files: LayerFiles, hosts: Collection[str]) -> Iterator[Problem]:
    """A host that misses its file would be converged without its own settings."""
    yield from files.misnamed(hosts)
    for file, name, meant in files.unused(hosts):
        if not _LAB_HOST.fullmatch(name):
            advice = f"did you mean {meant}?" if meant else "name it after one, or move it away"
            yield _problem(file, f"matches no host of the inventory; {advice}")


def group_mistakes(files: LayerFiles, groups: Collection[str]) -> Iterator[Problem]:
    yield from files.misnamed(groups)
    for file, _, meant in files.unused(groups):
        if meant:
            advice = f"the group {meant} has no file; spell both alike, or give {meant} its own"
            yield _problem(file, f"is used by no host, and {advice}")


def group_notices(files: LayerFiles, groups: Collection[str]) -> Iterator[str]:
    """A file may be kept for a lab or a later host, and a group may serve only `--limit`."""
    for file, name, _ in files.unused(groups):
        yield f"{file} is not used: no host has {name} in its `groups`."
    for group in groups:
        if group not in files.by_owner and (near := _nearest(group, files.by_owner)):
            yield f"The group {group} has no file; did you mean {near}? If not, add an empty one."


def _nearest(name: str, others: Iterable[str]) -> str | None:
    by_lower_case = {other.lower(): other for other in others}
    close = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.8)
    return by_lower_case[close[0]] if close else None


def _problem(file: str, message: str) -> Problem:
    return Problem(Position(file), (), message)
