"""Asks the API server of a running gateway for its history."""

from __future__ import annotations

import re
import socket
from pathlib import Path
from typing import Any

from dotenv import dotenv_values

from . import NotChecked, history
from .settings import dig, load

_TRUE = ("1", "true", "yes", "on")
_WILDCARDS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def _configured(home: Path, env: dict[str, Any]) -> dict[str, str]:
    config, merged = load(home / "config.yaml"), {}
    for block in (
        dig(load(home / "gateway.json"), "platforms", "api_server"),
        dig(config, "gateway", "platforms", "api_server"),
        dig(config, "platforms", "api_server"),
    ):
        if isinstance(block, dict):
            merged.update({**block, **(block.get("extra") or {})})
    return {
        name: re.sub(r"\$\{(\w+)\}", lambda found: env.get(found[1]) or found[0], str(value))
        for name, value in merged.items()
        if value is not None
    }


def _own_address(host: str) -> str:
    """Only this host's own addresses can be bound, and the key must go to no other."""
    try:
        family, _, _, _, address = socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)[0]
        with socket.socket(family) as trial:
            trial.bind(address)
    except OSError:
        raise AssertionError("its `host` setting is not an address of this host") from None
    return _WILDCARDS.get(str(address[0]), str(address[0]))


def _is_listening(address: str, port: int) -> bool:
    try:
        socket.create_connection((address, port), history.SECONDS).close()
    except OSError:
        return False
    return True


def answer(request: dict[str, Any]) -> bool:
    home = Path(request["home"])
    env = {**request["environment"], **dotenv_values(home / ".env")}
    configured = _configured(home, env)
    switch = configured.get("enabled", "").lower()
    disabled = NotChecked("the history API", "the API server is not enabled")
    by_variable = env.get("API_SERVER_KEY") or str(env.get("API_SERVER_ENABLED")).lower() in _TRUE
    if not (by_variable or switch in _TRUE):
        raise disabled
    key, host, port = (
        env.get(f"API_SERVER_{name.upper()}") or configured.get(name) or default
        for name, default in (("key", ""), ("host", "127.0.0.1"), ("port", "8642"))
    )
    assert port.isdecimal() and int(port) < 65536, "its `port` setting is not a port number"
    server = history.Server(_own_address(host), int(port), {"Authorization": f"Bearer {key}"})
    if not _is_listening(server.address, server.port):
        # 0.19 lets a variable overrule `enabled: false`. Later generations do not.
        if switch and switch not in _TRUE:
            raise disabled
        raise AssertionError(
            f"nothing listens on {server.address} port {port}; see {home}/logs/gateway.log"
        )
    if not key:
        raise NotChecked("the history API", "its key is in neither .env nor config.yaml")
    return history.compare(server, home)
