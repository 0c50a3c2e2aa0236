"""One host's connection: a master process, and an ssh process for each command."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import gevent.lock

from . import diagnostics, process, settings, sockets, terminal
from .askpass import Credentials, Responder
from .errors import ConnectionFailed, describe_timeout
from .process import OutputHandler

# The exit status with which ssh reports an error of its own.
SSH_ERROR = 255
# Beyond this count, the least recently used masters are stopped. Their hosts reconnect on demand.
MAX_MASTERS = 128
_MAX_LOG_BYTES = 1 << 16
# sshd's LoginGraceTime runs during a prompt, also during one about another host.
_LONG_PROMPT_SECONDS = 10

# In order of last use.
_masters: dict[Connection, None] = {}


class Connection:
    def __init__(self, name: str, data: Mapping[str, Any], directory: str, timeout: float) -> None:
        """Resolves the settings. Relative paths in `data` start at `directory`."""
        self._timeout = timeout
        with terminal.time_limit(timeout, ConnectionFailed(describe_timeout(timeout))):
            self._settings = resolved = settings.resolve_settings(name, data, directory)
            self._persist = settings.get_control_persist(resolved)
        self._arguments = settings.build_session_arguments(resolved, timeout)
        self.destination, self.user = resolved.destination, resolved.get_option("user")
        hostname = resolved.get_option("hostkeyalias") or resolved.get_option("hostname")
        passwords = data.get("ssh_password"), data.get("ssh_key_password")
        self._credentials = Credentials(f"{self.user}@{hostname}", *passwords)
        # Whether the master is left for the next command of the operator.
        self.is_reusable = self._persist != "no"
        self._command_count = 0
        self._open_lock = gevent.lock.Semaphore()
        # None where the SSH config has its own ControlPath, or turns multiplexing off.
        self._control_path = None
        if self._persist:
            files = list(settings.get_file_versions(resolved))
            context = os.getcwd(), os.environ.get("SSH_AUTH_SOCK")
            identity = name, self._arguments, resolved.options, files, passwords, context
            self._control_path = sockets.get_control_path((identity, self._persist))

    @property
    def client_command(self) -> list[str]:
        """The command line of an ssh that uses this connection, up to the destination."""
        master = ["-S", self._control_path, "-o", "ControlMaster=no"] if self._control_path else []
        # Banners and notices would mix with the command's own standard error.
        return ["ssh", *master, "-o", "LogLevel=ERROR", *self._arguments]

    def is_lost(self) -> bool:
        """Whether the master has exited, other than by `stop`."""
        return self in _masters and not sockets.is_listening(self._control_path or "")

    def open(self) -> None:
        """Authenticates, unless a master is running. Raises `ConnectionFailed`."""
        expiry = ConnectionFailed(describe_timeout(self._timeout))
        with self._open_lock, terminal.time_limit(self._timeout, expiry):
            if (path := self._control_path) is None:
                self._authenticate(self._arguments, ["exit"])
                return
            with sockets.lock_control_path(path):
                if not sockets.is_listening(path):
                    with suppress(FileNotFoundError):
                        os.unlink(path)
                    # `disconnect` stops a master that must not persist; the timer covers a crash.
                    persist = settings.PERSIST_SECONDS if self._persist == "no" else self._persist
                    options = {"ControlMaster": "yes", "ControlPersist": persist}
                    master = ["-N", "-f", "-S", path, *settings.format_options(options)]
                    self._authenticate([*master, *self._arguments], [])
        _masters.pop(self, None)
        _masters[self] = None
        self._stop_excess_masters()

    def _stop_excess_masters(self) -> None:
        while len(_masters) > MAX_MASTERS:
            idle = (other for other in _masters if other is not self and not other._command_count)
            if (oldest := next(idle, None)) is None:
                return
            oldest.stop()

    def _authenticate(self, arguments: Sequence[str], command: Sequence[str]) -> None:
        # Without -v, an ssh with ControlPersist discards the error messages of its proxy.
        verbosity = ["-v"] if self._settings.has_proxy else ["-o", "LogLevel=INFO"]
        command = ["ssh", "-T", *verbosity, *arguments, "--", self.destination, *command]
        responder, log = Responder(self._credentials), bytearray()
        prompt_seconds = terminal.get_prompt_seconds()

        def append_log(block: bytes) -> None:
            log[:] = (log + block)[-_MAX_LOG_BYTES:]

        for may_retry in (True, False):
            log.clear()
            if _run_ssh(command, responder, lambda _: None, append_log) != SSH_ERROR:
                return
            was_delayed = terminal.get_prompt_seconds() - prompt_seconds > _LONG_PROMPT_SECONDS
            was_rejected = b"Permission denied" in log or b"verification failed" in log
            if was_rejected or not (may_retry and was_delayed):
                break
            responder = Responder(self._credentials)
        text = log.decode(errors="replace")
        raise ConnectionFailed(diagnostics.explain_failure(self._settings, text, responder))

    def run(
        self,
        command: str,
        stdin: Iterable[bytes],
        on_stdout: OutputHandler,
        on_stderr: OutputHandler,
        has_terminal: bool = False,
    ) -> int:
        """Returns the exit status. `ps` shows `command`, so secrets belong in `stdin`."""
        mode = "-tt" if has_terminal else "-T"
        arguments = [*self.client_command, mode, "--", self.destination, command]
        self._command_count += 1
        try:
            if self._control_path:
                self.open()
            status = _run_ssh(arguments, Responder(self._credentials), on_stdout, on_stderr, stdin)
        finally:
            self._command_count -= 1
        self._stop_excess_masters()
        return status

    def stop(self) -> None:
        """The master exits once its sessions have ended, which may be another process's."""
        _masters.pop(self, None)
        if path := self._control_path:
            with self._open_lock:
                if sockets.is_listening(path):
                    process.capture_output(["ssh", "-F", os.devnull, "-S", path, "-O", "stop", "_"])


def _run_ssh(
    arguments: Sequence[str],
    responder: Responder,
    on_stdout: OutputHandler,
    on_stderr: OutputHandler,
    stdin: Iterable[bytes] = (),
) -> int:
    """Any ssh may prompt: if the master refuses a session, it opens a connection of its own."""
    with process.slots, responder.listen() as environment:
        status = process.run_process(
            arguments, on_stdout, on_stderr, stdin, environment, [responder.serve]
        )
    return SSH_ERROR if status < 0 else status
