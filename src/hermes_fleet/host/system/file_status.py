"""What Linux knows about a file besides its mode: attributes, mounts and locks."""

from __future__ import annotations

import fcntl
import os
import re
import struct
from contextlib import suppress

# FS_IOC_GETFLAGS as x86, Arm and RISC-V encode it; FS_IMMUTABLE_FL and FS_APPEND_FL.
_GET_FLAGS = 0x80006601 | struct.calcsize("l") << 16
_WRITE_PROTECTION_FLAGS = 0x10 | 0x20
# struct flock: type, whence, start, length, pid.
_FLOCK = struct.Struct("hhqqi4x")


def has_write_protection(path: str) -> bool:
    """Whether `chattr +i` or `chattr +a` is set on this regular file or directory."""
    # Many file systems have no attributes.
    with suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
        try:
            flags = struct.unpack_from("i", fcntl.ioctl(descriptor, _GET_FLAGS, bytes(8)))[0]
            return bool(flags & _WRITE_PROTECTION_FLAGS)
        finally:
            os.close(descriptor)
    return False


def list_mount_points() -> frozenset[str]:
    """Includes bind mounts, which `os.path.ismount` misses."""
    with open("/proc/self/mountinfo", "rb") as file:
        escaped = [line.split(b" ")[4] for line in file]
    return frozenset(
        os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda match: bytes([int(match[1], 8)]), path))
        for path in escaped
    )


def find_lock_holder(path: str, start: int, length: int, include_readers: bool) -> int | None:
    """The PID of another process that locks this byte range; 0 or -1 if it is not visible.

    It takes no lock. Closing the file drops this process's own POSIX locks on it.
    """
    lock_type = fcntl.F_WRLCK if include_readers else fcntl.F_RDLCK
    with suppress(FileNotFoundError), open(path, "rb") as file:
        query = _FLOCK.pack(lock_type, os.SEEK_SET, start, length, 0)
        held_type, _, _, _, pid = _FLOCK.unpack(fcntl.fcntl(file, fcntl.F_GETLK, query))
        return None if held_type == fcntl.F_UNLCK else int(pid)
    return None
