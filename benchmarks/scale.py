"""A drift check of many hosts."""

from pathlib import Path

from . import labs
from .timing import REPEATS, heading, in_turns, row


def compare(directory: Path) -> None:
    heading("Hosts", "No-op `plan`", "Empty deploy", "A host", "Controller", "A host")
    _check(directory, 100, REPEATS, "containers", "--containers")
    _check(directory, 100, REPEATS, "directories")
    _check(directory, 1000, 1, "directories")


def _check(directory: Path, hosts: int, repeats: int, kind: str, *options: str) -> None:
    with labs.lab(directory, "--hosts", str(hosts), *options) as lab:
        lab.declare(labs.agents())
        labs.write_configs(lab)
        lab.run("apply", "--yes", "--timeout", "600")
        peaks = []

        def plan() -> float:
            done = lab.run("plan")
            peaks.append(done.mebibytes)
            return done.seconds

        work = {"plan": plan, "empty": lambda: lab.empty_deploy().seconds}
        ours, empty = in_turns(work, repeats).values()
        row(
            f"{hosts:,} {kind}",
            f"{ours:.1f} s",
            f"{empty:.1f} s (ours is {ours / empty:.1f}x)",
            f"{ours / hosts * 1000:.0f} ms",
            f"{max(peaks):.0f} MiB",
            f"{max(peaks) / hosts:.2f} MiB",
        )
