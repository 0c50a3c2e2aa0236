"""fleet.schema.json, which describes one file of a fleet as an editor reads it.

That is looser than a merged declaration: a file is only a layer, any key may be left empty, and
an editor sees a number in `chat_id: 7`, and text in a tagged value.
"""

from __future__ import annotations

import json
import re

from pydantic import TypeAdapter

from hermes_fleet.declaration import connection

from . import keys
from .keys import Json

_SCALARS = ["string", "number", "boolean"]
_ABSENT = {"enum": ["", None], "description": "`!absent` takes an inherited entry back."}


def _as_written(entry: Json) -> Json:
    found = {key: value for key, value in entry.items() if key != "title"}
    if "description" in found:
        found["description"] = re.sub(r"\[([^]]+)\]\([^)]+\)", r"\1", found["description"])
    if "enum" in found:
        found["enum"] = [*found["enum"], None]
    if kind := found.get("type"):
        is_free_text = kind == "string" and "enum" not in found
        found["type"] = [*(_SCALARS if is_free_text else [kind]), "null"]
    if "properties" in found:
        found["properties"] = {k: _as_written(v) for k, v in found["properties"].items()}
    for key in ("items", "additionalProperties"):
        if isinstance(inner := found.get(key), dict):
            found[key] = _as_written(inner)
            if keys.section_of(inner) in ("McpServer", "Job"):
                found[key] = {"anyOf": [found[key], _ABSENT]}
    return found


def _map(description: str, properties: Json) -> Json:
    return {
        "description": description,
        "type": ["object", "null"],
        "properties": properties,
        "additionalProperties": False,
    }


def text() -> str:
    sections = {name: _as_written(section) for name, section in keys.sections().items()}
    for name, section in sections.items():
        # Another layer may give what this one lacks, except in a list, which is replaced whole.
        if name != "Route":
            section.pop("required", None)
    sections["Source"]["type"] += _SCALARS
    layer = {
        "hermes": {"$ref": "#/$defs/Declaration"},
        "groups": {
            "description": "For a host: its groups, each with a file in group_data.",
            "type": ["array", "null"],
            "items": {"type": _SCALARS},
        },
        "data": {
            "description": "Your own values, for templates and `host.data`.",
            "type": ["object", "null"],
        },
        **{
            key: {
                "description": "pyinfra's connection data.",
                **TypeAdapter(float if isinstance(kind, tuple) else kind).json_schema(),
            }
            for key, kind in connection.KEYS.items()
        },
    }
    hosts = {
        "description": "In inventory/hosts.yaml: the hosts, by name.",
        "type": ["object", "null"],
        "additionalProperties": {"$ref": "#/$defs/Host"},
    }
    whole = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "hermes-fleet",
        **_map("An inventory, a group's file or a host's file.", {"hosts": hosts, **layer}),
        "$defs": {"Host": _map("A host.", layer), **sections},
    }
    return json.dumps(whole, indent=1) + "\n"
