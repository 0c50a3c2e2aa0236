"""A host's resolved declaration, and the request that it makes of the host program."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ..host.request import (
    Declared,
    Gateway,
    Request,
)
from . import bots, shipping
from .problems import Location
from .schema import Declaration


@dataclass(frozen=True, repr=False)
class Desired:
    """It holds secrets, and so has no repr."""

    declaration: Declaration
    concerns: Declared
    unit_template: str
    secrets: list[str]
    # Changes with what is declared, but not with a secret's value or the backups' settings.
    digest: str
    # Where each declared bot credential stands.
    bots: Mapping[bots.Bot, Location]
    shipments: Sequence[shipping.Shipment] = ()
    is_whole: bool = True

    @property
    def command(self) -> str | None:
        """A pinned Hermes takes the place of the declared one."""
        return None if self.declaration.install.is_pinned else self.declaration.command

    @property
    def declares_layout(self) -> bool:
        declaration = self.declaration
        gateway_keys = declaration.gateway.model_fields_set & {"mode", "routes"}
        return bool(declaration.profiles or declaration.default_profile or gateway_keys)

    def without_content(self) -> Desired:
        """For the tasks that write nothing of the declaration."""
        gateway: Gateway = {**self.concerns["gateway"], "routes": None, "environment": {}}
        concerns: Declared = {"credentials": self.concerns["credentials"], "gateway": gateway}
        return replace(self, concerns=concerns, secrets=[], shipments=())

    def request(
        self, run: str, operator: str, approved: str | None, account_home: str | None
    ) -> Request:
        return {
            "task": {"kind": "converge"},
            "run": run,
            "operator": operator,
            "approved": approved,
            "rehearse": False,
            "release": False,
            "no_restart": False,
            "start_empty": False,
            "requires_adoption": False,
            "show_host_text": False,
            "records": False,
            "fingerprint_key": "",
            "foreign_bots": {},
            "declaration": self.digest,
            "is_whole": self.is_whole,
            "account_home": account_home,
            "home": self.declaration.home,
            "command": self.command,
            "unit_template": self.unit_template,
            "drain_timeout": self.declaration.gateway.drain_timeout,
            "start_timeout": self.declaration.gateway.start_timeout,
            "secrets": self.secrets,
            "declared": self.concerns,
            "previews": shipping.previews(self.shipments),
            # All of it: once the gateway is down, the host may find more to write than it planned.
            "contents": shipping.contents(self.shipments) if approved else {},
            "program": "",
            "archive": "",
        }
