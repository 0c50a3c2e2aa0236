"""What a backup holds: the Hermes home without what can be had again, and its entry points."""

from __future__ import annotations

import fnmatch
import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from .. import disk
from ..concerns import aliases
from ..hermes import layout
from ..hermes.layout import Profile
from ..planning.draft import Draft
from . import merged, set_aside, store
from .store import Entry

# By their path within a profile. The same names further down are the user's own.
_CACHES = ("cache", "*_cache", "home/.cache", "cron/.*.lock", "cron/ticker_*", ".clean_shutdown")
_NOT_AT_THE_ROOT = ("backups", "lost+found", "profile-exports")
# Where one of these is a link that leaves the home, its data is saved too.
_FOLLOWED = ("", *layout.PROFILE_MARKERS, "memories", "sessions", "cron", "skills")
_DESKTOP_FILES = ("active-profile.json", "connection.json")


class Found(NamedTuple):
    entry: Entry
    source: str
    size: int


def listed(draft: Draft, home: Home) -> Iterator[Found]:
    yield from home.walk()
    places = store.areas(draft.account, draft.root)
    paths = {
        "units": _units(draft),
        "bin": [path for path in _children(places["bin"]) if aliases.is_alias(draft, path)],
        "desktop": [places["desktop"] / name for name in _DESKTOP_FILES],
    }
    for area, wanted in paths.items():
        present = {path.relative_to(places[area]) for path in wanted if os.path.lexists(path)}
        for path in sorted({above for leaf in present for above in (leaf, *leaf.parents)}):
            source = places[area] / path
            # A directory is followed, as what it holds is listed.
            if found := _found(str(source), (area, *path.parts), follow=source.is_dir()):
                yield found


def _children(directory: Path) -> list[Path]:
    return sorted(directory.iterdir()) if directory.is_dir() else []


def _units(draft: Draft) -> list[Path]:
    directory = draft.account.units
    names = {unit.file.name for unit in draft.gateways.units if not unit.file.system}
    files = [unit.file.path for unit in draft.gateways.units if unit.file.path]
    files += [*directory.glob(f"{layout.JOB_UNIT_PREFIX}*")]
    files += [*directory.glob(f"*.wants/{layout.JOB_UNIT_PREFIX}*")]
    for name in names:
        files += [*_children(directory / f"{name}.d"), *directory.glob(f"*.wants/{name}")]
    return [path for path in files if path.is_relative_to(directory)]


def _found(source: str, parts: Sequence[str], follow: bool) -> Found | None:
    """None for a socket, a pipe or a device, and for what has just gone."""
    try:
        status = os.lstat(source)
        link = os.readlink(source) if stat.S_ISLNK(status.st_mode) else None
        status = os.stat(source) if link and follow else status
    except FileNotFoundError:
        return None
    details = stat.S_IMODE(status.st_mode), status.st_mtime_ns, link
    if stat.S_ISREG(status.st_mode):
        return Found(Entry("/".join(parts), "file", *details), source, status.st_size)
    if stat.S_ISDIR(status.st_mode):
        return Found(Entry("/".join(parts), "directory", *details), source, 0)
    return Found(Entry("/".join(parts), "link", *details), source, 0) if link else None


def sidecars(database: Found) -> list[Found]:
    """The logs that belong with a plain copy of this database."""
    *above, name = database.entry.parts
    found = (
        _found(f"{os.path.realpath(database.source)}{suffix}", (*above, f"{name}{suffix}"), False)
        for suffix in ("-wal", "-journal")
    )
    return [log for log in found if log and log.entry.kind == "file"]


def within_profile(parts: Sequence[str]) -> str:
    """For a path within the Hermes home."""
    return "/".join(parts[2:] if parts and parts[0] == "profiles" else parts)


def _any_of(patterns: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)")


class Home:
    def __init__(self, draft: Draft, excluded: Sequence[str]) -> None:
        self._draft, self._root = draft, draft.root
        installed = {*layout.INSTALLATION, *draft.hermes.entries_in(draft.root), *_NOT_AT_THE_ROOT}
        self._installed = installed - {"profiles"}
        self._excluded = _any_of(excluded)
        self._caches = [_any_of(c for c in _CACHES if c.count("/") == depth) for depth in (0, 1)]
        self.merged = merged.paths(draft.root)

    def profiles(self) -> list[Profile]:
        """The root's, and the others of which anything is saved."""
        return [self._draft.root_profile, *filter(self._holds, self._draft.named_profiles())]

    def _holds(self, profile: Profile) -> bool:
        path, names = f"profiles/{profile.name}", _names(str(profile.path))
        is_emptied = names and all(self._excluded.match(f"{path}/{name}") for name in names)
        return not (is_emptied or any(map(self._excluded.match, ("profiles", path))))

    def installation(self) -> list[str]:
        """What is left out as a part of Hermes."""
        found = []
        for name in sorted(self._installed.intersection(_names(str(self._root)))):
            if not self._is_installed([name]):
                inside = ([name, path.name] for path in _children(self._root / name))
                found += ["/".join(parts) for parts in inside if self._is_installed(parts)]
            elif (self._root / name).is_dir():
                found.append(f"{name}/")
        return found

    def walk(self) -> Iterator[Found]:
        """The home, and then what it uses of the data that is set aside."""
        pending, visited = {self._root, *set_aside.find_named(self._draft)}, set[str]()
        while pending:
            pending.remove(top := min(pending))
            for found in self._walk_from(top.relative_to(self._root).parts):
                if found.source not in visited:
                    visited.add(found.source)
                    yield found
                    if found.entry.kind == "link":
                        pending |= set_aside.find_linked(self._draft, found.source)

    def _walk_from(self, top: tuple[str, ...]) -> Iterator[Found]:
        """The directories above `top` come first."""
        for parts in (top[:length] for length in range(1, len(top))):
            above = _found(str(self._root.joinpath(*parts)), ("hermes", *parts), False)
            if above is None or self._excluded.match("/".join(parts)):
                return
            yield above
        ahead = [(str(self._root.joinpath(*top)), top)]
        while ahead:
            source, parts = ahead.pop()
            within = within_profile(parts)
            is_ours = not top and parts[:1] == (layout.OUR_DIRECTORY,) and len(parts) > 1
            if parts[1] != "host.json" if is_ours else self._is_left_out(source, parts, within):
                continue
            follow = within in _FOLLOWED and self._leaves_the_home(source)
            if found := _found(source, ("hermes", *parts), follow):
                yield found
                if found.entry.kind == "directory":
                    names = sorted(_names(source), reverse=True)
                    ahead += [(f"{source}/{name}", (*parts, name)) for name in names]

    def hides_data(self, found: Found) -> bool:
        """For a link that leaves the home. Deep down, one to a file is mostly to a program."""
        area, *parts = found.entry.parts
        if found.entry.kind != "link" or area != "hermes":
            return False
        is_notable = "/" not in within_profile(parts) or os.path.isdir(found.source)
        return is_notable and self._leaves_the_home(found.source)

    def _leaves_the_home(self, source: str) -> bool:
        target = Path(os.path.realpath(source))
        is_apart = not (target.is_relative_to(self._root) or self._root.is_relative_to(target))
        return is_apart and target.exists()

    def _is_installed(self, parts: Sequence[str]) -> bool:
        if len(parts) not in (1, 2) or parts[0] not in self._installed:
            return False
        # A profile's own is the whole directory, or some entries of it.
        owned = (own.split("/")[: len(parts)] for own in self.merged)
        return not any(own in ([*parts], [parts[0]]) for own in owned)

    def _is_left_out(self, source: str, parts: tuple[str, ...], within: str) -> bool:
        if source.endswith(disk.DATABASE_SIDECARS) and disk.is_sqlite(source.rpartition("-")[0]):
            return True
        depth = within.count("/")
        return bool(
            self._is_installed(parts)
            or within in layout.RUNTIME
            or (depth < len(self._caches) and self._caches[depth].match(within))
            or self._excluded.match("/".join(parts))
        )


def _names(directory: str) -> list[str]:
    try:
        return os.listdir(directory)
    except FileNotFoundError:
        return []
