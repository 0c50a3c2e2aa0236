"""A restore must not make two of what works only once: a profile, a bot or a login."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from typing import Any

from ..backups import lineage
from ..backups.store import Backup
from ..concerns.promotion import logins
from ..errors import Refusal
from ..formats import merging, trees
from ..formats.trees import KeyPath
from ..hermes.layout import Profile
from ..planning import edits
from ..planning.bots import Bots
from ..planning.draft import Draft


def _strangers(draft: Draft, places: dict[str, Path]) -> list[Profile]:
    """The host's profiles that the backup does not have."""
    return [profile for profile in draft.profiles() if profile.path not in places.values()]


def refuse_renamed(draft: Draft, backup: Backup, places: dict[str, Path], only: str | None) -> None:
    for stranger in _strangers(draft, places):
        directory = draft.view.on_disk(stranger.path)
        if not (directory and (identity := lineage.identity(directory))):
            continue
        # The root's directory stays the same, whichever profile lives in it.
        for name in backup.profiles[1:]:
            known = backup.manifest["profiles"][name].get("identities", {})
            if only in (None, name) and known.get("directory") == identity:
                raise Refusal(
                    f"the backup's {name} is called {stranger.name} now, and would exist twice; "
                    f"first apply `{name}: {{renamed_from: {stranger.name}}}`"
                )


def refuse_shared_bots(draft: Draft, places: dict[str, Path]) -> None:
    """Among themselves, the backup's profiles hold their bots as they did then."""
    for stranger in _strangers(draft, places):
        taken = _bots(draft, stranger)
        for name, place in places.items() if taken else ():
            profile = draft.profile_at(place)
            former = draft.predecessor(profile)
            had = _bots(draft.before, former) if former else set()
            for platform, _ in sorted(taken & _bots(draft, profile) - had):
                draft.refuse(
                    f"the backup gives {name} the {platform} bot that {stranger.name} has now; "
                    f"take it from {stranger.name} first, or declare its owner with `bots` and "
                    "restore each profile with --profile"
                )


def _bots(draft: Draft, profile: Profile) -> set[tuple[str, tuple[str, ...]]]:
    return {found for found in Bots(draft, profile).identities() if found[0] != "api_server"}


def drop_logins(
    draft: Draft, backup: Backup, places: dict[str, Path], restored: Collection[Path]
) -> None:
    """A refresh token works once, and using it again may end the login for both holders."""
    names = {place: name for name, place in places.items()}
    keeping = [p for p in draft.profiles() if p.path / merging.LOGINS not in restored]
    for name, place in places.items():
        if (path := place / merging.LOGINS) not in restored:
            continue
        holders: dict[KeyPath, str] = {}
        own = _logins(draft.view.read(path))
        for other in keeping:
            if draft.view.resolve(other.path / path.name) == draft.view.resolve(path):
                continue
            saved = backup.home(names[other.path]) / path.name if other.path in names else None
            then = _logins(saved.read_bytes() if saved and saved.is_file() else None)
            # Logins move to the root, or along with a profile, and may be refreshed there.
            may_have_got = other.is_root or other.path not in names
            for keys, login in _logins(draft.view.read(other.path / path.name)).items():
                if keys in own and keys not in then and (may_have_got or login == own[keys]):
                    holders[keys] = other.name
        if holders:
            left = trees.changed(draft.json(path), dict.fromkeys(holders, trees.ABSENT))
            details = [f"- the login for {keys[1]}, which {holders[keys]} has" for keys in holders]
            edits.write(draft, path, trees.as_json(left), list(dict.fromkeys(details)))
            draft.note(f"If {name} needs a login of its own that is left out, log in again.")


def _logins(content: bytes | None) -> dict[KeyPath, Any]:
    """Without model keys, which may be shared."""
    return {
        keys: login
        for keys, login in logins.held(merging.keyed(merging.LOGINS, content)).items()
        if not isinstance(login, list)
        or any(trees.section(entry).get("auth_type") != "api_key" for entry in login)
    }
