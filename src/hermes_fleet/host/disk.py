"""Durable changes to files. No move overwrites anything, or parts a database from its log."""

from __future__ import annotations

import hashlib
import os
import sqlite3
import stat
import subprocess
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from .errors import Failure

DATABASE_SIDECARS = ("-wal", "-shm", "-journal")
SQLITE_HEADER = b"SQLite format 3\0"
# The seconds to wait for another process's lock on a database.
DATABASE_LOCK_TIMEOUT: float = 30
_BLOCK_BYTES = 1 << 16

_syncs_each = True


def _fsync(descriptor: int) -> None:
    if _syncs_each:
        os.fsync(descriptor)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        _fsync(descriptor)
    finally:
        os.close(descriptor)


def sync_file_system(path: Path) -> None:
    """For many files, this is far quicker than syncing each."""
    # BusyBox has only the short form of --file-system.
    subprocess.run(["sync", "-f", path], env={"PATH": os.defpath}, check=True)


@contextmanager
def synced_at_the_end(directories: Iterable[Path]) -> Iterator[None]:
    """What is written meanwhile, in these directories, is durable only afterwards."""
    global _syncs_each
    _syncs_each = False
    try:
        yield
    finally:
        _syncs_each = True
    for directory in {path.stat().st_dev: path for path in directories if path.is_dir()}.values():
        sync_file_system(directory)


def blocks(path: Path | str) -> Generator[bytes, None, None]:
    """Most files are small, so it begins with a small buffer."""
    descriptor, size = os.open(path, os.O_RDONLY), _BLOCK_BYTES
    try:
        while block := os.read(descriptor, size):
            yield block
            size = 1 << 20 if len(block) == size else size
    finally:
        os.close(descriptor)


def digest(path: Path | str) -> str:
    found = hashlib.sha256()
    for block in blocks(path):
        found.update(block)
    return found.hexdigest()


def is_sqlite(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(16) == SQLITE_HEADER


def make_directory(path: Path, mode: int = 0o700) -> None:
    if not path.is_dir():
        path.mkdir(mode, parents=True, exist_ok=True)
        path.chmod(mode)
        sync(path.parent)


def read_only(directories: Iterable[Path]) -> dict[str, int]:
    """Those of our own that we may not write to, with their modes."""
    found = {str(path): path.stat() for path in set(directories)}
    return {
        path: stat.S_IMODE(status.st_mode)
        for path, status in found.items()
        if status.st_uid == os.geteuid() and not status.st_mode & stat.S_IWUSR
    }


@contextmanager
def opened(modes: Mapping[str, int]) -> Iterator[None]:
    """Makes read-only directories writable meanwhile."""

    def set_modes(added: int) -> None:
        for path, mode in modes.items():
            with suppress(FileNotFoundError):
                os.chmod(path, mode | added)

    set_modes(stat.S_IWUSR)
    try:
        yield
    finally:
        set_modes(0)


def put(path: Path, content: bytes | str | None, mode: int = 0o600) -> None:
    """Atomically makes the path a file (bytes), a link to a target (str), or nothing."""
    staged = path.with_name(f".{path.name}.hermes-fleet")
    if os.path.lexists(staged):
        staged.unlink()
    try:
        if content is None:
            if not os.path.lexists(path):
                return
            path.unlink()
        elif isinstance(content, str):
            staged.symlink_to(content)
            staged.replace(path)
        else:
            with open(os.open(staged, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                file.write(content)
                file.flush()
                # A file that a group shares stays in that group.
                with suppress(FileNotFoundError, PermissionError):
                    os.fchown(file.fileno(), -1, path.lstat().st_gid if mode & 0o070 else -1)
                os.fchmod(file.fileno(), mode)
                _fsync(file.fileno())
            staged.replace(path)
    except OSError as error:
        with suppress(OSError):
            staged.unlink()
        raise OSError(error.errno, error.strerror, str(path)) from None
    sync(path.parent)


def get(path: Path) -> tuple[bytes | str | None, int]:
    """The content and mode with which `put` would make the path again."""
    try:
        mode = path.lstat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        return None, 0
    return (os.readlink(path), 0) if stat.S_ISLNK(mode) else (path.read_bytes(), stat.S_IMODE(mode))


def free_name(path: Path) -> Path:
    candidate, number = path, 1
    while os.path.lexists(candidate):
        number += 1
        candidate = path.with_name(f"{path.name}.{number}")
    return candidate


def is_sidecar(path: Path) -> bool:
    """Whether this is the log or index of a database beside it."""
    return any(
        path.name.endswith(f".db{suffix}") and os.path.isfile(str(path).removesuffix(suffix))
        for suffix in DATABASE_SIDECARS
    )


def move(source: Path, destination: Path) -> None:
    """Renames without overwriting. The caller syncs both directories."""
    if os.path.lexists(destination):
        raise Failure(f"{destination} is in the way of {source}")
    sidecars = [suffix for suffix in DATABASE_SIDECARS if is_sidecar(Path(f"{source}{suffix}"))]
    if sidecars and not source.is_symlink():
        fold_in_log(source)
    # A directory that changes its parent is written to, for its `..`.
    closed = read_only([source]) if source.is_dir() and not source.is_symlink() else {}
    with opened(closed):
        source.rename(destination)
    for mode in closed.values():
        destination.chmod(mode)
    for suffix in sidecars:
        with suppress(FileNotFoundError):
            os.rename(f"{source}{suffix}", f"{destination}{suffix}")


def move_into(source: Path, directory: Path) -> None:
    make_directory(directory)
    move(source, directory / source.name)
    sync(directory)


def fold_in_log(database: Path) -> None:
    """Makes the database one file, so that a single rename moves all of its rows."""
    try:
        with closing(sqlite3.connect(database, DATABASE_LOCK_TIMEOUT)) as connection:
            is_busy = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
    except sqlite3.OperationalError as error:
        raise Failure(f"{database} cannot be moved: {error}") from None
    except sqlite3.DatabaseError:
        return  # Not SQLite after all; its companions move with it as they are.
    if is_busy:
        raise Failure(f"{database} is in use by another process")
