"""From a declaration to what the host program is asked for: templates rendered, secrets read."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from ..host.formats import dotenv_file
from ..host.formats.trees import ABSENT, overlap
from ..host.request import (
    Declared,
    DeclaredJob,
    DeclaredProfile,
    DeclaredServer,
    FileSet,
    Initial,
    Pin,
    ScheduledBackup,
)
from . import bots, mcp, rendering, schedules, shipping
from .desired import Desired
from .digest import compute_digest
from .document import Document, Reference
from .problems import DeclarationError, Location, Problem
from .schema import Declaration, Install, Job, McpServer, Profile, Restic, Source
from .secrets import sources
from .secrets.errors import SecretError
from .validation import clone_depth

# `check` only looks whether the store has each name. An emergency must not wait even for that.
Secrets = Literal["read", "check", "ignore"]


def resolve(
    declaration: Declaration,
    source: Document,
    fleet: Path,
    host: str,
    secrets: Secrets = "read",
    files: shipping.Sources | None = None,
) -> Desired:
    resolver = _Resolver(source, fleet, host, secrets, files or shipping.Sources(fleet))
    concerns = resolver.concerns(declaration)
    # Only the host knows these values; it puts them in.
    markers = {name: f"@{name.upper()}@" for name in ("exec_start", "path", "hermes_home")}
    unit = resolver.render(("gateway",), rendering.UNIT_TEMPLATE, markers)
    if resolver.problems:
        raise DeclarationError(resolver.problems)
    souls = {name: profile["soul"] for name, profile in concerns["profiles"].items()}
    digest = compute_digest(declaration, souls, (item.files for item in resolver.shipments))
    its_bots = bots.declared(declaration, resolver.secrets)
    values = [*resolver.secrets.values()]
    return Desired(declaration, concerns, unit, values, digest, its_bots, resolver.shipments)


class _Resolver:
    def __init__(
        self, source: Document, fleet: Path, host: str, secrets: Secrets, files: shipping.Sources
    ) -> None:
        self._source = source
        self._fleet = fleet
        self._host = host
        self._secrets = secrets
        self._files = files
        self._destinations: dict[str, shipping.Destinations] = defaultdict(shipping.Destinations)
        self.shipments: list[shipping.Shipment] = []
        self.secrets: dict[Reference, str] = {}
        self.problems: list[Problem] = []

    def concerns(self, declaration: Declaration) -> Declared:
        present, gateway = declaration.present, declaration.gateway
        sources_first = sorted(
            declaration.profiles, key=lambda name: clone_depth(declaration, name) or 0
        )
        modes = {
            name: profile.home_mode or declaration.home_mode for name, profile in present.items()
        }
        if declaration.home_mode and (declaration.default_profile or "default") not in present:
            modes["default"] = declaration.home_mode
        routes = [route.model_dump(exclude_defaults=True) for route in gateway.routes or ()]
        concerns: Declared = {
            "profiles": {
                name: self._profile(name, declaration.profiles[name]) for name in sources_first
            },
            "initial": {
                name: self._initial(name, profile)
                for name, profile in present.items()
                if profile.initial.config or profile.initial.files
            },
            "files": {
                name: self._ship(name, p, ("files",), p.files) for name, p in present.items()
            },
            "skills": {
                name: self._ship(name, p, ("skills",), p.skills) for name, p in present.items()
            },
            "mcp_servers": {
                name: {key: self._server(name, key, its) for key, its in p.mcp_servers.items()}
                for name, p in present.items()
            },
            "jobs": {
                name: {key: _job(its) for key, its in p.jobs.items()} for name, p in present.items()
            },
            "credentials": {
                name: profile.bots for name, profile in present.items() if profile.bots
            },
            "home_mode": {name: mode for name, mode in modes.items() if mode},
            "aliases": {
                "names": {name: p.aliases for name, p in present.items()},
                "complete": True,
            },
            "gateway": {
                "mode": gateway.mode,
                "state": gateway.state,
                "routes": None if gateway.routes is None else routes,
                "environment": self._value(("gateway", "environment"), gateway.environment),
            },
        }
        if gateway.wrapper is not None:
            concerns["gateway"]["wrapper"] = gateway.wrapper
        if gateway.directives:
            concerns["gateway"]["directives"] = {str(k): v for k, v in gateway.directives.items()}
        install = declaration.install
        if install.is_pinned or install.require_version:
            concerns["install"] = {
                "pin": _encode_pin(install) if install.is_pinned else None,
                "require_version": install.require_version,
                "only_if_missing": False,
            }
        if restic := declaration.backups.restic:
            concerns["restic"] = self._scheduled_backup(restic, declaration.backups.exclude)
        if name := declaration.default_profile:
            concerns["promotion"] = {"profile": name, "old_default": declaration.old_default}
        if name := declaration.active_profile or declaration.default_profile:
            concerns["active_profile"] = name
        if declaration.desktop:
            concerns["desktop"] = declaration.desktop.profile
        return concerns

    def _profile(self, name: str, profile: Profile) -> DeclaredProfile:
        if profile.state == "absent":
            profile = Profile(state="absent")
        at = ("profiles", name)
        config = self._resolve_config((*at, "config"), profile.config)
        env = self._value((*at, "env"), profile.env)
        for variable, value in env.items():
            if value is not ABSENT:
                self._check_variable((*at, "env", variable), variable, value)
        variables = _template_variables(name, profile)
        return {
            "state": profile.state,
            "renamed_from": profile.renamed_from,
            "clone_from": profile.clone_from,
            "display_name": profile.display_name,
            "soul": self.render((*at, "soul"), profile.soul, variables) if profile.soul else None,
            "config": [(keys, value) for keys, value in config if value is not ABSENT],
            "absent_config": [keys for keys, value in config if value is ABSENT],
            "env": {
                variable: None if value is ABSENT else value for variable, value in env.items()
            },
        }

    def _resolve_config(
        self, location: Location, config: Mapping[str, Any]
    ) -> list[tuple[list[str], Any]]:
        """Each declared path with its value. A key with nothing after it declares nothing."""
        return [
            (keys, value)
            for keys, value in _flatten(self._value(location, config), [])
            if value is not None or not self._source.is_empty(("hermes", *location, *keys))
        ]

    def _scheduled_backup(self, restic: Restic, exclude: list[str]) -> ScheduledBackup | None:
        if restic.state == "absent":
            return None
        given = {key: getattr(restic, key) for key in ("repository", "password", "environment")}
        read = self._value(("backups", "restic"), given)
        if not re.match(r"/|~/|\w+:|$", read["repository"]):
            problem = (
                "must be a path that starts with / or ~/, or an address such as sftp:HOST:PATH"
            )
            self._report(("backups", "restic", "repository"), problem)
        # Hosts that created one repository at the same time would damage it.
        base, own = read["repository"].rstrip("/"), re.sub(r"[^\w.@-]", "_", self._host)
        return {
            "restic": {
                "repository": f"{base}{'' if base.endswith(':') else '/'}{own}",
                "password": read["password"],
                "environment": read["environment"],
                "keep": restic.keep.model_dump(exclude_none=True),
            },
            "schedule": restic.schedule,
            "exclude": exclude,
        }

    def _check_variable(self, location: Location, variable: str, value: str) -> None:
        if dotenv_file.definition(variable, value) is None:
            self._report(
                location,
                "cannot be written so that all of Hermes reads it alike; it must be one line, "
                "without ${...} or both kinds of quotes, and a key or token must be ASCII",
            )

    def _server(self, profile: str, name: str, server: McpServer) -> DeclaredServer:
        def read(within: Location, variable: str, secret: Reference) -> str:
            at = ("profiles", profile, "mcp_servers", name, *within)
            value: str = self._value(at, secret)
            self._check_variable(at, variable, value)
            return value

        return mcp.declared(name, server, read)

    def _initial(self, name: str, profile: Profile) -> Initial:
        at = ("profiles", name, "initial", "config")
        managed = [
            keys for keys, _ in self._resolve_config(("profiles", name, "config"), profile.config)
        ]
        entries = self._ship(name, profile, ("initial", "files"), profile.initial.files)
        return {
            "config": [
                (keys, value)
                for keys, value in self._resolve_config(at, profile.initial.config)
                if value is not ABSENT and not any(overlap(keys, other) for other in managed)
            ],
            "files": {path: file for files in entries.values() for path, file in files.items()},
        }

    def _ship(
        self, name: str, profile: Profile, keys: tuple[str, ...], entries: Mapping[str, Source]
    ) -> dict[str, FileSet]:
        found, variables = {}, {**self._host_variables, **_template_variables(name, profile)}
        for path, entry in entries.items():
            try:
                shipment = self._files.shipment(keys[0], path, entry, variables)
                self._destinations[name].take(shipment, ".".join((*keys, path)))
                if profile.soul and "SOUL.md" in shipment.files:
                    raise ValueError("collides with `soul`; keep one of them")
            except ValueError as error:
                self._report(("profiles", name, *keys, path), str(error))
            else:
                self.shipments.append(shipment)
                found[path] = shipment.files
        return found

    @property
    def _host_variables(self) -> dict[str, Any]:
        return {"host": self._host, "data": self._source.value.get("data") or {}}

    def render(self, location: Location, template: str, variables: Mapping[str, str]) -> str:
        try:
            return rendering.render(self._fleet, template, **self._host_variables, **variables)
        except ValueError as error:
            self._report(location, str(error))
            return ""

    def _value(self, location: Location, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._value((*location, key), item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._value((*location, i), item) for i, item in enumerate(value)]
        if not isinstance(value, Reference):
            return value
        try:
            if self._secrets == "read":
                self.secrets[value] = sources.read(self._fleet, value)
            elif self._secrets == "check":
                sources.check(self._fleet, value)
        except SecretError as error:
            if error.concerns_all:
                self.problems.append(Problem(None, (), str(error)))
            else:
                self._report(location, str(error))
        return self.secrets.get(value, "")

    def _report(self, location: Location, message: str) -> None:
        self.problems.append(self._source.problem(("hermes", *location), message))


def _encode_pin(install: Install) -> Pin:
    """Hosts store this, and its digest. A pin without a tag has no such key."""
    pin: Pin = {
        "package": install.package,
        "wheels": install.wheels,
        "python": install.python,
        "commit": install.commit,
        "repository": install.repository,
    }
    return {**pin, "tag": install.tag} if install.tag else pin


def _job(job: Job) -> DeclaredJob:
    return {
        "schedule": schedules.parse(job.schedule),
        "prompt": job.prompt,
        "script": job.script,
        "deliver": job.deliver,
        "paused": job.paused,
    }


def _template_variables(name: str, profile: Profile) -> dict[str, str]:
    return {"profile": name, "display_name": profile.display_name or name}


def _flatten(config: Mapping[str, Any], above: list[str]) -> list[tuple[list[str], Any]]:
    found = []
    for key, value in config.items():
        is_branch = isinstance(value, dict) and value
        found += _flatten(value, [*above, key]) if is_branch else [([*above, key], value)]
    return found
