"""Outliving the SSH session where logind kills a session's processes at logout."""

from __future__ import annotations

import os
import pwd
import re
import subprocess
from contextlib import suppress
from pathlib import Path

from ..errors import Refusal
from . import processes
from .account import Account
from .systemd import Systemd

_SESSION_SCOPE = re.compile(r"/user-(\d+)\.slice/session-\w+\.scope$", re.MULTILINE)
_LOGIND = ("org.freedesktop.login1", "/org/freedesktop/login1", "org.freedesktop.login1.Manager")
_KILL_SETTINGS = ("KillUserProcesses", "KillOnlyUsers", "KillExcludeUsers")


def detach(systemd: Systemd) -> bool:
    """Leaves the session's scope, which `setsid` does not. Returns whether logout is harmless."""
    if not (systemd.available and _is_killed_at_logout()):
        return True
    # Without linger, the user's manager and its scopes end at logout too.
    if systemd.lingers:
        with suppress(Refusal):
            systemd.leave_unit()
            return True
    return False


def describe_risk(account: Account) -> str:
    return (
        "logind's KillUserProcesses would end this run if SSH dropped, with the gateways stopped; "
        f"install dbus-user-session and run `loginctl enable-linger {account.name}`, "
        "or add the SSH user to KillExcludeUsers in logind.conf"
    )


def _is_killed_at_logout() -> bool:
    session = _SESSION_SCOPE.search(Path("/proc/self/cgroup").read_text())
    if not session:
        return False
    command = ["busctl", "get-property", *_LOGIND, *_KILL_SETTINGS]
    try:
        result = processes.run(command, {"PATH": os.defpath}, timeout=60)
    except (FileNotFoundError, subprocess.TimeoutExpired):
        return False
    if result.returncode:
        return False
    kills_all, included, excluded = (line.split() for line in result.stdout.splitlines())
    # Each list is printed as: as COUNT "NAME"...
    name = f'"{pwd.getpwuid(int(session[1])).pw_name}"'
    if name in (excluded[2:] or ['"root"']):
        return False
    return name in included[2:] if included[2:] else kills_all[1] == "true"
