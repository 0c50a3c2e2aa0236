"""Checks a plan's preconditions, so that no gateway stops for a change that cannot succeed."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from . import disk
from .effects.preconditions import Preconditions
from .errors import Refusal, explain
from .hermes import database, supervision
from .hermes.layout import OUR_DIRECTORY
from .planning.plan import Plan
from .system import processes
from .system.account import Account

# The journal's reserve of 4 MiB, the journal itself and the receipt.
_JOURNAL_BYTES = 5 << 20


def list_violations(account: Account, root: Path, plan: Plan) -> list[str]:
    """Changes nothing, and takes no lock."""
    preconditions = Preconditions(account, root / OUR_DIRECTORY / "transactions")
    try:
        _collect_requirements(preconditions, root, plan)
        return preconditions.list_violations() or list(_list_locks(preconditions, account, plan))
    except Refusal as refusal:
        return [str(refusal)]
    except OSError as error:
        return [f"{explain(error)}; make it accessible to {account.name}"]


def _collect_requirements(preconditions: Preconditions, root: Path, plan: Plan) -> None:
    view = preconditions.view
    for directory in (root / OUR_DIRECTORY, root / OUR_DIRECTORY / "transactions"):
        preconditions.require_writable_directory(directory)
    preconditions.require_journal_space(_JOURNAL_BYTES)
    # A gateway's drain request and status file are in its home.
    for service in plan.stops:
        preconditions.require_writable_directory(Path(service.home))
    for effect in (*plan.moves, *plan.edits, *plan.additions, *plan.last):
        effect.check_preconditions(preconditions)
        # The transaction itself creates the directory of our own records.
        with suppress(Refusal):
            effect.preview(view)
    for service in plan.starts:
        preconditions.require_writable_directory(Path(service.home))
    if (plan.stages or plan.settles is not None) and (plan.stops or plan.moves_history):
        # Which chats must move is known only after the steps, so any profile's may.
        for home in (root, *(root / "profiles" / name for name in view.names(root / "profiles"))):
            preconditions.require_writable_database(home / "state.db")


def _list_locks(preconditions: Preconditions, account: Account, plan: Plan) -> Iterator[str]:
    """Waits for each lock, unless its holder is a unit that the plan stops."""
    stopping = {service.key for service in plan.stops}
    stopping |= {(job, False) for service in plan.stops for job in service.jobs}
    holders: dict[Path, str] = {}

    def are_unlocked() -> bool:
        for path, exclusive in list(remaining.items()):
            pid = database.find_lock_holder(path, exclusive)
            process = processes.find(pid) if pid else None
            if pid is None or (process and process.unit in stopping):
                del remaining[path]
            else:
                holders[path] = str(process or "another process")
        return not remaining

    remaining = dict(preconditions.databases)
    supervision.wait(are_unlocked, disk.DATABASE_LOCK_TIMEOUT)
    for path in remaining:
        yield database.describe_lock(account.show(path), holders[path])
