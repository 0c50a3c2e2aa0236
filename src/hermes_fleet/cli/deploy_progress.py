"""How far a host's deploy got, so that a rerun repeats the hooks and checks that did not pass.

A hook fires on `_if=result.did_change`. After a failure the change is already made, so the hook
would never fire again. The host therefore keeps a checkpoint of the operations that changed it,
and they report that change again until the deploy has run to its end.
"""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Iterator

from pyinfra.api import FunctionCommand, Host, State
from pyinfra.api.command import PyinfraCommand
from pyinfra.api.state import StateOperationHostData
from pyinfra.context import ctx_host

from ..operations import asking, restart_free
from ..operations.report import Checkpoint, Report, Step
from ..operations.transaction import acting_row, reporting_row, transactions

_CONNECTOR_DATA_KEY = "hermes_fleet_deploy_progress"
_OUR_FUNCTIONS = (acting_row._inner, reporting_row._inner)


class TrackingState(State):
    """Hands each operation of the deploy to its host's `DeployProgress` as it is added."""

    def set_op_data_for_host(
        self, host: Host, op_hash: str, op_data: StateOperationHostData
    ) -> None:
        super().set_op_data_for_host(host, op_hash, op_data)
        # An operation that another one adds while it runs is part of that one.
        if self.current_deploy_filename and not self.is_executing:
            # `host` is a proxy for the current host, which changes.
            get_progress(ctx_host.get()).track(op_hash, op_data)


def get_progress(host: Host) -> DeployProgress:
    progress: DeployProgress | None = host.connector_data.get(_CONNECTOR_DATA_KEY)
    return progress or host.connector_data.setdefault(_CONNECTOR_DATA_KEY, DeployProgress(host))


class DeployProgress:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._no_restart = bool(host.data.get(asking.NO_RESTART_KEY))
        self._name_counts: Counter[str] = Counter()
        # By pyinfra's hash, a name for each operation that stays the same from run to run.
        self._names: dict[str, str] = {}
        self._has_hooks = False
        self._may_restart: set[str] = set()
        self._stored: Checkpoint | None = None
        # The hashes of the operations that --no-restart kept from running, and of those that
        # only reported an earlier run's change.
        self.deferred: set[str] = set()
        self.replayed: set[str] = set()

    @property
    def previous(self) -> Checkpoint | None:
        """What an earlier run has left on the host."""
        planned = transactions(self._host) if self._names else []
        return planned[0].checkpoint if planned else None

    def is_deferred(self, op_hash: str) -> bool:
        is_exempt = restart_free.is_marked(self._host, op_hash)
        return self._no_restart and op_hash in self._may_restart and not is_exempt

    def track(self, op_hash: str, op_data: StateOperationHostData) -> None:
        name = ", ".join(sorted(self._host.state.get_op_meta(op_hash).names))
        self._name_counts[name] += 1
        self._names[op_hash] = f"{name} #{self._name_counts[name]}"
        generate = op_data.command_generator
        # pyinfra keeps the operation's function only in this closure.
        function = inspect.getclosurevars(generate).nonlocals["func"]
        is_ours = function in _OUR_FUNCTIONS
        self._has_hooks |= not is_ours or bool(op_data.global_arguments.get("_if"))
        if not (is_ours or function.__module__ in restart_free.MODULES):
            self._may_restart.add(op_hash)
        if is_ours and self._changed_before(op_hash):
            # For a hook that the deploy adds under `if row.will_change`.
            op_data.operation_meta._maybe_is_change = True

        def generate_commands() -> Iterator[PyinfraCommand]:
            has_commands = False
            for command in generate():
                if self.is_deferred(op_hash):
                    self.deferred.add(op_hash)
                    return
                has_commands = True
                yield command
            if not has_commands and self._changed_before(op_hash):
                self.replayed.add(op_hash)
                yield FunctionCommand(lambda: None, (), {})

        op_data.command_generator = generate_commands

    def _changed_before(self, op_hash: str) -> bool:
        return bool(self.previous and self._names[op_hash] in self.previous.changed_operations)

    def describe_previous(self, is_finished: bool) -> Report:
        """The part of the host's report that is about the earlier run."""
        if not self.previous:
            return Report(status="converged")
        step = Step(
            concern="deploy",
            action="finish",
            subject=f"the deploy of run {self.previous.run}",
            details=["it changed this host, but not all of its hooks and checks have passed"],
        )
        if is_finished:
            return Report(status="changed", steps=[step])
        if self._no_restart and not self.previous.blocks_rollout:
            return Report(status="drifted", deferred=[step])
        return Report(status="drifted", steps=[step])

    def begin(self) -> None:
        """Records what is about to change, in case the controller does not get to `end`."""
        self._stored = self.previous
        if self._has_hooks and transactions(self._host):
            # It fails if the deploy has yet to create the Hermes user; `end` tries again.
            self._store(self._list_planned_changes(), blocks_rollout=True)

    def end(self, report: Report, is_canary: bool) -> None:
        """Updates or removes the checkpoint, and notes the result in `report`."""
        if not ((self._has_hooks or self.previous) and transactions(self._host)):
            return
        has_failed = report.is_error or bool(report.errors)
        was_blocking = bool(self.previous and self.previous.blocks_rollout)
        blocks_rollout = has_failed or (bool(self.deferred) and (is_canary or was_blocking))
        changes = self._list_actual_changes() if has_failed or self.deferred else None
        if errors := self._store(changes, blocks_rollout):
            report.errors += [f"cannot record how far the deploy got: {error}" for error in errors]
            report.status = report.status if report.is_error else "failed"
        report.blocks_rollout = bool(self._stored and self._stored.blocks_rollout)

    def _list_planned_changes(self) -> set[str]:
        operations = self._host.state.ops[self._host]
        return {
            key
            for key in self._names
            if operations[key].operation_meta.will_change
            and not (operations[key].global_arguments.get("_if") or self.is_deferred(key))
        }

    def _list_actual_changes(self) -> set[str]:
        results = (self._host.state.ops[self._host][key].operation_meta for key in self._names)
        changes = {
            result._hash for result in results if result.is_complete() and result.did_change()
        }
        for transaction in transactions(self._host):
            # After a lost connection, it may have finished alone.
            if transaction.outcome and transaction.outcome.status == "failed":
                changes |= {row._hash for row in transaction.rows if row.will_change}
        return changes & self._names.keys()

    def _store(self, changes: set[str] | None, blocks_rollout: bool) -> list[str]:
        """Adds `changes` to the previous run's; None removes the checkpoint. Returns errors."""
        checkpoint = None
        if changes is not None and (changes or self.previous):
            names = {self._names[key] for key in changes}
            names.update(self.previous.changed_operations if self.previous else ())
            run = self.previous.run if self.previous else asking.run_id()
            checkpoint = Checkpoint(
                run=run, changed_operations=sorted(names), blocks_rollout=blocks_rollout
            )
        if checkpoint != self._stored:
            if (result := transactions(self._host)[0].store_checkpoint(checkpoint)).is_error:
                return result.errors
            self._stored = checkpoint
        return []
