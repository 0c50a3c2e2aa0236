"""The generated parts of the docs, as Markdown."""

from __future__ import annotations

import inspect
import json
import textwrap
from collections.abc import Iterable, Iterator, Sequence

import click

from hermes_fleet import operations
from hermes_fleet.cli.main import cli
from hermes_fleet.declaration import connection, schema
from hermes_fleet.host.hermes.platforms import PLATFORMS

from . import keys
from .keys import Json

_KINDS = {"string": "text", "integer": "whole number", "number": "number", "boolean": "boolean"}


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(row) + " |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def _names(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _link(section: str) -> str:
    return f"[{section}](#{section.lower()})"


def _kind(entry: Json) -> str:
    if section := keys.section_of(entry):
        return _link(section)
    if "enum" in entry:
        return _names(entry["enum"])
    if entry["type"] == "array":
        return f"list of {_kind(entry['items'])}"
    if entry["type"] == "object":
        inner = entry["additionalProperties"]
        return f"map of {_kind(inner)}" if inner and inner is not True else "map"
    limit = f", up to {entry['maximum']}" if "maximum" in entry else ""
    return str(entry.get("$comment", _KINDS[entry["type"]])) + limit


def _default(section: Json, key: str) -> str:
    if key in section.get("required", ()):
        return "required"
    default = section["properties"][key].get("default")
    if default is None:
        return ""
    return f"`{default if isinstance(default, str) else json.dumps(default)}`"


def _from_the_top(sections: dict[str, Json], name: str) -> Iterator[str]:
    yield name
    for entry in sections[name]["properties"].values():
        inner = entry.get("items") or entry.get("additionalProperties")
        if below := keys.section_of(inner if isinstance(inner, dict) else entry):
            yield from _from_the_top(sections, below)


def declaration_keys() -> str:
    sections, parts = keys.sections(), []
    for name in dict.fromkeys(_from_the_top(sections, "Declaration")):
        section = sections[name]
        text, base = section["description"], getattr(schema, name).__base__
        if base.model_fields:
            text += f" It also has the keys of {_link(base.__name__)}."
        rows = [
            (f"`{key}`", _kind(entry), _default(section, key), entry["description"])
            for key, entry in section["properties"].items()
            if key not in base.model_fields
        ]
        parts += [f"## {name}", text, _table(("Key", "Value", "Default", "Meaning"), rows)]
    return "\n\n".join(parts)


def connection_keys() -> str:
    return textwrap.fill(f"{_names(connection.KEYS)}.", 100)


def platforms() -> str:
    return textwrap.fill(f"{_names(sorted(PLATFORMS))}.", 100)


def commands_by_name(group: click.Group = cli) -> Iterator[tuple[str, click.Command]]:
    for name, command in sorted(group.commands.items()):
        if isinstance(command, click.Group):
            yield from ((f"{name} {word}", inner) for word, inner in commands_by_name(command))
        else:
            yield name, command


def commands() -> str:
    rows = []
    for name, command in commands_by_name():
        arguments = [p.human_readable_name for p in command.params if isinstance(p, click.Argument)]
        rows.append((f"`{' '.join([name, *arguments])}`", " ".join(str(command.help).split())))
    return _table(("Command", "Does"), rows)


def options() -> str:
    users: dict[tuple[str, str], list[str]] = {}
    for name, command in commands_by_name():
        for option in command.params:
            if isinstance(option, click.Option) and option.name != "fleet":
                record = option.get_help_record(click.Context(command))
                assert record
                users.setdefault(record, []).append(name)
    reaching = next(names for (spelling, _), names in users.items() if "--limit" in spelling)

    def whose(names: list[str]) -> str:
        if not set(reaching) <= set(names):
            return _names(names)
        return ", ".join(["those", *(f"`{name}`" for name in names if name not in reaching)])

    rows = [
        (f"`{spelling}`", whose(names), " ".join(meaning.split()))
        for (spelling, meaning), names in users.items()
    ]
    table = _table(("Option", "Commands", "Meaning"), rows)
    return f'"Those" are the commands that reach hosts: {_names(reaching)}.\n\n{table}'


def public_operations() -> str:
    rows = []
    for name in operations.__all__:
        if inspect.isfunction(function := getattr(operations, name)):
            parameters = [
                parameter.replace(annotation=parameter.empty)
                for parameter in inspect.signature(function).parameters.values()
                if parameter.kind is not parameter.VAR_KEYWORD
            ]
            call = f"`{name}({', '.join(map(str, parameters))})`"
            rows.append((call, " ".join(str(function.__doc__).split())))
    return _table(("Operation", "End state"), rows)
