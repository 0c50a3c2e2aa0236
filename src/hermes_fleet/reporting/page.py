"""One HTML page that needs nothing else: a grid of hosts by concerns, and the diffs."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import jinja2

from ..host import disk
from ..host.request import CONCERNS
from ..operations.report import CAUSES, Report, alike


def write(path: Path, command: str, reports: Mapping[str, Report], notes: Sequence[str]) -> None:
    groups = alike(reports)
    steps = {
        host: Counter(step.concern for step in (*r.steps, *r.deferred))
        for host, r in reports.items()
    }
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    text = environment.get_template("report.html.j2").render(
        command=command,
        time=time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime()),
        notes=notes,
        reports=reports,
        totals=Counter(report.status for report in reports.values()),
        concerns=list(
            dict.fromkeys([*CONCERNS, *(name for found in steps.values() for name in found)])
        ),
        steps=steps,
        groups=groups,
        group_of={host: number for number, hosts in enumerate(groups) for host in hosts},
        causes=CAUSES,
    )
    disk.put(path, text.encode(), 0o644)
