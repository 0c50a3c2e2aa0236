"""Finding the gateways of one Hermes home by what they run, whatever they are called."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..system import unit_files
from ..system.account import Account
from ..system.systemd import Systemd
from ..system.unit_files import UnitFile
from . import gateway_status, installation
from .gateway_status import LiveGateway
from .layout import BACKUP_TIMER, JOB_UNIT_PREFIX

ROOT_UNIT = "hermes-gateway.service"

_MAX_SCRIPT_BYTES = 8192
_RUNS_HERMES = re.compile(r"(^|[\s/])hermes\s|hermes_cli[./]main|hermes_bootstrap")
_RUNS_GATEWAY = re.compile(r"\sgateway(\s+run\b|\s+-|\s*$)", re.MULTILINE)
_RUNS_GATEWAY_MODULE = re.compile(r"-m\s+gateway\.run\b|/gateway/run\.py|/hermes-gateway(\s|$)")
_ASSIGNED_HOME = re.compile(r"""\bHERMES_HOME=((?:[^\s'";]|'[^']*'|"[^"]*")*)""")
_PROFILE_FLAG = re.compile(r"\s(?:-p\s+|--profile[\s=]+)([a-z0-9][\w-]*)")


class Unit(NamedTuple):
    file: UnitFile
    # The profile directory that it runs as.
    home: Path
    loaded: Mapping[str, str]
    gateway: LiveGateway | None = None
    # The active units that systemd stops together with it, apart from our cron timers.
    dependents: tuple[str, ...] = ()

    @property
    def key(self) -> tuple[str, bool]:
        return self.file.name, self.file.system

    @property
    def is_root_unit(self) -> bool:
        return self.key == (ROOT_UNIT, False)

    @property
    def is_active(self) -> bool:
        return self.loaded.get("ActiveState", "inactive") not in ("inactive", "failed")

    @property
    def names_its_profile(self) -> bool:
        return bool(_PROFILE_FLAG.search(_with_scripts(self.file.command)))

    def __str__(self) -> str:
        return f"{'system unit ' if self.file.system else ''}{self.file.name}"


class Gateways(NamedTuple):
    units: tuple[Unit, ...]
    # Gateways that no unit of their own runs: started by hand, or by another supervisor.
    unsupervised: tuple[LiveGateway, ...]
    # The user's other services, by name.
    foreign_units: Mapping[str, Path | None]
    # Our timers that are running.
    active_timers: frozenset[str]
    # Whether we may start and stop units, and what it takes to keep them running.
    managed: bool
    lingers: bool
    linger_needs_root: bool

    @property
    def root_unit(self) -> Unit | None:
        return next((unit for unit in self.units if unit.is_root_unit), None)

    @property
    def containerized(self) -> list[LiveGateway]:
        return [gateway for gateway in self.unsupervised if gateway.process.container]

    @property
    def job_services(self) -> set[str]:
        return {name for name in self.foreign_units if name.startswith(JOB_UNIT_PREFIX)}

    def commands(self) -> list[Path]:
        """The `hermes` programs that the units run, that of the root unit first."""
        units = sorted(self.units, key=lambda unit: not unit.is_root_unit)
        # A wrapper may precede Hermes, whose arguments are no absolute paths.
        programs = [Path(word) for unit in units for word in unit.file.command]
        return [
            program.with_name("hermes")
            for program in programs
            if program.is_absolute() and program.name.startswith(("hermes", "python"))
        ]


def observe(account: Account, root: Path, systemd: Systemd, managed: bool) -> Gateways:
    files = {(file.name, file.system): file for file in unit_files.installed(account)}
    homes = {key: home for key, file in files.items() if (home := _home(file, account, root))}
    live = [
        gateway for home in _profile_directories(root) if (gateway := gateway_status.live(home))
    ]
    keys = {*homes, *(gateway.process.unit for gateway in live if gateway.process.unit)}
    timers = [name.removesuffix("service") + "timer" for name, system in files if not system]
    timers = [name for name in timers if name.startswith((JOB_UNIT_PREFIX, BACKUP_TIMER))]
    keys |= {(timer, False) for timer in timers}
    loaded = {
        (name, system): properties
        for system in ((False, True) if managed else ())
        for name, properties in systemd.show([n for n, s in keys if s == system], system).items()
    }

    running: dict[tuple[str, bool], LiveGateway] = {}
    unsupervised = []
    for gateway in live:
        key = gateway.process.unit
        # A gateway started from cron or tmux sits in a service that is not ours to stop.
        is_main = key in loaded and loaded[key].get("MainPID") == str(gateway.process.pid)
        if key and (key in homes or is_main):
            # What runs counts: Hermes' own root unit follows `active_profile`.
            running[key], homes[key] = gateway, gateway.home
        else:
            unsupervised.append(gateway)

    lingers = not managed or systemd.lingers
    return Gateways(
        units=tuple(
            Unit(
                files.get(key) or UnitFile(*key, None),
                home,
                loaded.get(key, {}),
                running.get(key),
                systemd.list_active_dependents(loaded.get(key, {}), key[1], JOB_UNIT_PREFIX),
            )
            for key, home in sorted(homes.items())
        ),
        unsupervised=tuple(unsupervised),
        foreign_units={key[0]: files[key].path for key in files.keys() - homes if not key[1]},
        active_timers=frozenset(
            timer
            for timer in timers
            if loaded.get((timer, False), {}).get("ActiveState") == "active"
        ),
        managed=managed,
        lingers=lingers,
        linger_needs_root=not lingers and not systemd.may_set_linger(),
    )


def _profile_directories(root: Path) -> list[Path]:
    with suppress(FileNotFoundError):
        return [root, *sorted((root / "profiles").iterdir())]
    return [root]


def _home(file: UnitFile, account: Account, root: Path) -> Path | None:
    """The profile directory under this root that the unit runs a gateway for."""
    environment = dict(file.environment)
    is_ours = not file.system or file.runs_as(account)
    if not file.command or not (is_ours or "HERMES_HOME" in environment):
        return None
    text = _with_scripts(file.command)
    runs_gateway = _RUNS_GATEWAY.search(text) and (
        _RUNS_HERMES.search(text) or installation.find_program(account, Path(file.command[0]))
    )
    if not (runs_gateway or _RUNS_GATEWAY_MODULE.search(text)):
        return None
    spelled = _assigned_home(file.command) or environment.get("HERMES_HOME", "~/.hermes")
    home = account.expand_as_shell(spelled)
    is_named = home.parent.name == "profiles"
    if (home.parent.parent if is_named else home).resolve() != root:
        return None
    flag = _PROFILE_FLAG.search(text)
    name = flag[1] if flag else home.name if is_named else "default"
    return root if name == "default" else root / "profiles" / name


def _assigned_home(command: tuple[str, ...]) -> str | None:
    """By an argument of `env`, or else in a line for a shell."""
    for word in command[1:] if os.path.basename(command[0]) == "env" else ():
        if word.startswith("HERMES_HOME="):
            return word.partition("=")[2]
    return next(iter(assigned_homes("\n".join([*command, *read_script_lines(command)]))), None)


def assigned_homes(script: str) -> list[str]:
    return ["".join(unit_files.words(home)) for home in _ASSIGNED_HOME.findall(script)]


def _with_scripts(command: tuple[str, ...]) -> str:
    return re.sub("[\"']", "", "\n".join([" ".join(command), *read_script_lines(command)]))


def read_script_lines(command: tuple[str, ...]) -> list[str]:
    """Those of each shell script that the command line names, such as an alias."""
    lines = []
    for word in filter(os.path.isabs, command[:2]):
        with suppress(OSError):
            if os.path.isfile(word) and os.path.getsize(word) <= _MAX_SCRIPT_BYTES:
                script = Path(word).read_text(errors="replace")
                if re.match(r"#!.*sh\b", script):
                    lines += [
                        line for line in script.splitlines() if not line.lstrip().startswith("#")
                    ]
    return lines
