"""Reads each profile's settings with Hermes' own libraries.

It is told what to expect, and answers only with the names of keys, so no value leaves the host.
"""

from __future__ import annotations

import functools
import importlib.util
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dotenv import dotenv_values

MISSING = object()
CREDENTIAL = re.compile(r"(TOKEN|SECRET|PASSWORD|KEY|ACCOUNT|TOPIC)$", re.IGNORECASE)
PREFIXES = {"homeassistant": "HASS_", "sms": "TWILIO_", "qqbot": "QQ_", "relay": "GATEWAY_RELAY_"}
# Tools use these too, so other profiles may keep them.
SHARED = {"homeassistant", "sms", "email"}


def parse_yaml(content: bytes) -> Any:
    """Hermes 0.19 reads with PyYAML. Later ones have only ruamel.yaml, and use YAML 1.1 too."""
    if importlib.util.find_spec("yaml"):
        import yaml

        return yaml.load(content, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    from ruamel.yaml import YAML

    reader = YAML(typ="safe", pure=True)
    reader.version = (1, 1)
    return reader.load(content)


@functools.cache
def load(path: Path) -> Any:
    if not path.exists():
        return {}
    try:
        return (json.loads if path.suffix == ".json" else parse_yaml)(path.read_bytes()) or {}
    except Exception:  # A parser's message quotes the file.
        raise AssertionError(f"{path} cannot be parsed") from None


def dig(tree: Any, *keys: str) -> Any:
    for key in keys:
        tree = (
            {str(k): v for k, v in tree.items()}.get(key, MISSING)
            if isinstance(tree, dict)
            else MISSING
        )
    return tree


def strings(tree: Any, key: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(tree, dict):
        for name, value in tree.items():
            yield from strings(value, str(name))
    elif isinstance(tree, str) and tree.strip() and "${" not in tree:
        yield from ((key, part.strip()) for part in tree.split(","))


def credentials(home: Path, platform: str) -> set[str]:
    prefix = PREFIXES.get(platform, f"{platform.upper()}_")
    config = load(home / "config.yaml")
    sources = [
        {
            name: value
            for name, value in dotenv_values(home / ".env").items()
            if name.startswith(prefix)
        },
        dig(config, "platforms", platform),
        dig(config, "gateway", "platforms", platform),
        dig(load(home / "gateway.json"), "platforms", platform),
    ]
    return {value for source in sources for key, value in strings(source) if CREDENTIAL.search(key)}


def inspect(home: Path, expected: dict[str, Any], others: list[Path]) -> dict[str, Any]:
    config, env = load(home / "config.yaml"), dotenv_values(home / ".env")
    wrong = [
        ".".join(keys)
        for keys, value in expected["config"]
        if value != {} and dig(config, *keys) != value
        # `model: NAME` is short for `model: {default: NAME}`.
        if keys != ["model"] or dig(config, "model", "default") != value
    ]
    wrong += [
        ".".join(keys) for keys in expected["absent_config"] if dig(config, *keys) is not MISSING
    ]
    mode = dig(config, "terminal", "home_mode")
    return {
        "wrong_config": wrong,
        "wrong_env": [name for name, value in expected["env"].items() if env.get(name) != value],
        "display_name": load(home / "profile.yaml").get("display_name"),
        "home_mode": env.get("TERMINAL_HOME_MODE", "auto") if mode is MISSING else mode,
        "has_own_mode": bool(env.get("HERMES_HOME_MODE")),
        "skips_chmod": any(map(env.get, ("HERMES_SKIP_CHMOD", "HERMES_CONTAINER"))),
        "copies": [
            f"{platform} in {other}"
            for platform in set(expected["bots"]) - SHARED
            for other in others
            if credentials(home, platform) & credentials(other, platform)
        ],
    }


def stored_jobs(home: Path) -> Any:
    stored = load(home / "cron/jobs.json")
    return stored.get("jobs", []) if isinstance(stored, dict) else stored


def work(home: Path) -> dict[str, Any]:
    """What a gateway would do for this profile."""
    config, env = load(home / "config.yaml"), dotenv_values(home / ".env")
    return {
        "has_jobs": any(job.get("enabled", True) for job in stored_jobs(home)),
        "has_bot": any(
            env.get(f"{platform.upper()}_BOT_TOKEN")
            and dig(config, platform, "enabled") is not False
            and dig(config, "platforms", platform, "enabled") is not False
            for platform in ("telegram", "discord", "slack")
        ),
        "terminal_backend": str(
            (config.get("terminal") or {}).get("backend") or env.get("TERMINAL_ENV") or "local"
        ),
        "has_status": (home / "gateway_state.json").exists(),
        "stays_apart": dig(config, "gateway", "standalone") is True,
    }


def answer(request: dict[str, Any]) -> dict[str, Any]:
    root = Path(request["root"])
    homes = [
        root,
        *(path for path in root.glob("profiles/*") if re.fullmatch(r"[a-z0-9][\w-]*", path.name)),
    ]
    config = load(root / "config.yaml")
    gateway = {**(config.get("gateway") or {}), **config}
    found = {
        name: inspect(
            Path(expected["home"]), expected, [h for h in homes if str(h) != expected["home"]]
        )
        for name, expected in request["profiles"].items()
    }
    settings = {key: gateway.get(key) for key in ("multiplex_profiles", "profile_routes")}
    return {
        "profiles": found,
        "homes": {"default" if home == root else home.name: work(home) for home in homes},
        **settings,
    }
