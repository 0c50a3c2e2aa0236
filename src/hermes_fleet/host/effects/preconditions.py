"""What effects require of a host: permissions, unlocked databases and free space.

Effects name paths as the earlier effects leave them, so each is looked up in a view that the
caller updates after each effect.
"""

from __future__ import annotations

import os
import stat
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from .. import disk
from ..system import file_status
from ..system.account import Account
from ..view import Node, View


class Preconditions:
    def __init__(self, account: Account, journal_directory: Path) -> None:
        self.view = View()
        self._account = account
        self._journal_directory = journal_directory
        # By present path, the first reason why it cannot be changed.
        self._violations: dict[str, str] = {}
        # By existing directory, what is added at or below it.
        self._byte_counts: Counter[str] = Counter()
        self._inode_counts: Counter[str] = Counter()
        # By present path, the databases that must be unlocked, and whether a reader is a conflict.
        self.databases: dict[Path, bool] = {}
        # By database and namespace, the present namespaces whose sessions it gets by a rekeying.
        self._rekeyed: dict[tuple[Path, str], set[str]] = {}

    def require_writable_directory(self, directory: Path, may_chmod: bool = False) -> None:
        """Entries can be added to it. With `may_chmod`, the effect makes its own writable."""
        node = self._find_existing(directory)
        if node.origin:
            self._require_writable(node.origin, may_chmod, node.mode)

    def require_replaceable(self, path: Path) -> None:
        """The directory entry can be created, replaced or removed."""
        self.require_writable_directory(path.parent)
        node = self.view.node(path, follow=False)
        if not (node and node.origin):
            return
        with suppress(FileNotFoundError):
            parent = os.stat(os.path.dirname(node.origin))
            owners = (0, parent.st_uid, os.lstat(node.origin).st_uid)
            if node.origin in self._mount_points:
                self._reject(node.origin, "replace or move", "it is a mount point; unmount it")
            elif parent.st_mode & stat.S_ISVTX and os.geteuid() not in owners:
                self._reject(node.origin, "replace or move", "another user owns it; use chown")
            elif node.is_file or node.is_directory:
                self._require_unprotected(node.origin)

    def require_readable(self, path: Path) -> None:
        node = self.view.node(path, follow=False)
        if node and node.origin and node.is_file and not os.access(node.origin, os.R_OK):
            self._reject(node.origin, "read", "the undo needs a copy; correct its owner or mode")

    def require_movable(self, source: Path, destination: Path) -> None:
        self.require_replaceable(source)
        self.require_writable_directory(destination.parent)
        node = self.view.node(source, follow=False)
        if not (node and node.origin):
            return
        target = self._find_directory_on_disk(destination.parent)
        source_directory = self._find_directory_on_disk(source.parent)
        # A Btrfs subvolume has a device number of its own, and a bind mount has not.
        is_same_device = os.stat(source_directory).st_dev == os.stat(target).st_dev
        mount_points = {self._find_mount_point(path) for path in (source_directory, target)}
        if len(mount_points) > 1 or not is_same_device:
            reason = f"{self._account.show(Path(target))} is on another mount; put both on one"
            self._reject(node.origin, "move", reason)
        if node.is_directory and source.parent != destination.parent:
            # The rename rewrites its `..` entry.
            self.require_writable_directory(source, may_chmod=True)
        elif node.is_file and disk.is_sidecar(Path(f"{node.origin}-wal")):
            # Its write-ahead log is checkpointed first.
            self.require_writable_database(source, exclusive=True)

    def require_ownership(self, path: Path) -> None:
        """Its mode can be changed."""
        if present := self.view.on_disk(path):
            self._require_unprotected(str(present))
            if os.geteuid() not in (0, present.stat().st_uid):
                self._reject(str(present), "change the mode of", "another user owns it; use chown")

    def require_writable_database(self, path: Path, exclusive: bool = False) -> None:
        """With `exclusive`, no other process may be reading it either."""
        node = self.view.node(path)
        if not (node and node.origin):
            return
        # SQLite creates its journal beside the file that a link leads to.
        self.require_writable_directory(self.view.resolve(path).parent)
        self._require_writable(node.origin)
        for suffix in disk.DATABASE_SIDECARS:
            self._require_writable(f"{node.origin}{suffix}")
        present = Path(node.origin)
        self.databases[present] = exclusive or self.databases.get(present, False)

    def require_space(self, path: Path, byte_count: int) -> None:
        """For one new file at `path`, or for the growth of that file."""
        directory = self._find_directory_on_disk(self.view.resolve(path).parent)
        self._byte_counts[directory] += byte_count
        self._inode_counts[directory] += 1

    def require_journal_space(self, byte_count: int) -> None:
        self.require_space(self._journal_directory / "undo-file", byte_count)

    def note_rekeying(self, path: Path, old: str, new: str) -> None:
        self._rekeyed[path, new] = self.get_namespaces(path, old) | self.get_namespaces(path, new)

    def get_namespaces(self, path: Path, namespace: str) -> set[str]:
        """The namespaces on disk that may hold the sessions of `namespace`."""
        return self._rekeyed.get((path, namespace), {namespace})

    def get_size(self, path: Path) -> int:
        """The bytes of a file with its write-ahead log, or of a directory's files."""
        node = self.view.node(path)
        if node and node.content is not None:
            return len(node.content)
        if not (node and node.origin):
            return 0
        files = [node.origin, f"{node.origin}-wal"]
        for parent, _, names in os.walk(node.origin) if node.is_directory else ():
            files += [os.path.join(parent, name) for name in names]
        byte_count = 0
        for file in files:
            with suppress(FileNotFoundError):
                byte_count += os.lstat(file).st_size
        return byte_count

    def list_violations(self) -> list[str]:
        return [*self._violations.values(), *self._list_shortages()]

    def _list_shortages(self) -> Iterator[str]:
        by_device: dict[int, list[str]] = {}
        for directory in self._byte_counts:
            by_device.setdefault(os.stat(directory).st_dev, []).append(directory)
        for directories in by_device.values():
            status = os.statvfs(directories[0])
            name = f"the file system of {self._account.show(Path(min(directories, key=len)))}"
            inode_count = sum(self._inode_counts[directory] for directory in directories)
            required = sum(self._byte_counts[directory] for directory in directories)
            # Each file wastes up to one block.
            required += inode_count * min(status.f_frsize, 4096)
            free = status.f_frsize * (status.f_bavail if os.geteuid() else status.f_bfree)
            # A file system without such a limit reports a total of 0.
            if status.f_blocks and free < required:
                yield (
                    f"{name} has {free / 2**20:.1f} MiB free, and this change and its undo need "
                    f"about {required / 2**20:.1f} MiB; free some space"
                )
            elif status.f_files and status.f_favail < inode_count:
                yield (
                    f"{name} has {status.f_favail} free inodes, and this change needs about "
                    f"{inode_count}; remove some files"
                )

    def _require_writable(self, path: str, may_chmod: bool = False, planned_mode: int = 0) -> None:
        with suppress(FileNotFoundError):
            status = os.stat(path)
            is_own_read_only = status.st_uid == os.geteuid() and not status.st_mode & stat.S_IWUSR
            becomes_writable = is_own_read_only and (may_chmod or planned_mode & stat.S_IWUSR)
            is_accessible = os.access(path, os.W_OK)
            if self._require_unprotected(path) and not (is_accessible or becomes_writable):
                self._reject(path, "write to", "correct its owner or mode")

    def _require_unprotected(self, path: str) -> bool:
        if os.statvfs(path).f_flag & os.ST_RDONLY:
            self._reject(self._find_mount_point(path), "write to", "it is mounted read-only")
        elif file_status.has_write_protection(path):
            self._reject(path, "change", "it is immutable or append-only; run `chattr -ia` on it")
        else:
            return True
        return False

    def _reject(self, path: str, action: str, reason: str) -> None:
        message = f"{self._account.name} cannot {action} {self._account.show(Path(path))}; {reason}"
        self._violations.setdefault(path, message)

    def _find_existing(self, path: Path) -> Node:
        """The node of `path`, or of its nearest ancestor that exists by now."""
        return next(node for parent in (path, *path.parents) if (node := self.view.node(parent)))

    def _find_directory_on_disk(self, directory: Path) -> str:
        resolved = self.view.resolve(directory)
        nodes = map(self.view.node, (resolved, *resolved.parents))
        return next(node.origin for node in nodes if node and node.origin)

    @cached_property
    def _mount_points(self) -> frozenset[str]:
        return file_status.list_mount_points()

    def _find_mount_point(self, path: str) -> str:
        while path != "/" and path not in self._mount_points:
            path = os.path.dirname(path)
        return path
