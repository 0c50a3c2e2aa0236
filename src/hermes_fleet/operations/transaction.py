"""One host's transaction, and the rows that it has in pyinfra's tables."""

from __future__ import annotations

from collections.abc import Callable, Generator, Mapping
from dataclasses import replace
from typing import Any, cast

from pyinfra import logger
from pyinfra.api import Host, State, StringCommand, operation
from pyinfra.api.operation import OperationMeta
from pyinfra.connectors.util import CommandOutput, OutputLine

from ..declaration.desired import Desired
from ..host import request
from ..host.request import Task
from . import asking, claims, example, shortcuts
from .asking import RELEASE_KEY
from .report import CAUSES, Checkpoint, Report, Step

_CONNECTOR_DATA_KEY = "hermes_fleet_transactions"

shortcuts.take()


def transactions(host: Host) -> list[Transaction]:
    found: list[Transaction] = host.connector_data.setdefault(_CONNECTOR_DATA_KEY, [])
    return found


class Transaction:
    def __init__(self, host: Host, desired: Desired, task: Task | None = None) -> None:
        self._host = host
        self._desired = desired
        self._task = task
        self._claims = claims.of(host.state)
        self._foreign_bots: dict[str, str] = {}
        self._changes_before_plan = 0
        self._unchecked: list[str] = []
        self.planned: Report | None = None
        self.outcome: Report | None = None
        self.checkpoint: Checkpoint | None = None
        # The first row acts; any others report.
        self.rows: list[OperationMeta] = []
        transactions(host).append(self)

    def __repr__(self) -> str:
        return f"Transaction({self._host.name})"

    def plan(self) -> Report:
        """The plan. It is made again only if an earlier operation has changed the host since."""
        results = [data.operation_meta for data in self._host.state.ops[self._host].values()]
        changes = sum(result.executed for result in results)
        if self.planned is None or changes != self._changes_before_plan:
            self._changes_before_plan = changes
            self._foreign_bots = {}
            self.planned = self._call(None)
            if not self._host.state.is_executing:
                self.checkpoint = self.planned.checkpoint
            # Sending each host all the fleet's bots would not scale; few need this second call.
            if "credentials" in self._desired.concerns and not self._task:
                self._foreign_bots = self._claims.foreign(self._host, self.planned.bots)
            if self._foreign_bots:
                self.planned = self._call(None)
            self._claims.note(self._host, self, self.planned.bots)
            self._log(self.planned)
        return self.planned

    def check_bots(self) -> None:
        """Refuses the plan if it leaves a bot on two hosts, or a moved one on none."""
        if self.planned and self.planned.bots:
            host, gives_up = (
                self._host,
                self._foreign_bots.keys() - self.planned.bots.planned.keys(),
            )
            self._unchecked = self._claims.look_around(host, gives_up)
            self.planned.notes += [n for n in self._unchecked if n not in self.planned.notes]
            reasons = self._claims.conflicts(host, goes_back=self._task is not None)
            if not (self._task or host.data.get(asking.START_EMPTY_KEY)):
                reasons += self._claims.list_abandoned_histories(host, self.planned.bots)
            if reasons := reasons + self._claims.untaken(host, gives_up):
                self.planned = self.planned.refused(reasons)

    @property
    def is_held(self) -> bool:
        return bool(self.planned and self.planned.held and not self._host.data.get(RELEASE_KEY))

    def has_work(self) -> bool:
        """Whether the operation is to run: to change the host, or to report why it cannot."""
        state = self._host.state
        if not state.is_executing:
            return self.plan().is_error or bool(self.plan().steps)
        self._claims.begin(self._host)
        goes_ahead = False
        try:
            goes_ahead = not (self.plan().is_error or self.is_held)
        finally:
            self._claims.has_planned(self._host, goes_ahead)
        if self._claims.changing is None or self._changes_before_plan:
            self.check_bots()
        planned = self.plan()
        if self.is_held:
            self.outcome = planned.skipped()
        elif planned.is_error or planned.steps:
            return True
        self._claims.end(self._host, self, has_changed=False)
        return False

    def apply(self) -> Report:
        assert self.planned
        if not self.planned.is_error and (waiting := self._claims.await_release(self._host)):
            self.planned = self.planned.refused(waiting)
        self.outcome = self.planned if self.planned.is_error else self._call(self.planned)
        self._claims.end(self._host, self, self.outcome.status == "changed")
        self.outcome.notes += self._unchecked
        if self.outcome.is_error:
            self.outcome.errors += self._claims.stranded(self._host)
            self.planned = None  # so that `_retries` starts from the host's present state
        return self.outcome

    def store_checkpoint(self, checkpoint: Checkpoint | None) -> Report:
        stored = cast("request.Checkpoint", checkpoint.model_dump()) if checkpoint else None
        arguments = self._host.state.ops[self._host][self.rows[0]._hash].global_arguments
        placement = replace(self._desired, concerns={}, secrets=[], shipments=())
        task: Task = {"kind": "checkpoint", "checkpoint": stored}
        return asking.ask(self._host, placement, task, arguments)

    def _call(self, approved: Report | None) -> Report:
        kind = self._task["kind"] if self._task else "converge"
        uses_declaration = kind == "adopt" or (kind == "converge" and self._desired.is_whole)
        if uses_declaration and example.reaches_real_host(self._host):
            return Report(status="refused", errors=[example.REFUSAL])
        given: Mapping[str, Any] = self._host.current_op_global_arguments or {}
        return asking.ask(
            self._host, self._desired, self._task, given, approved, self._foreign_bots
        )

    def _log(self, report: Report) -> None:
        for step in report.steps:
            self._host.log(f"{step.headline} {CAUSES[step.cause]}".rstrip())
            for detail in step.details:
                self._host.log(f"    {detail}")
        for step in report.deferred:
            self._host.log(f"Left as it is: {step.headline}")
        for finding in report.findings:
            self._host.log(f"Finding: {finding.text}")
        for note in report.notes:
            self._host.log(f"Note: {note}")
        # When the operation runs, pyinfra prints its errors itself.
        for error in () if self._host.state.is_executing else report.errors:
            self._host.log_styled(f"{report.status}: {error}", fg="red", log_func=logger.warning)

    def steps(self, concern: str) -> list[Step]:
        """What the plan has for a concern or, once the transaction has run, what it changed."""
        if self._host.state.is_executing:
            report = self.outcome if self.outcome and self.outcome.status == "changed" else None
        else:
            report = self.planned
        return [step for step in report.steps if step.concern == concern] if report else []


class _Command(StringCommand):
    """Stands in pyinfra's list of commands for work that is not a shell command."""

    def __init__(self, description: str, run: Callable[[], tuple[bool, list[str]]]) -> None:
        super().__init__(description)
        self._run = run

    def execute(
        self, state: State, host: Host, connector_arguments: Any
    ) -> tuple[bool, CommandOutput]:
        succeeded, lines = self._run()
        stream = "stdout" if succeeded else "stderr"
        # pyinfra prints a failed command's output only where it has not been asked to print all.
        for line in lines if state.print_output else ():
            host.log(line)
        return succeeded, CommandOutput([OutputLine(stream, line) for line in lines])


@operation()
def acting_row(transaction: Transaction) -> Generator[StringCommand, None, None]:
    def run() -> tuple[bool, list[str]]:
        outcome = transaction.apply()
        if outcome.is_error:
            return False, [f"{outcome.status}: {error}" for error in outcome.errors]
        return True, [step.headline for step in outcome.steps]

    if transaction.has_work():
        yield _Command("hermes-fleet transaction", run)


@operation()
def reporting_row(transaction: Transaction, concern: str) -> Generator[StringCommand, None, None]:
    if steps := transaction.steps(concern):
        yield _Command(f"hermes-fleet {concern}", lambda: (True, [step.headline for step in steps]))
