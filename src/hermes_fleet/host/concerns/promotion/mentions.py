"""The user's own text that has a profile's old name or path. We only point it out."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from ...formats import trees
from ...hermes import layout
from ...hermes.layout import Profile
from ...hermes.relocation import Relocation
from ...listing import some_of
from ...planning import settings, usage
from ...planning.draft import Draft
from .references import WORDING

_MAX_LISTED = 20


def note(draft: Draft, relocation: Relocation) -> None:
    old_name = layout.mention(draft.renames.keys() - {"default"})

    def is_outdated(text: str) -> bool:
        return bool(old_name.search(text)) or relocation.text(text) != text

    found: list[str] = []
    for profile in draft.profiles():
        found += _in_settings(draft, profile, is_outdated, old_name)
        for place in ("SOUL.md", "memories", "hooks"):
            found += _in_files(draft, profile.path / place, is_outdated)
        for script in usage.list_scripts(draft, profile):
            node, text = draft.view.node(script), usage.read_script(draft, script) or ""
            # An earlier step has rewritten the paths in the scripts of jobs.
            if is_outdated(text) if node and node.origin else old_name.search(text):
                found.append(draft.account.show(script))
        # Bundled skills speak of `~/.hermes` throughout, and mean whichever profile is there.
        found += _in_files(draft, profile.path / "skills", old_name.search)
    gateways = {unit.file.name for unit in draft.gateways.units}
    for unit in draft.view.names(draft.account.units):
        if unit.endswith(".service") and unit not in (*gateways, *draft.gateways.job_services):
            found += _in_files(draft, draft.account.units / unit, is_outdated)
    if found:
        listed = some_of(found, most=_MAX_LISTED)
        draft.note(f"Old paths or names remain in your own text; update them by hand: {listed}.")


def _in_settings(
    draft: Draft, profile: Profile, is_outdated: Callable[[str], bool], old_name: re.Pattern[str]
) -> Iterator[str]:
    for keys, value in trees.leaves(draft.config(profile)):
        key = ".".join(keys)
        # Outside free text, paths have been rewritten already.
        if is_outdated(str(value)) if WORDING.search(key) else old_name.search(str(value)):
            yield f"{key} in {profile.name}'s config.yaml"
    for job in settings.jobs(draft, profile):
        if old_name.search(str(job.get("prompt"))):
            yield f"the prompt of {profile.name}'s cron job {settings.job_name(job)}"


def _in_files(draft: Draft, place: Path, matches: Callable[[str], object]) -> Iterator[str]:
    if (top := draft.view.on_disk(place)) is None:
        return
    below = [Path(parent, name) for parent, _, names in os.walk(top) for name in names]
    for file in sorted(below) or [top]:
        with suppress(OSError):
            is_small = file.is_file() and file.stat().st_size <= usage.MAX_SCRIPT_BYTES
            if is_small and matches(file.read_text(errors="replace")):
                yield draft.account.show(place / file.relative_to(top))
