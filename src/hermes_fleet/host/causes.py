"""Why a host differs from its declaration: because that has changed, or because the host has.

`applied.json` has a keyed digest of each part of the declaration as the host last met it.
"""

from __future__ import annotations

import hmac
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import disk
from .formats.trees import as_json, section
from .hermes.layout import OUR_DIRECTORY
from .planning.plan import Cause, Plan, Step
from .request import Request

FORMAT = 1
# The steps of these concerns follow from their own part alone, as long as no profile moves.
_SELF_CONTAINED = ("aliases", "active_profile", "desktop", "restic")
_BY_ENTRY = ("files", "skills", "mcp_servers", "jobs")


def file(root: Path) -> Path:
    return root / OUR_DIRECTORY / "applied.json"


def part(profile: str, *keys: str) -> str:
    return json.dumps([profile, *keys])


def _parts(request: Request) -> Iterator[tuple[str, Any]]:
    declared = request["declared"]
    for concern, value in declared.items():
        if concern == "restic":
            yield concern, [value, request["program"]]
        elif concern in _BY_ENTRY:
            yield from _entries(concern, section(value))
        elif concern == "initial":
            yield from ((part(name, concern), its) for name, its in section(value).items())
        elif concern != "profiles":
            yield concern, value
    for name, profile in declared.get("profiles", {}).items():
        yield part(name), [profile["state"], profile["renamed_from"]]
        yield part(name, "soul"), profile["soul"]
        yield part(name, "display_name"), profile["display_name"]
        yield from ((part(name, "config", *keys), [value]) for keys, value in profile["config"])
        yield from ((part(name, "config", *keys), []) for keys in profile["absent_config"])
        yield from ((part(name, "env", key), value) for key, value in profile["env"].items())


def _entries(concern: str, by_profile: dict[str, dict[str, Any]]) -> Iterator[tuple[str, Any]]:
    for name, entries in by_profile.items():
        left = {}
        for key, entry in entries.items():
            variables = entry["variables"] if concern == "mcp_servers" else {}
            yield from ((part(name, "env", found), value) for found, value in variables.items())
            yield part(name, concern, key), {**entry, "variables": {}} if variables else entry
            left[key] = sorted([*entry, *variables])
        if left:
            # Pruning follows from what is left.
            yield part(name, concern), left


def _digests(request: Request, salt: str) -> dict[str, str]:
    return {name: _compute_digest(value, salt) for name, value in _parts(request)}


def _compute_digest(value: Any, salt: str) -> str:
    content = json.dumps(value, sort_keys=True).encode()
    return hmac.digest(salt.encode(), content, "sha256")[:8].hex()


def was_applied(root: Path, name: str, value: Any) -> bool:
    """Whether the part `name` had this value when the host last met its declaration."""
    stored = _stored(root)
    return section(stored, "parts").get(name) == _compute_digest(value, str(stored.get("salt")))


def _stored(root: Path) -> dict[str, Any]:
    # It only explains, so one that cannot be used counts as none.
    with suppress(OSError, ValueError):
        stored = section(json.loads(file(root).read_bytes()))
        return stored if stored.get("format") == FORMAT else {}
    return {}


def record(root: Path, request: Request) -> None:
    """For a host that is as its whole declaration says."""
    if not request["is_whole"]:
        return
    stored = _stored(root)
    salt = str(stored.get("salt") or os.urandom(16).hex())
    wanted = {"format": FORMAT, "salt": salt, "parts": _digests(request, salt)}
    if wanted != stored:
        with suppress(OSError):
            disk.put(file(root), as_json(wanted))


def forget(root: Path) -> None:
    file(root).unlink(missing_ok=True)


def explain(root: Path, request: Request, plan: Plan) -> None:
    if not (request["is_whole"] and (plan.steps or plan.deferred) and (stored := _stored(root))):
        return
    present = _digests(request, str(stored.get("salt")))
    changed = {name for name, _ in present.items() ^ section(stored, "parts").items()}
    changed |= {"credentials"} if request["foreign_bots"] else set()
    moves = plan.moving_steps or "promotion" in changed

    def cause(step: Step) -> Cause:
        own = step.parts or ([step.concern] if step.concern in _SELF_CONTAINED else [])
        if own and not moves:
            found = {name in changed for name in own}
            return "both" if len(found) > 1 else "declaration" if True in found else "host"
        return "declaration" if changed else "host"

    plan.steps = [step._replace(cause=cause(step)) for step in plan.steps]
    plan.deferred = [step._replace(cause=cause(step)) for step in plan.deferred]
