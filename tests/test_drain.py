"""When a busy gateway is asked to drain. `tests/containers` drains a real one."""

import os
import time
from types import SimpleNamespace

import pytest
from support.fleets import write
from support.hosts import query

from hermes_fleet.host.hermes import supervision
from hermes_fleet.host.system import processes


@pytest.mark.parametrize(
    ("platform", "is_hook_loaded", "is_drained_at_once"),
    [("coder:telegram", True, True), ("telegram", False, False), ("discord", True, False)],
)
def test_a_gateway_that_would_reject_messages_first_gets_time_to_become_idle(
    tmp_path, monkeypatch, platform, is_hook_loaded, is_drained_at_once
):
    status = {
        "pid": os.getpid(),
        "start_time": processes.own().start_time,
        "gateway_state": "running",
        "active_agents": 1,
        "platforms": {platform: {"state": "connected"}},
    }
    write(tmp_path / "gateway_state.json", status)
    write(tmp_path / "logs/hermes-fleet-telegram.pid", f"{os.getpid() if is_hook_loaded else 1}\n")
    # For each wait that blocks, whether the drain has been requested by then.
    blocking_waits = []

    def record_wait(is_done, seconds):
        if not is_done():
            blocking_waits.append((tmp_path / ".drain_request.json").exists())

    monkeypatch.setattr(supervision, "wait", record_wait)
    supervision.drain(None, [supervision.Service("a.service", False, str(tmp_path))], 60)
    assert blocking_waits == ([True] if is_drained_at_once else [False, True])


@pytest.mark.parametrize(
    ("state", "age", "is_awaited"),
    [("attempting", 0, True), ("delivered", 0, False), ("attempting", 3600, False)],
)
def test_a_reply_that_is_being_sent_is_awaited(tmp_path, monkeypatch, state, age, is_awaited):
    query(tmp_path / "state.db", "CREATE TABLE delivery_obligations (state, updated_at)")
    insert = "INSERT INTO delivery_obligations VALUES (?, ?)"
    query(tmp_path / "state.db", insert, state, time.time() - age)
    results = []
    monkeypatch.setattr(supervision, "wait", lambda is_done, _: results.append(is_done()) or True)
    systemd = SimpleNamespace(show=lambda units, system: {})
    supervision.drain(systemd, [supervision.Service("a.service", False, str(tmp_path))], 60)
    assert (False in results) == is_awaited
