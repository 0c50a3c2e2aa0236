"""The connection to a host: whether it still answers, and when it must not be reused."""

from __future__ import annotations

from pyinfra.api import Host, StringCommand

from ..transport.connection import Connection
from ..transport.connector import OpenSSHConnector

CONNECTION_ERRORS = (OSError, EOFError)


class OwnCommand(StringCommand):
    """A command that keeps to the account home it is given, and so may run on a directory host."""


def get_connection(host: Host) -> Connection | None:
    """None for a host that has another connector than OpenSSH's."""
    return host.connector.connection if isinstance(host.connector, OpenSSHConnector) else None


def is_connected(host: Host) -> bool:
    connection = get_connection(host)
    return host.connected and not (connection and connection.is_lost())


def prevent_reuse(host: Host) -> None:
    """The remedy for an error may take effect only at the next login, as a new group does."""
    if connection := get_connection(host):
        connection.is_reusable = False
