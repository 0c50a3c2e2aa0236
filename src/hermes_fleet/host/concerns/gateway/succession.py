"""Refuses to replace a unit while that would lose what it provides, or break a dependent unit."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator

from ...hermes.gateways import Unit
from ...hermes.layout import JOB_UNIT_PREFIX, Profile
from ...planning import settings
from ...planning.draft import Draft
from ...system import unit_files
from ...system.unit_files import Directive
from . import own_unit, unit_commands, unit_settings, unit_variables
from .unit_settings import DROP_IN

# Hermes' own unit and our drop-in have their own values for these.
_STANDARD_KEY = re.compile(
    r"""(?x)Description|Documentation|StartLimit.+|X-.+|Type|ExecStart|ExecReload|WorkingDirectory
    |Environment|EnvironmentFile|Restart.*|SuccessExitStatus|KillMode|KillSignal|Timeout.*Sec
    |User|Group|NotifyAccess|WatchdogSec"""
)
_STANDARD_DIRECTIVE = re.compile(
    r"""(?x)Standard(Output|Error)=(journal|inherit)
    |ExecStop(Post)?=.*(gateway\.(cgroup_cleanup|systemd_stop_mark)|hermes.*gateway\ stop).*
    |(After|Wants)=((network|network-online|default|multi-user)\.target\ *|user@\d+\.service\ *)+"""
)
_MAY_HOLD_SECRET = re.compile(r"Exec.*|SetCredential.*|StandardInput.*")
_NEEDS_MOUNT_NAMESPACE = re.compile(r"Protect.+|Private.+|.+Paths|TemporaryFileSystem")


def refuse_losses(draft: Draft, installed_units: list[Unit], kept_units: list[Unit | None]) -> None:
    for unit in filter(None, kept_units):
        _refuse_lost_wrapper(draft, unit)
    for unit, profile, runner in _list_successions(draft, installed_units):
        if unit.key != (own_unit.name_for(runner), False):
            _refuse_lost_wrapper(draft, unit)
            _refuse_lost_directives(draft, unit, runner)
            unit_variables.refuse_lost_variables(draft, unit, profile, runner)
    for unit in draft.retired_units:
        _refuse_references(draft, unit)


def _list_successions(draft: Draft, units: list[Unit]) -> Iterator[tuple[Unit, Profile, Profile]]:
    """Each unit, a profile that it serves now, and the profile whose unit will serve that."""
    runners = [wanted.profile for wanted in draft.wanted_units]
    if not (runners or draft.retired_units):
        return
    secondaries = settings.secondaries(draft)
    for unit in units:
        served = [draft.before.profile_at(unit.home)]
        # Named profiles leave the root's unit only with a change of mode.
        if unit.is_root_unit and not secondaries:
            served += settings.secondaries(draft.before)
        for profile in filter(None, map(draft.successor, served)):
            runner = draft.root_profile if profile in secondaries else profile
            if runner in runners or (unit in draft.retired_units and profile in secondaries):
                yield unit, profile, runner


def _refuse_lost_wrapper(draft: Draft, unit: Unit) -> None:
    entries = [
        entry
        for entry in unit.file.directives
        # `health` reports a drop-in that overrides ours.
        if entry.key == "ExecStart" and (entry.file == unit.file.path or entry.file.name < DROP_IN)
    ]
    if not entries or unit_settings.get_settings(draft).wrapper is not None:
        return
    expanded = unit_files.expand_specifiers(entries[-1].value, unit.file.name, draft.account)
    command = unit_files.parse_command(expanded)
    if not unit_commands.only_runs_hermes(command, (draft.replaced_hermes or draft.hermes).command):
        draft.refuse(
            f"the ExecStart of {unit} in {draft.account.show(entries[-1].file)} does more than run "
            "Hermes, and would be replaced; declare `gateway.wrapper: "
            f"{unit_commands.format_wrapper_hint(command)}`, a command that executes the arguments "
            "appended to it, or `gateway.wrapper: []` to run Hermes directly"
        )


def _collect_values(entries: Iterable[Directive]) -> dict[tuple[str, str], list[str]]:
    values: dict[tuple[str, str], list[str]] = {}
    for file, section, key, value in entries:
        if _STANDARD_KEY.fullmatch(key) or _STANDARD_DIRECTIVE.fullmatch(f"{key}={value}"):
            continue
        if section in ("Unit", "Service") and file.name != DROP_IN:
            # An empty assignment resets the directive.
            values[section, key] = [*values.get((section, key), ()), value] if value else []
    return values


def _refuse_lost_directives(draft: Draft, unit: Unit, runner: Profile) -> None:
    declared = unit_settings.get_settings(draft).directives
    provided = _collect_values(own_unit.read_unmanaged_drop_ins(draft, runner))
    lost: dict[str, dict[str, list[str]]] = {}
    for (section, key), values in _collect_values(unit.file.directives).items():
        is_provided = set(values).issubset(provided.get((section, key), ()))
        if not is_provided and key not in declared.get(section, {}):
            lost.setdefault(section, {})[key] = ["..."] if _MAY_HOLD_SECRET.match(key) else values
    if not lost:
        return
    # Before systemd 254, a user unit silently ignores these without a user namespace.
    if unit.file.system and any(map(_NEEDS_MOUNT_NAMESPACE.fullmatch, lost.get("Service", ()))):
        lost["Service"].setdefault("PrivateUsers", ["true"])
    hint = {
        section: {key: values if values[1:] else values[0] for key, values in directives.items()}
        for section, directives in lost.items()
    }
    draft.refuse(
        f"{unit} has directives that its successor {own_unit.name_for(runner)} would lack; "
        f"declare `gateway.directives: {json.dumps(hint, ensure_ascii=False)}`, with values that "
        "suit the successor, or [] for a directive to drop"
    )


def _refuse_references(draft: Draft, unit: Unit) -> None:
    # These are retired too, or written anew.
    ignored = [other.file.name for other in draft.retired_units]
    references = [
        draft.account.show(path)
        for name, path in unit_files.find_references(draft.account, *unit.key)
        if name not in ignored and not name.startswith(JOB_UNIT_PREFIX)
    ]
    if references:
        successors = ", ".join(own_unit.name_for(wanted.profile) for wanted in draft.wanted_units)
        draft.refuse(
            f"{unit} is to be retired, but other units depend on it through "
            f"{', '.join(references)}; remove that dependency"
            + (f", or point it to {successors}" if successors and not unit.file.system else "")
        )
