"""The little that a transaction does as root: system gateway units, and linger.

The controller sends this file's text only when a plan needs it. The plan comes from the Hermes
user, so the helper trusts none of it: it acts only on units that run as that user.
"""

from __future__ import annotations

import json
import os
import pwd
import re
import signal
import socket
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

# systemctl would also take a pattern or a path.
SERVICE_NAME = r"[A-Za-z0-9:_.@\\-]+\.service"
_UNIT_VERBS = ("stop", "start", "enable", "disable", "reset-failed")


def _run(command: list[str]) -> tuple[int, str]:
    done = subprocess.run(
        command,
        env={"PATH": os.defpath},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    return done.returncode, done.stderr if done.returncode else done.stdout


def allowed_commands(user: pwd.struct_passwd, needs: list[str]) -> list[list[str]]:
    commands = [["loginctl", verb, user.pw_name] for verb in ("enable-linger", "disable-linger")]
    for unit in needs:
        if re.fullmatch(SERVICE_NAME, unit):
            status, runs_as = _run(["systemctl", "show", "--value", "-p", "User", "--", unit])
            if status == 0 and (runs_as.strip() or "root") in (user.pw_name, str(user.pw_uid)):
                commands += [["systemctl", verb, "--", unit] for verb in _UNIT_VERBS]
    return commands


def _leave_login_session() -> None:
    """With KillUserProcesses=yes, logind would end the helper and the transaction at logout."""
    pid, cgroup = str(os.getpid()), Path("/proc/self/cgroup")
    if re.search(r"/session-\w+\.scope$", before := cgroup.read_text(), re.MULTILINE):
        call = "org.freedesktop.systemd1 /org/freedesktop/systemd1 org.freedesktop.systemd1.Manager"
        call += f" StartTransientUnit ssa(sv)a(sa(sv)) hermes-fleet-{pid}.scope fail 1 PIDs au 1"
        # The transaction checks the result.
        if _run(["busctl", "call", *call.split(), pid, "0"])[0] == 0:
            deadline = time.monotonic() + 10
            while cgroup.read_text() == before and time.monotonic() < deadline:
                time.sleep(0.02)


def start(user: pwd.struct_passwd, needs: list[str]) -> Callable[[list[str]], tuple[int, str]]:
    """Forks the helper, which ends with the transaction. Returns the way to call it."""
    allowed = allowed_commands(user, needs)
    _leave_login_session()
    ours, theirs = socket.socketpair()
    if os.fork() == 0:
        try:
            ours.close()
            os.setsid()
            signal.signal(signal.SIGHUP, signal.SIG_IGN)
            for line in theirs.makefile("rb"):
                command = json.loads(line)
                answer = _run(command) if command in allowed else (1, "not allowed as root")
                theirs.sendall(json.dumps(answer).encode() + b"\n")
        finally:
            os._exit(0)
    theirs.close()
    answers = ours.makefile("rb")

    def as_root(command: list[str]) -> tuple[int, str]:
        ours.sendall(json.dumps(command).encode() + b"\n")
        status, output = json.loads(answers.readline())
        return status, output

    return as_root
