"""Variables that a gateway gets from its unit, and that its successor would not have."""

from __future__ import annotations

import re
from pathlib import Path

from ...formats import dotenv_file
from ...hermes import platforms
from ...hermes.gateways import Unit
from ...hermes.layout import Profile
from ...planning.draft import Draft
from ...system import unit_files
from . import own_unit, unit_settings

_GENERATED = {
    "PATH",
    "VIRTUAL_ENV",
    "HOME",
    "USER",
    "LOGNAME",
    "HERMES_HOME",
    "HERMES_SUPERVISED_CHILD",
    "LD_LIBRARY_PATH",
}


def refuse_lost_variables(draft: Draft, unit: Unit, profile: Profile, runner: Profile) -> None:
    """`unit` serves `profile` now, and the unit of `runner` will."""
    credentials = refuse_credentials(draft, unit, profile.path)
    provided = {
        word.partition("=")[0]
        for entry in own_unit.read_unmanaged_drop_ins(draft, runner)
        if entry.key == "Environment"
        for word in unit_files.words(entry.value)
    }
    provided.update(credentials, unit_settings.get_settings(draft).environment)
    if names := _only_in_unit(draft, unit, profile.path) - provided:
        draft.refuse(
            f"{unit} sets {', '.join(sorted(names))}, which its successor "
            f"{own_unit.name_for(runner)} would lack; declare that in `gateway.environment`, or "
            "remove it from the unit"
        )


def refuse_credentials(draft: Draft, unit: Unit, home: Path) -> list[str]:
    names = [
        name
        for name in sorted(_only_in_unit(draft, unit, home))
        if platforms.of_variable(name) or re.search("KEY|TOKEN|SECRET", name)
    ]
    if names:
        draft.refuse(
            f"{unit} sets {', '.join(names)}, but the gateway that follows it would get bot "
            "settings and keys only from the profile's .env; move that there"
        )
    return names


def _only_in_unit(draft: Draft, unit: Unit, home: Path) -> set[str]:
    names = dict(unit.file.environment).keys() - _GENERATED
    # Hermes generates its values of those in the unit's own file, but not in a drop-in.
    names |= {
        name
        for entry in unit.file.directives
        if entry.key == "Environment" and entry.file != unit.file.path
        for name in re.findall(r"\b(PATH|LD_LIBRARY_PATH)=", entry.value)
    }
    # These drop-ins are written anew.
    ours = [own_unit.bots_drop_in_file(draft)] if unit.is_root_unit else []
    ours.append(own_unit.drop_in_file(draft, unit.file.name))
    for text in map(draft.before.text, ours):
        names -= set(re.findall(r'^Environment="(\w+)=', text, re.MULTILINE))
    read_by_hermes = {(unit.home / name).resolve() for name in (".env", ".op.env")}
    for file in map(Path, unit.file.environment_files):
        if file.resolve() not in read_by_hermes:
            names |= dotenv_file.values(draft.before.text(file)).keys()
    return names.difference(draft.env(Profile(home.name, home)))
