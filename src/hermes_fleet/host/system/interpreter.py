"""The Python that runs this program, for the units that run it later."""

from __future__ import annotations

import sys

from .unit_files import arguments

# The controller passes the command that it selected. Unlike `sys.executable`, that stays `python3`
# whichever directory of the PATH has it.
COMMAND_OPTION = "--hermes-fleet-python"


def get_unit_argument() -> str:
    """The word for `/usr/bin/env` in an `ExecStart` line."""
    command = sys.argv[2] if sys.argv[1:2] == [COMMAND_OPTION] else "python3"
    return arguments([command]) if command.startswith("/") else command
