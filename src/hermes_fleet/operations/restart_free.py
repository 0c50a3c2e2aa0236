"""Which of a deploy's own operations `apply --no-restart` may run."""

from __future__ import annotations

from pyinfra.api import Host
from pyinfra.api.operation import OperationMeta
from pyinfra.context import ctx_host

# These only write files. Any other may restart a gateway, even a package's installation.
MODULES = ("pyinfra.operations.files", "pyinfra.operations.git")
_CONNECTOR_DATA_KEY = "hermes_fleet_restart_free"


def mark_restart_free(result: OperationMeta) -> OperationMeta:
    """`apply --no-restart` runs this stock operation, as it stops no gateway."""
    ctx_host.get().connector_data.setdefault(_CONNECTOR_DATA_KEY, set()).add(result._hash)
    return result


def is_marked(host: Host, op_hash: str) -> bool:
    return op_hash in host.connector_data.get(_CONNECTOR_DATA_KEY, ())
