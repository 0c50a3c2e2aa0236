"""Checks of what a profile's agent is given to work with."""

from __future__ import annotations

import json
import re

from ...host.listing import some_of
from ...host.request import FileSet
from ..probes import NotChecked
from ..target import Target
from .files import profiles_with
from .registry import for_each

_MAX_LISTED = 10

_BOT_CHAT = re.compile(r"(?<=bot-chat:)[\w-]+")


def _require_none(faults: list[str]) -> None:
    assert not faults, some_of(faults, most=_MAX_LISTED)


def _compare(target: Target, profile: str, entries: dict[str, FileSet]) -> None:
    files = [file for entry in entries.values() for file in entry.items()]
    _require_none(target.ask("contents", home=target.home(profile), files=files))


@for_each(lambda desired: desired.concerns["initial"])
def check_initial_values_were_given(target: Target, subject: str) -> None:
    wanted = target.desired.concerns["initial"][subject]
    given = target.json(f"{target.home(subject)}/.hermes-fleet.json").get("initial", {})
    names = {json.dumps(keys): ".".join(keys) for keys, _ in wanted["config"]}
    names |= {path: path for path in wanted["files"]}
    _require_none([f"{name} was not" for noted, name in names.items() if noted not in given])


@for_each(profiles_with("files"))
def check_files_are_as_declared(target: Target, subject: str) -> None:
    _compare(target, subject, target.desired.concerns["files"][subject])


@for_each(profiles_with("skills"))
def check_skills_are_as_declared(target: Target, subject: str) -> None:
    _compare(target, subject, target.desired.concerns["skills"][subject])


@for_each(profiles_with("mcp_servers"))
def check_mcp_servers_are_configured(target: Target, subject: str) -> NotChecked:
    servers = target.desired.concerns["mcp_servers"][subject]
    found = target.ask("mcp_server", home=target.home(subject), servers=servers)
    _require_none(found["faults"])
    why = "none is started" if found["has_package"] else "Hermes lacks the `mcp` package"
    return NotChecked("whether the MCP servers answer", why)


@for_each(profiles_with("jobs"))
def check_cron_jobs_are_as_declared(target: Target, subject: str) -> None:
    jobs = {
        name: {
            **job,
            "deliver": _BOT_CHAT.sub(lambda to: target.hermes_name(to[0]), job["deliver"]),
        }
        for name, job in target.desired.concerns["jobs"][subject].items()
    }
    found = target.ask("jobs", home=target.home(subject), jobs=jobs)
    advice = f"failed when it last ran (see `hermes -p {target.hermes_name(subject)} cron list`)"
    _require_none([*found["faults"], *(f"{name} {advice}" for name in found["failed"])])
