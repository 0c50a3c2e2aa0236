"""Connections that are started before pyinfra is imported, and that its connector then takes.

A login takes about as long as those imports, and runs in other processes.
"""

from __future__ import annotations

import atexit
import itertools
from collections.abc import Mapping
from typing import Any

import gevent

from .connection import Connection

# No more than pyinfra connects to at once on a single core.
_MAX_CONNECTIONS = 20
# `ssh -G` takes milliseconds, unless the SSH config runs commands or resolves names.
_SETTINGS_WAIT_SECONDS = 0.25

_pending: dict[str, gevent.Greenlet] = {}


def _get_key(name: str, data: Mapping[str, Any], directory: str, timeout: float) -> str:
    settings = sorted(item for item in data.items() if str(item[0]).startswith("ssh_"))
    return repr((name, settings, directory, float(timeout)))


def start_connections(
    hosts: Mapping[str, Mapping[str, Any]], directory: str, timeout: float
) -> None:
    """`hosts` has each host's data. Returns once the ssh processes are running."""

    def resolve_settings(name: str) -> Connection | OSError:
        try:
            return Connection(name, hosts[name], directory, timeout)
        except OSError as error:
            return error

    def open_connection(resolution: gevent.Greenlet) -> Connection | OSError:
        result: Connection | OSError = resolution.get()
        try:
            if isinstance(result, Connection):
                result.open()
        except OSError as error:
            return error
        return result

    names = list(itertools.islice(hosts, _MAX_CONNECTIONS))
    resolutions = [gevent.spawn(resolve_settings, name) for name in names]
    gevent.joinall(resolutions, timeout=_SETTINGS_WAIT_SECONDS)
    for name, resolution in zip(names, resolutions, strict=True):
        key = _get_key(name, hosts[name], directory, timeout)
        _pending[key] = gevent.spawn(open_connection, resolution)
    # The command may end before it takes them, and ssh must not outlive its prompts' responder.
    atexit.register(lambda: gevent.killall([*resolutions, *_pending.values()]))
    gevent.idle()


def take_connection(
    name: str, data: Mapping[str, Any], directory: str, timeout: float
) -> Connection | None:
    """Waits for the connection that was started with these values, if any, or raises its error."""
    if (pending := _pending.pop(_get_key(name, data, directory, timeout), None)) is None:
        return None
    try:
        result: Connection | OSError = pending.get()
    finally:
        # After the caller's timeout, this terminates ssh.
        pending.kill()
    if isinstance(result, OSError):
        raise result
    return result
