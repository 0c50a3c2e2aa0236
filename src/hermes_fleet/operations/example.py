"""Keeping the example that `init` writes away from real hosts."""

from __future__ import annotations

from pathlib import Path

from pyinfra.api import Host

from ..declaration.fleet import LAB_INVENTORY
from ..inventory import FLEET_KEY

_DATA_KEY = "hermes_lab_only"
REFUSAL = (
    "group_data/all.yaml is the example that `init` wrote, and would replace a real agent's soul "
    "and settings. To `adopt` your hosts, empty that file; to keep it, adapt it and delete "
    f"its `{_DATA_KEY}` line"
)


def reaches_real_host(host: Host) -> bool:
    """Whether the example is declared for this host, and no lab is up."""
    is_lab = Path(host.data.get(FLEET_KEY) or ".", LAB_INVENTORY).exists()
    return bool(host.data.get(_DATA_KEY)) and not is_lab
