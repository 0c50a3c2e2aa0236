"""Calls to systemd and logind."""

from __future__ import annotations

import os
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import Failure, Refusal
from . import processes, unit_files
from .account import Account

# Runs one of the commands that the root helper allows, and returns its status and output.
AsRoot = Callable[[list[str]], tuple[int, str]]

_TIMEOUT = 900
_STOP_DROP_IN = "zzz-hermes-fleet-stop.conf"
# systemd stops the units in these lists together with the unit, and does not start them with it.
_DEPENDENTS = ("RequiredBy", "RequisiteOf", "BoundBy", "ConsistsOf", "PropagatesStopTo")
_PROPERTIES = ",".join(
    ("LoadState,ActiveState,MainPID,NeedDaemonReload,ExecStart,DropInPaths,NRestarts", *_DEPENDENTS)
)


class Systemd:
    def __init__(self, account: Account, as_root: AsRoot | None = None) -> None:
        self._account = account
        self._as_root = as_root
        self._runtime = Path("/run/user", str(account.uid))
        self._timeout: float = _TIMEOUT

    @property
    def available(self) -> bool:
        return not self._account.confined and os.path.isdir("/run/systemd/system")

    @property
    def user_manager_runs(self) -> bool:
        return (self._runtime / "systemd/private").exists()

    @property
    def lingers(self) -> bool:
        return Path("/var/lib/systemd/linger", self._account.name).exists()

    def may_set_linger(self) -> bool:
        action = "org.freedesktop.login1.set-self-linger"
        check = ["pkcheck", "--action-id", action, "--process", str(os.getpid())]
        return self._account.uid == 0 or self._run(check)[0] == 0

    def set_linger(self, enabled: bool) -> None:
        verb = "enable-linger" if enabled else "disable-linger"
        self._call(["loginctl", verb, self._account.name], self._as_root or self._run)

    def show(self, units: Sequence[str], system: bool) -> dict[str, dict[str, str]]:
        """What the manager has loaded for each unit. A manager that is down has nothing."""
        if not units or not (system or self.user_manager_runs):
            return {unit: {} for unit in units}
        scope = "--system" if system else "--user"
        output = self._call(
            ["systemctl", scope, "show", "-p", _PROPERTIES, "--", *units], self._run
        )
        return {
            unit: dict(line.partition("=")[::2] for line in block.splitlines())
            for unit, block in zip(units, output.strip().split("\n\n"), strict=True)
        }

    def list_active_dependents(
        self, properties: Mapping[str, str], system: bool, ignored_prefix: str
    ) -> tuple[str, ...]:
        """The active units that would stop with the one that has these properties, transitively."""
        states: dict[str, dict[str, str]] = {}
        pending = [properties]
        while pending:
            listed = " ".join(unit.get(key, "") for unit in pending for key in _DEPENDENTS)
            names = {
                name for name in unit_files.words(listed) if not name.startswith(ignored_prefix)
            }
            shown = self.show(sorted(names - states.keys()), system)
            states |= shown
            pending = [unit for unit in shown.values() if unit.get("ActiveState") == "active"]
        return tuple(name for name in states if states[name].get("ActiveState") == "active")

    def control(self, verb: str, units: Sequence[str], system: bool) -> None:
        if system:
            for unit in units:
                self._call(["systemctl", verb, "--", unit], self._as_root or self._run)
        elif units:
            self._call(["systemctl", "--user", verb, "--", *units], self._run)

    @contextmanager
    def stop_timeouts(self, seconds: Mapping[str, float]) -> Iterator[None]:
        """Meanwhile, these user units get this long to stop, whatever their files say."""
        drop_ins = [self._runtime / f"systemd/user/{unit}.d/{_STOP_DROP_IN}" for unit in seconds]
        try:
            for path, timeout in zip(drop_ins, seconds.values(), strict=True):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(f"[Service]\nTimeoutStopSec={timeout:.0f}\n")
            if drop_ins:
                self.reload()
            self._timeout += max(seconds.values(), default=0)
            yield
        finally:
            self._timeout = _TIMEOUT
            for path in drop_ins:
                path.unlink(missing_ok=True)
            if drop_ins:
                self.reload()

    def require_unit_directory(self) -> None:
        """With XDG_CONFIG_HOME of its own, a user manager does not look where Hermes writes."""
        if not self.user_manager_runs:
            return
        shown = self._call(["systemctl", "--user", "show", "--value", "-p", "UnitPath"], self._run)
        searched = [Path(word) for word in unit_files.words(shown)]
        if self._account.units.resolve() not in map(Path.resolve, searched):
            theirs = searched[0].with_name("user")
            raise Refusal(
                f"systemd looks for {self._account.name}'s units in {theirs}, and Hermes keeps "
                f"them in {self._account.units}; make the first a link to the second"
            )

    def forget_failures(self, units: Sequence[str], system: bool) -> None:
        # A unit that did not fail may be unloaded already.
        with suppress(Failure):
            self.control("reset-failed", units, system)

    def leave_unit(self) -> None:
        """Moves this process into a scope of its own, so that it outlives its user unit."""
        pid, before = str(os.getpid()), Path("/proc/self/cgroup").read_text()
        manager = ["org.freedesktop.systemd1", "/org/freedesktop/systemd1"]
        call = ["org.freedesktop.systemd1.Manager", "StartTransientUnit", "ssa(sv)a(sa(sv))"]
        scope = [f"hermes-fleet-{pid}.scope", "fail", "1", "PIDs", "au", "1", pid, "0"]
        status, output = self._run(["busctl", "--user", "call", *manager, *call, *scope])
        deadline = time.monotonic() + 10
        while Path("/proc/self/cgroup").read_text() == before:
            if status or time.monotonic() > deadline:
                raise Refusal(
                    "this run was started by a unit that it stops, and cannot leave it "
                    f"({output.strip()}); install dbus-user-session, or start it from elsewhere"
                )
            time.sleep(0.02)

    def reload(self) -> None:
        if self.user_manager_runs:
            self._call(["systemctl", "--user", "daemon-reload"], self._run)

    def _call(self, command: list[str], run: AsRoot) -> str:
        status, output = run(command)
        if status:
            raise Failure(f"`{' '.join(command)}` failed: {output.strip()}")
        return output

    def _run(self, command: list[str]) -> tuple[int, str]:
        # sudo leaves XDG_RUNTIME_DIR unset, and systemctl then finds no user manager.
        environment = {
            "PATH": os.defpath,
            "XDG_RUNTIME_DIR": str(self._runtime),
            "LC_ALL": "C.UTF-8",
        }
        try:
            done = processes.run(command, environment, self._timeout)
        except FileNotFoundError:
            return 127, f"{command[0]} is not installed"
        except subprocess.TimeoutExpired:
            return 124, f"no answer in {self._timeout:.0f} s"
        return done.returncode, done.stderr if done.returncode else done.stdout
