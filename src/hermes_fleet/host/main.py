"""The host program's entry point."""

from __future__ import annotations

import os
import signal
from collections.abc import Callable
from contextlib import suppress

from . import checkpoint, looking, remembering
from .errors import Refusal, explain
from .planner import Host
from .planning import redaction
from .request import Request
from .system.systemd import AsRoot


def answer(request: Request, as_root: AsRoot | None = None) -> looking.Report:
    report = _handle_request(request, as_root)
    if redaction.has_free_text(report):
        # Without a usable home, the report holds only that error.
        with suppress(Refusal, OSError, RuntimeError, KeyError):
            return redaction.mask_report(report, Host.of(request).collect_credentials())
    return report


def _handle_request(request: Request, as_root: AsRoot | None) -> looking.Report:
    progress: looking.Report = {}
    try:
        host = Host.of(request, as_root)
        remembering.recall(host.root)
        if request["task"]["kind"] == "history":
            from . import catalogue

            return {"status": "converged", "entries": catalogue.entries(host.root)}
        if request["task"]["kind"] == "identify":
            hermes = host.draft(host.observe_gateways()).hermes
            return {"status": "converged", "found": hermes.describe()}
        if request["task"]["kind"] == "checkpoint":
            checkpoint.write(host.root, request["task"]["checkpoint"])
            return {"status": "converged"}
        if request["task"]["kind"] in ("survey", "adopt"):
            from . import survey

            return survey.answer(host)
        if request["approved"]:
            from . import transaction

            return transaction.apply(host)
        # A refused host must report its checkpoint too.
        if request["task"]["kind"] == "converge" and (stored := checkpoint.read(host.root)):
            progress["checkpoint"] = stored
        return {**looking.plan(host), **progress}
    except Exception as error:
        return {
            "status": "refused" if isinstance(error, Refusal) else "failed",
            "errors": [explain(error)],
            **progress,
        }


def serve(
    request: Request, as_root: AsRoot | None, reply: Callable[[looking.Report], None]
) -> None:
    if request["approved"]:
        # In a session of its own, the transaction outlives the connection and Ctrl-C.
        if worker := os.fork():
            os.waitpid(worker, 0)
            return
        os.setsid()
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    report = answer(request, as_root)
    with suppress(OSError):
        reply(report)
