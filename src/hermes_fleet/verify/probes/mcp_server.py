"""Compares a profile's MCP servers with the declared ones. It starts none of them."""

from __future__ import annotations

import importlib.util
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dotenv import dotenv_values

from . import MODULE_PREFIX
from .settings import MISSING, dig, load


def faults(home: Path, name: str, expected: dict[str, Any]) -> Iterator[str]:
    entry, env = dig(load(home / "config.yaml"), "mcp_servers", name), dotenv_values(home / ".env")
    if entry is MISSING or not isinstance(entry, dict):
        yield "is missing"
        return
    for key in ("command", "args", "env", "url", "headers", "transport"):
        if (entry.get(key) or None) != expected["connection"].get(key):
            yield f"has another {key}"
    for keys, value in expected["settings"]:
        if dig(entry, *keys) != value:
            yield f"has another {'.'.join(keys)}"
    for variable, value in expected["variables"].items():
        if env.get(variable) != value:
            yield f"has another {variable}"
    module = f"{MODULE_PREFIX}hermes_cli.mcp_security"
    has_validator = importlib.util.find_spec(module)
    if has_validator and importlib.import_module(module).validate_mcp_server_entry(name, entry):
        yield "is skipped by Hermes as a suspicious shell command"


def answer(request: dict[str, Any]) -> dict[str, Any]:
    return {
        "faults": [
            f"{name} {fault}"
            for name, expected in request["servers"].items()
            for fault in faults(Path(request["home"]), name, expected)
        ],
        "has_package": importlib.util.find_spec("mcp") is not None,
    }
