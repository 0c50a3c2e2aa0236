"""An operation that is used alone: its arguments as a declaration, and its one row."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from pyinfra.api.exceptions import OperationError
from pyinfra.api.operation import OperationMeta
from pyinfra.context import ctx_host

from ..declaration import resolving, validation
from ..declaration.desired import Desired
from ..declaration.document import Document
from ..declaration.problems import DeclarationError
from ..host.request import Declared, Task
from ..inventory import DIRECTORY_KEY, FLEET_KEY, declaration_of
from .transaction import Transaction, acting_row

_PLACEMENT = ("user", "home", "command")


def one_concern(concern: str, settings: dict[str, Any], arguments: dict[str, Any]) -> OperationMeta:
    wanted = resolved(settings, arguments)
    wanted.concerns["aliases"]["complete"] = False
    concerns = cast(
        Declared, {key: value for key, value in wanted.concerns.items() if key == concern}
    )
    wanted = replace(wanted, concerns=concerns, is_whole=False)
    return single_row(wanted, None, {"name": f"Hermes: {concern}", **arguments})


def resolved(settings: dict[str, Any], arguments: dict[str, Any]) -> Desired:
    """Takes the placement out of the arguments."""
    host = ctx_host.get()
    placement = {key: arguments.pop(key) for key in _PLACEMENT if key in arguments}
    if of_fleet := declaration_of(host):
        inherited = placement_of(of_fleet)
        # A directory host must not be led out of its directory.
        placement = inherited if host.data.get(DIRECTORY_KEY) else {**inherited, **placement}
    source = Document({"hermes": {**settings, **placement}, "data": host.data.dict()})
    directory = Path(host.data.get(FLEET_KEY) or host.state.cwd or ".")
    try:
        return resolving.resolve(
            validation.validate(source, complete=False), source, directory, host.name
        )
    except DeclarationError as error:
        raise OperationError(str(error)) from None


def placement_of(wanted: Desired) -> dict[str, Any]:
    return {**wanted.declaration.model_dump(include=set(_PLACEMENT)), "command": wanted.command}


def single_row(wanted: Desired, task: Task | None, arguments: dict[str, Any]) -> OperationMeta:
    """The arguments must have a name: pyinfra prints those of an operation that has none."""
    transaction = Transaction(ctx_host.get(), wanted, task)
    transaction.rows.append(acting_row(transaction=transaction, **arguments))
    return transaction.rows[0]
