"""Running a script on a host as some user, whatever the login shell is and prints.

pyinfra's own way does not hold up there. It loses all output at a byte that is not UTF-8, and
reads without limit. For sudo's password, it runs a helper from a directory that may be `noexec`,
takes a banner for that helper's path, and puts the password in a command line.
"""

from __future__ import annotations

import getpass
import re
import secrets
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from pyinfra.api import Host

from ..host import progress
from ..inventory import DIRECTORY_KEY
from ..transport import scripts, sudo, terminal
from ..transport.connection import SSH_ERROR, Connection
from ..transport.errors import ConnectionLost, NotStarted, join_last_lines
from . import access

MAX_OUTPUT_BYTES = 64 << 20
# In a host's connector data: what to call when the host program begins some long work.
LISTENER_KEY = "hermes_fleet_listener"

_ACTIVITY = re.compile(f"\n{progress.MARK}([A-Za-z ,]{{1,80}})\n".encode())
_FROM_SUDO = re.compile(
    r"^sudo[:-]|^mk(temp|fifo): |^Sorry, user |sudoers file|sudo: (command )?not found"
)
_LOGIN_KEY = "hermes_fleet_login"


class TooMuchOutput(OSError):
    def __init__(self) -> None:
        super().__init__(
            f"the host printed more than {MAX_OUTPUT_BYTES >> 20} MiB; look at its login scripts, "
            "and clear ~/.cache/hermes-fleet there"
        )


@dataclass(frozen=True, repr=False)
class Finished:
    status: int
    stdout: str
    # With whatever the login has printed there.
    stderr: str


class _Input(list[str]):
    """Lines of standard input that no log can print."""

    def __repr__(self) -> str:
        return "<hermes-fleet input>"


def get_login(host: Host) -> str | None:
    """The user that commands run as; None for a directory host."""
    if connection := access.get_connection(host):
        return connection.user
    if host.data.get(DIRECTORY_KEY):
        return None
    if host.name == "@local":
        return getpass.getuser()
    if _LOGIN_KEY not in host.connector_data:
        host.connector_data[_LOGIN_KEY] = run(host, "id -un", None, {}).stdout.strip() or None
    login: str | None = host.connector_data[_LOGIN_KEY]
    return login


def run(
    host: Host, script: str, user: str | None, given: Mapping[str, Any], lines: Sequence[str] = ()
) -> Finished:
    """`given` are pyinfra's global arguments. A terminal is never kept: it echoes secrets."""
    mark = f"hermes-fleet-{secrets.token_hex(8)}"
    framed = f"printf '\\n{mark}\\n'; ({script}\n); printf '\\n{mark} %s\\n' $?"
    sent = _Input([scripts.encode_script(framed), *lines])
    command, password = scripts.READER_COMMAND, None
    if user is not None and user != (login := get_login(host)):
        if login == "root":
            # A minimal host has no sudo, and root needs none. su would pass root's variable on.
            su = ["env", "-u", "XDG_CONFIG_HOME", "su", "-s", "/bin/sh", user]
            command = shlex.join([*su, "-c", scripts.READER])
        else:
            password, directory = sudo.get_password(host, given), given.get("_temp_dir")
            wrapper = sudo.wrap_script(scripts.READER, ["-u", user], password, directory)
            sent.insert(0, scripts.encode_script(wrapper))
    if host.state.print_input:
        host.log(f">>> {script}" + (f" (as {user})" if user else ""))
    with terminal.time_limit(given.get("_timeout"), TimeoutError()):
        result = _execute(host, command, sent)

    _, started, rest = result.stdout.partition(f"\n{mark}\n")
    output, _, end = rest.partition(f"\n{mark} ")
    if (status := end[:4].partition("\n")[0]).isdecimal():
        return Finished(int(status), output, result.stderr)
    error_lines = result.stderr.splitlines()
    if password and not started:
        sudo.check_rejection(host, password, error_lines)
    elif not started and sudo.is_password_required(error_lines):
        sudo.prompt_for_password(host)
        return run(host, script, user, given, lines)
    if started or result.status == SSH_ERROR:
        raise ConnectionLost("the connection was lost")
    # A login script that starts another shell has that one quote its input, password and all.
    if password or any(scripts.SCRIPT_MARK in line for line in error_lines):
        error_lines = [line for line in error_lines if _FROM_SUDO.search(line)]
    raise NotStarted(
        join_last_lines(error_lines)
        or "the login ran no command; look at its shell and login scripts"
    )


def _execute(host: Host, command: str, lines: _Input) -> Finished:
    if connection := access.get_connection(host):
        return _execute_over_ssh(connection, command, lines, host.connector_data.get(LISTENER_KEY))
    try:
        # After a failure, pyinfra would ask for sudo's password itself, even without a terminal.
        _, output = host.run_shell_command(access.OwnCommand(f"{command} || :"), _stdin=lines)
    except OSError:
        raise
    except Exception as error:
        # Each connector has exception types of its own.
        raise ConnectionLost(f"the connection was lost ({type(error).__name__})") from error
    return Finished(0, output.stdout, output.stderr)


def _execute_over_ssh(
    connection: Connection, command: str, lines: _Input, listener: Callable[[str], None] | None
) -> Finished:
    def receive(output: bytearray, block: bytes) -> None:
        output += block
        if len(output) > MAX_OUTPUT_BYTES:
            raise TooMuchOutput
        if listener and (activities := _ACTIVITY.findall(block)):
            listener(activities[-1].decode())

    stdout, stderr = bytearray(), bytearray()
    stdin = (f"{line}\n".encode() for line in lines)
    status = connection.run(command, stdin, partial(receive, stdout), partial(receive, stderr))
    return Finished(status, stdout.decode(errors="replace"), stderr.decode(errors="replace"))
