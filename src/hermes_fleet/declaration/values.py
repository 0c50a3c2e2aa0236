"""The kinds of single values in a declaration, each with what to say when one is wrong."""

from __future__ import annotations

import difflib
import re
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
)

from ..host.formats import dotenv_file
from ..host.formats.trees import ABSENT, Absence
from ..host.hermes import layout
from ..host.hermes.platforms import PLATFORMS
from . import schedules
from .document import Reference


def _public(source: str) -> str:
    if re.search(r"://[^/@]*:[^/@]*@|https?://[^/]*@", source):
        raise ValueError("has a login, which would show in process lists; configure it on the host")
    return source


def _package(package: str) -> str:
    if not re.match(r"[A-Za-z0-9/]|~/", package) or not package.isprintable():
        raise ValueError("must be one pip requirement, or a wheel's absolute path on the host")
    return _public(package)


def _program(name: str) -> str:
    return name if re.fullmatch(r"\w[\w.-]*", name) else _host_path(name)


def _commit(commit: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{40}", commit):
        raise ValueError("must be a full commit id of 40 characters; a release goes under `tag`")
    return commit


def _validate_tag(tag: str) -> str:
    if not re.fullmatch(r"\w[\w+-]*([./]\w[\w+-]*)*", tag, re.ASCII):
        raise ValueError("must be the name of a git tag, such as v0.22.2")
    return tag


def _version(version: Any) -> Any:
    # As a number, 0.20 is 0.2. A declaration file leaves such a one as text.
    if not re.fullmatch(r"\d+(\.\w+)*", version := str(version)):
        raise ValueError("must be a version, such as 0.19 or 0.19.0")
    return version


def _secret(value: Any) -> Reference:
    if not isinstance(value, Reference):
        raise ValueError("must be a secret, such as `!secret NAME`")
    return value


def _calendar(schedule: str) -> str:
    if not re.fullmatch(r"hourly|daily|weekly|([01]\d|2[0-3]):[0-5]\d", schedule):
        raise ValueError("must be hourly, daily, weekly, or a time of day such as 03:30")
    return schedule


def _profile_name(name: str) -> str:
    if not layout.NAME.fullmatch(name):
        raise ValueError(f"{name!r} is not a valid name; use up to 64 of a-z, 0-9, - and _")
    if name in layout.RESERVED_NAMES and name != "default":
        raise ValueError(f"Hermes reserves the name {name}; choose another")
    return name


def _new_name(name: str) -> str:
    if name == "default":
        raise ValueError("Hermes reserves the name default; choose another")
    return _profile_name(name)


def _alias(name: str) -> str:
    if name in layout.SUBCOMMANDS:
        raise ValueError(f"{name} is a Hermes subcommand; choose another alias")
    return _new_name(name)


def _platform(name: str) -> str:
    if name not in PLATFORMS:
        raise ValueError(f"{name!r} is not a platform; use one of {', '.join(sorted(PLATFORMS))}")
    return name


def _variable(name: str) -> str:
    if not dotenv_file.NAME.fullmatch(name):
        raise ValueError("is not a variable name; use letters, digits and _")
    return name


def _host_path(path: str) -> str:
    if not path.startswith(("/", "~/")) or not path.isprintable():
        raise ValueError("must be one path that starts with / or ~/")
    return path


def _relative_path(path: str) -> str:
    parts = path.split("/")
    if ".." in parts or path.startswith(("/", "~")):
        raise ValueError("leaves its directory; give a relative path without `..`")
    if not path.isprintable() or any(p in ("", ".") or len(p.encode()) > 240 for p in parts):
        raise ValueError("is not a plain path; write it as in scripts/report.sh")
    return path


def _file_mode(mode: Any) -> str:
    if not isinstance(mode, str) or not re.fullmatch("0?[4-7][0-7]{2}", mode):
        raise ValueError('must be octal text with which the owner can read, such as "0644"')
    return mode


def _entries(entries: Any) -> Any:
    """`!absent` takes back an entry of the defaults, or of an earlier layer."""
    if not isinstance(entries, dict):
        raise ValueError("must be a map by name, such as {one: ..., two: ...}")
    return {name: entry for name, entry in entries.items() if entry is not ABSENT}


def _text_or_secret(value: Any) -> str | Reference:
    if not isinstance(value, str | Reference):
        raise ValueError(
            'must be text or a secret, such as `!secret NAME`; write "" for an empty value'
        )
    return value


def _entry_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w-]{0,63}", name, re.ASCII):
        raise ValueError("is not a valid name; use up to 64 letters, digits, - and _")
    return name


def _argument(value: Any) -> Any:
    if isinstance(value, Reference):
        raise ValueError("cannot be a secret, as all users see a command line; pass it in `env`")
    return value


def _url(value: Any) -> str | Reference:
    url = _text_or_secret(value)
    if isinstance(url, str) and not re.fullmatch(r"(https?://|\$\{)\S+", url):
        raise ValueError("must be an address that starts with http:// or https://")
    return url


def _schedule(written: str) -> str:
    schedules.parse(written)
    return written


def _delivery(written: str) -> str:
    known = ["local", "origin", "all", *PLATFORMS]
    for target in written.split(","):
        if not (found := re.fullmatch(r"([a-z][a-z0-9_-]*)(:\S+)?", target.strip())):
            raise ValueError("must be local, all, PLATFORM or PLATFORM:CHAT, with commas between")
        # Plugins add platforms, so only a near miss is a mistake.
        if found[1] not in known and (close := difflib.get_close_matches(found[1], known, 1, 0.8)):
            raise ValueError(f"{found[1]} is not a platform; did you mean {close[0]}?")
    return written


def _env_value(value: Any) -> str | Reference | Absence:
    return ABSENT if value is ABSENT else _text_or_secret(value)


def _config_value(value: Any, in_list: bool = False) -> Any:
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {key: _config_value(item, in_list) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_config_value(item, in_list=True) for item in value]
    if value is ABSENT and in_list:
        raise ValueError("has `!absent` in a list; a list is replaced whole, so leave the item out")
    if not isinstance(value, str | int | float | Reference | Absence | None):
        raise ValueError("may hold only text, numbers, booleans, lists, and maps with text keys")
    return value


ProfileName = Annotated[str, AfterValidator(_profile_name)]
Variable = Annotated[str, AfterValidator(_variable)]
HostPath = Annotated[str, AfterValidator(_host_path)]
RelativePath = Annotated[str, AfterValidator(_relative_path)]
Config = dict[str, Annotated[Any, PlainValidator(_config_value)]]
EntryName = Annotated[str, AfterValidator(_entry_name)]
TextOrSecret = Annotated[Any, PlainValidator(_text_or_secret)]
Count = Annotated[int, Field(ge=1)]
HomeMode = Literal["auto", "real", "profile"]
Id = Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)]
Package = Annotated[str, AfterValidator(_package)]
Program = Annotated[str, AfterValidator(_program)]
Commit = Annotated[str, AfterValidator(_commit)]
Tag = Annotated[str, AfterValidator(_validate_tag)]
PublicAddress = Annotated[str, AfterValidator(_public)]
Version = Annotated[str, BeforeValidator(_version)]
OnlySecret = Annotated[Any, PlainValidator(_secret)]
Calendar = Annotated[str, AfterValidator(_calendar)]
NewName = Annotated[str, AfterValidator(_new_name)]
Alias = Annotated[str, AfterValidator(_alias)]
Platform = Annotated[str, AfterValidator(_platform)]
FileMode = Annotated[str, BeforeValidator(_file_mode)]
Argument = Annotated[str, BeforeValidator(_argument)]
Url = Annotated[Any, PlainValidator(_url)]
Schedule = Annotated[str, AfterValidator(_schedule)]
Delivery = Annotated[str, AfterValidator(_delivery)]
EnvValue = Annotated[Any, PlainValidator(_env_value)]
BY_NAME = BeforeValidator(_entries)
