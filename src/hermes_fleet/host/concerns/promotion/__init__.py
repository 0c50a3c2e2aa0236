"""Where profiles live: the declared default comes to the root, and a renamed one to its name."""

from __future__ import annotations

from ...errors import Refusal
from ...hermes import history
from ...hermes.layout import Profile
from ...planning import edits, settings
from ...planning.draft import Draft
from .change import Change

# Hermes writes these into a `config.yaml` that nobody has set up.
_INCIDENTAL_KEYS = {"_config_version", "onboarding"}


def plan(draft: Draft) -> None:
    change = _renames(draft)
    declared = draft.declared.get("promotion")
    if declared:
        _default(draft, change, declared["profile"], declared["old_default"])
    if not change.promoted and (change.renamed or not declared):
        draft.concern = "profiles"
    if change.root_name != draft.root_profile.name and not change.promoted:
        details = [
            f"+ the profile at {draft.account.show(draft.root)} is called {change.root_name}"
        ]
        draft.add(
            "update", draft.record_file, details, edits.recording(draft, root_name=change.root_name)
        )
    if change.promoted or change.renamed:
        # Imported late, as a drift check seldom needs them.
        from . import declared as declared_values
        from . import following, host_settings, identity, obstacles, transfer

        if change.promoted:
            change.listeners = host_settings.find_listeners(draft, change, change.promoted)
        obstacles.refuse(draft, change)
        following.plan(draft, change, transfer.plan(draft, change))
        draft.plan.moving_steps = len(draft.plan.steps)
        identity.follow(draft)
        declared_values.refuse_outdated(draft)
    name = draft.root_profile.name
    leftover = _named(draft, name)
    if declared and name != "default" and draft.view.exists(leftover.path):
        _note_leftover(draft, leftover, f"{name} lives at the root")
    # The multiplexer itself makes `profiles/default`, for pairing.
    second = _named(draft, "default")
    if any(map(draft.view.exists, (second.config_file, second.env_file, second.database))):
        _note_leftover(draft, second, "Hermes takes the root for the default profile")


def _named(draft: Draft, name: str) -> Profile:
    return Profile(name, draft.root / "profiles" / name)


def _renames(draft: Draft) -> Change:
    root = draft.root_profile
    change = Change(root.name)
    for name, declared in draft.declared.get("profiles", {}).items():
        if not declared["renamed_from"]:
            continue
        old, new = _named(draft, declared["renamed_from"]), draft.place_of(name)
        is_root = old.name == root.name
        if not is_root and (old.name == "default" or not draft.view.exists(old.path)):
            continue
        if draft.exists(new) and not is_root and not _is_used(draft, old):
            _note_leftover(draft, old, f"it is called {name} now")
        elif draft.exists(new):
            raise Refusal(
                f"{name} is to be renamed from {old.name}, but both exist. Move the one that you "
                "do not need out of profiles/, or take `renamed_from` out of the declaration"
            )
        elif is_root:
            change.root_name = name
        else:
            change.renamed[name] = old
    return change


def _default(draft: Draft, change: Change, name: str, old_default: str | None) -> None:
    if name in (change.root_name, "default"):
        return
    candidate = change.renamed.pop(name, None) or _named(draft, name)
    is_nameless = change.root_name == "default"
    if not draft.view.exists(candidate.path):
        if not is_nameless:
            raise Refusal(
                f"this host's default profile is {change.root_name}, and it has no profile {name}. "
                f"If that is its new name, give {name} `renamed_from: {change.root_name}`; "
                f"if not, apply once with {name} as a further profile first"
            )
    elif _is_used(draft, draft.root_profile) and not _is_used(draft, candidate) and is_nameless:
        raise Refusal(
            f"{draft.account.show(candidate.path)} is empty, and would replace a default profile "
            f"that is in use. If the root is {name} already, move that directory away"
        )
    else:
        change.promoted = candidate
        change.old_default = old_default if is_nameless else change.root_name
    change.root_name = name


def _note_leftover(draft: Draft, leftover: Profile, reason: str) -> None:
    draft.note(
        f"{draft.account.show(leftover.path)} is a leftover: {reason}. "
        "Close what keeps using it, and move it away."
    )


def _is_used(draft: Draft, profile: Profile) -> bool:
    """Whether it holds more than Hermes puts into a directory by merely opening it."""
    view = draft.view
    return bool(
        draft.config(profile).keys() - _INCIDENTAL_KEYS
        or draft.env(profile)
        or settings.jobs(draft, profile)
        or view.exists(profile.path / "auth.json")
        or view.names(profile.path / "memories")
        or view.names(profile.path / "workspace")
        or history.has_sessions(view.on_disk(profile.database))
    )
