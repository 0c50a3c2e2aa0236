"""Putting a request to a host, with this run's id and settings."""

from __future__ import annotations

import functools
import getpass
import secrets
import socket
import time
from collections.abc import Mapping
from typing import Any

from pyinfra.api import Host

from ..declaration.desired import Desired
from ..host.request import Task
from ..inventory import DIRECTORY_KEY
from ..transport import connector
from . import bundle, remote
from .report import Report

# Host data, so that plain pyinfra can set them with `--data`.
REHEARSE_KEY, RELEASE_KEY, NO_RESTART_KEY = "hermes_rehearse", "hermes_release", "hermes_no_restart"
START_EMPTY_KEY = "hermes_start_empty"
SHOW_HOST_TEXT_KEY = "hermes_fleet_show_host_text"
# Set by the command line: that this is `apply`.
APPLY_KEY = "hermes_fleet_applies"
TIMEOUT_KEY = connector.TIMEOUT_KEY


@functools.cache
def run_id() -> str:
    """One id for all the hosts of this run."""
    return f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{secrets.token_hex(2)}"


@functools.cache
def fingerprint_key() -> str:
    """A new one for each run, so that a fingerprint says nothing outside it."""
    return secrets.token_hex(16)


def ask(
    host: Host,
    desired: Desired,
    task: Task | None,
    given: Mapping[str, Any],
    approved: Report | None = None,
    foreign_bots: Mapping[str, str] | None = None,
) -> Report:
    """`given` are pyinfra's global arguments."""
    directory = host.data.get(DIRECTORY_KEY)
    request = desired.request(
        run=run_id(),
        operator=f"{getpass.getuser()}@{socket.gethostname()}",
        approved=approved.digest if approved else None,
        account_home=f"{directory}/home" if directory else None,
    )
    request["task"] = task or request["task"]
    request["rehearse"] = bool(host.data.get(REHEARSE_KEY))
    request["release"] = bool(host.data.get(RELEASE_KEY))
    request["no_restart"] = bool(host.data.get(NO_RESTART_KEY))
    request["show_host_text"] = bool(host.data.get(SHOW_HOST_TEXT_KEY)) and not approved
    request["start_empty"] = bool(host.data.get(START_EMPTY_KEY))
    request["requires_adoption"] = desired.is_whole and not desired.declares_layout
    request["records"] = bool(host.data.get(APPLY_KEY) or host.state.is_executing)
    request["fingerprint_key"] = fingerprint_key()
    request["foreign_bots"] = dict(foreign_bots or {})
    if desired.concerns.get("restic"):
        request["program"] = bundle.digest()
        request["archive"] = bundle.archive() if approved else ""
    sudo_user = given.get("_sudo_user") if given.get("_sudo") else None
    user = None if directory else desired.declaration.user or sudo_user
    return remote.call(host, request, user, given, approved.needs_root if approved else ())
