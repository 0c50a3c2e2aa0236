"""The private directory for control sockets, and the names and locks of those sockets."""

from __future__ import annotations

import _socket
import errno
import fcntl
import functools
import hmac
import os
import re
import secrets
import stat
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

import gevent

# Short enough for a socket address of 104 bytes, and free of what ssh would expand.
_USABLE_PARENT = re.compile(r"/[\w./-]{1,39}", re.ASCII)
_LOCK_POLL_SECONDS = 0.05


def _is_private(directory: str) -> bool:
    with suppress(OSError):
        status = os.lstat(directory)
        is_owned = stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid()
        return is_owned and stat.S_IMODE(status.st_mode) == 0o700
    return False


@functools.cache
def get_directory() -> str:
    parent = os.environ.get("XDG_RUNTIME_DIR", "")
    if not (_USABLE_PARENT.fullmatch(parent) and _is_private(parent)):
        parent = "/tmp"
    directory = f"{parent}/hermes-fleet-{os.geteuid()}"
    with suppress(FileExistsError):
        os.mkdir(directory, 0o700)
    # Another user may have taken the name. Connections are then reused only within this process.
    return directory if _is_private(directory) else tempfile.mkdtemp(None, "hermes-fleet-", parent)


@functools.cache
def _open_key_file() -> int:
    """It stays open, as closing any descriptor of a file releases this process's locks on it."""
    path = f"{get_directory()}/key"
    with tempfile.NamedTemporaryFile(dir=get_directory(), buffering=0) as staged:
        staged.write(secrets.token_bytes(32))
        with suppress(FileExistsError):
            os.link(staged.name, path)
    return os.open(path, os.O_RDWR)


def get_control_path(identity: object) -> str:
    """The digest is keyed, because `identity` has passwords and `ps` shows the path."""
    key = os.pread(_open_key_file(), 32, 0)
    return f"{get_directory()}/{hmac.digest(key, ascii(identity).encode(), 'sha256').hex()[:20]}"


@contextmanager
def lock_control_path(path: str) -> Iterator[None]:
    """Excludes other processes: an `ssh -N` that finds its socket taken would never exit."""
    descriptor, offset = _open_key_file(), int(path[-7:], 16)
    while True:
        try:
            fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, offset)
            break
        except (BlockingIOError, PermissionError):
            gevent.sleep(_LOCK_POLL_SECONDS)
    try:
        yield
    finally:
        fcntl.lockf(descriptor, fcntl.LOCK_UN, 1, offset)


def is_listening(path: str) -> bool:
    # Not gevent's socket, whose descriptor stays open until the event loop next runs.
    with closing(_socket.socket(_socket.AF_UNIX)) as probe:
        probe.setblocking(False)
        return probe.connect_ex(path) in (0, errno.EAGAIN)
