"""The public pyinfra operations. docs/operations.md describes them.

`converge` applies a fleet's whole declaration in one transaction. Each other operation runs a
transaction of its own for one concern. Those take `user`, `home` and `command` as the
declaration does, and all take pyinfra's global arguments.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pyinfra.api.exceptions import OperationError
from pyinfra.api.operation import OperationMeta
from pyinfra.context import ctx_host

from ..declaration.document import FromCommand, FromEnvironment, Secret
from ..host.formats.trees import ABSENT
from ..host.request import CONCERNS
from ..inventory import DIRECTORY_KEY, declaration_of
from .alone import one_concern
from .restart_free import mark_restart_free
from .tasks import backup, fetch, rollback
from .transaction import Transaction, acting_row, reporting_row

__all__ = [
    "ABSENT",
    "FromCommand",
    "FromEnvironment",
    "Rows",
    "Secret",
    "active_profile",
    "aliases",
    "backup",
    "converge",
    "credentials",
    "desktop",
    "fetch",
    "files",
    "gateway",
    "home_mode",
    "initial",
    "install",
    "jobs",
    "mark_restart_free",
    "mcp_servers",
    "profiles",
    "promotion",
    "restic",
    "rollback",
    "skills",
]


@dataclass(frozen=True)
class Rows:
    """The results of `converge`, for hooks such as `_if=rows.aliases.did_change`."""

    transaction: OperationMeta
    install: OperationMeta
    promotion: OperationMeta
    profiles: OperationMeta
    initial: OperationMeta
    files: OperationMeta
    skills: OperationMeta
    mcp_servers: OperationMeta
    jobs: OperationMeta
    credentials: OperationMeta
    home_mode: OperationMeta
    aliases: OperationMeta
    active_profile: OperationMeta
    desktop: OperationMeta
    gateway: OperationMeta
    history: OperationMeta
    restic: OperationMeta


def converge(**arguments: Any) -> Rows:
    """The host is as the fleet declares it."""
    host = ctx_host.get()
    wanted = declaration_of(host)
    if wanted is None:
        raise OperationError(f"{host.name} has no declaration; use the fleet's inventory/hosts.py")
    name = arguments.pop("name", "Hermes")
    transaction = Transaction(host, wanted)
    transaction.rows.append(
        acting_row(transaction=transaction, name=f"{name}: transaction", **arguments)
    )
    for concern in CONCERNS:
        transaction.rows.append(
            reporting_row(
                transaction=transaction, concern=concern, name=f"{name}: {concern}", **arguments
            )
        )
    return Rows(*transaction.rows)


def install(install: Mapping[str, Any], **arguments: Any) -> OperationMeta:
    """The host runs this Hermes. The map has the keys of the declaration's `install`."""
    return one_concern("install", {"install": dict(install)}, arguments)


def promotion(
    default_profile: str, old_default: str | None = None, **arguments: Any
) -> OperationMeta:
    """This profile lives at the root. Its aliases, selectors and unit follow it."""
    return one_concern(
        "promotion", {"default_profile": default_profile, "old_default": old_default}, arguments
    )


def profiles(
    profiles: Mapping[str, Mapping[str, Any]],
    profile_defaults: Mapping[str, Any] | None = None,
    **arguments: Any,
) -> OperationMeta:
    """Each profile has the keys of the declaration, except those with an operation of their own."""
    places = {f"profiles.{name}": settings for name, settings in profiles.items()}
    for place, settings in {**places, "profile_defaults": profile_defaults}.items():
        for key in {"bots", *CONCERNS}.intersection(settings or ()):
            other = "credentials" if key == "bots" else key
            raise OperationError(f"{place}.{key}: use the operation `{other}` for this")
    declared = {"profiles": dict(profiles), "profile_defaults": profile_defaults}
    return one_concern("profiles", declared, arguments)


def initial(initial: Mapping[str, Mapping[str, Any]], **arguments: Any) -> OperationMeta:
    """Each profile has been given this `config` and these `files`, once."""
    return one_concern("initial", _by_profile("initial", initial), arguments)


def files(files: Mapping[str, Mapping[str, Any]], **arguments: Any) -> OperationMeta:
    """Each profile has these files, and no other that we wrote."""
    return one_concern("files", _by_profile("files", files), arguments)


def skills(skills: Mapping[str, Mapping[str, Any]], **arguments: Any) -> OperationMeta:
    """Each profile has these skills, and no other that we wrote."""
    return one_concern("skills", _by_profile("skills", skills), arguments)


def mcp_servers(servers: Mapping[str, Mapping[str, Any]], **arguments: Any) -> OperationMeta:
    """Each profile has these MCP servers, and no other that we added."""
    return one_concern("mcp_servers", _by_profile("mcp_servers", servers), arguments)


def jobs(jobs: Mapping[str, Mapping[str, Any]], **arguments: Any) -> OperationMeta:
    """Each profile has these cron jobs, and no other that we added."""
    return one_concern("jobs", _by_profile("jobs", jobs), arguments)


def credentials(bots: Mapping[str, Sequence[str]], **arguments: Any) -> OperationMeta:
    """Each profile owns the credentials that it holds for these platforms; copies elsewhere go."""
    return one_concern("credentials", _by_profile("bots", bots), arguments)


def home_mode(modes: Mapping[str, str], **arguments: Any) -> OperationMeta:
    """Each profile's tools get this kind of HOME: `auto`, `real` or `profile`."""
    return one_concern("home_mode", _by_profile("home_mode", modes), arguments)


def aliases(aliases: Mapping[str, Sequence[str]], **arguments: Any) -> OperationMeta:
    """Each profile has these aliases, and no other that we wrote."""
    return one_concern("aliases", _by_profile("aliases", aliases), arguments)


def active_profile(profile: str, **arguments: Any) -> OperationMeta:
    """A bare `hermes` command uses this profile."""
    return one_concern("active_profile", {"active_profile": profile}, arguments)


def desktop(profile: str, **arguments: Any) -> OperationMeta:
    """The desktop app opens this profile."""
    return one_concern("desktop", {"desktop": {"profile": profile}}, arguments)


def gateway(
    state: str | None = None,
    routes: Sequence[Mapping[str, Any]] | None = None,
    environment: Mapping[str, str] | None = None,
    drain_timeout: float | None = None,
    start_timeout: float | None = None,
    mode: str | None = None,
    wrapper: Sequence[str] | None = None,
    directives: Mapping[str, Mapping[str, Any]] | None = None,
    **arguments: Any,
) -> OperationMeta:
    """The gateways of this mode run, and all others are retired. Every chat carries on."""
    if ctx_host.get().data.get(DIRECTORY_KEY):
        state = "installed"
    timeouts = {"drain_timeout": drain_timeout, "start_timeout": start_timeout}
    settings = {
        "mode": mode,
        "state": state,
        "routes": routes,
        "environment": environment,
        "wrapper": wrapper,
        "directives": directives,
        **timeouts,
    }
    return one_concern("gateway", {"gateway": settings}, arguments)


def restic(
    restic: Mapping[str, Any], exclude: Sequence[str] = (), **arguments: Any
) -> OperationMeta:
    """A timer sends backups off the host. The map has the keys of `backups.restic`."""
    return one_concern(
        "restic", {"backups": {"restic": dict(restic), "exclude": exclude}}, arguments
    )


def _by_profile(key: str, values: Mapping[str, Any]) -> dict[str, Any]:
    return {"profiles": {name: {key: value} for name, value in values.items()}}
