"""A fleet's hosts, as pyinfra's inventory files give them."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from pyinfra import logger
from pyinfra.api import Host
from pyinfra.api.exceptions import InventoryError

from .declaration import fleet
from .declaration.desired import Desired
from .declaration.problems import DeclarationError
from .transport.connector import replace_default_connector

# The host data that leads back to the declaration. The declaration itself stays out of the host
# data, because `pyinfra debug-inventory` prints that.
FLEET_KEY = "hermes_fleet"
NAME_KEY = "hermes_fleet_host"
DIRECTORY_KEY = "hermes_lab_directory"


# Set by the commands that must work in an emergency, when the secrets may not be at hand.
needs: dict[Path, fleet.Needs] = {}


def _load(directory: Path) -> fleet.Fleet:
    return fleet.load(directory, needs.get(directory, "secrets"))


def groups(inventory_file: str) -> dict[str, list[Any]]:
    """pyinfra's groups, for the fleet that `inventory/hosts.py` belongs to."""
    directory = Path(inventory_file).resolve().parent.parent
    try:
        loaded = _load(directory)
    except DeclarationError as error:
        raise InventoryError(f"the declaration has errors:\n{error}") from None
    # pyinfra would report success.
    if not loaded.hosts:
        raise InventoryError(
            f"{fleet.INVENTORY} has no hosts; add some, or run `hermes-fleet lab up`"
        )
    if loaded.is_lab:
        logger.info(fleet.LAB_NOTICE)
    replace_default_connector()
    found: dict[str, list[Any]] = {"all": []}
    for host in loaded.hosts.values():
        name, data = host.name, {**host.data, FLEET_KEY: str(directory), NAME_KEY: host.name}
        if host.directory:
            name, data[DIRECTORY_KEY] = f"@hermes-lab/{name}", str(host.directory)
        found["all"].append((name, data))
        for group in host.groups:
            found.setdefault(group, []).append(name)
    return found


def declaration_of(host: Host) -> Desired | None:
    """None for a host that does not come from a fleet's inventory."""
    directory = host.data.get(FLEET_KEY)
    return _load(Path(directory)).hosts[host.data.get(NAME_KEY)].desired if directory else None
