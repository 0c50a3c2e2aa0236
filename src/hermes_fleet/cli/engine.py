"""Runs a fleet's `deploy.py` through pyinfra's API."""

from __future__ import annotations

import contextlib
import fnmatch
import functools
import itertools
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import gevent
import pyinfra
from pyinfra.api import BaseStateCallback, Config, Host, State
from pyinfra.api.exceptions import PyinfraError
from pyinfra.api.operations import run_ops
from pyinfra.api.state import StateStage
from pyinfra.context import ctx_config, ctx_host, ctx_inventory, ctx_state
from pyinfra_cli.exceptions import UnexpectedExternalError
from pyinfra_cli.inventory import make_inventory
from pyinfra_cli.util import exec_file

from .. import inventory
from ..declaration.fleet import Needs
from ..declaration.problems import DeclarationError
from ..operations import access, claims, shell
from ..operations.access import CONNECTION_ERRORS
from ..operations.asking import TIMEOUT_KEY
from ..operations.report import Report, printable
from ..operations.transaction import transactions
from ..transport.errors import describe_timeout
from ..transport.terminal import time_limit
from . import deploy_progress, fleet_code, pyinfra_output, results
from .options import Hosts
from .progress import Activity, OnHost


class Engine:
    def __init__(self, hosts: Hosts, needs: Needs) -> None:
        fleet, self._timeout = hosts.fleet, hosts.timeout
        inventory.needs[fleet] = needs
        os.chdir(fleet)
        os.environ["PYINFRA_PROGRESS"] = "off"
        sys.path.append(str(fleet))
        sys.dont_write_bytecode = True
        # This is what makes a deploy behave as it does under `pyinfra`: ordering, `local.include`.
        pyinfra.is_cli = True
        self._errors = pyinfra_output.Errors()
        state: State = deploy_progress.TrackingState()
        self._state = state
        pyinfra_output.set_up(state, hosts.verbose, self._errors)
        state.cwd = str(fleet)
        config = Config()
        ctx_state.set(state)
        ctx_config.set(config)
        with fleet_code.reporting_mistakes():
            if Path("config.py").exists():
                exec_file("config.py")
            config.lock_current_state()
            everyone = make_inventory(fleet_code.required("inventory/hosts.py"), cwd=state.cwd)
            ctx_inventory.set(everyone)
            self.hosts = _select(list(everyone), hosts.limit)
            state.init(everyone, config, initial_limit=self.hosts if hosts.limit else None)
        state.add_callback_handler(self._errors)
        self.set_data(TIMEOUT_KEY, hosts.timeout)

    def __enter__(self) -> Engine:
        return self

    def __exit__(self, *exception: object) -> None:
        def disconnect(host: Host) -> None:
            with contextlib.suppress(*CONNECTION_ERRORS), gevent.Timeout(self._timeout, False):
                host.disconnect()

        self._state.pool.map(disconnect, [h for h in self._state.inventory if h.connected])

    def set_data(self, key: str, value: object) -> None:
        for host in self._state.inventory:
            setattr(host.data, key, value)

    def _visit(self, work: Callable[[Host], Report], on_host: OnHost) -> dict[str, Report]:
        """Each host goes its own pace, so that a slow one holds up no other."""
        _listen(self.hosts, on_host)

        def visit(host: Host) -> Report | Exception:
            try:
                report = self._completed(host, work(host) if self._connect(host) else None)
            except Exception as error:
                return error
            on_host(host.name, report.status)
            return report

        reports = {}
        for host, found in zip(self.hosts, self._state.pool.map(visit, self.hosts), strict=True):
            if isinstance(found, Exception):
                raise found
            reports[host.name] = found
        return reports

    def _connect(self, host: Host) -> bool:
        if not host.connected and host not in self._errors.of_connection:
            try:
                with time_limit(self._timeout, TimeoutError(describe_timeout(self._timeout))):
                    host.connect()
            except (PyinfraError, *CONNECTION_ERRORS) as error:
                self._errors.of_connection[host] = str(error)
            if host.connected:
                self._state.activate_host(host)
        return host not in self._errors.of_connection

    def _reconnect(self, host: Host) -> bool:
        """A connection may have dropped while it waited for an answer, or for its wave."""
        host.connected = access.is_connected(host)
        return self._connect(host)

    def _completed(self, host: Host, report: Report | None) -> Report:
        if report is None or host in self._errors.of_connection:
            return Report(status="unreachable", errors=[self._errors.of_connection[host]])
        if host in self._state.failed_hosts and not report.is_error:
            if report.status == "changed":
                report.notes.append("What was changed before that stays; `rollback` undoes ours.")
            report.status = "failed"
            report.errors += map(printable, self._errors.of_operations(host))
        return report

    def examine(self, work: Callable[[Host], Report], on_host: OnHost) -> dict[str, Report]:
        return self._visit(work, on_host)

    def plan(self, on_host: OnHost, operation: Callable[[], object] | None) -> dict[str, Report]:
        """Adds this operation, or else the fleet's deploy, to what is planned."""
        state = self._state
        state.set_stage(StateStage.Prepare)
        if operation is None:
            state.current_deploy_filename = fleet_code.required("deploy.py")
        add = operation or functools.partial(exec_file, "deploy.py")

        def look(host: Host) -> Report:
            with time_limit(self._timeout):
                try:
                    with ctx_config.use(state.config.copy()), ctx_host.use(host):
                        add()
                    return results.planned(host)
                except (PyinfraError, UnexpectedExternalError):
                    # pyinfra raises when a fact fails on the only host that it knows so far.
                    if host not in state.failed_hosts:
                        raise
                    return Report(status="converged")
            self._errors.of_connection[host] = describe_timeout(self._timeout)
            access.prevent_reuse(host)
            return Report(status="unreachable")

        with fleet_code.reporting_mistakes():
            return self._with_bots_checked(self._visit(look, on_host))

    def _with_bots_checked(self, reports: dict[str, Report]) -> dict[str, Report]:
        known = claims.of(self._state)

        def changing() -> set[Host]:
            drifted = (host for host in self.hosts if reports[host.name].status == "drifted")
            return {host for host in drifted if not any(t.is_held for t in transactions(host))}

        # One refusal may lead to the next.
        known.changing = None
        while known.changing != changing():
            known.changing = changing()
            for host in (host for host in self.hosts if not reports[host.name].is_error):
                for transaction in transactions(host):
                    transaction.check_bots()
                reports[host.name] = results.planned(host)
        return reports

    def stranded_bots(self, host: str) -> list[str]:
        return claims.of(self._state).stranded(self._state.inventory.get_host(host))

    def predecessors(self) -> dict[str, list[str]]:
        """For each host, those that must give up a bot before it starts."""
        known = claims.of(self._state)
        return {host.name: [old.name for old in known.predecessors(host)] for host in self.hosts}

    def apply(self, wave: Sequence[str], on_host: OnHost, is_canary: bool) -> dict[str, Report]:
        state = self._state
        hosts = [state.inventory.get_host(name) for name in wave]
        _listen(hosts, on_host)
        reached = list(itertools.compress(hosts, state.pool.map(self._reconnect, hosts)))
        # Each wave counts alone towards pyinfra's own FAIL_PERCENT.
        state.active_hosts, state.activated_hosts = set(reached), set(reached)
        state.pool.map(lambda host: deploy_progress.get_progress(host).begin(), reached)
        state.set_stage(StateStage.Execute)
        state.add_callback_handler(progress := _Transactions(on_host))
        stopped_by = ""
        try:
            with fleet_code.reporting_mistakes():
                run_ops(state)
        except DeclarationError as error:
            # One operation's exception ends pyinfra's run; other hosts still get to answer.
            state.pool.join()
            stopped_by = str(error)
        state.callback_handlers.remove(progress)
        reports = {h.name: self._completed(h, results.outcome(h, stopped_by)) for h in hosts}
        state.pool.map(
            lambda host: deploy_progress.get_progress(host).end(reports[host.name], is_canary),
            reached,
        )
        for name, report in reports.items():
            on_host(name, report.status)
        return reports


class _Transactions(BaseStateCallback):
    """Tells of a transaction as soon as it has ended, although pyinfra waits for all hosts."""

    def __init__(self, on_host: OnHost) -> None:
        self._on_host = on_host

    def operation_host_success(self, state: State, host: Host, *details: object) -> None:  # type: ignore[override]
        if (found := transactions(host)) and (outcome := found[-1].outcome):
            self._on_host(host.name, outcome.status)

    operation_host_error = operation_host_success  # type: ignore[assignment]


def _listen(hosts: Sequence[Host], on_host: OnHost) -> None:
    def tell(name: str, activity: str) -> None:
        on_host(name, Activity(activity))

    for host in hosts:
        host.connector_data[shell.LISTENER_KEY] = functools.partial(tell, host.name)


def _select(hosts: list[Host], patterns: Sequence[str]) -> list[Host]:
    matches = defaultdict(list)
    for pattern in patterns:
        for host in hosts:
            if fnmatch.fnmatch(host.name, pattern) or pattern in (*host.groups, "all"):
                matches[host].append(pattern)
    if unmatched := set(patterns).difference(*matches.values()):
        raise DeclarationError.at(None, f"--limit {min(unmatched)} matches no host or group")
    return [host for host in hosts if host in matches or not patterns]
