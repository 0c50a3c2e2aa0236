"""The entries of the root that belong to the whole home, and stay when its profile leaves.

Their names go into the journal with the move, so that the undo leaves the same ones in place.
"""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from ... import disk
from ...effects.effect import Effect
from ...hermes import gateway_status, layout, protected
from ...hermes.layout import Profile
from ...listing import some_of
from ...planning import edits, usage
from ...planning.draft import Draft
from ...system import processes
from . import host_settings, webhooks
from .change import Change

_UPDATE_RECORD_PREFIX = ".hermes-update-paused-gateways."
# Host-wide paths inside directories that are the profile's.
_NESTED_PATHS = ("cache/uv", "cache/partials", "logs/update_receipts", "logs/update.log")
# Syncthing and Compose, which work on the whole directory.
_TOOL_ENTRIES = frozenset(
    """.stfolder .stignore .stversions compose.yaml compose.yml docker-compose.yaml
    docker-compose.yml""".split()
)
_GIT_ENTRIES = frozenset(".git .gitignore .gitattributes .gitmodules .github".split())
_GIT_TIMEOUT_SECONDS = 30
_MAX_LISTED = 100


def find_staying(draft: Draft, change: Change, candidate: Profile) -> frozenset[str]:
    """The names that stay, whether or not they exist yet."""
    names = draft.view.names(draft.root)
    staying = {
        *layout.HOST_WIDE,
        *(name for name in names if name.startswith(_UPDATE_RECORD_PREFIX)),
    }
    staying |= _TOOL_ENTRIES.intersection(names)
    if ".git" in names and _tracks_profiles(draft.root):
        staying |= _GIT_ENTRIES
    # In Hermes' Docker image, this decides whether the gateway starts with the container.
    if gateway_status.has_desired_state(draft.root):
        staying.add(gateway_status.STATUS_FILE)
    if "webhook" in change.listeners:
        staying.add(webhooks.SUBSCRIPTIONS)
    return frozenset(staying | _find_used_entries(draft, change, candidate))


def _tracks_profiles(root: Path) -> bool:
    """A repository without a file of `profiles/` is the default profile's own."""
    if not shutil.which("git"):
        return True
    command = ["git", "--git-dir=.git", "ls-files", "--", "profiles"]
    result = processes.run(command, os.environ, _GIT_TIMEOUT_SECONDS, root)
    return bool(result.returncode or result.stdout)


def _find_used_entries(draft: Draft, change: Change, candidate: Profile) -> set[str]:
    """The user's entries that a unit names, or that others use and would find in `set-aside/`."""
    entries = [
        draft.root / name
        for name in _list_unknown(draft)
        if not draft.view.exists(candidate.path / name)
    ]
    if not entries:
        return set()
    texts = [*usage.read_units(draft), *host_settings.list_values(draft, change)]
    for profile in () if change.kept_as else draft.named_profiles():
        texts += usage.read_settings(draft, profile)
    return {path.name for path in usage.find_mentioned(draft, entries, texts)}


def _list_unknown(draft: Draft) -> list[str]:
    return [
        name
        for name in draft.view.names(draft.root)
        if not (layout.belongs_to_root(name) or protected.is_profile_entry(name))
    ]


def note_departures(draft: Draft, old_home: Path, staying: frozenset[str], is_kept: bool) -> None:
    """Notes rather than details of the step: a chat can add an entry, and must not void a plan."""
    shown = draft.account.show(old_home)
    unknown = [name for name in _list_unknown(draft) if name not in staying]
    if unknown:
        draft.note(
            f"These entries of the root move to {shown} with the old default: "
            f"{some_of(unknown, most=_MAX_LISTED)}. Move back any that serves the whole host."
        )
    known = [
        name
        for name in draft.view.names(draft.root)
        if protected.is_profile_entry(name)
        and not (name in staying or name in layout.RUNTIME or name.endswith(disk.DATABASE_SIDECARS))
    ]
    if known and not is_kept:
        draft.note(f"The old default's own data is set aside in {shown}: {', '.join(known)}.")


def list_nested(draft: Draft, candidate: Profile) -> list[str]:
    """The nested paths that can return to the root. Call this before the moves."""
    view = draft.view
    return [
        path
        for path in _NESTED_PATHS
        if view.exists(draft.root / path)
        and not view.exists(candidate.path / path)
        and all(
            view.resolve((home / path).parent) == (home / path).parent
            for home in (draft.root, candidate.path)
        )
    ]


def return_nested(draft: Draft, old_home: Path, paths: list[str]) -> None:
    effects: list[Effect] = []
    for path in paths:
        effects += draft.preview(edits.moving(draft, old_home / path, draft.root / path))
    if effects:
        details = [f"+ {path}" for path in paths]
        subject = "the installation's caches and logs back to the root"
        draft.add_previewed("move", subject, details, effects, "stop", draft.root)
