"""Which process has a file open or locked.

A process in a container sees other paths than we do, so files are matched by device and inode.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from . import processes
from .processes import Process

# A line with `->` is a process that waits for the lock.
_LOCK = re.compile(r"^\d+: \w+ +\w+ +\w+ +(\d+) (\w+):(\w+):(\d+) ", re.MULTILINE)

FileId = tuple[int, int]


def find_holders(is_match: Callable[[Path], bool], files: Iterable[Path]) -> dict[Process, Path]:
    """The other processes that have a matching path open or locked, each with one such path.

    `files` are recognised under any mount point, and any other file only by its path. The open
    files of another user's process cannot be listed, but its locks can.
    """
    paths = {file_id: path for path in filter(is_match, files) if (file_id := _read_id(path))}
    found = dict(_find_locks(paths))
    names = {path.name for path in paths.values()}
    for pid in processes.list_pids():
        for link, target in _list_open_files(pid):
            if is_match(target) and _read_id(link) == _read_id(target):
                found.setdefault(pid, target)
            # The name is compared first, as `stat` hangs on a file of an unreachable NFS server.
            elif target.name in names and (file_id := _read_id(link)) and file_id in paths:
                found.setdefault(pid, paths[file_id])
    found.pop(os.getpid(), None)
    return {process: path for pid, path in found.items() if (process := processes.find(pid))}


def find_lock_holder(path: Path) -> Process | None:
    file_id = _read_id(path)
    locks = _find_locks({file_id: path}) if file_id else ()
    return next(filter(None, (processes.find(pid) for pid, _ in locks)), None)


def _read_id(path: Path | str) -> FileId | None:
    with suppress(OSError):
        status = os.stat(path)
        return status.st_dev, status.st_ino
    return None


def _list_open_files(pid: int) -> Iterator[tuple[str, Path]]:
    """Each descriptor's link in /proc, and its path in the process's mount namespace."""
    with suppress(*processes.UNAVAILABLE):
        for descriptor in os.listdir(f"/proc/{pid}/fd"):
            with suppress(*processes.UNAVAILABLE):
                target = os.readlink(link := f"/proc/{pid}/fd/{descriptor}")
                if target.startswith("/"):
                    yield link, Path(target)


def _find_locks(paths: dict[FileId, Path]) -> Iterator[tuple[int, Path]]:
    by_inode = {inode: path for (_, inode), path in paths.items()}
    with suppress(FileNotFoundError):
        for pid, major, minor, inode in _LOCK.findall(Path("/proc/locks").read_text()):
            path = by_inode.get(int(inode))
            if path and _read_mount_device(path) == f"{int(major, 16)}:{int(minor, 16)}":
                yield int(pid), path


def _read_mount_device(path: Path) -> str | None:
    """The device that /proc/locks reports. On Btrfs, `st_dev` is that of the subvolume instead."""
    descriptor = os.open(path, os.O_PATH)
    try:
        fields = Path(f"/proc/self/fdinfo/{descriptor}").read_text().split()
    finally:
        os.close(descriptor)
    mount_id = fields[fields.index("mnt_id:") + 1]
    mounts = map(str.split, os.fsdecode(Path("/proc/self/mountinfo").read_bytes()).splitlines())
    return next((mount[2] for mount in mounts if mount[0] == mount_id), None)
