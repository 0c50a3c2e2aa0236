"""What pyinfra logs: shown with `-v`, and kept for the reports."""

from __future__ import annotations

import logging
import re

import click
import gevent
import pyinfra
from pyinfra.api import BaseStateCallback, Host, State
from pyinfra.api.output import set_echo

from ..operations.report import printable

# pyinfra's debug lines have the arguments of each operation and connection, as Python shows them.
_PASSWORD = re.compile(r"""(password': |password=)('(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")""")
_ASKPASS = "pyinfra-sudo-askpass"
SUDO_ADVICE = (
    "for pyinfra's own operations, sudo needs `_sudo_password` and a temporary directory that is "
    "not mounted noexec; if /tmp is, set `_temp_dir`"
)


class Errors(logging.Handler, BaseStateCallback):
    """What pyinfra has to say about the hosts that it gives up on."""

    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.of_connection: dict[Host, str] = {}
        self._messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self._messages.append(record.getMessage())

    def host_connect_error(self, state: State, host: Host, error: Exception) -> None:  # type: ignore[override]
        self.of_connection[host] = str(error)

    def of_operations(self, host: Host) -> list[str]:
        prefix = host.print_prefix
        lines = [line.removeprefix(prefix) for line in self._messages if line.startswith(prefix)]
        return [*lines, SUDO_ADVICE] if any(_ASKPASS in line for line in lines) else lines


class _Printable(logging.Formatter):
    """pyinfra logs what a failed command has printed. Its colours go with the host's."""

    def format(self, record: logging.LogRecord) -> str:
        text = _PASSWORD.sub(r"\1(secret)", click.unstyle(super().format(record)))
        return "\n".join(map(printable, text.split("\n")))


def set_up(state: State, verbosity: int, errors: Errors) -> None:
    pyinfra.logger.propagate = False
    pyinfra.logger.handlers.clear()
    pyinfra.logger.addHandler(errors)
    pyinfra.logger.setLevel(logging.DEBUG if verbosity > 2 else logging.INFO)
    shown = logging.StreamHandler()
    shown.setFormatter(_Printable())
    # Errors reach the operator through the reports.
    shown.addFilter(
        lambda record: (
            verbosity > 0
            or (record.levelno == logging.WARNING and not record.getMessage().startswith("["))
        )
    )
    pyinfra.logger.addHandler(shown)
    if not verbosity:
        # gevent prints a traceback for an exception that we go on to report.
        gevent.get_hub().exception_stream = None
    if verbosity > 1:
        set_echo(click.echo)
        state.print_input = state.print_fact_input = True
