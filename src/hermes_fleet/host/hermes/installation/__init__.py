"""Identifying a host's Hermes: where its code is, which Python runs it, and what it can do.

There are three answers: an `Installation`, `NotInstalledError` and `UnknownInstallationError`. A
Hermes that cannot be identified is never taken for some generation by default, as each keeps its
chats in other databases.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ...errors import Refusal
from ...system.account import Account
from . import environments
from .capabilities import NEWEST_TESTED_SCHEMA, Installation
from .command_chain import ChainError, trace_command

__all__ = ["NEWEST_TESTED_SCHEMA", "Installation"]

# Where the installer puts the command when root runs it. sudo may leave it out of PATH.
_SYSTEM_COMMAND = Path("/usr/local/bin/hermes")


class NotInstalledError(Refusal):
    pass


class UnknownInstallationError(Refusal):
    def __init__(self, command: Path, reason: str) -> None:
        super().__init__(
            f"the Hermes that {command} runs cannot be identified: {reason}. Declare `command` as "
            "the `hermes` of a virtual environment or a checkout, or as a shell script that runs "
            'one by its full path with "$@"'
        )


def pinned_directory(account: Account) -> Path:
    return (account.home / ".local/share/hermes-fleet/installations").resolve()


def find(
    account: Account, root: Path, declared: str | None, in_use: Iterable[Path]
) -> Installation:
    """The declared command, else a pinned one, else the gateways', else one in a usual place."""
    user_command = account.bin / "hermes"
    if declared:
        if not _is_executable(command := account.expand(declared)):
            raise NotInstalledError(
                f"{declared} is not a program that {account.name} can run; correct `command`"
            )
        return identify(account, root, command)
    if (program := find_program(account, user_command)) and (
        pinned_directory(account) in program.parents
    ):
        return identify(account, root, user_command)
    candidates = [*in_use, user_command, *_list_usual_commands(account, root)]
    for command in filter(_is_executable, candidates):
        return identify(account, root, command)
    searched = ", ".join(map(account.show, dict.fromkeys(candidates)))
    raise NotInstalledError(
        f"Hermes is not installed for {account.name} (searched: {searched} and PATH); "
        "declare `install`, or its `command`"
    )


def find_unpinned(account: Account, root: Path, declared: str | None) -> Installation | None:
    """The one that is left when `~/.local/bin/hermes` is removed."""
    candidates = [account.expand(declared)] if declared else _list_usual_commands(account, root)
    for command in filter(_is_executable, candidates):
        if command != account.bin / "hermes":
            return identify(account, root, command)
    return None


def find_program(account: Account, command: Path) -> Path | None:
    """The last file in the command's chain; None if that does not lead to a Hermes."""
    with suppress(ChainError):
        return trace_command(command, account.home).program
    return None


def identify(
    account: Account, root: Path, command: Path, content: bytes | None = None
) -> Installation:
    """`content` stands in for the command's file, if that is only planned."""
    try:
        entry_point = trace_command(command, account.home, content)
    except ChainError as error:
        raise UnknownInstallationError(command, str(error)) from None
    candidates = list(environments.list_code_candidates(entry_point))
    code = next(filter(environments.has_hermes_code, candidates), None)
    if code is None:
        searched = ", ".join(map(str, candidates)) or f"the libraries of {entry_point.interpreter}"
        reason = f"neither hermes_cli/ nor {environments.PACKAGE}/gateway/ is in {searched}"
        raise UnknownInstallationError(command, reason)
    python = environments.find_python(entry_point, code, root)
    return require_known_version(Installation(command, entry_point.program, code, python))


def require_known_version(hermes: Installation) -> Installation:
    if not (hermes.version or hermes.schema_version or hermes.isolates_profiles):
        reason = (
            f"{hermes.code} has no version in hermes_cli/__init__.py, install-stamp.json or "
            "package metadata, and no SCHEMA_VERSION in hermes_state*.py"
        )
        raise UnknownInstallationError(hermes.command, reason)
    return hermes


def _list_usual_commands(account: Account, root: Path) -> list[Path]:
    checkout, on_path = root / "hermes-agent", shutil.which("hermes")
    commands = [checkout / ".hermes/bin/hermes", checkout / "venv/bin/hermes"]
    commands += [Path(on_path)] if on_path else []
    return commands if account.confined else [*commands, _SYSTEM_COMMAND]


def _is_executable(path: Path) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK)
