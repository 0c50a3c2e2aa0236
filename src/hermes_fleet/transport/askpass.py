"""Responds to ssh's prompts, from the host's data or from the operator.

Responses pass through a private socket, so they are in no argument list, variable or file.
"""

from __future__ import annotations

import os
import re
import secrets
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import gevent.select

from . import sockets, terminal
from .errors import ConnectionFailed

_PROGRAM = str(Path(__file__).with_name("askpass.sh"))
# ssh prefixes a prompt that the server wrote with `(user@host)`, so a server cannot imitate these.
_HOST_KEY_PROMPT = re.compile(r"The authenticity of host |Warning: the \S+ host key |Please type ")
_PASSPHRASE_PROMPT = re.compile(r"Enter passphrase for ")
_PASSWORD_PROMPT = re.compile(r"(\S+)'s password: |\((\S+)\) [^\n]*(?i:password)[^\n]*")

# By prompt, so that a key or a jump host that many hosts share is asked about once.
_operator_responses: dict[str, str] = {}


@dataclass(repr=False)
class Credentials:
    # `user@host`, as ssh's prompts have it. The password is not sent to a jump host.
    account: str
    password: str | None
    passphrase: str | None


@dataclass(repr=False)
class Responder:
    """Serves one ssh process."""

    credentials: Credentials
    prompts: list[str] = field(default_factory=list)
    # For the error message, if the connection then fails.
    unknown_host_key: str | None = None
    locked_key: str | None = None

    @contextmanager
    def listen(self) -> Iterator[dict[str, str]]:
        """Yields the environment for ssh."""
        path = f"{sockets.get_directory()}/prompt-{secrets.token_hex(8)}"
        with socket.socket(socket.AF_UNIX) as self._server:
            self._server.bind(path)
            try:
                self._server.listen()
                yield {
                    **os.environ,
                    "SSH_ASKPASS": _PROGRAM,
                    "SSH_ASKPASS_REQUIRE": "force",
                    "HERMES_FLEET_PYTHON": sys.executable,
                    "HERMES_FLEET_PROMPT_SOCKET": path,
                }
            finally:
                os.unlink(path)

    def serve(self) -> None:
        while True:
            gevent.select.select([self._server], [], [])
            client, _ = self._server.accept()
            with client, client.makefile("rb") as request:
                kind, _, prompt = request.read().decode(errors="replace").partition("\n")
                response = self._get_response(kind, prompt)
                self.prompts.append(prompt)
                # ssh ends the program of a notification without waiting for it.
                with suppress(OSError):
                    client.sendall(f"{response}\n".encode())

    def _get_response(self, kind: str, prompt: str) -> str:
        if kind == "none":
            # Such as the request to touch a hardware key.
            print(prompt, file=sys.stderr)
            return ""
        if kind == "confirm":
            return _ask_operator(f"{prompt} (yes/no) ", echo=True) or "no"
        is_repeated = prompt in self.prompts
        if _HOST_KEY_PROMPT.match(prompt):
            response = _ask_operator_once(prompt, is_repeated, echo=True) or "no"
            self.unknown_host_key = prompt if response.lower() == "no" else None
            return response
        if _PASSPHRASE_PROMPT.match(prompt):
            if self.credentials.passphrase:
                passphrase = None if is_repeated else self.credentials.passphrase
            else:
                passphrase = _ask_operator_once(prompt, is_repeated)
            if not passphrase:
                self.locked_key = prompt.removeprefix("Enter passphrase for ").rstrip(": ")
            # With an empty one, ssh continues with the next key.
            return passphrase or ""
        return self._get_login_response(prompt, is_repeated)

    def _get_login_response(self, prompt: str, is_repeated: bool) -> str:
        """Raises where there is none, as ssh would send an empty one: a failed login attempt."""
        account = _parse_account(prompt)
        is_for_target = account == self.credentials.account
        if is_for_target and self.credentials.password:
            if any(_parse_account(earlier) == account for earlier in self.prompts):
                raise ConnectionFailed(f"{account} rejected the password; correct `ssh_password`")
            return self.credentials.password
        # A keyboard-interactive prompt may be for a one-time code, which is not valid twice.
        is_reusable = not prompt.startswith("(") and account is not None
        response = _ask_operator_once(prompt, is_repeated) if is_reusable else _ask_operator(prompt)
        if response is None:
            hint = "set `ssh_password` or `ssh_key`" if is_for_target else "run on a terminal"
            raise ConnectionFailed(f"ssh needs a response to {prompt.strip()!r}; {hint}")
        return response


def _parse_account(prompt: str) -> str | None:
    match = _PASSWORD_PROMPT.fullmatch(prompt)
    return match[1] or match[2] if match else None


def _ask_operator_once(prompt: str, is_repeated: bool, echo: bool = False) -> str | None:
    """ssh repeats a prompt whose response was wrong."""
    if is_repeated or prompt not in _operator_responses:
        if (response := _ask_operator(prompt, echo)) is None:
            return None
        _operator_responses[prompt] = response
    return _operator_responses[prompt]


def _ask_operator(prompt: str, echo: bool = False) -> str | None:
    """Uses the operator's own SSH_ASKPASS program where ssh would."""
    program, requirement = os.environ.get("SSH_ASKPASS"), os.environ.get("SSH_ASKPASS_REQUIRE")
    has_display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    is_preferred = requirement == "prefer" or not (terminal.is_interactive() or requirement)
    if program and (requirement == "force" or (has_display and is_preferred)):
        with terminal.pause_timeouts():
            result = subprocess.run([program, prompt], stdout=subprocess.PIPE, text=True)
        return None if result.returncode else result.stdout.partition("\n")[0]
    return terminal.read_response(prompt, echo)
