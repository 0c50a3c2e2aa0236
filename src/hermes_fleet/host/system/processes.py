"""Other processes: finding them in /proc, and running one."""

from __future__ import annotations

import os
import re
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

UNAVAILABLE = (FileNotFoundError, ProcessLookupError, PermissionError)
# The cgroups of Docker, Podman, containerd and CRI-O; of LXC; of systemd-nspawn.
_CONTAINER = re.compile(
    r"\b(?:docker|libpod|libpod-payload|containerd|crio)[-/]([0-9a-f]{12})[0-9a-f]{52}"
    r"|/lxc\.payload[./]([^/\n]+)"
    r"|/machine\.slice/(?:machine-|systemd-nspawn@)([^/\n]+)\.(?:scope|service)"
)


class Process(NamedTuple):
    pid: int
    start_time: int
    arguments: tuple[str, ...]
    # The service that it runs in, and whether that is a system unit.
    unit: tuple[str, bool] | None
    # The id or name of its container, or its PID namespace. None if it shares ours.
    container: str | None = None

    @property
    def started_at(self) -> float:
        age = time.clock_gettime(time.CLOCK_BOOTTIME) - self.start_time / os.sysconf("SC_CLK_TCK")
        return time.time() - age

    def __str__(self) -> str:
        # Arguments may hold secrets, so only the program is named.
        names = [os.path.basename(argument) for argument in self.arguments[:2]] or ["?"]
        location = f" in the container {self.container}" if self.container else ""
        return f"process {self.pid} ({'hermes' if 'hermes' in names else names[0]}){location}"


def list_pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def _read_arguments(pid: int) -> list[str]:
    with open(f"/proc/{pid}/cmdline", "rb") as file:
        return os.fsdecode(file.read()).split("\0")[:-1]


def find(pid: int) -> Process | None:
    with suppress(*UNAVAILABLE):
        directory = Path("/proc", str(pid))
        fields = (directory / "stat").read_bytes().rpartition(b")")[2].split()
        if fields[0] != b"Z":
            arguments = _read_arguments(pid)
            cgroups = (directory / "cgroup").read_text()
            container = parse_container(cgroups)
            if container and container != parse_container(Path("/proc/self/cgroup").read_text()):
                # A service inside a container is none of this host's.
                return Process(pid, int(fields[19]), tuple(arguments), None, container)
            namespace = _describe_pid_namespace(directory)
            return Process(pid, int(fields[19]), tuple(arguments), _service(cgroups), namespace)
    return None


def parse_container(cgroups: str) -> str | None:
    """The innermost container that the text of /proc/PID/cgroup names."""
    found = _CONTAINER.findall(cgroups)
    return "".join(found[-1]).replace(r"\x2d", "-") if found else None


def _describe_pid_namespace(directory: Path) -> str | None:
    nested = re.search(rb"^NSpid:\t\d+\t.*?(\d+)$", (directory / "status").read_bytes(), re.M)
    return f"where its PID is {int(nested[1])}" if nested else None


def _service(cgroups: str) -> tuple[str, bool] | None:
    for line in cgroups.splitlines():
        _, controller, path = line.split(":", 2)
        services = [part for part in path.split("/") if part.endswith(".service")]
        if controller in ("", "name=systemd") and services:
            under_user_manager = services[0].startswith("user@")
            if len(services) > under_user_manager:
                return services[-1], not under_user_manager
    return None


def with_argument(is_wanted: Callable[[str], bool]) -> Iterator[tuple[Process, dict[str, str]]]:
    """This user's processes that have such an argument, each with its variables at its start."""
    for pid in list_pids():
        with suppress(*UNAVAILABLE):
            # `find` reads four files, so it is called only for a match.
            if any(map(is_wanted, _read_arguments(pid))) and (process := find(pid)):
                lines = os.fsdecode(Path(f"/proc/{pid}/environ").read_bytes()).split("\0")
                yield process, dict(line.partition("=")[::2] for line in lines)


def own() -> Process | None:
    return find(os.getpid())


def run(
    command: Sequence[str | Path],
    environment: Mapping[str, str],
    timeout: float | None,
    directory: Path | None = None,
) -> subprocess.CompletedProcess[str]:
    """With no input, as nobody is there to answer a question."""
    return subprocess.run(
        command,
        cwd=directory,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=timeout,
    )
