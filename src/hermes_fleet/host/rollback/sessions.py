"""The sessions that a backup has and the host no longer has, in any of its databases."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from ..backups.store import Backup
from ..effects.databases import RewriteDatabase
from ..effects.effect import Effect
from ..effects.restoring import RecoverSessions
from ..effects.schemas import CreateDatabase
from ..hermes import history
from ..hermes.keys import MAIN
from ..hermes.relocation import Relocation
from ..planning import edits, writers
from ..planning.draft import Draft


def _on_host(draft: Draft, sessions: Collection[str]) -> set[str]:
    found = (draft.view.on_disk(profile.database) for profile in draft.profiles())
    return {session for path in found for session in history.present(path, sessions)}


def can_be_copied_whole(draft: Draft, saved: Path) -> bool:
    """Not if some of its sessions have gone on in another database."""
    return not _on_host(draft, history.namespace_of_each(saved))


def plan(
    draft: Draft,
    backup: Backup,
    places: dict[str, Path],
    only: str | None,
    relocation: Relocation | None,
    restored: Collection[Path],
) -> None:
    created: set[Path] = set()
    for name, described in backup.manifest["profiles"].items():
        saved = backup.home(name) / "state.db"
        if not saved.is_file():
            continue
        if name in places and places[name] / "state.db" in restored:
            _adopt(draft, places[name], [], "+ the backup's", relocation, described["scope"])
        namespaces = history.namespace_of_each(saved)
        lost: dict[str, list[str]] = {}
        for session in sorted(namespaces.keys() - _on_host(draft, namespaces)):
            owner = name if namespaces[session] == MAIN else namespaces[session]
            owner = owner if owner in backup.profiles else name
            if only in (None, owner) and owner in places and draft.view.is_directory(places[owner]):
                lost.setdefault(owner, []).append(session)
        for owner, sessions in lost.items():
            path = draft.view.resolve(places[owner] / "state.db")
            is_missing = not draft.view.exists(path) and path not in created
            effects: list[Effect] = [CreateDatabase(path, saved)] if is_missing else []
            effects.append(RecoverSessions(saved, path, sessions))
            created.add(path)
            detail = f"+ sessions that only the backup has: {len(sessions)}"
            _adopt(draft, places[owner], effects, detail, relocation, None)


def _adopt(
    draft: Draft,
    home: Path,
    effects: list[Effect],
    detail: str,
    relocation: Relocation | None,
    old_scope: str | None,
) -> None:
    """Adds the step, with what makes the backup's sessions this home's."""
    path, label = draft.view.resolve(home / "state.db"), draft.hermes.session_label
    if relocation:
        owner = label(draft.profile_at(home).hermes_name)
        guests = {found.name: label(found.hermes_name) for found in draft.profiles()}
        scopes = (old_scope, draft.scope(home)) if old_scope else None
        effects.append(RewriteDatabase(path, relocation, {}, owner, guests, scopes))
    # Without it, chats that were active just before the backup would get a turn unasked.
    if not draft.view.exists(home / history.STOP_MARKER):
        effects += edits.writing(draft, home / history.STOP_MARKER, b"")
    writers.refuse_open_files(draft, path.__eq__)
    draft.disrupted.add(home)
    draft.add("update", home / "state.db", [detail], effects, "stop", home)
