"""What the commands that reach hosts have in common: planning, asking, changing and reporting."""

from __future__ import annotations

import json
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, NoReturn

import click

from . import importing
from .options import Hosts

if TYPE_CHECKING:
    from ..declaration.fleet import Needs
    from ..operations.report import Report
    from .display import Display
    from .engine import Engine
    from .progress import OnHost
    from .waves import Rollout

HOST_FAILED, BAD_USAGE, DRIFT, INTERRUPTED = 1, 2, 3, 130


def engine_for(hosts: Hosts, needs: Needs = "secrets") -> Engine:
    with importing.lasting_objects():
        from ..declaration.fleet import LAB_NOTICE, load

        # Before pyinfra is loaded, and before any host is contacted.
        fleet = load(hosts.fleet, needs)
        if fleet.is_lab and not hosts.verbose:
            click.echo(LAB_NOTICE, err=True)
    with importing.lasting_objects():
        importing.start_logins(hosts, fleet)
        # First, because it has gevent patch the standard library.
        import pyinfra_cli  # noqa: F401

        from .engine import Engine

    return Engine(hosts, needs)


def display(to_stderr: bool = False) -> Display:
    from .display import Display

    return Display(to_stderr)


def looking(engine: Engine, hosts: Hosts) -> AbstractContextManager[OnHost]:
    from . import progress

    count = len(engine.hosts)
    return progress.showing("Looking", count, not hosts.verbose, count > 1 and not hosts.as_json)


def plan(
    engine: Engine, hosts: Hosts, operation: Callable[[], object] | None = None
) -> dict[str, Report]:
    with looking(engine, hosts) as on_host:

        def on_task(host: str, status: str) -> None:
            on_host(host, "answered" if status in ("converged", "drifted") else status)

        return engine.plan(on_task if operation else on_host, operation)


def carry_out(
    engine: Engine,
    hosts: Hosts,
    planned: dict[str, Report],
    title: str,
    yes: bool,
    rollout: Rollout | None = None,
) -> dict[str, Report]:
    """Shows the plan, asks, and changes the hosts wave by wave."""
    from ..operations.asking import RELEASE_KEY
    from . import waves

    shown, rollout = display(to_stderr=hosts.as_json), rollout or waves.Rollout()
    drifted = {
        host: found for host, found in planned.items() if found.status == "drifted" and found.steps
    }
    is_held = yes and not engine.hosts[0].data.get(RELEASE_KEY)
    held = {host: found.skipped() for host, found in drifted.items() if found.held and is_held}
    going = {host: found for host, found in drifted.items() if host not in held}
    order = waves.waves(going, rollout, engine.predecessors())
    blocking = waves.list_blocking_hosts(planned, going, rollout)
    can_begin = rollout.tolerates(len(blocking))
    if not (hosts.as_json and yes):
        shown.plans(planned, notes_on(planned))
        shown.waves(order if can_begin else [])
    if not drifted:
        return planned
    if can_begin and not yes:
        if not _confirm():
            click.echo("Nothing was changed.", err=True)
            return {**planned, **{host: found.skipped() for host, found in drifted.items()}}
        # The operator has read which hosts were rolled back.
        engine.set_data(RELEASE_KEY, True)
    reports = _roll_out(engine, hosts, planned | held, order, rollout, blocking)
    if not hosts.as_json:
        shown.outcomes(title, reports, planned)
    return reports


def _roll_out(
    engine: Engine,
    hosts: Hosts,
    planned: dict[str, Report],
    order: list[list[str]],
    rollout: Rollout,
    blocking: list[str],
) -> dict[str, Report]:
    from ..operations.report import some
    from . import progress, waves

    reports, failed, number, has_passed = dict(planned), [*blocking], 0, False
    while order and rollout.tolerates(len(failed)):
        wave, *order = order
        number += 1
        count = number + len(order)
        title = f"Applying wave {number} of {count}" if count > 1 else "Applying"
        click.echo(f"{title}...", err=True)
        with progress.showing(title, len(wave), not hosts.verbose, len(planned) > 1) as on_host:
            reports |= engine.apply(
                wave, on_host, is_canary=bool(rollout.canary and not has_passed)
            )
        failed += [host for host in wave if not reports[host].has_passed]
        has_passed |= any(reports[host].has_passed for host in wave)
        if not has_passed:
            # A canary that failed within --max-failures is replaced by the next host.
            remaining = {host: planned[host] for later in order for host in later}
            order = waves.waves(remaining, rollout, engine.predecessors())
    verb = "failed" if all(reports[host].errors for host in failed) else "did not pass"
    note = f"The rollout stopped after {some(failed)} {verb}. Apply again to resume it."
    for host in (host for wave in order for host in wave):
        reports[host] = planned[host].skipped(note)
        reports[host].errors = engine.stranded_bots(host)
    return reports


def _confirm() -> bool:
    try:
        return click.confirm("Apply these changes?", err=True)
    except click.Abort:
        if sys.stdin.isatty():
            raise
        raise click.UsageError(
            "nothing was changed, as there is nobody to ask; pass --yes"
        ) from None


def notes_on(reports: Mapping[str, Report]) -> list[str]:
    """What shows only across hosts."""
    from ..operations.report import some

    by_version = defaultdict(list)
    for host, report in reports.items():
        if report.version:
            by_version[report.version].append(host)
    versions = [f"{version} on {some(names)}" for version, names in sorted(by_version.items())]
    return (
        [f"The hosts run different versions of Hermes: {'; '.join(versions)}."]
        if versions[1:]
        else []
    )


def print_json(reports: Mapping[str, Report], errors: list[str] | None = None) -> None:
    hosts = {host: report.as_json() for host, report in reports.items()}
    document = {
        "hosts": hosts,
        "errors": errors or [],
        "notes": notes_on(reports) if reports else [],
    }
    click.echo(json.dumps(document, indent=2))


def finish(reports: Mapping[str, Report], hosts: Hosts) -> NoReturn:
    command = str(click.get_current_context().info_name)
    errors = []
    # The hosts may have changed, so their reports are printed in any case.
    try:
        if hosts.metrics:
            from ..reporting import metrics

            metrics.write(hosts.metrics, reports)
        if hosts.report:
            from ..reporting import page

            page.write(hosts.report, command, reports, notes_on(reports))
    except OSError as error:
        errors.append(f"{error.filename}: {error.strerror}")
        click.echo(f"Error: {errors[0]}", err=True)
    if hosts.as_json:
        print_json(reports, errors)
    if errors or any(report.is_error or report.status == "skipped" for report in reports.values()):
        sys.exit(HOST_FAILED)
    sys.exit(
        DRIFT
        if any(found.status == "drifted" or found.deferred for found in reports.values())
        else 0
    )
