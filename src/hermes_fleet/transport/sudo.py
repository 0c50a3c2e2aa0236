"""Runs a script through sudo or sudo-rs with at most one password attempt."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pyinfra.api import Host

from . import terminal
from .errors import SudoRefused

# In a host's connector data. The first is where pyinfra keeps a password that it has asked for.
_PROMPTED_KEY, _REJECTED_KEY = "prompted_sudo_password", "hermes_fleet_rejected_sudo_password"
_PROMPT, _STARTED = "hermes-fleet-sudo-prompt", "hermes-fleet-sudo-started"
_UNANSWERED = "hermes-fleet-sudo-unanswered"
_PASSWORD_REQUIRED = re.compile(
    rf"({_UNANSWERED}|sudo(-rs)?: (a password|interactive authentication) is required)\s*$"
)
# With `passwd_tries=1` there is no second prompt.
_PASSWORD_REJECTED = re.compile(
    rf"{_UNANSWERED}\s*$|sudo(-rs)?: .*incorrect (password|authentication) attempt"
)
_REJECTION = "sudo does not accept the password; correct `_sudo_password`"

# `sudo -S` takes each further line of its input for another attempt. pam_faillock also counts the
# end of that input as one, and sudo-rs's `-n`. So a monitor responds to one prompt at most, kills
# sudo at the next, and forwards the input only once the script has started.
_WRAPPER = """\
directory=$(mktemp -d {template}) && mkfifo "$directory/in" "$directory/err" || {fallback}
exec 3<&0
(
    exec >"$directory/in" 4<"$directory/err"
    rm -r "$directory"
    unset password  # An inherited variable would be exported.
    password={password}
    while IFS= read -r line <&4 || [ "$line" ]; do
        case $line in
        *{prompt})
            if [ -z "$password" ]; then echo {unanswered} >&2; kill -KILL $$; exit; fi
            printf '%s\\n' "$password"
            password=;;
        *{started})
            cat <&3 2>/dev/null 4<&- &
            exec cat <&4 >&2;;
        *) printf '%s\\n' "$line" >&2;;
        esac
    done
) &
exec {command} <"$directory/in" 2>"$directory/err" 3<&-
"""


def get_password(host: Host, arguments: Mapping[str, Any]) -> str | None:
    """`arguments` are pyinfra's global arguments. Raises if sudo has rejected this password."""
    password: str | None = arguments.get("_sudo_password") or host.connector_data.get(_PROMPTED_KEY)
    if password and password == host.connector_data.get(_REJECTED_KEY):
        raise SudoRefused(_REJECTION)
    return password


def wrap_script(
    script: str, options: Sequence[str], password: str | None, temp_directory: str | None
) -> str:
    """The result has the password, so it must travel on standard input."""
    command = ["sudo", "-H", "-S", "-p", f"{_PROMPT}\n", *(["-k"] if password else []), *options]
    # Without a password, a full or read-only temporary directory need not stop us.
    fallback = shlex.join(["exec", "sudo", "-H", "-n", *options, "sh", "-c", script])
    parent = shlex.quote(temp_directory) if temp_directory else '"${TMPDIR:-/tmp}"'
    return _WRAPPER.format(
        template=f"{parent}/hermes-fleet-XXXXXXXX",
        prompt=_PROMPT,
        started=_STARTED,
        unanswered=_UNANSWERED,
        fallback="exit" if password else fallback,
        password=shlex.quote((password or "").rstrip("\n")),
        command=shlex.join([*command, "sh", "-c", f"echo {_STARTED} >&2; {script}"]),
    )


def check_rejection(host: Host, password: str, output_lines: Iterable[str]) -> None:
    """Raises if the output of a failed `wrap_script` shows a wrong password."""
    if any(map(_PASSWORD_REJECTED.search, output_lines)):
        host.connector_data[_REJECTED_KEY] = password
        raise SudoRefused(_REJECTION)


def is_password_required(output_lines: Iterable[str]) -> bool:
    """Whether that is why sudo failed, when it was given no password."""
    return any(map(_PASSWORD_REQUIRED.search, output_lines))


def prompt_for_password(host: Host) -> None:
    if not host.connector_data.get(_PROMPTED_KEY):
        prompt = f"{host.print_prefix}sudo password: "
        host.connector_data[_PROMPTED_KEY] = terminal.read_response(prompt)
    if not host.connector_data[_PROMPTED_KEY]:
        raise SudoRefused("sudo needs a password; set `_sudo_password`")
