"""Transport errors. All are `OSError`, which pyinfra reports as the failure of one host."""

from __future__ import annotations

from collections.abc import Iterable


class ConnectionFailed(OSError):
    """No connection was established, so no command ran."""


class ConnectionLost(OSError):
    """The connection ended during a command, whose outcome is unknown."""


class NotStarted(OSError):
    """The login did not get as far as the script. The message may repeat its input."""


class SudoRefused(NotStarted):
    """The message is sudo's own, or ours."""


def join_last_lines(lines: Iterable[str]) -> str:
    """A failed command gives its reason at the end of its output."""
    return " ".join([line.strip() for line in lines if line.strip()][-2:])[-500:]


def describe_timeout(seconds: float) -> str:
    return f"no answer in {seconds:g} s; look at the host, or raise --timeout"
