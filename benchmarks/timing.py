"""Running whole commands, and printing what they took."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

BIN = Path(sys.executable).parent
REPEATS = 3
# For the control sockets, apart from the operator's own. Their paths must be short.
_RUNTIME_DIRECTORY = tempfile.TemporaryDirectory(dir="/tmp")


class Run(NamedTuple):
    seconds: float
    # The peak of its largest process.
    mebibytes: float
    output: str


def close_connections() -> None:
    for path in Path(_RUNTIME_DIRECTORY.name).glob("*/*"):
        if path.is_socket():
            command = ["ssh", "-F", os.devnull, "-S", path, "-O", "exit", "_"]
            subprocess.run(command, capture_output=True)


def run(
    directory: Path,
    program: str,
    *arguments: str | Path,
    status: int = 0,
    reuse_connections: bool = False,
) -> Run:
    if not reuse_connections:
        close_connections()
    environment = {
        **os.environ,
        "PATH": f"{BIN}:{os.environ['PATH']}",
        # The key that `adopt` makes, and Ansible's files, go with the fleet.
        "XDG_CONFIG_HOME": str(directory.parent),
        "XDG_RUNTIME_DIR": _RUNTIME_DIRECTORY.name,
        "ANSIBLE_HOME": str(directory.parent / "ansible"),
    }
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    # So that no command pays for what the one before has left unwritten.
    os.sync()
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen(
            [program, *arguments],
            cwd=directory,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
        _, ended, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(ended)
        log.seek(0)
        output = log.read()
    if process.returncode != status:
        sys.exit(f"{output[-4000:]}\n{program} {arguments} exited with {process.returncode}")
    return Run(seconds, usage.ru_maxrss / 1024, output)


def in_turns(work: Mapping[str, Callable[[], float]], repeats: int = REPEATS) -> dict[str, float]:
    """The medians. Taking turns spreads the machine's slow spells over all of them."""
    rounds = [{name: measure() for name, measure in work.items()} for _ in range(repeats)]
    return {name: statistics.median(found[name] for found in rounds) for name in work}


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def heading(*columns: str) -> None:
    row(*columns)
    print("|---" * len(columns) + "|")


def against(ours: float, others: Iterable[float]) -> list[str]:
    return [f"{seconds:.2f} s ({seconds / ours:.1f}x)" for seconds in others]
