"""Restoring from a backup: what is missing comes back, and settings are as they were.

Where the host has a file of the agent's or the user's, that is the newer one, and stays
unless it is empty.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path

from ..backups import store
from ..backups.store import Backup, Entry
from ..concerns import credentials, initial
from ..concerns.gateway import bot_settings, secondaries
from ..errors import Refusal
from ..formats import merging
from ..formats.trees import ABSENT, as_json, lookup
from ..hermes import history, job_store, layout
from ..hermes.relocation import Relocation
from ..planning import edits, settings, usage
from ..planning.draft import Draft
from ..runs import Past
from . import choice, differing, duplicates, missing, reverts, sessions

_SETTINGS = [(name,) for name in ("config.yaml", ".env", "SOUL.md", "profile.yaml", "gateway.json")]
_JOBS = ("cron", merging.JOBS)
_SELECTOR = "hermes/active_profile"


def plan(draft: Draft, goal: choice.Goal, only: str | None, root_is_lost: bool) -> None:
    backup, repeated = goal.backup, goal.repeated
    assert backup
    draft.concern, draft.plan.proved_steps = "restore", 0
    places = _places(draft, backup, only)
    duplicates.refuse_renamed(draft, backup, places, only)
    relocation = _relocation(draft, backup, places)
    host_wide, left = _host_wide_settings(draft), _left_by(draft, repeated)
    seeds = {path for profile in draft.profiles() for path in initial.untouched(draft, profile)}
    restored = missing.copy(draft, backup, _wanted(draft, backup, places, only), relocation)
    for entry, path in _wanted(draft, backup, places, only, _is_compared):
        content, is_new = _relocated(backup, entry, relocation), path in restored
        if not is_new and path.name == merging.JOBS and entry.parts[0] == "hermes":
            may_fill = not (repeated or choice.is_own(draft, backup))
            _jobs(draft, path, content, entry.mode, may_fill)
        elif is_new or not _is_as_left(draft, path, left):
            _as_it_was(draft, path, content, entry.mode, is_new)
    for entry, path in _wanted(draft, backup, places, only) if seeds else ():
        if path in seeds and entry.kind == "file":
            content = Path(backup.file(entry)).read_bytes()
            if content != draft.view.read(path):
                edits.write(draft, path, content, ["~ it is still the initial one"], entry.mode)
    others = _wanted(draft, backup, places, only, _is_user_file)
    differing.plan(draft, backup, (found for found in others if found[1] not in restored))
    selector = draft.root / "active_profile"
    had_none = _SELECTOR not in (entry.path for entry in backup.entries)
    if had_none and not only and draft.view.exists(selector):
        reverts.put(draft, selector, None, 0, [()])
    duplicates.drop_logins(draft, backup, places, restored)
    if not only:
        duplicates.refuse_shared_bots(draft, places)
    # The root's database may have held other profiles' chats.
    sessions.plan(draft, backup, places, None if root_is_lost else only, relocation, restored)
    if only and draft.plan.steps:
        _fit_into_the_host(draft, only, host_wide)


def _places(draft: Draft, backup: Backup, only: str | None) -> dict[str, Path]:
    """Where each of the backup's profiles lives on this host."""
    root_name, named = backup.profiles[0], backup.profiles[1:]
    present = draft.root_profile.name
    if only:
        if only == "default" and present != "default":
            raise Refusal(
                f"the backup's nameless root is not {present}, which lives there now; "
                "roll back to the whole backup"
            )
        names = [name for name in backup.profiles if name != "default" or present == "default"]
        return {name: draft.place_of(name).path for name in names}
    is_empty = present == "default" and not history.has_sessions(
        draft.view.on_disk(draft.root / "state.db")
    )
    if root_name != present and not is_empty:
        raise Refusal(
            f"the backup {backup.name} has {root_name} at the root and this host has {present}, "
            f"and no run leads back from one to the other. First apply `default_profile: "
            f"{root_name}`, or restore each profile with --profile"
        )
    return {root_name: draft.root, **{name: draft.root / "profiles" / name for name in named}}


def _relocation(draft: Draft, backup: Backup, places: dict[str, Path]) -> Relocation | None:
    """How the backup's paths differ from this host's, if they do."""
    manifest, paths = backup.manifest, dict[Path, Path]()
    old_root = Path(manifest["root"])
    for name, place in places.items():
        old = Path(manifest["profiles"][name]["path"])
        if old.relative_to(old_root) == place.relative_to(draft.root):
            continue
        inside = [""] if old != old_root else _at_the_root(backup)
        paths |= {old / entry: place / entry for entry in inside}
    homes = {old_root: draft.root, Path(manifest["account_home"]): draft.account.home}
    if all(old == new for old, new in homes.items()):
        return usage.build_relocation(draft, paths) if paths else None
    pairs = [(str(old)[1:], str(new)[1:]) for old, new in {**homes, **paths}.items()]
    return Relocation(("",), tuple(pairs))


def _at_the_root(backup: Backup) -> list[str]:
    """The paths there that are the profile's, and not the installation's."""
    tops = (entry.parts for entry in backup.entries if entry.path.count("/") == 1)
    names = [name for area, name in tops if area == "hermes" and not layout.belongs_to_root(name)]
    return [*names, *backup.manifest.get("merged", ())]


def _wanted(
    draft: Draft,
    backup: Backup,
    places: dict[str, Path],
    only: str | None,
    is_chosen: Callable[[Entry, tuple[str, ...]], bool] = lambda entry, within: True,
) -> Iterator[tuple[Entry, Path]]:
    areas = store.areas(draft.account, draft.root)
    is_at_root = only and places[only] == draft.root
    for entry in backup.entries:
        profile, within = backup.profile_of(entry)
        if only and (
            profile != only or (is_at_root and within and not store.is_a_profiles(within[0]))
        ):
            continue
        if is_chosen(entry, within):
            yield entry, (places[profile] if profile else areas[entry.parts[0]]).joinpath(*within)


def _is_compared(entry: Entry, within: tuple[str, ...]) -> bool:
    is_entry_point = entry.parts[0] != "hermes" or entry.path == _SELECTOR
    return entry.kind == "file" and (is_entry_point or within in (*_SETTINGS, _JOBS))


def _is_user_file(entry: Entry, within: tuple[str, ...]) -> bool:
    return entry.kind == "file" and not _is_compared(entry, within)


def _left_by(draft: Draft, repeated: list[Past]) -> dict[Path, Path]:
    """For each file that earlier restores of this backup wrote, the copy of what they wrote."""
    return {
        Path(entry["path"]): journal.kept(number).with_suffix(".new")
        for journal in (choice.journal_of(draft, past) for past in repeated)
        for number, entry in journal.effects
        if entry["undo"] == "restore"
    }


def _is_as_left(draft: Draft, path: Path, left: dict[Path, Path]) -> bool:
    """A restore fits settings into the host, and the next one must not take that for damage."""
    written = left.get(draft.view.resolve(path))
    return bool(
        written
        and written.exists()
        and not merging.differences(path.name, written.read_bytes(), draft.view.read(path))
    )


def _relocated(backup: Backup, entry: Entry, relocation: Relocation | None) -> bytes:
    text = Path(backup.file(entry)).read_bytes().decode(errors="surrogateescape")
    return (relocation.text(text) if relocation else text).encode(errors="surrogateescape")


def _as_it_was(draft: Draft, path: Path, content: bytes, mode: int, is_new: bool) -> None:
    place = draft.view.resolve(path)
    present = draft.view.read(place)
    if present is not None and (changed := merging.differences(path.name, content, present)):
        # Hermes rewrites its own unit at every start.
        is_hermes_own = path.parent == draft.account.units and path.name.startswith(
            "hermes-gateway"
        )
        if is_new or not is_hermes_own:
            reverts.put(draft, place, content, mode, [] if is_new else changed)


def _jobs(draft: Draft, path: Path, content: bytes, mode: int, may_fill: bool) -> None:
    """A job that the host lacks was removed or has run out, unless the host is a rebuilt one."""
    saved, present = (merging.keyed(path.name, text) for text in (content, draft.view.read(path)))
    if not (lacking := saved.keys() - present.keys()):
        return
    if may_fill:
        # The declared jobs of a host that was converged first have new ids.
        had = settings.jobs(draft, draft.profile_at(path.parent.parent))
        names = {job.get("name") for job in had}
        jobs = job_store.jobs_in(content) or []
        if added := [job for job in jobs if job.get("name") not in names]:
            details, filled = (
                [f"+ jobs of the backup: {len(added)}"],
                as_json({"jobs": had + added}),
            )
            edits.write(
                draft, path, filled if had else content, details, mode, "stop", path.parent.parent
            )
    else:
        draft.note(
            f"{draft.account.show(path)} stays, and lacks {len(lacking)} of the backup's jobs. "
            "To get the backup's file, move it away first."
        )


def _host_wide_settings(draft: Draft) -> dict[tuple[str, ...], object]:
    try:
        config = draft.config(draft.root_profile)
    except Refusal:
        return {}
    keys = [(*above, key) for above in ((), ("gateway",)) for key in settings.MULTIPLEXER_KEYS]
    return {path: lookup(config, path) for path in keys} if config else {}


def _fit_into_the_host(draft: Draft, name: str, host_wide: dict[tuple[str, ...], object]) -> None:
    """One profile's old settings must not change the gateway's mode, or take another's bot."""
    profile = draft.place_of(name)
    if profile.is_root and not host_wide:
        draft.note("The gateway's mode and routes are the backup's, as the host's were lost.")
    edits.config(draft, profile, host_wide if profile.is_root else dict.fromkeys(host_wide, ABSENT))
    draft.concern = "credentials"
    credentials.plan(draft)
    if settings.is_multiplexed(draft):
        draft.concern = "gateway"
        secondaries.plan(draft)
        bot_settings.plan(draft)
