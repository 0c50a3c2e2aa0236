"""The reasons not to move a profile."""

from __future__ import annotations

import os
from pathlib import Path

from ...errors import Refusal
from ...hermes import layout
from ...hermes.layout import Profile
from ...planning import settings, writers
from ...planning.bots import Bots
from ...planning.draft import Draft
from .change import Change


def refuse(draft: Draft, change: Change) -> None:
    moving = [*change.renamed.values(), *filter(None, [change.promoted])]
    for profile in moving:
        if draft.hermes.is_inside(profile.path):
            shown = draft.account.show(profile.path)
            raise Refusal(f"Hermes is installed inside {shown}; install it elsewhere first")
        _refuse_unmovable(draft, [profile.path], profile.path.parent)
    if change.promoted:
        _refuse_promotion(draft, change, change.promoted)
    directories = [profile.path.resolve() for profile in moving]
    installed = draft.hermes.entries_in(draft.root)

    def is_touched(path: Path) -> bool:
        if any(map(path.is_relative_to, directories)):
            return True
        if draft.root not in path.parents:
            return False
        entry = path.relative_to(draft.root).parts[0]
        leaves_root = change.promoted and not (layout.belongs_to_root(entry) or entry in installed)
        names_profiles = entry in ("state.db", layout.ROOMS_DATABASE)
        return bool(leaves_root or names_profiles or path.name.startswith("kanban.db"))

    writers.refuse_open_files(draft, is_touched)


def _refuse_promotion(draft: Draft, change: Change, candidate: Profile) -> None:
    shown = draft.account.show
    if candidate.path.resolve() != candidate.path or not candidate.path.is_dir():
        raise Refusal(f"{shown(candidate.path)} is not a directory of its own; move the data there")
    at_root = [path for path in draft.root.iterdir() if not layout.belongs_to_root(path.name)]
    _refuse_unmovable(draft, [candidate.path, *candidate.path.iterdir(), *at_root], draft.root)
    is_paused = [
        draft.view.exists(home / layout.EMERGENCY_STOP) for home in (candidate.path, draft.root)
    ]
    if is_paused == [True, False]:
        draft.refuse(
            f"profile {candidate.name} is paused, and at the root that would pause every profile; "
            f"run `hermes -p {candidate.name} resume`, or `hermes -p default pause`"
        )
    kept = change.kept_as
    if change.old_default is None:
        _refuse_silencing(draft, change, candidate)
    elif kept and (kept in change.renamed or draft.view.exists(draft.root / "profiles" / kept)):
        raise Refusal(
            f"the present default is to become {shown(draft.root / 'profiles' / kept)}, which "
            "exists. Move that away or, for `old_default`, choose a new name"
        )


def _refuse_unmovable(draft: Draft, paths: list[Path], destination: Path) -> None:
    """Entries are renamed, never copied, so that each is always in exactly one place."""
    shown = draft.account.show
    device = destination.stat().st_dev
    for path in paths:
        if path.is_dir() and not path.is_symlink():
            if path.stat().st_dev != device:
                draft.refuse(f"{shown(path)} is a separate file system; unmount it first")
            elif not os.access(path, os.W_OK):
                draft.refuse(
                    f"{draft.account.name} cannot move {shown(path)}; correct its owner or mode"
                )


def _refuse_silencing(draft: Draft, change: Change, candidate: Profile) -> None:
    name = change.root_name
    old, new = Bots(draft, draft.root_profile), Bots(draft, candidate)
    declared = draft.declared.get("profiles", {}).get(name)
    declared_values = set(declared["env"].values()) if declared else set()
    silenced = []
    for platform in (found for found in old.active() if found.name not in change.listeners):
        kept = {held.identity for held in new.holdings(platform) if new.is_active(platform)}
        if any(
            held.identity not in kept and held.identity[0] not in declared_values
            for held in old.holdings(platform)
        ):
            silenced.append(f"its {platform.name} bot")
    kept_jobs = settings.enabled_jobs(draft, candidate)
    jobs = settings.enabled_jobs(draft, draft.root_profile)
    silenced += [f"its cron job {job}" for job in jobs if job not in kept_jobs]
    if silenced:
        draft.refuse(
            f"setting the old default profile aside would silence {', '.join(silenced)}. "
            f"Move that to {name}, keep the profile with `old_default: NAME`, "
            "or accept it with `old_default: archive`"
        )
