"""testinfra over the connection that pyinfra already has, as the Hermes user."""

from __future__ import annotations

import functools
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import gevent
import gevent.lock
from pyinfra.api import Host
from testinfra.backend.base import BaseBackend, CommandResult

from ..declaration.desired import Desired
from ..host.request import Task
from ..inventory import DIRECTORY_KEY
from ..operations import access, asking, shell
from ..operations.report import Report

# A run that the agent starts has a profile's private home in $HOME.
_REAL_HOME = 'export HOME="$(getent passwd "$(id -u)" | cut -d: -f6)"'


@dataclass(eq=False)
class _Call:
    command: str
    outcome: CommandResult | Exception | None = None


class PyinfraBackend(BaseBackend):
    NAME = "pyinfra"

    def __init__(self, host: Host, user: str | None) -> None:
        super().__init__(host.name)
        self._pyinfra_host = host
        self._run = functools.partial(shell.run, host, user=user, given=host.data.dict())
        self._start = "cd /" if host.data.get(DIRECTORY_KEY) else f"cd /; {_REAL_HOME}"
        self._waiting: list[_Call] = []
        # One session at a time, as a hardened sshd allows no more.
        self._turn = gevent.lock.Semaphore()

    def get_encoding(self) -> str:
        """testinfra would ask the host, from inside a command whose turn it is."""
        return "utf-8"

    def run(self, command: str, *arguments: str, **options: Any) -> CommandResult:
        """Commands that checks ask for at the same time travel together."""
        call = _Call(self.get_command(command, *arguments))
        if stdin := options.get("stdin"):
            with self._turn:
                self._send([call], stdin)
        else:
            self._waiting.append(call)
            gevent.idle()
            with self._turn:
                if call in self._waiting:
                    calls, self._waiting = self._waiting, []
                    self._send(calls, ())
        if isinstance(call.outcome, CommandResult):
            return call.outcome
        raise call.outcome or EOFError("the host's answer was cut short")

    def send_request(self, desired: Desired, task: Task) -> Report:
        with self._turn:
            return asking.ask(self._pyinfra_host, desired, task, self._pyinfra_host.data.dict())

    def _send(self, calls: list[_Call], stdin: Sequence[str]) -> None:
        mark = f"hermes-fleet-{secrets.token_hex(8)}"
        script = "".join(f"; ({call.command}); printf '\\n%s {mark}' $?" for call in calls)
        try:
            done = self._run(self._start + script, lines=stdin)
        except access.CONNECTION_ERRORS as error:
            for call in calls:
                call.outcome = error
            return
        for call, answer in zip(calls, done.stdout.split(f" {mark}")[:-1], strict=False):
            printed, _, status = answer.rpartition("\n")
            call.outcome = self.result(int(status), self.encode(call.command), printed, done.stderr)
