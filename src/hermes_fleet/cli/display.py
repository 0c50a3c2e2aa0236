"""Reports, as people read them."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from rich import box, filesize
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..operations.report import CAUSES, Report, Step, alike, some

_STATUS_STYLES = {"converged": "green", "changed": "green", "drifted": "yellow", "skipped": "dim"}
_SIGN_STYLES = {"+": "green", "-": "red", "~": "yellow", ">": "cyan", "!": "bold red"}
_OUTCOMES = {"rolled_back": "failed, and undid itself"}
_GATEWAY_PLANS = {
    "none": "No gateway will restart.",
    "start": "The gateway will start.",
    "restart": "The gateway will restart, after letting running turns finish.",
    "stop": "The gateway will stop, after letting running turns finish.",
}
_GATEWAY_OUTCOMES = {
    "none": "No gateway was restarted.",
    "start": "The gateway was started, and is healthy. No chat message was sent to test it.",
    "restart": "The gateway was restarted, and is healthy. No chat message was sent to test it.",
    "stop": "The gateway was stopped.",
}


class Display:
    def __init__(self, to_stderr: bool = False) -> None:
        self._console = Console(stderr=to_stderr, soft_wrap=True)

    def line(self, text: str = "", indent: int = 0, style: str = "") -> None:
        # As Text, what a host returns is never taken for markup.
        self._console.print(Text(" " * indent + text, style=style))

    def heading(self, host: str, report: Report) -> None:
        self.line(f"{host}: {_status(report)}", style=f"bold {_style(report)}")
        for error in report.errors:
            self.line(f"! {error}", 2, "red")

    def _groups(self, reports: Mapping[str, Report]) -> list[list[str]]:
        """A script finds each host on a line of its own."""
        return alike(reports) if self._console.is_terminal else [[host] for host in reports]

    def _steps(self, steps: Sequence[Step]) -> None:
        for concern, its_steps in itertools.groupby(steps, lambda step: step.concern):
            self.line(concern, 2, "bold")
            for step in its_steps:
                headline = Text(f"    {step.headline}", _SIGN_STYLES[step.headline[0]])
                cause = [(f"  {CAUSES[step.cause]}", "dim")] if CAUSES[step.cause] else []
                self._console.print(Text.assemble(headline, *cause))
                for detail in step.details:
                    self.line(detail, 8, _SIGN_STYLES.get(detail[:1], "dim"))

    def _findings(self, report: Report) -> None:
        for finding in report.findings:
            self.line(f"Finding: {finding.text}", 2, "yellow")

    def plans(
        self, reports: Mapping[str, Report], notes: Sequence[str], title: str = "Plan"
    ) -> None:
        for hosts in self._groups(reports):
            report = reports[hosts[0]]
            self.heading(", ".join(hosts), report)
            self._steps(report.steps)
            if report.status == "drifted" and report.steps:
                self.line(_about_gateways(report, _GATEWAY_PLANS), 2, "bold")
            if report.deferred:
                self.line("Left as it is:", 2, "bold yellow")
                self._steps(report.deferred)
            self._findings(report)
            for note in report.notes:
                self.line(f"Note: {note}", 2)
            if report.status != "converged":
                self.line()
        for note in notes:
            self.line(f"Finding: {note}", style="yellow")
        self.totals(title, reports)

    def waves(self, order: Sequence[Sequence[str]]) -> None:
        if order[1:]:
            shown = ", then ".join(f"[{some(wave)}]" for wave in order[:4])
            self.line(f"In {len(order)} waves: {shown}{', and so on' if order[4:] else ''}.")

    def outcomes(
        self, title: str, reports: Mapping[str, Report], planned: Mapping[str, Report]
    ) -> None:
        for hosts in self._groups(reports):
            report = reports[hosts[0]]
            self.heading(", ".join(hosts), report)
            if report.status == "changed":
                steps = _count(len(report.steps), "step")
                self.line(f"{steps}. {_about_gateways(report, _GATEWAY_OUTCOMES)}", 2)
                self._findings(report)
            elif report.status == "rolled_back":
                self.line("Every step was undone.", 2)
            if report.deferred:
                self.line(f"Left as it is: {_count(len(report.deferred), 'step')}.", 2)
            for profile, compared in report.history.items():
                counts = [_count(found.count, name[:-1]) for name, found in compared.items()]
                self.line(f"History of {profile}: {', '.join(counts)}; the same after the move.", 2)
            shown = set(planned[hosts[0]].notes)
            for note in report.notes:
                if note not in shown or (report.held and report.status == "skipped"):
                    self.line(f"Note: {note}", 2, "yellow")
            for receipt in dict.fromkeys(filter(None, (reports[host].receipt for host in hosts))):
                self.line(f"Receipt: {receipt}", 2, "dim")
        self.totals(title, reports)

    def histories(self, reports: Mapping[str, Report]) -> None:
        for host, report in reports.items():
            if report.is_error:
                self.heading(host, report)
                continue
            self.line(host, style="bold")
            rows = [
                (
                    entry.id,
                    entry.kind,
                    entry.time,
                    entry.operator,
                    filesize.decimal(entry.size),
                    f"undone by {entry.undone_by}"
                    if entry.undone_by
                    else _OUTCOMES.get(entry.outcome, entry.outcome),
                    entry.changes,
                )
                for entry in report.entries
            ]
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            for row in rows:
                self.line("  ".join(map(str.ljust, row, widths)).rstrip(), 2)
            if not rows:
                self.line("No run has changed it, and it has no backup.", 2)

    def verifications(self, reports: Mapping[str, Report], every_check: bool) -> None:
        for host, report in reports.items():
            self.heading(host, report)
            passed = [check.name for check in report.checks if check.passed]
            for name in passed if every_check else ():
                self.line(f"ok {name}", 2, "green")
            if report.checks:
                self.line(f"{len(passed)} of {_count(len(report.checks), 'check')} passed.", 2)
            for note in report.notes:
                self.line(note, 2, "dim")
        self.totals("Verify", reports)

    def totals(self, title: str, reports: Mapping[str, Report]) -> None:
        if self._console.is_terminal and len(reports) > 1:
            self._table(reports)
        counts = Counter(map(_status, reports.values()))
        totals = ", ".join(
            f"{_count(number, 'host')} {status}" for status, number in counts.items()
        )
        self.line(f"{title}: {totals}.", style="bold")

    def _table(self, reports: Mapping[str, Report]) -> None:
        table = Table("Hosts", "Status", "Steps", "Gateway", "Findings", box=box.SIMPLE_HEAD)
        rows = defaultdict(list)
        for host, found in reports.items():
            counts = (str(len(items) or "") for items in (found.steps, found.findings))
            gateway: str = "" if found.gateway == "none" else found.gateway
            rows[_status(found), _style(found), gateway, *counts].append(host)
        for (status, style, gateway, steps, findings), hosts in rows.items():
            table.add_row(Text(", ".join(hosts)), Text(status, style), steps, gateway, findings)
        self._console.print(table, soft_wrap=False)


def _about_gateways(report: Report, sentences: Mapping[str, str]) -> str:
    if report.gateway == "none" and any(step.concern == "deploy" for step in report.steps):
        return "No gateway restarts, unless an operation of your deploy does that."
    return sentences[report.gateway]


def _status(report: Report) -> str:
    return report.status.replace("_", " ")


def _style(report: Report) -> str:
    return _STATUS_STYLES.get(report.status, "red")


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
