"""Selects the Python that runs the host program."""

from __future__ import annotations

import shlex

from ..host.system.interpreter import COMMAND_OPTION
from .errors import join_last_lines

INTERPRETER_KEY = "python_interpreter"

_TOO_OLD, _NOT_OWNED_BY_ROOT, _NOT_FOUND = 86, 87, 127
# A Python that is too old exits before it reads, and so leaves the input to the next one.
_BOOTSTRAP = (
    "import sys,json;"
    f"sys.version_info<(3,10) and sys.exit({_TOO_OLD});"
    "exec(json.loads(sys.stdin.readline()))"
)
_START = f'"$python" -I -S -X utf8 -c {shlex.quote(_BOOTSTRAP)} {COMMAND_OPTION} "$python"'
# sudo's secure_path may lack /usr/local/bin.
_SEARCH = f"""\
status={_NOT_FOUND}
try() {{
    python=$1
    command -v "$python" >/dev/null || return
    {_START}
    status=$?
    [ $status = {_TOO_OLD} ] || exit $status
}}
try python3
IFS=:
for directory in $PATH /usr/local/bin; do
    case $directory in /*) ;; *) continue;; esac
    for path in "$directory"/python3 "$directory"/python3.[1-9][0-9]; do
        [ -x "$path" ] && try "$path"
    done
done
exit $status"""
# Root must not run a program that the Hermes user can replace.
_DECLARED = f"""\
[ -x "$python" ] || exit {_NOT_FOUND}
if [ "$(id -u)" = 0 ]; then
    for path in "$python" "$(readlink -f "$python")"; do
        while [ "$path" ]; do [ -O "$path" ] || exit {_NOT_OWNED_BY_ROOT}; path=${{path%/*}}; done
    done
fi
{_START}"""


def build_script(declared_python: str | None) -> str:
    """The script reads Python source from its first line of input, as JSON, and runs it."""
    return f"python={shlex.quote(declared_python)}\n{_DECLARED}" if declared_python else _SEARCH


def explain_failure(declared_python: str | None, status: int, stderr: str) -> str:
    name = declared_python or "python3"
    hint = (
        f"correct `{INTERPRETER_KEY}`"
        if declared_python
        else f"install python3.10 or later, or set `{INTERPRETER_KEY}` to its path"
    )
    return {
        _NOT_FOUND: f"{name} is not installed; {hint}",
        _TOO_OLD: f"{name} is older than 3.10; {hint}",
        _NOT_OWNED_BY_ROOT: f"{name} would run as root, but another user can replace it; {hint}",
    }.get(status, f"{name} does not start ({join_last_lines(stderr.splitlines())})")
