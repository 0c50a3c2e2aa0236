"""Checks that use the host as its users do: by an alias, the API and the desktop backend."""

from __future__ import annotations

import re

from ...declaration.desired import Desired
from ..probes import NotChecked
from ..target import SELECTOR, Target
from .registry import aliases, for_each


def gateway_owners(desired: Desired) -> set[str]:
    """The profiles that may have a gateway of their own."""
    declaration = desired.declaration
    named = declaration.present if declaration.gateway.mode == "standalone" else ()
    return {declaration.default_profile or "default", *named}


@for_each(aliases)
def check_alias_reaches_its_profile(target: Target, subject: str) -> None:
    if (problem := target.alias_problems[subject]) is None:
        raise NotChecked("running an alias", "a script of your own is only read")
    assert not problem, problem


@for_each(gateway_owners)
def check_history_api_serves_its_sessions(target: Target, subject: str) -> NotChecked | None:
    if (state := target.desired.declaration.gateway.state) != "running":
        raise NotChecked("the history API", f"`gateway.state` is {state}")
    environment = target.desired.concerns["gateway"]["environment"]
    if target.ask("api_server", home=target.home(subject), environment=environment):
        return None
    return NotChecked("messages from the history API", "it lists no session that has any")


@for_each(lambda desired: [SELECTOR])
def check_desktop_backend_serves_its_profile(target: Target, subject: str) -> NotChecked | None:
    path = target.desktop_selector
    if not (target.desired.declaration.desktop or target.host.file(path).exists):
        raise NotChecked("the desktop backend", "the host has no such selector")
    # Where the selector names no profile, the app leaves the choice to Hermes.
    names = [str(name) for name in target.desktop_choices if name]
    if not names:
        path = f"{target.root}/active_profile"
        names = [target.text(path).strip() or "default"]
    # These are Hermes' names, in which the root is always `default`.
    homes = {name: f"{target.root}/profiles/{name}" for name in names} | {"default": target.root}
    for name in names:
        assert re.fullmatch(r"[\w-]+", name) and target.host.file(f"{homes[name]}/").is_directory, (
            f"{path} names the profile {name}, which does not exist, so the app cannot start; "
            "declare `desktop.profile` and apply"
        )
    request = {"root": target.root, "profile": names[0], "home": homes[names[0]]}
    if target.ask("desktop", command=target.hermes.command, **request):
        return None
    return NotChecked("messages from the desktop backend", "it lists no session that has any")
