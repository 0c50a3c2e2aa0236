"""Runs the suite on a host, and turns its results into a report."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import gevent.pool
import testinfra.host
from pyinfra.api import Host

from ..host.errors import explain
from ..inventory import DIRECTORY_KEY, declaration_of
from ..operations.access import CONNECTION_ERRORS
from ..operations.report import Check, Report
from .backend import PyinfraBackend
from .probes import NotChecked
from .suite import CHECKS
from .target import Target

# Their commands travel together, and share one limit on what a host may print.
_AT_ONCE = 25


def _target(host: Host) -> Target | None:
    if (desired := declaration_of(host)) is None:
        return None
    backend = PyinfraBackend(host, desired.declaration.user)
    testinfra_host = testinfra.host.Host(backend)
    backend.set_host(testinfra_host)
    identify = partial(backend.send_request, desired.without_content(), {"kind": "identify"})
    return Target(testinfra_host, desired, bool(host.data.get(DIRECTORY_KEY)), identify)


def _attempt(
    check: Callable[[Target, str], Any], target: Target, subject: str
) -> tuple[Any, Exception | None]:
    try:
        return check(target, subject), None
    except Exception as error:
        return None, error


def verify(host: Host) -> Report:
    if not __debug__:
        return Report(status="failed", errors=["PYTHONOPTIMIZE turns the checks off; unset it"])
    if (target := _target(host)) is None:
        return Report(
            status="failed", errors=["it is not in inventory/hosts.yaml, so has no declaration"]
        )
    checks, said = [], []
    left_out: dict[tuple[str, ...], list[str]] = {}
    for check, subjects in CHECKS:
        names = sorted(subjects(target.desired))
        outcomes = gevent.pool.Pool(_AT_ONCE).map(partial(_attempt, check, target), names)
        for subject, (part, raised) in zip(names, outcomes, strict=True):
            name = f"{check.__name__.removeprefix('check_').replace('_', ' ')} ({subject})"
            try:
                if raised:
                    raise raised
                if isinstance(part, str):
                    said.append(part)
                elif part:
                    left_out.setdefault(part.args, []).append(subject)
            except NotChecked as whole:
                if whole.args:
                    left_out.setdefault(whole.args, []).append(subject)
            except CONNECTION_ERRORS as error:
                return Report(status="unreachable", errors=[f"cannot run commands: {error}"])
            except Exception as error:
                problem = str(error) if isinstance(error, AssertionError) else explain(error)
                checks.append(Check(name=name, passed=False, problem=problem))
            else:
                checks.append(Check(name=name, passed=True))
    errors = [f"{check.name}: {check.problem}" for check in checks if not check.passed]
    unchecked = ["the round trip from a chat to a reply, as no chat message is sent"]
    if target.desired.declaration.gateway.state == "installed":
        unchecked.append("any running gateway, as `gateway.state` is installed")
    unchecked += [
        f"{what} ({', '.join(names)}), as {why}" for (what, why), names in left_out.items()
    ]
    notes = [*said, *(f"Not checked: {part}." for part in unchecked)]
    return Report(
        status="failed" if errors else "converged", checks=checks, errors=errors, notes=notes
    )
