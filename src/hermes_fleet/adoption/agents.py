"""Which of an agent's MCP servers and cron jobs can be declared just as they are."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from ..declaration import schedules, schema
from ..host.formats import trees
from ..host.planning import redaction

_REFERENCE = re.compile(r"(\w+ )?\$\{\w+\}")
# A variable's name does not show whether it is a secret, so only these values are taken for none:
# a short word or number, a path, and an address.
_PLAIN_SETTING = re.compile(r"[A-Za-z]{0,7}|[\d.]{1,5}|(~|\.)?(/[\w.-]+)+/?|https?://\S+")
# With a number, `-p` is a port.
_PASSWORD_FLAG = re.compile(r"\s-[pP]\s*(?!\d{1,5}(\s|:|$)|\$\{)\S")


def mcp_servers(found: Mapping[str, Any]) -> dict[str, Any]:
    """One with a secret in its entry is left out: declaring it would move that to `.env`."""
    typed = {name: _typed_part(entry) for name, entry in found.items()}
    return {
        name: entry
        for name, entry in typed.items()
        if _is_exact("mcp_servers", name, entry) and not _holds_a_secret(entry)
    }


def jobs(found: Mapping[str, dict[str, Any]]) -> dict[str, Any]:
    """A prompt goes into the fleet's files as plain text, so none that may hold a secret does."""
    defaults = {key: field.default for key, field in schema.Job.model_fields.items()}
    short = {
        name: {key: value for key, value in job.items() if value != defaults.get(key)}
        for name, job in found.items()
    }
    return {
        name: job
        for name, job in short.items()
        if _is_exact("jobs", name, job)
        and schedules.parse(job["schedule"])["display"] == job["schedule"]
        # Hermes names a job after its prompt, unless somebody gives it a name.
        and name != job.get("prompt")
        and not redaction.may_hold_a_secret(job.get("prompt", ""))
    }


def _typed_part(entry: Any) -> dict[str, Any]:
    known = schema.McpServer.model_fields.keys() - {"bearer_token"}
    typed = {key: value for key, value in trees.section(entry).items() if key in known}
    tools = trees.section(typed, "tools")
    typed["tools"] = {key: tools[key] for key in schema.McpTools.model_fields if key in tools}
    return {key: value for key, value in typed.items() if value or value is False}


def _is_exact(key: str, name: str, entry: dict[str, Any]) -> bool:
    try:
        profile = schema.Profile.model_validate({key: {name: entry}})
    except ValidationError:
        return False
    return trees.same(profile.model_dump(exclude_unset=True, warnings=False)[key][name], entry)


def _holds_a_secret(entry: dict[str, Any]) -> bool:
    line = " ".join([entry.get("command", ""), *entry.get("args", ()), entry.get("url", "")])
    values = list(entry.get("env", {}).items())
    values += [("header", value) for value in entry.get("headers", {}).values()]
    return bool(redaction.may_hold_a_secret(line) or _PASSWORD_FLAG.search(line)) or any(
        redaction.hides((key,), value) or not _PLAIN_SETTING.fullmatch(value)
        for key, value in values
        if not _REFERENCE.fullmatch(value)
    )
