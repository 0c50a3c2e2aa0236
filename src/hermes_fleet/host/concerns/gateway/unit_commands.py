"""Whether a unit's command does more than run Hermes, which our `ExecStart` would replace."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from ...hermes import gateways
from ...hermes.installation.command_chain import PYTHON_PROGRAM
from ...system import unit_files

_SHELLS = ("sh", "bash", "dash")
_HERMES_PROGRAM = re.compile(r"hermes(-gateway)?|main\.py|run\.py")
# Our drop-in and Hermes' own unit provide the equivalent of these.
_EQUIVALENT_ASSIGNMENT = re.compile(r"(HERMES_HOME|PATH|VIRTUAL_ENV|PYTHONUNBUFFERED)=")
_EQUIVALENT_STATEMENT = re.compile(r"cd( .*)?|set -.*|unset PYTHON.*|(source|\.) .*/bin/activate")
_MAX_SCRIPT_DEPTH = 3


def only_runs_hermes(command: Sequence[str], hermes_command: Path, depth: int = 0) -> bool:
    words = list(command)
    while words and (
        os.path.basename(words[0]) in ("env", "exec", "export")
        or _EQUIVALENT_ASSIGNMENT.match(words[0])
    ):
        del words[0]
    if not words:
        return True
    program, first_argument = os.path.basename(words[0]), "".join(words[1:2])
    if PYTHON_PROGRAM.fullmatch(program):
        is_hermes = _HERMES_PROGRAM.fullmatch(os.path.basename(first_argument))
        return first_argument.startswith("-") or bool(is_hermes)
    if _HERMES_PROGRAM.fullmatch(program) or Path(words[0]).resolve() == hermes_command.resolve():
        return True
    if program in _SHELLS and first_argument == "-c":
        lines = "".join(words[2:3]).splitlines()
    else:
        lines = gateways.read_script_lines(tuple(words[: 2 if program in _SHELLS else 1]))
    statements = [part.strip() for line in lines for part in re.split(";|&&", line)]
    return (
        bool(statements)
        and depth < _MAX_SCRIPT_DEPTH
        and all(
            _EQUIVALENT_STATEMENT.fullmatch(statement)
            or only_runs_hermes(unit_files.words(statement), hermes_command, depth + 1)
            for statement in statements
        )
    )


def format_wrapper_hint(command: Sequence[str]) -> str:
    """The value to declare. Arguments may hold secrets, so only the program is named."""
    names = map(os.path.basename, command)
    hermes_index = next(
        (
            index
            for index, name in enumerate(names)
            if index and (_HERMES_PROGRAM.fullmatch(name) or PYTHON_PROGRAM.fullmatch(name))
        ),
        None,
    )
    if hermes_index is None:
        return "[PROGRAM]"
    return f"[{command[0]}{', ARGUMENTS' if hermes_index > 1 else ''}]"
