"""What a long history costs: in a drift check, in a promotion's outage and memory, in a backup."""

import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from . import labs
from .labs import GUEST, Lab
from .timing import heading, in_turns, row

_RESTART = "systemctl --user restart hermes-gateway-assistant"
# Stands in for a directory host's python3.
_METER = """#!{python}
import resource, subprocess, sys
status = subprocess.call(["{python}", *sys.argv[1:]])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=open("{log}", "a"))
sys.exit(status)
"""


def compare(directory: Path) -> None:
    heading("Work", "hermes-fleet", "Beside", "Ratio")
    _drift_check(directory)
    _promotion(directory)
    _backup(directory)


def _drift_check(directory: Path) -> None:
    with labs.lab(directory, "--hand-built", "--hosts", "2") as lab:
        lab.guest("fill.py", 1_000_000, 100_000, 0)
        lab.run("apply", "--yes")
        work = {host: lambda h=host: lab.run("plan", "--limit", h).seconds for host in lab.hosts}
        full, empty = in_turns(work, 9).values()
        beside = f"{empty:.2f} s without them"
        row("`plan`, 1 GB and 100,000 files", f"{full:.2f} s", beside, f"{full / empty:.2f}x")


def _outage(lab: Lab, action: Callable[[], object]) -> float:
    command = ["ssh", "-F", lab.ssh_config, lab.hosts[0], "python3 -"]
    with (
        (GUEST / "watch.py").open() as script,
        subprocess.Popen(command, stdin=script, stdout=subprocess.PIPE) as watcher,
    ):
        watcher.stdout.readline()
        action()
        return float(watcher.stdout.read())


def _promotion(directory: Path) -> None:
    with labs.lab(directory, "--hand-built", "--containers") as lab:
        # It has a copy of the token, and would take the bot during a bare restart.
        lab.sh(lab.hosts[0], "systemctl --user --quiet disable --now hermes-gateway-coder")
        lab.guest("fill.py", 1_000_000, 0, 0)

        def promote() -> float:
            seconds = _outage(lab, lambda: lab.run("apply", "--yes", "--release"))
            lab.run("rollback", "--yes")
            return seconds

        work = {
            "by hand": lambda: float(lab.guest("by_hand.py")),
            "restart": lambda: _outage(lab, lambda: lab.sh(lab.hosts[0], _RESTART)),
            "ours": promote,
        }
        by_hand, restart, ours = in_turns(work).values()
        row(
            "Outage of a promotion, 1 GB, beyond a bare restart",
            f"{ours - restart:.1f} s ({ours:.1f} s less {restart:.1f} s)",
            f"{by_hand:.1f} s by hand",
            f"1/{by_hand / (ours - restart):.1f}",
        )


def _backup(directory: Path) -> None:
    with labs.lab(directory, "--hand-built") as lab:
        lab.guest("fill.py", 200_000, 2_000, 45_000)

        def by_hermes() -> float:
            start = time.perf_counter()
            lab.sh(lab.hosts[0], 'hermes -p default backup -o "$TMPDIR/backup.zip"')
            return time.perf_counter() - start

        # First contact sends the host program.
        lab.run("history")
        work = {"ours": lambda: lab.run("backup", "--yes").seconds, "hermes": by_hermes}
        ours, hermes = in_turns(work).values()
        beside = f"{hermes:.1f} s by `hermes backup`"
        row("`backup`, 300 MB", f"{ours:.1f} s", beside, f"1/{hermes / ours:.1f}")


def memory(directory: Path) -> None:
    heading("Promotion", "Largest process on the host")
    for messages in (1_000_000, 10_000_000):
        with labs.lab(directory, "--hand-built") as lab:
            lab.guest("fill.py", messages, 0, 0)
            python, log = lab.fleet / ".lab/lab1/bin/python3", lab.fleet / "peaks"
            meter = _METER.format(python=python.resolve(), log=log)
            python.unlink()
            python.write_text(meter)
            python.chmod(0o755)
            lab.run("apply", "--yes")
            peak = max(map(int, log.read_text().split())) / 1024
            row(f"{messages:,} messages", f"{peak:.0f} MiB")
