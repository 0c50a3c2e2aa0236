"""The fleet's `files/` and `skills/`: what each entry stands for, and what of it a host is sent."""

from __future__ import annotations

import base64
import hashlib
import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from ..host.hermes import protected
from ..host.request import MAX_FILE_BYTES, FileSet
from . import rendering
from .schema import Source

MAX_FILES = 10_000
MAX_BYTES = 64 << 20

_TEMPLATE_ENDING = ".j2"
_LITTER = frozenset({".git", "__pycache__", ".DS_Store"})
# Only prose and scripts get a diff: any other file may be a key.
_SHOWN_ENDINGS = (".md", ".sh", ".py")
_MAX_PREVIEW_BYTES = 256 << 10


@dataclass(frozen=True, repr=False)
class Shipment:
    """The files of one entry, and their contents by digest."""

    files: FileSet = field(default_factory=dict)
    contents: dict[str, bytes] = field(default_factory=dict)

    @cached_property
    def size(self) -> int:
        return sum(len(self.contents[digest]) for digest, _ in self.files.values())


class Sources:
    """Reads each entry once for all hosts, unless it is templated."""

    def __init__(self, fleet: Path) -> None:
        self._fleet = fleet.resolve()
        self._plain: dict[tuple[str, str, Source], Shipment] = {}

    def shipment(
        self, concern: str, name: str, entry: Source, variables: Mapping[str, Any]
    ) -> Shipment:
        """Raises ValueError with a message for the operator."""
        if entry.templated:
            return self._read(concern, name, entry, variables)
        if (concern, name, entry) not in self._plain:
            self._plain[concern, name, entry] = self._read(concern, name, entry, {})
        return self._plain[concern, name, entry]

    def _read(
        self, concern: str, name: str, entry: Source, variables: Mapping[str, Any]
    ) -> Shipment:
        is_skill = concern == "skills"
        top = self._fleet / ("skills" if is_skill else "files") / (entry.source or name)
        destination = PurePosixPath("skills" if is_skill else "", name)
        found, size = Shipment(), 0
        try:
            for file, status in self._walk(top, ()):
                path, content = destination / file.relative_to(top), file.read_bytes()
                if entry.templated and (file == top or file.suffix == _TEMPLATE_ENDING):
                    path = path if file == top else path.with_suffix("")
                    shown = self._show(file)
                    content = rendering.render_file(self._fleet, shown, content, variables).encode()
                if mistake := protected.objection(path.parts, concern):
                    raise ValueError(mistake)
                if str(path) in found.files:
                    raise ValueError(f"{self._show(file)} is there both plain and as a template")
                if len(content) > MAX_FILE_BYTES:
                    raise self._too_large(file)
                digest = hashlib.sha256(content).hexdigest()
                found.files[str(path)] = digest, _mode(entry, status, file == top)
                found.contents[digest] = content
                _require_within_limits(len(found.files), size := size + len(content))
        except OSError as error:
            raise ValueError(
                f"{self._show(Path(error.filename or top))} cannot be read: {error.strerror}"
            ) from None
        if is_skill and not any(path.endswith("/SKILL.md") for path in found.files):
            raise ValueError(
                f"{self._show(top)} has no SKILL.md; add one, or declare `templated: true` for "
                "a SKILL.md.j2"
            )
        return found

    def _walk(self, path: Path, above: tuple[str, ...]) -> Iterator[tuple[Path, os.stat_result]]:
        if not os.path.lexists(path):
            raise ValueError(f"there is no {self._show(path)} in the fleet; add it")
        status, real = path.stat(), os.path.realpath(path)
        if not Path(real).is_relative_to(self._fleet) or real in above:
            raise ValueError(
                f"{self._show(path)} is a link that leaves the fleet or leads in a circle; "
                "replace it with a copy"
            )
        if stat.S_ISDIR(status.st_mode):
            for name in sorted(set(os.listdir(path)) - _LITTER):
                if not name.isprintable():
                    raise ValueError(f"{self._show(path)} holds the name {name!a}; rename it")
                yield from self._walk(path / name, (*above, real))
        elif not stat.S_ISREG(status.st_mode):
            raise ValueError(f"{self._show(path)} is not a regular file; move it away")
        elif status.st_size > MAX_FILE_BYTES:
            raise self._too_large(path)
        else:
            yield path, status

    def _too_large(self, path: Path) -> ValueError:
        return ValueError(f"{self._show(path)} is over the limit of {MAX_FILE_BYTES >> 20} MiB")

    def _show(self, path: Path) -> str:
        return os.path.relpath(path, self._fleet)


def _mode(entry: Source, status: os.stat_result, is_alone: bool) -> int:
    mode = int(entry.mode or "600", 8)
    # One mode for a directory's files must not keep its scripts from running.
    keeps_running = status.st_mode & stat.S_IXUSR and not (is_alone and entry.mode)
    return mode | (mode & 0o444) >> 2 if keeps_running else mode


def _require_within_limits(count: int, size: int) -> None:
    if count > MAX_FILES or size > MAX_BYTES:
        raise ValueError(
            f"takes the profile over the limit of {MAX_FILES:,} files and {MAX_BYTES >> 20} MiB; "
            "copy bulk data with pyinfra's own operations"
        )


class Destinations:
    """The paths that a profile's entries have taken so far."""

    def __init__(self) -> None:
        self._files: dict[str, str] = {}
        self._directories: dict[str, str] = {}
        self._size = 0

    def take(self, shipment: Shipment, entry: str) -> None:
        """Raises ValueError with a message for the operator."""
        for path in shipment.files:
            other, above = self._files.get(path) or self._directories.get(path), path
            while (above := above.rpartition("/")[0]) and above not in self._directories:
                other = other or self._files.get(above)
                self._directories[above] = entry
            if other:
                raise ValueError(f"{path} collides with {other}; keep one of them")
            self._files[path] = entry
        self._size += shipment.size
        _require_within_limits(len(self._files), self._size)


def previews(shipments: Iterable[Shipment]) -> dict[str, str]:
    """The contents that go along with a plan, for its diffs. The least nested come first."""
    candidates = sorted(
        (path.count("/"), digest, shipment.contents[digest])
        for shipment in shipments
        for path, (digest, _) in shipment.files.items()
        if path.endswith(_SHOWN_ENDINGS)
    )
    found, room = {}, _MAX_PREVIEW_BYTES
    for _, digest, content in candidates:
        if digest not in found and (cost := len(digest) + len(content)) <= room:
            found[digest], room = content, room - cost
    return _encoded(found)


def contents(shipments: Iterable[Shipment]) -> dict[str, str]:
    return _encoded({k: v for shipment in shipments for k, v in shipment.contents.items()})


def _encoded(by_digest: Mapping[str, bytes]) -> dict[str, str]:
    return {digest: base64.b64encode(content).decode() for digest, content in by_digest.items()}
