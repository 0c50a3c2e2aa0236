"""Processes that would write to a profile while it moves."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from ..system import open_files, processes
from .draft import Draft

_HERMES = re.compile(r"(?:^|/)hermes$|hermes_cli[./]main")
_PROFILE_FLAG = re.compile(r"\0(?:-p\0|--profile[\0=])([\w-]+)")


def refuse_open_files(draft: Draft, moves: Callable[[Path], bool]) -> None:
    """Refuses if a file that moves is open in any process but a gateway that we can stop."""
    stoppable = {unit.key for unit in draft.gateways.units if draft.gateways.managed}
    stoppable |= {(name, False) for name in draft.gateways.job_services}
    held = open_files.find_holders(moves, _list_state_files(draft))
    # The open files of another user's container are hidden, and it opens a database on demand.
    for gateway in draft.gateways.containerized:
        homes = [gateway.home, *(draft.root / "profiles" / name for name in sorted(gateway.served))]
        for database in filter(moves, ((home / "state.db").resolve() for home in homes)):
            held.setdefault(gateway.process, database)
    for process, path in held.items():
        if process.unit not in stoppable:
            shown = draft.account.show(path)
            draft.refuse(f"{process} has {shown} open, which must change; {_advise(process)}")
    # Between two writes it may have nothing open, and would then make the directory again.
    for process, directory in _running_as_named_profiles(draft):
        if moves(directory) and process.unit not in stoppable and process not in held:
            draft.refuse(
                f"{process} runs as the profile {directory.name}, which must move; "
                f"{_advise(process)}"
            )


def _advise(process: processes.Process) -> str:
    return "stop that container first" if process.container else "close that program first"


def _list_state_files(draft: Draft) -> Iterator[Path]:
    """The files that Hermes keeps open: databases, locks and logs."""
    homes = [draft.root, *draft.root.glob("profiles/*"), *draft.root.glob("kanban/boards/*")]
    for directory in (home.resolve() / name for home in homes for name in ("", "logs", "cron")):
        with suppress(OSError):
            yield from [directory / name for name in os.listdir(directory)]


def _running_as_named_profiles(draft: Draft) -> Iterator[tuple[processes.Process, Path]]:
    for process, variables in processes.with_argument(lambda word: bool(_HERMES.search(word))):
        home = Path(variables.get("HERMES_HOME") or f"{variables.get('HOME')}/.hermes")
        is_named = home.parent.name == "profiles"
        flag = _PROFILE_FLAG.search("\0".join(process.arguments))
        name = flag[1].lower() if flag else home.name if is_named else "default"
        root = home.parent.parent if is_named else home
        with suppress(OSError):
            if name != "default" and draft.root.samefile(f"/proc/{process.pid}/root/{root}"):
                yield process, (draft.root / "profiles" / name).resolve()
