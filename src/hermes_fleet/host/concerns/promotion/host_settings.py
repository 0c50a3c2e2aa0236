"""The root's settings that hold for the whole home, and stay when its profile leaves."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from ...errors import Refusal
from ...formats import trees
from ...formats.trees import ABSENT, KeyPath, as_json
from ...hermes.layout import OUR_DIRECTORY, Profile
from ...hermes.platforms import PLATFORMS
from ...hermes.relocation import Relocation
from ...listing import some_of
from ...planning import bot_edits, edits, settings
from ...planning.bots import CONFIG, ENV, LEGACY_CONFIG, Bots, Place
from ...planning.draft import Draft
from . import references, webhooks
from .change import Change

# Settings are matched by their dotted key, and variables by their name.
# A profile that leaves the root loses these: a stale copy would return with the next swap.
_MOVED = r"dashboard\..*|bot_peers\..*|HERMES_DASHBOARD_\w+|HERMES_PEER_\w+_KEY"
# It keeps a copy of these, as its own commands read them too.
_COPIED = (
    r"(kanban|updates|update\.installs|desktop|local_runtime|bot_mode)\..*|onboarding\.run"
    r"|(gateway\.)?room_link_url|gateway\.auto_multiplex_migration"
    r"|HERMES_KANBAN_\w+|HERMES_ROOM_LINK_URL|HERMES_SHARED_AUTH_DIR"
)
# A multiplexer applies the root's to every profile.
_PROCESS_WIDE = (
    r"network\..*|monitoring\..*"
    r"|gateway\.(systemd_watchdog_seconds|(loop|startup)_watchdog\w*|respawn_storm.*|trust_env)"
    r"|(?i:(HTTPS?|ALL|NO)_PROXY)|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL|HERMES)_CA_BUNDLE"
)
_AUTHENTICATION = r"dashboard\.(basic_auth|oauth)\..*|HERMES_DASHBOARD_(BASIC_AUTH|OAUTH|OIDC)_\w+"
_DISPATCHER = r"kanban\.dispatch_in_gateway|HERMES_KANBAN_DISPATCH_IN_GATEWAY"
_LISTENER_BLOCK = r"(gateway\.)?(platforms\.)?{}\..*"
_LISTENERS = {
    "api_server": _LISTENER_BLOCK.format("api_server") + r"|API_SERVER_\w+",
    "webhook": _LISTENER_BLOCK.format("webhook") + r"|WEBHOOK_(ENABLED|PORT|SECRET)",
}
_API_KEY = r"API_SERVER_KEY|.*\bapi_server\.(extra\.)?key"
_VARIABLE_REFERENCE = re.compile(r"\$\{(?:env:)?(\w+)\}")
_MAX_LISTED = 100
_BASELINE_FORMAT = 1

Values = dict[Place, Any]


def find_listeners(draft: Draft, change: Change, candidate: Profile) -> frozenset[str]:
    """The root's listeners that stay there. One that has a gateway to go to leaves with it."""
    was_multiplexed, declared = settings.is_multiplexed(draft), draft.declared.get("gateway")
    if change.kept_as and not (declared["mode"] == "multiplex" if declared else was_multiplexed):
        return frozenset()
    old, new = Bots(draft, draft.root_profile), Bots(draft, candidate)
    staying = set()
    for name in _LISTENERS:
        if not old.is_active(PLATFORMS[name]):
            continue
        if was_multiplexed or not new.is_active(PLATFORMS[name]):
            staying.add(name)
        else:
            draft.note(f"The {name} listener of {change.root_name} replaces the old default's.")
    return frozenset(staying)


def list_values(draft: Draft, change: Change) -> Iterator[str]:
    pattern = f"{_get_moved_pattern(change.listeners)}|{_COPIED}"
    return map(str, _select(_read(draft, draft.root_profile), pattern).values())


def carry(draft: Draft, listeners: Collection[str], relocation: Relocation) -> None:
    """Gives the root's new profile the host-wide settings of the one that was there."""
    before, root = draft.before, draft.root_profile
    old, new = _read(before, before.root_profile), _read(draft, root)
    is_shared = settings.is_multiplexed(before)
    moved = _select(old, _get_moved_pattern(listeners))
    copied = _select(old, f"{_COPIED}|{_PROCESS_WIDE}" if is_shared else _COPIED)
    # Where the two profiles' settings must not mix, the root's replace the new profile's.
    replaced = [_LISTENERS[name] for name in listeners]
    if any(_select(old, _AUTHENTICATION).values()):
        replaced.append(_AUTHENTICATION)
    if is_shared:
        replaced.append(_DISPATCHER)
    else:
        # The new profile had a gateway of its own, which ran with its own values.
        copied = _exclude(copied, {*new, *_select(old, _DISPATCHER)})
    removed = _select(new, "|".join(replaced))
    if own_keys := [place for place, key in _select(new, _API_KEY).items() if key]:
        # On a shared listener, a key opens one profile, and so stays with it.
        moved, removed = _exclude(moved, _select(old, _API_KEY)), _exclude(removed, own_keys)
    carried = {
        place: references.follow_value(draft, relocation, place.keys, value, is_host_wide=True)
        for place, value in {**copied, **moved}.items()
        # Hermes writes empty defaults, which must not replace a value.
        if value not in ("", None, []) or place in removed or place not in new
    }
    carried |= _find_referenced_variables(draft, carried, old, _exclude(new, removed))
    if "webhook" in listeners:
        carried |= webhooks.bind_default_routes(draft, carried)
    _write(draft, root, new, {**dict.fromkeys(removed, ABSENT), **carried})
    if former := draft.successor(before.root_profile):
        _write(draft, former, _read(draft, former), dict.fromkeys(moved, ABSENT))
    else:
        _note_set_aside(draft, _exclude(old, _read(draft, root)))
    _save_baseline(draft, listeners)


def carry_newer(draft: Draft, relocation: Relocation) -> None:
    """For a rollback: what has changed at the root since the promotion stays in effect."""
    before = draft.before
    if (baseline := before.json(_get_baseline_path(draft))) is None:
        return
    if trees.section(baseline).get("format") != _BASELINE_FORMAT:
        shown = draft.account.show(_get_baseline_path(draft))
        raise Refusal(f"{shown} has an unknown format; upgrade hermes-fleet")
    moved_pattern = _get_moved_pattern(baseline["listeners"])
    everything = _read(before, before.root_profile)
    current = _select(everything, f"{moved_pattern}|{_COPIED}")
    digests = {Place(file, tuple(keys)): digest for file, keys, digest in baseline["digests"]}
    newer = {
        place: references.follow_value(draft, relocation, place.keys, value, is_host_wide=True)
        for place, value in {**dict.fromkeys(digests, ABSENT), **current}.items()
        if digests.get(place) != _hash(value)
        # The run itself has set a declared key, after the baseline.
        and not any(
            place.file == file and trees.overlap(place.keys, keys)
            for file, keys in baseline["declared"]
        )
    }
    returned = _read(draft, draft.root_profile)
    newer |= _find_referenced_variables(draft, newer, everything, returned)
    _write(draft, draft.root_profile, returned, newer)
    if former := draft.successor(before.root_profile):
        added = _exclude(_select(newer, moved_pattern), digests)
        _write(draft, former, _read(draft, former), dict.fromkeys(added, ABSENT))


def _get_baseline_path(draft: Draft) -> Path:
    return draft.root / OUR_DIRECTORY / "host-settings.json"


def _save_baseline(draft: Draft, listeners: Collection[str]) -> None:
    values = _select(_read(draft, draft.root_profile), f"{_get_moved_pattern(listeners)}|{_COPIED}")
    declared: list[tuple[str, list[str]]] = []
    profiles = draft.declared.get("profiles", {})
    if profile := profiles.get(draft.root_profile.name) or profiles.get("default"):
        declared += [(CONFIG, keys) for keys, _ in profile["config"]]
        declared += [(CONFIG, keys) for keys in profile["absent_config"]]
        declared += [(ENV, [name]) for name in profile["env"]]
    baseline = {
        "format": _BASELINE_FORMAT,
        "listeners": sorted(listeners),
        "digests": [[place.file, place.keys, _hash(value)] for place, value in values.items()],
        "declared": declared,
    }
    details = ["+ digests of the host-wide settings, for a rollback"]
    edits.write(draft, _get_baseline_path(draft), as_json(baseline), details, 0o600)


def _hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()


def _get_moved_pattern(listeners: Collection[str]) -> str:
    return "|".join([_MOVED, *(_LISTENERS[name] for name in listeners)])


def _read(draft: Draft, profile: Profile) -> Values:
    return {
        Place(file, keys): value
        for file, tree in Bots(draft, profile).files.items()
        for keys, value in trees.leaves(trees.section(tree))
    }


def _select(values: Values, pattern: str) -> Values:
    return {
        place: value
        for place, value in values.items()
        if pattern and re.fullmatch(pattern, ".".join(place.keys))
    }


def _exclude(values: Values, places: Collection[Place]) -> Values:
    return {place: value for place, value in values.items() if place not in places}


def _find_referenced_variables(draft: Draft, carried: Values, old: Values, new: Values) -> Values:
    variables = {}
    for place, value in carried.items():
        for name in _VARIABLE_REFERENCE.findall(str(value)) if place.file != ENV else ():
            if (variable := Place(ENV, (name,))) not in old or variable in carried:
                continue
            if new.get(variable, old[variable]) != old[variable]:
                draft.refuse(
                    f"the root's {place} uses the variable {name}, which has another value in "
                    f"{draft.root_profile.name}'s .env; rename one of the two variables"
                )
            variables[variable] = old[variable]
    return variables


def _write(draft: Draft, profile: Profile, current: Values, changes: Values) -> None:
    """A map that loses all its keys goes whole."""
    remaining = [place for place, value in {**current, **changes}.items() if value is not ABSENT]
    in_use = {(file, keys[:end]) for file, keys in remaining for end in range(1, len(keys) + 1)}
    pruned = {}
    for (file, keys), value in changes.items():
        if value is ABSENT and Place(file, keys) not in current:
            continue
        prefixes = (keys[:end] for end in range(1, len(keys) + 1))
        unused = next((prefix for prefix in prefixes if (file, prefix) not in in_use), keys)
        pruned[Place(file, unused)] = value
    bot_edits.change(draft, profile, pruned)


def _note_set_aside(draft: Draft, values: Values) -> None:
    for file in (CONFIG, LEGACY_CONFIG, ENV):
        paths: list[KeyPath] = [place.keys for place in values if place.file == file]
        if names := list(dict.fromkeys(".".join(keys[:2]) for keys in paths)):
            draft.note(
                f"These settings of the old default's {file} are set aside with it, and "
                f"{draft.root_profile.name} lacks them: {some_of(names, most=_MAX_LISTED)}."
            )
