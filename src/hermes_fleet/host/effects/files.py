"""Effects that create, replace or remove files, links and directories."""

from __future__ import annotations

import copy
import os
import shutil
import stat
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from .. import disk
from ..errors import Failure
from ..formats import merging
from ..hermes import job_store
from ..view import Node, View
from .effect import Context, Effect, Undo

if TYPE_CHECKING:
    from .preconditions import Preconditions


@dataclass(frozen=True)
class Put(Effect):
    """Makes the path a file (bytes), a link to a target (str), or nothing."""

    path: Path
    content: bytes | str | None = field(repr=False)
    mode: int = 0o600
    # The content that an edit was made to, so that a write by Hermes meanwhile is not lost.
    based_on: bytes | None = field(default=None, repr=False)

    @property
    def lone_path(self) -> Path | None:
        creates_or_removes = (self.content is None) != (self.based_on is None)
        is_lone = creates_or_removes and not job_store.is_store(self.path)
        if not is_lone or os.path.isdir(self.path):
            return None
        return self.path if disk.get(self.path)[0] == self.based_on else None

    def preview(self, view: View) -> None:
        node = None
        if isinstance(self.content, bytes):
            content = self._rebased(self.based_on) or self.content
            node = Node(stat.S_IFREG | self.mode, content=content)
        elif self.content is not None:
            node = Node(stat.S_IFLNK, target=self.content)
        view.place(self.path, node)

    def check_preconditions(self, preconditions: Preconditions) -> None:
        preconditions.require_replaceable(self.path)
        preconditions.require_readable(self.path)
        node = preconditions.view.node(self.path, follow=False)
        if node and node.is_file:
            preconditions.require_journal_space(preconditions.get_size(self.path))
        if isinstance(self.content, bytes):
            preconditions.require_space(self.path, len(self.content))
            preconditions.require_journal_space(len(self.content))

    def prepare(self, context: Context) -> Undo:
        content, mode = disk.get(self.path)
        written = self._replacing(content)
        link = content if isinstance(content, str) else None
        if isinstance(content, bytes):
            disk.put(context.keep, content)
        if isinstance(written, bytes):
            disk.put(context.keep.with_suffix(".new"), written)
        new_link = self.content if isinstance(self.content, str) else None
        arguments = {"path": str(self.path), "link": link, "mode": mode, "new_link": new_link}
        return {"undo": "restore", **arguments}

    def perform(self, context: Context) -> None:
        with job_store.locked(self.path):
            is_store = job_store.is_store(self.path)
            content = self._replacing(disk.get(self.path)[0]) if is_store else self.content
            disk.put(self.path, content, self.mode)

    def _replacing(self, present: bytes | str | None) -> bytes | str | None:
        if rebased := self._rebased(present):
            return rebased
        if self.based_on is not None and present != self.based_on:
            raise Failure(f"{self.path} was changed by someone else just now; apply again")
        return self.content

    def _rebased(self, present: bytes | str | None) -> bytes | None:
        """A job store is edited while its scheduler runs, so what that wrote is kept."""
        if isinstance(self.content, bytes) and not isinstance(present, str):
            is_store = job_store.is_store(self.path)
            return job_store.rebased(self.based_on, self.content, present) if is_store else None
        return None


def restore(
    context: Context, path: str, link: str | None, mode: int, new_link: str | None = None
) -> None:
    """Takes back our edit, and keeps what Hermes has written to other keys since."""
    file = Path(path)
    # An edit that never got the lock has nothing to take back, and must not wait for it again.
    is_untouched = job_store.is_store(file) and disk.get(file)[0] == disk.get(context.keep)[0]
    if link or not is_untouched:
        with job_store.locked(file):
            _restore(context, file, link, mode)


def _restore(context: Context, file: Path, link: str | None, mode: int) -> None:
    logins = context.root / merging.LOGINS
    old, written = link or disk.get(context.keep)[0], disk.get(context.keep.with_suffix(".new"))[0]
    present, present_mode = disk.get(file)
    if isinstance(written, bytes) and isinstance(present, bytes) and not isinstance(old, str):
        if old and file.name == logins.name and file != logins.resolve() and logins.exists():
            old = merging.with_refreshed_logins(old, written, logins.read_bytes())
        old = merging.revert(file.name, old, written, present).content
        if old and job_store.is_store(file):
            old = job_store.rebased(present, old, present) or old
    if (present, present_mode) != (old, mode or present_mode):
        if isinstance(present, bytes) and present != written:
            disk.put(context.undone(), present)
        disk.put(file, old, mode or present_mode)


@dataclass(frozen=True)
class SetMode(Effect):
    path: Path
    mode: int

    def preview(self, view: View) -> None:
        if node := view.node(self.path):
            node.mode = stat.S_IFMT(node.mode) | self.mode

    def check_preconditions(self, preconditions: Preconditions) -> None:
        preconditions.require_ownership(self.path)

    def prepare(self, context: Context) -> Undo:
        mode = stat.S_IMODE(self.path.stat().st_mode)
        return {"undo": "set_mode", "path": str(self.path), "mode": mode}

    def perform(self, context: Context) -> None:
        self.path.chmod(self.mode)


def set_mode(context: Context, path: str, mode: int) -> None:
    if os.path.exists(path) and stat.S_IMODE(os.stat(path).st_mode) != mode:
        os.chmod(path, mode)


@dataclass(frozen=True)
class MakeDirectory(Effect):
    path: Path
    mode: int = 0o700

    @property
    def lone_path(self) -> Path | None:
        return None if os.path.lexists(self.path) else self.path

    def preview(self, view: View) -> None:
        view.place(self.path, Node(stat.S_IFDIR | self.mode))

    def check_preconditions(self, preconditions: Preconditions) -> None:
        preconditions.require_writable_directory(self.path.parent)
        preconditions.require_space(self.path, 0)

    def prepare(self, context: Context) -> Undo:
        if os.path.lexists(self.path):
            raise Failure(f"{self.path} was created by someone else just now; apply again")
        return {"undo": "withdraw_directory", "path": str(self.path)}

    def perform(self, context: Context) -> None:
        disk.make_directory(self.path, self.mode)


@dataclass(frozen=True)
class RemoveDirectory(Effect):
    """Removes it if it is empty."""

    path: Path

    @property
    def lone_path(self) -> Path:
        return self.path

    def preview(self, view: View) -> None:
        view.place(self.path, None)

    def check_preconditions(self, preconditions: Preconditions) -> None:
        preconditions.require_replaceable(self.path)

    def prepare(self, context: Context) -> Undo:
        mode = stat.S_IMODE(self.path.stat().st_mode)
        return {"undo": "remake_directory", "path": str(self.path), "mode": mode}

    def perform(self, context: Context) -> None:
        if not os.listdir(self.path):
            self.path.rmdir()


def remake_directory(context: Context, path: str, mode: int) -> None:
    disk.make_directory(Path(path), mode)


@dataclass(frozen=True)
class CopyDirectory(Effect):
    """Fills an empty directory."""

    source: Path
    path: Path

    def preview(self, view: View) -> None:
        view.place(view.resolve(self.path), copy.deepcopy(view.node(self.source)))

    def check_preconditions(self, preconditions: Preconditions) -> None:
        preconditions.require_writable_directory(self.path)
        preconditions.require_space(self.path, preconditions.get_size(self.source))

    def prepare(self, context: Context) -> Undo:
        return {"undo": "withdraw_entries", "path": str(self.path)}

    def perform(self, context: Context) -> None:
        source = self.source.resolve()
        shutil.copytree(source, self.path, symlinks=True, dirs_exist_ok=True)
        for link in filter(Path.is_symlink, list(self.path.rglob("*"))):
            # The copy may lie at another depth, where links that leave it would dangle.
            original = source / link.relative_to(self.path)
            target = os.path.normpath(original.parent / os.readlink(link))
            if not os.path.isabs(os.readlink(link)) and not Path(target).is_relative_to(source):
                disk.put(link, os.path.relpath(target, link.parent))
        disk.sync(self.path)


def withdraw_entries(context: Context, path: str) -> None:
    for entry in list(Path(path).iterdir()):
        shutil.move(entry, context.undone())


def withdraw_directory(context: Context, path: str) -> None:
    if not os.path.isdir(path):
        return
    if not os.listdir(path):
        os.rmdir(path)
    elif Path(path).is_relative_to(context.root):
        shutil.move(path, context.undone())
    # Outside the Hermes home, what others have put there since is theirs, and stays.
    disk.sync(Path(path).parent)
