"""Settings of a profile's tools that a multiplexer takes from the default profile for all."""

from __future__ import annotations

import os
from pathlib import Path

from ...formats.trees import section
from ...hermes.layout import Profile
from ...planning import settings
from ...planning.answering import Answering
from ...planning.draft import Draft
from .. import home_mode

_APART = "declare `gateway.mode: standalone`, in which each needs a bot of its own"
_CONTAINER_MARKERS = ("/.dockerenv", "/run/.containerenv")


def refuse_ignored_settings(draft: Draft, answering: Answering) -> None:
    root, isolates = draft.root_profile, draft.hermes.isolates_profiles
    # On 0.19, a named profile's jobs run in a process of their own.
    with_jobs = [root, *settings.secondaries(draft)] if isolates else [root]
    run = dict.fromkeys(answering.taking_turns)
    run |= dict.fromkeys(profile for profile in with_jobs if settings.enabled_jobs(draft, profile))
    root_mode = _resolved(draft, home_mode.effective(draft, root))
    for profile in run:
        if profile.is_root:
            continue
        own_mode = _own_home_mode(draft, profile)
        if own_mode not in (None, root_mode):
            draft.refuse(
                f"profile {profile.name} has home_mode {own_mode}, but a multiplexer gives every "
                f"profile that of {root.name} ({root_mode}); give both the same, or {_APART}"
            )
        own_directory = None if isolates else _directory(draft, profile)
        root_directory = _directory(draft, root) or draft.view.resolve(draft.account.home)
        if own_directory not in (None, root_directory):
            draft.refuse(
                f"profile {profile.name} has a working directory of its own (terminal.cwd), but "
                f"this Hermes' multiplexer gives every profile that of {root.name} "
                f"({draft.account.show(root_directory)}); give both the same, upgrade Hermes, "
                f"or {_APART}"
            )
    if root_mode == "profile" and len(run) > 1 and not isolates:
        draft.refuse(
            f"with home_mode profile, {' and '.join(profile.name for profile in run)} would share "
            "the HOME of whichever runs a command first, as this Hermes' multiplexer has one "
            f"shell; declare `home_mode: real`, upgrade Hermes, or {_APART}"
        )


def _resolved(draft: Draft, mode: str) -> str:
    in_container = not draft.account.confined and any(map(os.path.exists, _CONTAINER_MARKERS))
    return mode if mode != "auto" else "profile" if in_container else "real"


def _own_home_mode(draft: Draft, profile: Profile) -> str | None:
    """Hermes writes `auto` into a config by itself, so that counts only where it is declared."""
    mode = home_mode.effective(draft, profile)
    is_set = mode != "auto" or profile.name in draft.declared.get("home_mode", {})
    return _resolved(draft, mode) if is_set else None


def _directory(draft: Draft, profile: Profile) -> Path | None:
    env = draft.env(profile)
    choices = [section(draft.config(profile), "terminal").get("cwd"), env.get("TERMINAL_CWD")]
    for choice in (*choices, env.get("MESSAGING_CWD")):
        if choice and choice not in (".", "auto", "cwd"):
            path = draft.account.expand_as_shell(f"{choice}/")
            return draft.view.resolve(draft.account.home / path)
    return None
