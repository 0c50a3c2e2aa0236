"""How a host is set up. For `adopt`, this is the one answer that holds the host's secrets."""

from __future__ import annotations

import json
import re
from collections import Counter
from contextlib import suppress
from typing import Any

from .concerns import aliases, gateway, home_mode, jobs, mcp_servers, restic
from .concerns.gateway import mcp_sharing
from .errors import Refusal
from .formats import dotenv_file, trees
from .hermes import layout, pins, platforms
from .hermes.layout import Profile
from .planner import Host
from .planning import edits, fingerprints, redaction, settings
from .planning.answering import Answering
from .planning.bots import CONFIG, ENV, Bots
from .planning.draft import Draft

# Hermes itself writes these, when somebody sets a home channel or pairs with a bot.
_HERMES_OWN = re.compile(r"_HOME_(CHANNEL|ROOM|ADDRESS)|_ALLOWED_USERS$")


def answer(host: Host) -> dict[str, Any]:
    gateways = host.observe_gateways()
    draft = host.draft(gateways)
    if host.request["task"]["kind"] == "survey":
        return {"status": "converged", "bots": fingerprints.before_and_after(draft)}
    version, found = draft.hermes.version, _layout(draft)
    if not any(
        draft.view.exists(draft.root / name) for name in (*layout.PROFILE_MARKERS, "profiles")
    ):
        raise Refusal(f"{draft.account.show(draft.root)} has no profile to adopt; declare `home`")
    edits.require_readable_env_files(draft)
    safeguarded = host.draft(gateways)
    safeguarded.declared = {
        "gateway": {
            "mode": found["mode"],
            "state": found["state"],
            "routes": None,
            "environment": {},
        }
    }
    # What would be refused is the next plan's to say.
    with suppress(Refusal):
        gateway.plan(safeguarded)
    found |= {
        "install": _install(draft),
        "restic": restic.as_found(draft),
        "profiles": _profiles(draft, safeguarded),
    }
    # Only those that the answer contains anyway: a login's tokens stay on the host.
    secrets = [value for value in draft.secrets if redaction.contains_secret(found, [value])]
    return {"status": "converged", "version": version, "found": {**found, "secrets": secrets}}


def _install(draft: Draft) -> dict[str, Any]:
    files = (directory / pins.AS_DECLARED for directory in draft.hermes.program.parents)
    pin = next((trees.section(draft.json(file)) for file in files if file.is_file()), {})
    keys = (
        ("package", "wheels", "python") if pin.get("package") else ("commit", "tag", "repository")
    )
    return {key: pin[key] for key in keys if pin.get(key)} or {
        "require_version": draft.hermes.version
    }


def _layout(draft: Draft) -> dict[str, Any]:
    root, units = draft.root_profile, draft.gateways.units
    state = "running" if any(unit.is_active or unit.file.links for unit in units) else "stopped"
    is_multiplexed = bool(settings.secondaries(draft)) or (
        settings.is_multiplexed(draft) and not draft.named_profiles()
    )
    return {
        "root_name": root.name,
        "mode": "multiplex" if is_multiplexed else "standalone",
        "state": state if draft.gateways.managed else "installed",
        "routes": settings.routes(draft) if is_multiplexed else [],
        "active_profile": draft.text(draft.root / "active_profile").strip() or "default",
        "desktop": trees.section(
            draft.json(draft.account.desktop_config / "active-profile.json")
        ).get("profile"),
    }


def _profiles(draft: Draft, safeguarded: Draft) -> dict[str, Any]:
    """`safeguarded` has our own additions. What they change cannot also be declared as it is."""
    found = {profile: Bots(draft, profile) for profile in draft.profiles()}
    counts = Counter(identity for bots in found.values() for identity in bots.identities())
    by_profile = aliases.by_profile(draft)
    return {
        profile.name: {
            "display_name": draft.yaml(profile.path / "profile.yaml").get("display_name"),
            "home_mode": home_mode.effective(draft, profile),
            "aliases": by_profile.get(profile.hermes_name, []),
            "env": _env(draft, safeguarded, profile),
            "config": _config(draft, profile),
            "mcp_servers": _mcp_servers(draft, profile),
            "jobs": _jobs(draft, profile),
            "bots": _bots(draft, bots, counts),
        }
        for profile, bots in found.items()
        if profile.is_root or profile.name not in layout.RESERVED_NAMES
    }


def _env(draft: Draft, safeguarded: Draft, profile: Profile) -> dict[str, str]:
    text, after = draft.text(profile.env_file), safeguarded.env(profile)
    lines = {entry.name: entry.text for entry in dotenv_file.entries(text)}
    return {
        name: value
        for name, value in draft.env(profile).items()
        if value
        and after.get(name) == value
        and not (_HERMES_OWN.search(name) or "${" in lines[name])
        and not dotenv_file.differs(text, name, value)
        and dotenv_file.definition(name, value)
    }


def _config(draft: Draft, profile: Profile) -> list[tuple[list[str], Any]]:
    """The model, and the bots' credentials."""
    config, bots = draft.config(profile), Bots(draft, profile)
    found = dict(trees.leaves({"model": config["model"]})) if config.get("model") else {}
    for platform in bots.active():
        for place in bots.places(platform, f"{platform.identities} {platform.secrets}"):
            if place.file == CONFIG:
                found[place.keys] = bots.value(place)
    return [
        (list(keys), value) for keys, value in found.items() if isinstance(value, str | int | float)
    ]


def _mcp_servers(draft: Draft, profile: Profile) -> dict[str, Any]:
    """Without those that a declaration would be refused for, or that JSON cannot spell."""
    found, servers = {}, mcp_servers.configured(draft, profile)
    unconnected = mcp_sharing.unconnected(draft, Answering(draft), profile) if servers else ()
    for name, entry in servers.items():
        with suppress(TypeError, ValueError):
            if name not in unconnected and json.loads(json.dumps(entry)) == entry:
                found[name] = entry
    return found


def _jobs(draft: Draft, profile: Profile) -> dict[str, Any]:
    """Those that an operator made: a job from a chat is the agent's, and its prompt private."""
    stored = settings.jobs(draft, profile)
    counts = Counter(str(job.get("name")) for job in stored)
    return {
        job["name"]: jobs.described(job)
        for job in stored
        if isinstance(job.get("name"), str) and counts[job["name"]] == 1
        if not (job.get("origin") or trees.section(job, "repeat").get("times"))
        if jobs.is_declarable(draft, profile, job)
    }


def _bots(draft: Draft, bots: Bots, counts: Counter[Any]) -> list[dict[str, Any]]:
    key = draft.request["fingerprint_key"]
    return [
        {
            "platform": platform.name,
            "is_active": bots.is_active(platform),
            "is_copied": any(counts[platform.name, held.identity] > 1 for held in holdings),
            "fingerprints": [
                platforms.fingerprint(key, platform.name, held.identity)
                for held in bots.portable(platform)
            ],
            "variables": [
                name for name in bots.files[ENV] if platforms.of_variable(name) is platform
            ],
        }
        for platform in bots.mentioned
        if (holdings := bots.holdings(platform))
    ]
