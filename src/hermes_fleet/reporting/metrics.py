"""Metrics for the textfile collector of Prometheus' node exporter."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import get_args

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from ..host import disk
from ..operations.report import Report, Status


def write(path: Path, reports: Mapping[str, Report]) -> None:
    registry = CollectorRegistry()

    def gauge(name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(name, meaning, labels, namespace="hermes_fleet", registry=registry)

    status = gauge(
        "host_status", "1 for the host's status, and 0 for each other.", "host", "status"
    )
    pending = gauge("pending_steps", "Steps that the host still needs.", "host", "concern", "cause")
    findings = gauge("findings", "What is amiss, but not managed.", "host", "kind")
    version = gauge("hermes_info", "The host's version of Hermes.", "host", "version")
    gauge("last_run_timestamp_seconds", "When this file was written.").set_to_current_time()
    for host, report in reports.items():
        for name in get_args(Status):
            status.labels(host, name).set(name == report.status)
        steps = [*(report.steps if report.status != "changed" else ()), *report.deferred]
        for labels, count in Counter((step.concern, step.cause) for step in steps).items():
            pending.labels(host, *labels).set(count)
        for kind, count in Counter(finding.kind for finding in report.findings).items():
            findings.labels(host, kind).set(count)
        if report.version:
            version.labels(host, report.version).set(1)
    disk.put(path, generate_latest(registry), 0o644)
