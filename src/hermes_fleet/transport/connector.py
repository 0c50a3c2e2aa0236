"""The pyinfra connector for a fleet's SSH hosts."""

from __future__ import annotations

import functools
import mmap
import random
import secrets
import shlex
import shutil
import tempfile
from collections.abc import Iterable
from importlib.metadata import EntryPoint
from io import BytesIO
from itertools import chain
from typing import IO, Any

import gevent
from pyinfra import logger
from pyinfra.api import StringCommand, connectors
from pyinfra.api.config import ConfigDefaults
from pyinfra.api.exceptions import ConnectError
from pyinfra.api.output import echo
from pyinfra.api.util import get_file_io
from pyinfra.connectors.ssh import SSHConnector
from pyinfra.connectors.util import (
    CommandOutput,
    OutputLine,
    make_unix_command_for_host,
    run_local_process,
    write_stdin,
)

from . import preconnect, scripts, sudo, terminal
from .connection import Connection
from .errors import ConnectionFailed, SudoRefused, join_last_lines
from .process import OutputHandler

# Host data, set by the command line: the seconds that a host gets to connect and to answer.
TIMEOUT_KEY = "hermes_fleet_timeout"
_DEFAULT_TIMEOUT = 120
_BLOCK_BYTES = 1 << 16


@functools.cache
def replace_default_connector() -> None:
    """pyinfra has no setting for its default connector; it takes the last one named `ssh`."""
    list_entry_points = vars(connectors)["entry_points"]
    replacement = EntryPoint("ssh", f"{__name__}:OpenSSHConnector", "pyinfra.connectors")
    vars(connectors)["entry_points"] = lambda group: [*list_entry_points(group=group), replacement]


class OpenSSHConnector(SSHConnector):
    """Inherits the connection keys, and the steps of a file transfer under sudo."""

    connection: Connection | None = None

    def _get_timeout(self) -> float:
        configured = self.state.config.CONNECT_TIMEOUT
        is_default = configured == ConfigDefaults.CONNECT_TIMEOUT
        default = _DEFAULT_TIMEOUT if is_default or not configured else configured
        return float(self.host.data.get(TIMEOUT_KEY) or default)

    def connect(self) -> None:
        # A second call, as after `server.reboot`, asks for a new connection.
        if self.connection:
            self.connection.stop()
        for retries_left in range(max(0, self.data["ssh_connect_retries"]), -1, -1):
            try:
                data, directory = self.host.data.dict(), self.state.cwd or "."
                parameters = self.host.name, data, directory, self._get_timeout()
                self.connection = preconnect.take_connection(*parameters)
                if self.connection is None:
                    self.connection = Connection(*parameters)
                    self.connection.open()
                return
            except OSError as error:
                if not retries_left:
                    raise ConnectError(f"Could not connect: {error}") from None
            shortest = self.data["ssh_connect_retry_min_delay"]
            gevent.sleep(random.uniform(shortest, self.data["ssh_connect_retry_max_delay"]))

    def disconnect(self) -> None:
        if self.connection and (
            self.host in self.state.failed_hosts or not self.connection.is_reusable
        ):
            self.connection.stop()

    def _get_connection(self) -> Connection:
        if self.connection is None:
            raise ConnectionFailed(f"{self.host.name} is not connected")
        return self.connection

    def _run_script(
        self,
        script: str,
        stdin: Iterable[bytes],
        on_stdout: OutputHandler,
        on_stderr: OutputHandler,
    ) -> int:
        stdin = chain([f"{scripts.encode_script(script)}\n".encode()], stdin)
        return self._get_connection().run(scripts.READER_COMMAND, stdin, on_stdout, on_stderr)

    def _build_script(
        self,
        command: StringCommand,
        arguments: dict[str, Any],
        password: str | None,
        has_terminal: bool,
    ) -> str:
        def build_command(**overrides: Any) -> str:
            built = make_unix_command_for_host(
                self.state, self.host, command, **arguments | overrides
            )
            return built.get_raw_value()

        if arguments.get("_shell_executable", "sh") is None:
            # The command is meant for the login shell, and sudo may allow no shell around it.
            return f'exec "${{SHELL:-sh}}" -c {shlex.quote(build_command())}'
        # The wrapper would take the terminal from the command's standard input.
        if not arguments.get("_sudo") or (has_terminal and not password):
            return build_command()
        flags = {"-i": "_use_sudo_login", "-E": "_preserve_sudo_env"}
        options = [flag for flag, key in flags.items() if arguments.get(key)]
        options += ["-u", arguments["_sudo_user"]] if arguments.get("_sudo_user") else []
        script = build_command(_sudo=False, _sudo_password=None)
        return sudo.wrap_script(script, options, password, arguments.get("_temp_dir"))

    def run_shell_command(
        self,
        command: StringCommand,
        print_output: bool = False,
        print_input: bool = False,
        **arguments: Any,
    ) -> tuple[bool, CommandOutput]:
        has_terminal, timeout = arguments.pop("_get_pty", False), arguments.pop("_timeout", None)
        success_codes = arguments.pop("_success_exit_codes", None) or [0]
        stdin = _InputBuffer()
        write_stdin(arguments.pop("_stdin", None) or [], stdin)
        description = f"{command}{' (with sudo)' if arguments.get('_sudo') else ''}"
        logger.debug("Running command on %s: %s", self.host.name, description)
        if print_input:
            echo(f"{self.host.print_prefix}>>> {description}", err=True)
        try:
            while True:
                password = sudo.get_password(self.host, arguments) if arguments.get("_sudo") else ""
                script = self._build_script(command, arguments, password, has_terminal)
                output = _OutputCollector(self.host.print_prefix if print_output else None)
                with terminal.time_limit(timeout, TimeoutError()):
                    run = self._run_on_terminal if has_terminal else self._run_script
                    status = run(script, [stdin.getvalue()], output.add_stdout, output.add_stderr)
                result = output.finish()
                if status and password:
                    sudo.check_rejection(self.host, password, result.output_lines)
                needs_password = status and sudo.is_password_required(result.output_lines)
                if password or not (needs_password and arguments.get("_sudo")):
                    return status in success_codes, result
                sudo.prompt_for_password(self.host)
        except SudoRefused as error:
            return False, CommandOutput([OutputLine("stderr", str(error))])

    def _run_on_terminal(
        self,
        script: str,
        stdin: Iterable[bytes],
        on_stdout: OutputHandler,
        on_stderr: OutputHandler,
    ) -> int:
        """A terminal would echo the script, so it goes into a private file that removes itself."""
        path = shlex.quote(
            f"{self.host.get_temp_dir_config()}/hermes-fleet-{secrets.token_hex(16)}"
        )
        content = f"rm -f {path}\n{script}\n".encode()
        self._transfer(f"umask 077; set -C; cat > {path}", [content], lambda _: None)
        return self._get_connection().run(f"sh {path}", stdin, on_stdout, on_stderr, True)

    def _transfer(self, script: str, stdin: Iterable[bytes], on_stdout: OutputHandler) -> None:
        stderr = bytearray()
        if self._run_script(script, stdin, on_stdout, stderr.extend):
            reason = join_last_lines(stderr.decode(errors="replace").splitlines())
            raise OSError(f"the file transfer failed: {reason or 'the connection was lost'}")

    def _put_file(self, filename_or_io: str | IO[Any], remote_location: str) -> None:
        with get_file_io(filename_or_io) as source:
            blocks = iter(lambda: source.read(_BLOCK_BYTES) or b"", b"")
            encoded = (block.encode() if isinstance(block, str) else block for block in blocks)
            self._transfer(f"cat > {shlex.quote(remote_location)}", encoded, lambda _: None)

    def _get_file(self, remote_filename: str, filename_or_io: str | IO[Any]) -> None:
        # The marks separate the content from what login scripts print.
        mark = secrets.token_hex(16)
        script = f"printf {mark} && cat < {shlex.quote(remote_filename)} && printf {mark}"
        with tempfile.TemporaryFile() as received:
            self._transfer(script, (), received.write)
            received.write(b"\n")
            received.flush()
            with mmap.mmap(received.fileno(), 0, access=mmap.ACCESS_READ) as content:
                start, end = content.find(mark.encode()) + len(mark), content.rfind(mark.encode())
            if end < start:
                raise OSError(f"the login did not send {remote_filename}; look at its scripts")
            received.truncate(end)
            received.seek(start)
            with get_file_io(filename_or_io, "wb") as target:
                shutil.copyfileobj(received, target)

    def check_can_rsync(self) -> None:
        if not shutil.which("rsync"):
            raise NotImplementedError("The `rsync` binary is not available on this system.")

    def rsync(
        self,
        src: str,
        dest: str,
        flags: Iterable[str],
        print_output: bool = False,
        print_input: bool = False,
        **arguments: Any,
    ) -> bool:
        connection = self._get_connection()
        connection.open()
        remote_program = ["rsync"]
        if arguments.get("_sudo"):
            user = arguments.get("_sudo_user")
            remote_program = ["sudo", "-n", *(["-u", user] if user else []), "rsync"]
        remote_shell = shlex.join([*connection.client_command, "-T", "-o", "BatchMode=yes"])
        options = shlex.join(["--rsh", remote_shell, "--rsync-path", shlex.join(remote_program)])
        host = connection.destination
        host = shlex.quote(f"[{host}]" if ":" in host else host)
        # As in pyinfra, the shell expands `flags`, `src` and `dest`.
        command = f"rsync {' '.join(flags)} {options} {src} {host}:{dest}"
        if print_input:
            echo(f"{self.host.print_prefix}>>> {command}", err=True)
        status, output = run_local_process(
            command, print_output=print_output, print_prefix=self.host.print_prefix
        )
        if status:
            raise OSError(output.stderr)
        return True


class _InputBuffer(BytesIO):
    def close(self) -> None:
        """pyinfra's `write_stdin` closes its buffer, which would discard the content."""


class _OutputCollector:
    """Splits output into lines, and prints each after `print_prefix` unless that is None."""

    def __init__(self, print_prefix: str | None) -> None:
        self._print_prefix = print_prefix
        self._lines: list[OutputLine] = []
        self._partial_lines = {"stdout": bytearray(), "stderr": bytearray()}
        self.add_stdout = functools.partial(self._add_block, "stdout")
        self.add_stderr = functools.partial(self._add_block, "stderr")

    def _add_block(self, stream: str, block: bytes) -> None:
        self._partial_lines[stream] += block
        if b"\n" not in block:
            return
        *lines, self._partial_lines[stream] = self._partial_lines[stream].split(b"\n")
        for line in lines:
            self._lines.append(OutputLine(stream, line.decode(errors="replace")))
            if self._print_prefix is not None:
                echo(f"{self._print_prefix}{self._lines[-1].line}", err=True)

    def finish(self) -> CommandOutput:
        for stream in [name for name, rest in self._partial_lines.items() if rest]:
            self._add_block(stream, b"\n")
        return CommandOutput(self._lines)
