"""Explains a failed connection, with ssh's own reason and the next step."""

from __future__ import annotations

import re
import shlex

from .askpass import Responder
from .errors import join_last_lines
from .settings import Settings, filter_debug_lines, format_options

# What ssh adds when its proxy has exited. The proxy's own message precedes it.
_PROXY_CLOSED = re.compile(r"kex_exchange_identification: |Connection closed by UNKNOWN")
_REJECTED_KEY = re.compile(
    r"Offending |Host key for .* has changed|(Error checking host key|Host key) .* revoked "
    r"|The \S+ host key for .* is marked as revoked|Certificate invalid"
)
_FINGERPRINT = re.compile(r"\S+ key fingerprint is:? \S+[^\s.]")
_VERIFICATION_FAILED = "Host key verification failed."


def explain_failure(settings: Settings, log: str, responder: Responder) -> str:
    lines = filter_debug_lines(log)
    proxy_failed = settings.has_proxy and any(map(_PROXY_CLOSED.match, lines))
    if proxy_failed:
        lines = [line for line in lines if not _PROXY_CLOSED.match(line)] or lines
    proxy = settings.get_option("proxyjump") or "the ProxyCommand"
    prefix = f"through {proxy}: " if proxy_failed else ""
    if _VERIFICATION_FAILED in lines:
        if rejections := [line.strip() for line in lines if _REJECTED_KEY.match(line)]:
            return f"{prefix}{_VERIFICATION_FAILED} {'; '.join(rejections)}"
        fingerprint = _FINGERPRINT.search(responder.unknown_host_key or "")
        return (
            f"{prefix}{_VERIFICATION_FAILED} The host key is unknown"
            f"{f' ({fingerprint[0]})' if fingerprint else ''}; to check and trust it, run: "
            + _build_trust_command(settings, proxy_failed)
        )
    reason = join_last_lines(lines) or "ssh failed without a message"
    if responder.locked_key and "Permission denied" in reason:
        reason += f" No valid passphrase for {responder.locked_key}; set `ssh_key_password`"
    return prefix + reason


def _build_trust_command(settings: Settings, is_for_proxy: bool) -> str:
    arguments, destination = settings.arguments, settings.destination
    if is_for_proxy and (jump_hosts := settings.get_option("proxyjump")):
        # Of the arguments, ssh passes only the config file on to a jump host.
        arguments = arguments[:2] if arguments[:1] == ["-F"] else []
        earlier_hosts, _, last_host = jump_hosts.rpartition(",")
        arguments = [*arguments, "-J", earlier_hosts] if earlier_hosts else arguments
        destination = f"ssh://{last_host.removeprefix('ssh://')}"
    options = format_options({"StrictHostKeyChecking": "ask", "BatchMode": "no"})
    return shlex.join(["ssh", *options, *arguments, destination, "exit"])
