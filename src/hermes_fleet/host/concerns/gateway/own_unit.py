"""The files of the unit that runs a profile's gateway, under the name that Hermes gives it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

from ...effects.files import Put
from ...errors import Refusal
from ...hermes.gateways import ROOT_UNIT
from ...hermes.layout import Profile
from ...planning import edits, redaction
from ...planning.draft import Draft
from ...system import unit_files
from ...system.unit_files import Directive, quote
from . import unit_settings
from .unit_settings import DROP_IN

NOTICE = "# Managed by hermes-fleet. Put your own settings in another file in this directory."
# Hermes escapes no path when it rewrites its unit, so the next start would fail.
_BREAKS_HERMES_UNIT = re.compile(r"\\|%[0-9A-Za-z]")


def name_for(profile: Profile) -> str:
    return ROOT_UNIT if profile.is_root else f"hermes-gateway-{profile.name}.service"


def arguments(profile: Profile) -> tuple[str, ...]:
    # Hermes' own root unit follows `active_profile`. Hermes recognises a process as the default
    # profile's gateway only with `=`, and as a named profile's only without.
    flag = ("--profile=default",) if profile.is_root else ("--profile", profile.name)
    return (*flag, "gateway", "run")


def drop_in_file(draft: Draft, unit: str) -> Path:
    return draft.account.units / f"{unit}.d" / DROP_IN


def bots_drop_in_file(draft: Draft) -> Path:
    """It sorts before our other one, so that a declared variable wins."""
    return drop_in_file(draft, ROOT_UNIT).with_name("zz-hermes-fleet-bots.conf")


def read_unmanaged_drop_ins(draft: Draft, profile: Profile) -> list[Directive]:
    """What the user's own drop-ins give the profile's unit, which may not exist yet."""
    ours = drop_in_file(draft, name_for(profile))
    files = sorted({*ours.parent.glob("*.conf")} - {ours, bots_drop_in_file(draft)})
    return [directive for file in files for directive in unit_files.read_directives(file)]


def _refuse_second_home(draft: Draft, unit: str) -> None:
    """Unit names, aliases and timers are per user, so two homes would overwrite each other's."""
    for name, path in sorted(draft.gateways.foreign_units.items()):
        if path is None or not (name == unit or draft.view.exists(drop_in_file(draft, name))):
            continue
        files = (path, drop_in_file(draft, name))
        text = "\n".join(d.value for file in files for d in unit_files.read_directives(file))
        if re.search(r"\bgateway\W+run\b", text):
            homes = re.findall(r'HERMES_HOME=([^"\n]+)', text) or ["~/.hermes"]
            other_root = re.sub(r"/profiles/[^/]+$", "", homes[-1])
            raise Refusal(
                f"{name} does not run this Hermes home's gateway, but that of {other_root}. One "
                "Unix user has one managed home; declare that one as `home`, or another `user` for "
                f"{draft.account.show(draft.root)}"
            )


def install(draft: Draft, profile: Profile, enabled: bool) -> None:
    view, directory, unit = draft.view, draft.account.units, name_for(profile)
    _refuse_second_home(draft, unit)
    if taken := draft.gateways.foreign_units.get(unit):
        shown = draft.account.show(taken)
        raise Refusal(
            f"{shown} is masked, or does not run this Hermes home's gateway; move it away"
        )
    for path in (profile.path, draft.hermes.program):
        if odd := _BREAKS_HERMES_UNIT.search(str(path)):
            raise Refusal(
                f"{path} has `{odd[0]}` in it, with which Hermes writes a unit that systemd cannot "
                "load; rename that directory"
            )
    base = directory / unit
    # Hermes rewrites this file whenever it starts, so it is never compared.
    if not view.exists(base):
        edits.write(
            draft, base, _base_unit(draft, profile).encode(), (), 0o644, "restart", profile.path
        )

    drop_in, wanted = drop_in_file(draft, unit), _drop_in(draft, profile)
    before, after = _directives(draft.text(drop_in)), _directives(wanted)
    if before != after:
        details = [f"- {_hide_value(draft, line)}" for line in before if line not in after]
        details += [
            f"+ {_redact(line)}" for line in after if line not in before and line[-1] not in "]="
        ]
        edits.write(draft, drop_in, wanted.encode(), details, 0o600, "restart", profile.path)

    link = directory / "default.target.wants" / unit
    if view.exists(link) != enabled:
        put = Put(view.resolve(link, follow=False), str(base) if enabled else None)
        details = ["+ starts at boot" if enabled else "- starts at boot"]
        draft.add("update", unit, details, [*edits.directories(draft, link.parent), put])


def _directives(text: str) -> list[str]:
    # For systemd, a form feed or U+2028 in a value ends no line.
    return [line for line in map(str.strip, text.split("\n")) if line and line[0] not in "#;"]


def _hide_value(draft: Draft, directive: str) -> str:
    """For a line that is removed, which may have been edited on the host."""
    if draft.request["show_host_text"] or _redact(directive) != directive:
        return redaction.mask_values(_redact(directive), draft.secrets)
    return f"{name[0]}{redaction.HIDDEN}" if (name := re.match(r"\w+=", directive)) else "a line"


def _redact(directive: str) -> str:
    secret_start = r'Environment="?(?!HERMES_HOME=)\w+=|SetCredential\w*=|StandardInput\w+='
    return re.sub(rf'^({secret_start}).*?("?)$', rf"\1{redaction.MASK}\2", directive)


def _exec_start(draft: Draft, profile: Profile) -> str:
    return unit_settings.get_settings(draft).format_command(
        draft.hermes.command, arguments(profile)
    )


def search_path(draft: Draft) -> str:
    directories = [draft.hermes.program.parent, draft.account.bin]
    return ":".join(
        [*map(str, directories), "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"]
    )


def _base_unit(draft: Draft, profile: Profile) -> str:
    values = {
        "EXEC_START": " ".join([unit_files.program(draft.hermes.command), *arguments(profile)]),
        "PATH": quote(f"PATH={search_path(draft)}"),
        "HERMES_HOME": quote(f"HERMES_HOME={profile.path}"),
    }
    return re.sub(
        r"@(\w+)@", lambda found: values.get(found[1], found[0]), draft.request["unit_template"]
    )


def surroundings(profile: Profile, environment: Mapping[str, str]) -> list[str]:
    """The directives that give a service the profile's directory, and these variables."""
    variables = {"HERMES_HOME": str(profile.path), **environment}
    return [
        f"WorkingDirectory={str(profile.path).replace('%', '%%')}",
        *assignments(variables),
    ]


def assignments(variables: Mapping[str, str]) -> list[str]:
    for name, value in variables.items():
        if "\0" in value:
            raise Refusal(f"{name} has a NUL character, which no variable can hold; take that out")
    return [f"Environment={quote(f'{name}={value}')}" for name, value in variables.items()]


def _drop_in(draft: Draft, profile: Profile) -> str:
    declared = unit_settings.get_settings(draft)
    unit_directives = declared.format_directives("Unit")
    lines = [
        NOTICE,
        *(["[Unit]", *unit_directives] if unit_directives else []),
        "[Service]",
        "ExecStart=",
        f"ExecStart={_exec_start(draft, profile)}",
        *surroundings(profile, declared.environment),
        *declared.format_directives("Service"),
    ]
    return "\n".join(lines) + "\n"
