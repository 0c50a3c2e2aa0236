"""Checking a merged declaration, and putting each mistake in the operator's terms."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection, Iterator
from types import UnionType
from typing import Annotated, Any, get_args, get_origin

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from ..host.formats.trees import ABSENT
from . import defaults, mcp, schema, typing_slips
from .document import Document
from .problems import DeclarationError, Location
from .schema import Declaration

Mistakes = Iterator[tuple[Location, str]]

_MESSAGES = {
    "missing": "is required",
    "model_type": "must be a map of keys",
    "dict_type": "must be a map of keys",
    "list_type": "must be a list, such as [one, two]",
    "too_short": "must not be empty",
    "string_type": "must be text",
    "string_pattern_mismatch": "is not a valid name",
}


def validate(document: Document, complete: bool = True) -> Declaration:
    """The declaration under `hermes`. One that is not complete may name undeclared profiles."""
    try:
        declaration = Declaration.model_validate(defaults.applied(document.value.get("hermes")))
    except ValidationError as error:
        mistakes = list(map(_explain, error.errors(include_input=False, include_url=False)))
    else:
        mistakes = [*_clashes(declaration), *(_missing_profiles(declaration) if complete else ())]
    if mistakes:
        raise DeclarationError(
            document.problem(("hermes", *at), message) for at, message in mistakes
        )
    return declaration


def label_mistake(label: str) -> str | None:
    """A backup's label names its directory."""
    is_valid = isinstance(label, str) and re.fullmatch(r"[A-Za-z0-9][\w.:-]{0,99}", label, re.ASCII)
    return (
        None if is_valid else "start with a letter or digit, and use up to 100 of those and . : _ -"
    )


def unknown_key(key: str, known: Collection[str]) -> str:
    if close := difflib.get_close_matches(key, known, n=1):
        return f"is not a known key; did you mean {close[0]}?"
    return f"is not a known key; use one of {', '.join(sorted(known))}"


def _explain(error: ErrorDetails) -> tuple[Location, str]:
    location = tuple(part for part in error["loc"] if part != "[key]")
    if error["type"] == "extra_forbidden":
        if location[:-1] == ("profile_defaults",) and location[-1] in schema.Profile.model_fields:
            return location, "cannot be a default; declare it for each profile"
        return location, unknown_key(str(location[-1]), _keys_at(location[:-1]))
    message = error["msg"].removeprefix("Value error, ")
    for subject in ("Input should", "String should"):
        message = message.replace(subject, "must")
    return location, _MESSAGES.get(error["type"], message)


def _keys_at(location: Location) -> Collection[str]:
    kind: Any = Declaration
    for key in location:
        # Either a section, or a list or map of them.
        kind = get_args(kind)[-1] if get_origin(kind) else kind.model_fields[key].annotation
        while get_origin(kind) in (Annotated, UnionType):
            kind = get_args(kind)[0]
    return list(kind.model_fields)


def _clashes(declaration: Declaration) -> Mistakes:
    default = declaration.default_profile or "default"
    if default != "default" and "default" in declaration.profiles:
        yield (
            ("profiles", "default"),
            (
                f"is the same profile as {default}; declare it by that name, or take it out if it "
                f"describes the root that {default} displaces"
            ),
        )
    if declaration.old_default and default == "default":
        yield ("old_default",), "means nothing without default_profile"
    yield from _renaming_mistakes(declaration)
    gateway = declaration.gateway
    if gateway.mode == "standalone" and any(route.enabled for route in gateway.routes or ()):
        yield (
            ("gateway", "routes"),
            "have no effect in standalone mode, where each bot answers as its owner; "
            "declare `routes: []`",
        )
    owners: dict[str, str] = {}
    for name, profile in declaration.profiles.items():
        if profile.state == "absent":
            if name in (default, declaration.old_default):
                yield (
                    ("profiles", name, "state"),
                    "cannot be absent: it is or was the default profile",
                )
            continue
        for alias in profile.aliases:
            if owners.setdefault(alias, name) != name:
                yield (
                    ("profiles", name, "aliases"),
                    f"{alias} is an alias of {owners[alias]} already",
                )
        yield from ((("profiles", name, *at), message) for at, message in mcp.clashes(profile))
        yield from _find_dotted_keys(("profiles", name, "config"), profile.config)
        yield from _find_dotted_keys(
            ("profiles", name, "initial", "config"), profile.initial.config
        )
        if clone_depth(declaration, name) is None:
            yield ("profiles", name, "clone_from"), "leads in a circle"
    for variable in declaration.gateway.environment.keys() & {
        "HERMES_HOME",
        "GATEWAY_MULTIPLEX_PROFILES",
    }:
        yield ("gateway", "environment", variable), "is set by hermes-fleet; take it out"


def _find_dotted_keys(location: Location, config: dict[str, Any]) -> Mistakes:
    """Hermes has no top-level key with a dot. `!absent` still removes one from a host."""
    for key, value in config.items():
        if "." in key and value is not ABSENT:
            yield (*location, key), typing_slips.describe_dotted_key(key)


def _renaming_mistakes(declaration: Declaration) -> Mistakes:
    successors: dict[str, str] = {}
    for name, profile in declaration.present.items():
        at, old = ("profiles", name, "renamed_from"), profile.renamed_from
        if old is None:
            continue
        if name == "default":
            yield at, f"cannot make a profile the default; declare `default_profile: {old}`"
        elif old in (*declaration.profiles, declaration.old_default):
            yield at, f"{old} is still declared; use only its new name"
        elif successors.setdefault(old, name) != name:
            yield at, f"{old} is renamed to {successors[old]} already"


def clone_depth(declaration: Declaration, name: str) -> int | None:
    """How many clones lie between this profile and an original; None for a circle."""
    for depth in range(len(declaration.profiles) + 1):
        profile = declaration.profiles.get(name)
        if profile is None or profile.clone_from is None:
            return depth
        name = profile.clone_from
    return None


def _missing_profiles(declaration: Declaration) -> Mistakes:
    references: dict[Location, str | None] = {
        ("default_profile",): declaration.default_profile,
        ("active_profile",): declaration.active_profile,
        ("desktop", "profile"): declaration.desktop.profile if declaration.desktop else None,
    }
    for position, route in enumerate(declaration.gateway.routes or ()):
        references["gateway", "routes", position, "profile"] = route.profile
    known = {None, "default", *declaration.present}
    for location, name in references.items():
        if name not in known:
            state = "is declared absent" if name in declaration.profiles else "is not declared"
            yield location, f"the profile {name} {state}; name one under `profiles`"
