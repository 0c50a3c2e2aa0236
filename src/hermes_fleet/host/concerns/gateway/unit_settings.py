"""The declared settings of the services that run Hermes: variables, a wrapper and directives."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ...hermes.gateways import Unit
from ...planning.draft import Draft
from ...system import unit_files

# Drop-ins apply in order of name, so this one follows `systemctl edit`'s `override.conf`.
DROP_IN = "zz-hermes-fleet.conf"
_WRITTEN_BY_US = ("ExecStart", "WorkingDirectory", "Environment")


class UnitSettings(NamedTuple):
    environment: Mapping[str, str]
    # None if the declaration does not say whether there is one.
    wrapper: Sequence[str] | None
    # The values of each directive, by section.
    directives: Mapping[str, Mapping[str, Sequence[str]]]

    def format_directives(self, section: str) -> list[str]:
        declared = self.directives.get(section, {})
        return [f"{key}={value}" for key in sorted(declared) for value in declared[key]]

    def format_command(self, program: Path, arguments: Sequence[str]) -> str:
        if not self.wrapper:
            return " ".join([unit_files.program(program), *arguments])
        wrapper_arguments = unit_files.arguments([*self.wrapper[1:], str(program)])
        return " ".join([unit_files.program(Path(self.wrapper[0])), wrapper_arguments, *arguments])


def get_settings(draft: Draft) -> UnitSettings:
    """A run that does not declare the gateway keeps the settings that an earlier run wrote."""
    if declared := draft.declared.get("gateway"):
        wrapper = declared.get("wrapper")
        if wrapper and wrapper[0].startswith("~/"):
            wrapper = [str(draft.account.expand(wrapper[0])), *wrapper[1:]]
        return UnitSettings(declared["environment"], wrapper, declared.get("directives", {}))
    installed = filter(None, map(_read_drop_in, draft.gateways.units))
    return next(installed, UnitSettings({}, None, {}))


def _read_drop_in(unit: Unit) -> UnitSettings | None:
    entries = [entry for entry in unit.file.directives if entry.file.name == DROP_IN]
    if not entries:
        return None
    environment: dict[str, str] = {}
    command: list[str] = []
    directives: dict[str, dict[str, list[str]]] = {}
    for _, section, key, value in entries:
        if key == "Environment":
            environment.update(word.partition("=")[::2] for word in unit_files.unquote(value))
        elif key == "ExecStart":
            command = unit_files.unquote(value.replace("$$", "$"))
        elif key not in _WRITTEN_BY_US:
            directives.setdefault(section, {}).setdefault(key, []).append(value)
    environment.pop("HERMES_HOME", None)
    # The wrapper is followed by Hermes, its profile flag in one or two words, and `gateway run`.
    wrapper = command[: -4 if command[-3:-2] == ["--profile=default"] else -5]
    return UnitSettings(environment, [] if wrapper == [unit_files.ENV] else wrapper, directives)
