"""Every command on directory hosts, as multiples of an empty pyinfra deploy on the same hosts."""

from pathlib import Path

from . import labs
from .labs import Lab
from .timing import heading, in_turns, row


def _agents(lab: Lab, profiles: int, routes: int) -> None:
    lab.declare(labs.agents(profiles, routes))
    labs.write_configs(lab, profiles)


def _past(lab: Lab, messages: int, files: int) -> None:
    lab.guest("fill.py", messages, files, 0)


CASES = {
    "1 host, 5 profiles": ([], _agents, 5, 1),
    "10 hosts, 5 profiles each": (["--hosts", "10"], _agents, 5, 1),
    "50 profiles, 5,000 routes": ([], _agents, 50, 5000),
    "2,000 skill files": ([], labs.write_skills, 2000),
    "Promotion, 3 messages": (["--hand-built"], _past, 1, 0),
    "Promotion, 1 GB, 100,000 files": (["--hand-built"], _past, 1_000_000, 100_000),
}


def compare(directory: Path) -> None:
    columns = ["Empty deploy", "First `apply`", "`plan`", "Plain `pyinfra`", "`verify`"]
    heading("Case", *columns, "`backup`", "`rollback`", "`--rehearse`", "`adopt`")
    for case, (options, fill, *sizes) in CASES.items():
        with labs.lab(directory, *options) as lab:
            fill(lab, *sizes)
            empty, *timings = _times(lab)
            row(case, f"{empty:.2f} s", *(f"{seconds / empty:.1f}x" for seconds in timings))


def _times(lab: Lab) -> list[float]:
    first = lab.run("apply", "--yes").seconds
    empty, *looking = in_turns(
        {
            "empty": lambda: lab.empty_deploy().seconds,
            "plan": lambda: lab.run("plan").seconds,
            "pyinfra": lambda: lab.pyinfra().seconds,
            "verify": lambda: lab.run("verify").seconds,
        }
    ).values()
    changing = [
        lab.run("backup", "--yes").seconds,
        lab.run("rollback", "--yes").seconds,
        lab.run("apply", "--yes", "--release", "--rehearse").seconds,
    ]
    lab.declare({})
    return [empty, first, *looking, *changing, lab.run("adopt").seconds]
