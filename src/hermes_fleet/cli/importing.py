"""Loading libraries is half of a drift check on a small fleet. This shortens it."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from .options import Hosts

if TYPE_CHECKING:
    from ..declaration.fleet import Fleet

_STANDARD_INVENTORY = [
    "from hermes_fleet.inventory import groups",
    "globals().update(groups(__file__))",
]


@contextmanager
def lasting_objects() -> Iterator[None]:
    """What is made meanwhile is never searched for garbage, not even at the exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def start_logins(hosts: Hosts, fleet: Fleet) -> None:
    """Lets ssh log in while pyinfra loads, if the declaration alone decides whom it reaches."""
    remote_hosts = {
        name: host.data
        for name, host in fleet.hosts.items()
        if not (host.directory or name.startswith("@"))
    }
    if remote_hosts and not hosts.limit and not _has_inventory_code(hosts):
        from ..transport import preconnect

        # As the engine does, for the relative paths in an SSH config.
        os.chdir(hosts.fleet)
        preconnect.start_connections(remote_hosts, str(hosts.fleet), hosts.timeout)


def _has_inventory_code(hosts: Hosts) -> bool:
    """Whether Python code of the fleet may change the hosts, their data or the environment."""
    patterns = ("config.py", "group_data/*.py", "inventory/group_data/*.py")
    if any(path for pattern in patterns for path in hosts.fleet.glob(pattern)):
        return True
    try:
        lines = (hosts.fleet / "inventory/hosts.py").read_text("utf-8").splitlines()
    except (OSError, UnicodeError):
        return True
    code = [line for line in lines if line and not line.startswith(("#", '"""'))]
    return code != _STANDARD_INVENTORY
