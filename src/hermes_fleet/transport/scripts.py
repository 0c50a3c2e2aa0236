"""Sends a shell script on standard input, so that it is in no argument list on either side."""

from __future__ import annotations

import shlex

SCRIPT_MARK = "hermes-fleet-script"
# It runs the first marked line, and leaves the input after that line to the script.
# In single quotes, fish and csh act only on `\`, `!` and newlines.
READER = (
    f'while read -r mark script; do if [ "$mark" = {SCRIPT_MARK} ]; '
    'then eval "$(printf %b "$script")"; exit; fi; done'
)
# All that the login shell sees.
READER_COMMAND = shlex.join(["sh", "-c", READER])


def encode_script(script: str) -> str:
    """Returns the line for `READER`, without a newline."""
    escaped = script.replace("\\", "\\\\").replace("\n", "\\n")
    return f"{SCRIPT_MARK} {escaped}\\n"
