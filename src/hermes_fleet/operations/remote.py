"""One call to the host program. Code and data go over standard input, never in arguments."""

from __future__ import annotations

import functools
import importlib.util
import json
import shlex
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pydantic import ValidationError
from pyinfra.api import Host

from ..host.loader import REPORT_MARK
from ..host.request import Request
from ..transport import interpreter
from ..transport.errors import (
    ConnectionFailed,
    ConnectionLost,
    NotStarted,
    SudoRefused,
)
from . import access, bundle, shell
from .report import Report

Run = Callable[[Sequence[str]], shell.Finished]

_OUTCOME_UNKNOWN = (
    "the host stopped answering, so the outcome is unknown. A transaction that has begun "
    "finishes or undoes itself alone; run `plan` to see which"
)
_CLEAR_CACHE = "clear ~/.cache/hermes-fleet there"
_VARIABLES_KEY = "hermes_fleet_variables"


def call(
    host: Host,
    request: Request,
    user: str | None,
    given: Mapping[str, Any],
    needs_root: Sequence[str] = (),
) -> Report:
    try:
        report = _call_program(host, request, user, given, needs_root)
    except ValidationError:
        report = _failed(request, f"the host's answer makes no sense; {_CLEAR_CACHE}")
    except shell.TooMuchOutput as error:
        report = _failed(request, str(error))
    except NotStarted as error:
        connection = access.get_connection(host)
        report = _refused(str(error), user or (connection.user if connection else None), needs_root)
    except ConnectionFailed as error:
        report = Report(status="unreachable", errors=[f"Could not connect: {error}"])
    except access.CONNECTION_ERRORS:
        if request["approved"]:
            report = Report(status="failed", errors=[_OUTCOME_UNKNOWN])
        else:
            report = Report(status="unreachable", errors=["the connection was lost"])
    if report.is_error:
        access.prevent_reuse(host)
    return report


def _call_program(
    host: Host,
    request: Request,
    user: str | None,
    given: Mapping[str, Any],
    needs_root: Sequence[str],
) -> Report:
    login = shell.get_login(host)
    # Started as root, the loader becomes the Hermes user itself.
    starts_as = "root" if needs_root or login == "root" else user
    variables = host.connector_data.setdefault(_VARIABLES_KEY, {})
    message = {
        "user": user or login,
        "program": bundle.digest(),
        "archive": None,
        "needs_root": list(needs_root),
        "root_helper": bundle.source("root_helper.py") if needs_root else None,
        "variables": variables.get(user),
        "request": request,
    }
    declared_python = host.data.get(interpreter.INTERPRETER_KEY)
    script = interpreter.build_script(declared_python)
    run = functools.partial(shell.run, host, script, starts_as, given)
    answer = _exchange(run, message)
    if isinstance(answer, dict) and (magic := answer.get("needs_program")):
        archive = bundle.archive(compiled=magic == importlib.util.MAGIC_NUMBER.hex())
        answer = _exchange(run, {**message, "archive": archive})
    if answer is None:
        return _diagnose(run, request, declared_python)
    report = Report.model_validate(answer)
    variables[user] = answer.get("variables")
    return report


def _exchange(run: Run, message: Mapping[str, Any]) -> Any:
    """None without an answer. Nothing else of the output is kept, as it may repeat the input."""
    try:
        output = run([json.dumps(bundle.source("loader.py")), json.dumps(message)]).stdout
        return json.loads(output.partition(f"\n{REPORT_MARK}")[2].partition("\n")[0])
    except (ConnectionFailed, ConnectionLost, SudoRefused, shell.TooMuchOutput):
        raise
    except (*access.CONNECTION_ERRORS, ValueError, RecursionError):
        return None


def _diagnose(run: Run, request: Request, declared_python: str | None) -> Report:
    """Starts Python again with nothing to do, and so with nothing secret to say."""
    try:
        tried = run(['""'])
    except ConnectionFailed as error:
        # The request itself did reach the host.
        raise ConnectionLost(str(error)) from None
    if tried.status == 0:
        if request["approved"]:
            return Report(status="failed", errors=[_OUTCOME_UNKNOWN])
        return _failed(request, f"the host program gave no answer; {_CLEAR_CACHE}")
    cause = interpreter.explain_failure(declared_python, tried.status, tried.stderr)
    return Report(status="refused", errors=[cause])


def _failed(request: Request, cause: str) -> Report:
    unknown = ["the change may have been made; run `plan` to see"] if request["approved"] else []
    return Report(status="failed", errors=[cause, *unknown])


def _refused(cause: str, user: str | None, needs_root: Sequence[str]) -> Report:
    commands = "; ".join(
        f"loginctl enable-linger {user}"
        if need == "linger"
        else f"systemctl disable --now {shlex.quote(need)}"
        for need in needs_root
    )
    error = (
        f"this change needs root ({cause}); allow sudo, or run as root: {commands}"
        if needs_root
        else f"cannot run commands{f' as {user}' if user else ''}: {cause}"
    )
    return Report(status="refused", errors=[error])
