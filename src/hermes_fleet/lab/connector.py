"""The pyinfra connector for directory hosts: `@hermes-lab/NAME`.

pyinfra loads every connector on every run, so the rest of our package is imported on use.
"""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pyinfra.api import StringCommand
from pyinfra.connectors.base import BaseConnector
from pyinfra.connectors.util import CommandOutput, OutputLine, run_local_process

_REFUSAL = (
    "a directory host runs only hermes-fleet's operations, as any other would act on this "
    "machine; use `hermes-fleet lab up --containers`"
)


class DirectoryConnector(BaseConnector):
    handles_execution = True

    @staticmethod
    def make_names_data(name: str) -> Iterator[tuple[str, dict[str, Any], list[str]]]:
        yield name, {}, []

    def run_shell_command(
        self,
        command: StringCommand,
        print_output: bool = False,
        print_input: bool = False,
        **arguments: Any,
    ) -> tuple[bool, CommandOutput]:
        from ..inventory import DIRECTORY_KEY
        from ..operations.access import OwnCommand
        from .directories import environment

        if not isinstance(command, OwnCommand):
            return False, CommandOutput([OutputLine("stderr", _REFUSAL)])
        variables = environment(Path(self.host.data.get(DIRECTORY_KEY)))
        assignments = [f"{name}={value}" for name, value in variables.items()]
        line = shlex.join(["exec", "env", "-i", *assignments, "sh", "-c", command.get_raw_value()])
        if print_input:
            self.host.log(f">>> {command}")
        status, output = run_local_process(line, arguments.get("_stdin"), arguments.get("_timeout"))
        return status == 0, output

    def put_file(self, *arguments: Any, **options: Any) -> bool:
        raise OSError(_REFUSAL)

    def get_file(self, *arguments: Any, **options: Any) -> bool:
        raise OSError(_REFUSAL)
