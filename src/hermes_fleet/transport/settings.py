"""Translates a host's connection data to ssh's arguments, and asks ssh what they resolve to."""

from __future__ import annotations

import functools
import itertools
import math
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..declaration.connection import REMOVED_KEYS
from . import process, sockets
from .errors import ConnectionFailed, join_last_lines

# What a Host block sets for interactive logins does not apply to our commands, as with scp.
_SESSION_OPTIONS = {
    "clearallforwardings": "yes",
    "forkafterauthentication": "no",
    "forwardx11": "no",
    "permitlocalcommand": "no",
    "remotecommand": "none",
    "sessiontype": "default",
    "stdinnull": "no",
}
_FILE_OPTIONS = (
    "certificatefile",
    "globalknownhostsfile",
    "identityfile",
    "revokedhostkeys",
    "userknownhostsfile",
)
_CONFIG_FILE_LINE = re.compile(r"^debug1: Reading configuration data (.+?)\r?$", re.MULTILINE)
_MULTIPLEXING_KEYWORD = re.compile(rb"(?im)^[ \t]*control(master|path|persist)\b")
PERSIST_SECONDS = "60"
_KEEPALIVES_PER_TIMEOUT = 4


@dataclass(frozen=True)
class Settings:
    destination: str
    # The translation of the host's data.
    arguments: list[str]
    # The output of `ssh -G`, by lower-case keyword.
    options: dict[str, list[str]]
    config_files: list[str]

    def get_option(self, keyword: str) -> str:
        return self.options.get(keyword, [""])[0]

    @property
    def has_proxy(self) -> bool:
        return "proxyjump" in self.options or "proxycommand" in self.options


def format_options(options: Mapping[str, object]) -> list[str]:
    return [word for keyword, value in options.items() for word in ("-o", f"{keyword}={value}")]


def _quote_path(path: str) -> str:
    return '"{}"'.format(re.sub(r'["\\]', r"\\\g<0>", path))


def _build_arguments(data: Mapping[str, Any], base_directory: str) -> list[str]:
    def get_path(key: str) -> str:
        path = os.path.expanduser(data[key])
        return os.path.abspath(path if os.path.exists(path) else os.path.join(base_directory, path))

    for key in REMOVED_KEYS.keys() & data.keys():
        raise ConnectionFailed(f"`{key}` {REMOVED_KEYS[key]}")
    arguments = ["-F", get_path("ssh_config_file")] if data.get("ssh_config_file") else []
    for key, flag in (("ssh_user", "-l"), ("ssh_port", "-p")):
        if data.get(key):
            arguments += [flag, str(data[key])]
    options = {}
    for key, keyword in (
        ("ssh_key", "IdentityFile"),
        ("ssh_known_hosts_file", "UserKnownHostsFile"),
    ):
        if data.get(key):
            options[keyword] = _quote_path(get_path(key).replace("%", "%%"))
    if data.get("ssh_key"):
        if not os.path.isfile(get_path("ssh_key")):
            raise ConnectionFailed(f"`ssh_key` names {get_path('ssh_key')}, which is not a file")
        options["IdentitiesOnly"] = "yes"
    elif data.get("ssh_look_for_keys") is False:
        options["IdentityFile"] = "none"
    if data.get("ssh_forward_agent") is not None:
        options["ForwardAgent"] = "yes" if data["ssh_forward_agent"] else "no"
    if data.get("ssh_allow_agent") is False:
        # Without an agent there would be none to forward.
        is_forwarded = data.get("ssh_forward_agent")
        options.update({"IdentitiesOnly": "yes"} if is_forwarded else {"IdentityAgent": "none"})
    if data.get("ssh_strict_host_key_checking"):
        options["StrictHostKeyChecking"] = data["ssh_strict_host_key_checking"]
    if data.get("ssh_password") or data.get("ssh_key_password"):
        options["BatchMode"] = "no"
    if data.get("ssh_password"):
        options["NumberOfPasswordPrompts"] = "1"
    return arguments + format_options(options)


def _query_ssh(destination: str, arguments: Sequence[str]) -> Settings:
    try:
        command = ["ssh", "-G", "-v", "-T", *arguments, "--", destination]
        status, stdout, stderr = process.capture_output(command)
    except FileNotFoundError:
        raise ConnectionFailed("ssh is not on the PATH; install the OpenSSH client") from None
    if status:
        raise ConnectionFailed(join_last_lines(filter_debug_lines(stderr)))
    options: dict[str, list[str]] = {}
    for line in stdout.splitlines():
        keyword, _, value = line.partition(" ")
        options.setdefault(keyword, []).append(value)
    return Settings(destination, list(arguments), options, _CONFIG_FILE_LINE.findall(stderr))


def filter_debug_lines(log: str) -> list[str]:
    verbose_prefixes = ("debug", "OpenSSH_", "Authenticated ", "Transferred: ", "Bytes per second")
    return [line for line in log.splitlines() if not line.startswith(verbose_prefixes)]


def resolve_settings(name: str, data: Mapping[str, Any], base_directory: str) -> Settings:
    return _query_ssh(data.get("ssh_hostname") or name, _build_arguments(data, base_directory))


def build_session_arguments(settings: Settings, timeout: float) -> list[str]:
    """The arguments of every connection: the host's data, and what a command needs."""
    # Only those that differ, as an older ssh rejects keywords that it does not print.
    options: dict[str, object] = {
        keyword: value
        for keyword, value in _SESSION_OPTIONS.items()
        if settings.get_option(keyword) not in ("", value)
    }
    interval = math.ceil(timeout / _KEEPALIVES_PER_TIMEOUT)
    interval = min(interval, int(settings.get_option("serveraliveinterval")) or interval)
    options["ServerAliveInterval"] = interval
    # ssh disconnects one interval after the last unanswered keepalive.
    options["ServerAliveCountMax"] = max(1, math.ceil(timeout / interval) - 1)
    if not settings.get_option("connecttimeout").isdecimal():
        options["ConnectTimeout"] = math.ceil(timeout) + 1
    return [*settings.arguments, "-e", "none", *format_options(options)]


def get_file_versions(settings: Settings) -> Iterator[tuple[str, int, int, int]]:
    """Identifies the content of the files that decide which host is reached, and as whom."""
    paths = set(settings.config_files)
    for value in itertools.chain(*(settings.options.get(name, ()) for name in _FILE_OPTIONS)):
        # `ssh -G` separates paths by spaces, and does not quote the spaces within a path.
        words = value.split(" ")
        ranges = itertools.combinations(range(len(words) + 1), 2)
        paths.update(os.path.expanduser(" ".join(words[start:end])) for start, end in ranges)
    for path in sorted(paths):
        with suppress(OSError):
            if os.path.isfile(path):
                status = os.stat(path)
                yield path, status.st_ino, status.st_size, status.st_ctime_ns


@functools.cache
def _mentions_multiplexing(config_file: str) -> bool:
    with suppress(OSError):
        return bool(_MULTIPLEXING_KEYWORD.search(Path(config_file).read_bytes()))
    return False


def get_control_persist(settings: Settings) -> str | None:
    """The ControlPersist value for a master of ours; None if the SSH config rules one out."""
    if "controlpath" in settings.options:
        return None
    if not any(map(_mentions_multiplexing, settings.config_files)):
        return PERSIST_SECONDS
    # `ssh -G` prints `no` and `none` as it prints unset options. The first value of an option
    # applies, so defaults that follow the SSH config show which ones it leaves unset.
    arguments, files = settings.arguments, ["~/.ssh/config", "/etc/ssh/ssh_config"]
    if arguments[:1] == ["-F"]:
        arguments, files = arguments[2:], arguments[1:2]
    with tempfile.NamedTemporaryFile("w", dir=sockets.get_directory()) as probe:
        probe.writelines(f"Include {_quote_path(file)}\n" for file in files)
        probe.write("Match final all\nControlMaster auto\nControlPath unset\n")
        probe.write(f"ControlPersist {PERSIST_SECONDS}\n")
        probe.flush()
        probed = _query_ssh(settings.destination, ["-F", probe.name, *arguments])
    if probed.get_option("controlmaster") == "false" or "controlpath" not in probed.options:
        return None
    return probed.get_option("controlpersist")
