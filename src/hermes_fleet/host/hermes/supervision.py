"""Draining, stopping and starting gateways, and waiting until they are healthy."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import NamedTuple

from .. import disk
from ..errors import Failure
from ..system import processes
from ..system.systemd import Systemd
from . import deliveries, gateway_status, hooks
from .layout import OUR_DIRECTORY

_DRAIN_REQUEST = ".drain_request.json"
_START_LOG = "gateway-starts.log"
_HIDDEN_SELECTOR = f"{OUR_DIRECTORY}/hidden-selector"
# From the end of a turn until its reply is in the ledger, and from then until it is sent.
_REPLY_SECONDS, _SEND_TIMEOUT = 1, 10
_POLL_SECONDS = 0.05
_SETTLE_SECONDS = 5
# What Hermes' own unit allows a gateway that does not drain.
_SHUTDOWN_SECONDS = 60


class Service(NamedTuple):
    """A unit, and what its gateway must do to count as healthy."""

    unit: str
    system: bool
    home: str
    served: Sequence[str] = ()
    bots: Sequence[str] = ()
    # False for a unit that had no healthy gateway before we stopped it.
    must_be_healthy: bool = True
    # Hermes' own unit for the default profile starts as whatever `active_profile` names.
    follows_selector: bool = False
    # The services that run cron jobs beside it, and stop with it.
    jobs: Sequence[str] = ()
    # How long Hermes itself lets turns run on, once it is told to stop.
    own_drain: float = 0
    # The user's other units that were active, and that systemd stops together with this one.
    dependents: Sequence[str] = ()

    @property
    def key(self) -> tuple[str, bool]:
        return self.unit, self.system


def wait(is_done: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not is_done():
        if time.monotonic() > deadline:
            return False
        time.sleep(_POLL_SECONDS)
    return True


def drain(systemd: Systemd, services: Sequence[Service], timeout: float) -> None:
    """Has the gateways take no new turns, and gives the running ones time to finish."""

    busy_homes = set()

    def is_drained(home: Path) -> bool:
        gateway = gateway_status.live(home)
        if gateway and gateway.active_agents:
            busy_homes.add(home)
        return gateway is None or (gateway.state == "draining" and not gateway.active_agents)

    homes = [Path(service.home) for service in services if service.must_be_healthy]
    # A draining gateway rejects the messages that it cannot defer, so it drains when it is idle.
    wait(lambda: not any(map(_would_reject_messages, homes)), timeout)
    for home in homes:
        disk.put(home / _DRAIN_REQUEST, _encode_drain_request())
    jobs = [job for service in services for job in service.jobs]

    def jobs_run() -> bool:
        return any(job.get("MainPID", "0") != "0" for job in systemd.show(jobs, False).values())

    # The stop timeout of a system unit is not ours to raise, so its gateway gets that time here.
    timeout += max((service.own_drain for service in services if service.system), default=0)
    if wait(lambda: sum(map(is_drained, homes)) == len(homes) and not jobs_run(), timeout):
        # A turn counts as finished before its reply is sent, and a stop would cancel that.
        time.sleep(_REPLY_SECONDS if busy_homes else 0)
        wait(lambda: not any(map(deliveries.is_sending_reply, homes)), _SEND_TIMEOUT)


def _would_reject_messages(home: Path) -> bool:
    gateway = gateway_status.live(home)
    if gateway is None or not gateway.active_agents:
        return False
    # Clients of the API server get a status that tells them to retry.
    platforms = {bot.rpartition(":")[2] for bot in gateway.connected} - {"api_server"}
    if hooks.is_loaded(home, hooks.TELEGRAM, gateway.process.pid):
        platforms.discard("telegram")
    return bool(platforms)


def _encode_drain_request() -> bytes:
    """Hermes ignores a request from another boot (`epoch`) and, from 0.22 on, an expired one."""
    boot_id, init_process = "", processes.find(1)
    with suppress(OSError):
        boot_id = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    request = {
        "action": "drain",
        "principal": "hermes-fleet",
        "requested_at": datetime.now(timezone.utc).isoformat(),
        "epoch": f"{boot_id}:{init_process.start_time if init_process else ''}",
    }
    return json.dumps(request).encode()


def cancel_drain(services: Sequence[Service]) -> None:
    for service in services:
        disk.put(Path(service.home, _DRAIN_REQUEST), None)


def stop(systemd: Systemd, services: Sequence[Service]) -> None:
    for system in (False, True):
        states = systemd.show([found.unit for found in services if found.system == system], system)
        units = [
            unit for unit in states if states[unit].get("ActiveState", "inactive") != "inactive"
        ]
        timeouts = {
            found.unit: found.own_drain + _SHUTDOWN_SECONDS
            for found in services
            if found.own_drain and found.unit in units and not (system or found.system)
        }
        with systemd.stop_timeouts(timeouts):
            systemd.control("stop", units, system)
        # Hermes exits with 1 on SIGTERM.
        systemd.forget_failures(units, system)


def start(systemd: Systemd, root: Path, service: Service, timeout: float) -> None:
    home, selector = Path(service.home), root / "active_profile"
    if gateway_status.live(home) is None:
        # Hermes merges this file across runs, so old entries would pass for the new gateway's.
        disk.put(home / gateway_status.STATUS_FILE, None)
        # After five starts in two minutes, Hermes assumes a crash loop and sleeps up to 300 s.
        disk.put(home / _START_LOG, None)
    # The gateway must come back as the profile that it ran as, whatever was selected since.
    if service.follows_selector and selector.exists():
        selector.rename(root / _HIDDEN_SELECTOR)
    try:
        started = time.time()
        systemd.control("start", [service.unit], service.system)
        if service.must_be_healthy:
            _await_health(systemd, service, timeout)
            _await_routed_chats(service, started)
    finally:
        restore_selector(root)
    # A rollback may list a unit that has been deleted since.
    states = systemd.show(service.dependents, False)
    systemd.control("start", [u for u in states if states[u].get("LoadState") == "loaded"], False)


def restore_selector(root: Path) -> None:
    with suppress(FileNotFoundError):
        (root / _HIDDEN_SELECTOR).rename(root / "active_profile")


def _await_health(systemd: Systemd, service: Service, timeout: float) -> None:
    home = Path(service.home)

    def fault() -> str | None:
        gateway = gateway_status.live(home)
        if gateway is None or gateway.process.unit != service.key:
            return "no gateway process runs in it"
        hook_fault = hooks.get_isolation_fault(home, gateway.process.pid)
        return gateway.fault(service.served, service.bots) or hook_fault

    deadline = time.monotonic() + timeout
    while not wait(lambda: fault() is None, 1):
        has_exited = (
            systemd.show([service.unit], service.system)[service.unit].get("MainPID", "0") == "0"
        )
        gateway = gateway_status.live(home)
        # Profiles are listed once, at start; a bot may still connect later.
        is_final = (
            gateway
            and gateway.state == "running"
            and (
                gateway.fault(service.served)
                or hooks.get_isolation_fault(home, gateway.process.pid)
            )
        )
        if has_exited or is_final or time.monotonic() > deadline:
            journal = f"journalctl {'-u' if service.system else '--user -u'} {service.unit}"
            cause = "it exited" if has_exited else fault()
            raise Failure(f"{service.unit} is not healthy: {cause}; see `{journal}`")


def _await_routed_chats(service: Service, started: float) -> None:
    """Hermes 0.19 drops routed messages for a second after it says "running".

    Its cron ticker starts when that is over.
    """
    home = Path(service.home)
    if service.served and (gateway := gateway_status.live(home)) and gateway.connected:
        ticker = home / "cron/ticker_heartbeat"
        wait(lambda: ticker.exists() and ticker.stat().st_mtime > started, _SETTLE_SECONDS)
