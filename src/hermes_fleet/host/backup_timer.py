"""What the timer runs, with no controller."""

from __future__ import annotations

import json
import os
import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from . import disk, lock
from .backups import making
from .errors import Refusal, explain
from .formats.trees import as_json
from .journal import Journal
from .planner import Host
from .request import BackupTask, Request
from .restic.places import FORMAT, Places
from .restic.repository import Repository


def main() -> None:
    os.umask(0o077)
    places = Places(Path(sys.argv[1]))
    status: dict[str, Any] = {"format": FORMAT, "last_good": None}
    with suppress(OSError, ValueError, KeyError):
        status["last_good"] = json.loads(places.status.read_bytes())["last_good"]
    try:
        _back_up(places, status)
    except Exception as error:
        status["error"] = explain(error)
    finally:
        shutil.rmtree(places.outgoing, ignore_errors=True)
    disk.put(places.status, as_json(status))
    sys.exit(status.get("error"))


def _back_up(places: Places, status: dict[str, Any]) -> None:
    stored, started = json.loads(places.settings.read_bytes()), time.time()
    run = time.strftime("%Y%m%dT%H%M%SZ-timer", time.gmtime(started))
    task: BackupTask = {"kind": "backup", "label": None, "keep": None, "exclude": stored["exclude"]}
    request = {**stored, "task": task, "run": run, "operator": "timer", "secrets": []}
    host = Host.of(cast(Request, {**request, "declared": {}}))
    repository = Repository(host.account, stored["restic"])
    # Before the copy, so that a retry costs nothing while the repository is away.
    if status["last_good"]:
        repository.snapshots()
    else:
        repository.prepare()
    shutil.rmtree(places.outgoing, ignore_errors=True)
    with lock.held(host.root, "the scheduled backup"):
        if Journal.unfinished(host.root):
            raise Refusal("a run was interrupted; `apply` or `rollback` recovers it first")
        backup = making.make(host.draft(host.observe_gateways()), task)
        backup.directory.rename(places.outgoing)
    repository.save(places.outgoing, backup.manifest["origin"])
    status["last_good"] = int(started)
    repository.forget(backup.manifest["origin"])
