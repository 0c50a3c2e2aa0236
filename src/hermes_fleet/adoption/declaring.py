"""From what a host says about itself, which is only data, to what is declared for it."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from ..declaration import schema
from ..declaration.values import HomeMode, ProfileName
from ..host.formats import trees
from ..host.hermes import platforms
from ..host.hermes.platforms import PLATFORMS
from ..host.planning import redaction
from . import agents

_PUBLIC_MODEL_KEYS = ("", *"default provider base_url api_mode context_length max_tokens".split())


@dataclass(frozen=True)
class Value:
    """A secret on its way to the store."""

    text: str = field(repr=False)


class Bot(BaseModel):
    platform: str
    is_active: bool
    # Whether another profile of the host has it too.
    is_copied: bool
    fingerprints: list[str]
    variables: list[str]


class FoundProfile(BaseModel, hide_input_in_errors=True):
    display_name: Any
    home_mode: HomeMode
    aliases: list[str]
    env: dict[str, str]
    config: list[tuple[list[str], str | bool | int | float]]
    mcp_servers: dict[str, Any] = {}
    jobs: dict[str, dict[str, Any]] = {}
    bots: list[Bot]


class FoundRestic(BaseModel, hide_input_in_errors=True):
    repository: str
    password: str
    environment: dict[str, str]
    schedule: str
    keep: dict[str, int]
    exclude: list[str]


class Found(BaseModel, hide_input_in_errors=True):
    root_name: ProfileName
    mode: Literal["multiplex", "standalone"]
    state: Literal["running", "stopped", "installed"]
    routes: list[dict[str, Any]]
    active_profile: str
    desktop: Any
    install: dict[str, str | None]
    restic: FoundRestic | None
    profiles: dict[ProfileName, FoundProfile]
    # The host's secret values that occur anywhere in the fields above.
    secrets: list[str] = Field(repr=False)

    def own_name(self, name: Any) -> str | None:
        name = self.root_name if name == "default" else name
        return name if isinstance(name, str) and name in self.profiles else None


def declaration(host: str, found: Found, shared_bots: Collection[str]) -> dict[str, Any]:
    """A bot that is in several places is left out: who owns it is the operator's to say."""
    gateway: dict[str, Any] = {"mode": found.mode}
    gateway |= {} if found.state == "running" else {"state": found.state}
    routes = [{**route, "profile": found.own_name(route.get("profile"))} for route in found.routes]
    # Routes that we cannot spell exactly stay the host's own.
    if routes and _is_valid(list[schema.Route], routes) and all(map(_is_exact, routes)):
        gateway["routes"] = routes
    install = {key: value for key, value in found.install.items() if value}
    declared = {
        "install": install if _is_valid(schema.Install, install) else None,
        "backups": found.restic and _backups(found.restic, host),
        "default_profile": None if found.root_name == "default" else found.root_name,
        "active_profile": found.own_name(found.active_profile),
        "profiles": {name: _profile(its, shared_bots) for name, its in found.profiles.items()},
        "gateway": gateway,
        "desktop": {"profile": name} if (name := found.own_name(found.desktop)) else None,
    }
    if declared["active_profile"] == found.root_name:
        del declared["active_profile"]
    return {key: value for key, value in declared.items() if value}


def _backups(found: FoundRestic, host: str) -> dict[str, Any] | None:
    """Under another name, the host would be given another repository."""
    if not found.repository.endswith((f"/{host}", f":{host}")):
        return None
    restic = {
        "repository": Value(found.repository.removesuffix(host)),
        "password": Value(found.password),
        "environment": {name: Value(value) for name, value in found.environment.items()},
        "schedule": found.schedule,
        "keep": found.keep,
    }
    return {"exclude": found.exclude, "restic": {key: its for key, its in restic.items() if its}}


def _is_valid(kind: Any, value: Any) -> bool:
    try:
        TypeAdapter(kind).validate_python(value)
    except ValidationError:
        return False
    return True


def _is_exact(route: dict[str, Any]) -> bool:
    return route == schema.Route.model_validate(route).model_dump(exclude_defaults=True)


def _profile(found: FoundProfile, shared_bots: Collection[str]) -> dict[str, Any]:
    # A disabled copy must not become the owner of a bot that runs elsewhere.
    contested = [bot for bot in found.bots if is_contested(bot, shared_bots) or not bot.is_active]
    left_out = {name for bot in contested for name in bot.variables}
    blocks = [
        keys
        for bot in contested
        if bot.platform in PLATFORMS
        for keys in platforms.blocks(PLATFORMS[bot.platform])
    ]
    config = {
        tuple(keys): value if _is_public(keys, value) else Value(str(value))
        for keys, value in found.config
        if keys and not any(tuple(keys[: len(block)]) == block for block in blocks)
        # The store holds only text.
        if isinstance(value, str) or _is_public(keys, value)
    }
    declared: dict[str, Any] = {
        "display_name": found.display_name if isinstance(found.display_name, str) else None,
        "home_mode": None if found.home_mode == "auto" else found.home_mode,
        "bots": [bot.platform for bot in found.bots if bot not in contested],
        "aliases": [
            name for name in found.aliases if _is_valid(schema.Profile, {"aliases": [name]})
        ],
    }
    declared = {
        key: value for key, value in declared.items() if _is_valid(schema.Profile, {key: value})
    }
    env = {name: Value(value) for name, value in found.env.items() if name not in left_out}
    declared |= {"config": trees.changed({}, config), "env": env}
    declared |= {
        "mcp_servers": agents.mcp_servers(found.mcp_servers),
        "jobs": agents.jobs(found.jobs),
    }
    return {key: value for key, value in declared.items() if value}


def is_contested(bot: Bot, shared_bots: Collection[str]) -> bool:
    return bot.is_copied or any(found in shared_bots for found in bot.fingerprints)


def _is_public(keys: list[str], value: object) -> bool:
    if value == "" or isinstance(value, bool) or re.fullmatch(r"\$\{\w+\}", str(value)):
        return True
    is_known = keys[0] == "model" and ".".join(keys[1:]) in _PUBLIC_MODEL_KEYS
    return is_known and not redaction.hides(tuple(keys), str(value))
