"""Profiles: their directories, and the declared parts of their files."""

from __future__ import annotations

import codecs
import json
import os
from collections.abc import Iterator
from typing import Any

from .. import causes
from ..causes import part
from ..effects.effect import Effect
from ..effects.files import MakeDirectory, Put, SetMode
from ..errors import Refusal
from ..formats import dotenv_file
from ..formats.trees import ABSENT, KeyPath, lookup, pending
from ..hermes import layout
from ..hermes.layout import Profile
from ..planning import edits, modes, ownership, placing, usage, writers
from ..planning.bots import Bots
from ..planning.draft import Draft
from ..planning.plan import Action
from ..request import DeclaredProfile
from . import cloning


def plan(draft: Draft) -> None:
    declared = draft.declared.get("profiles", {})
    root_name = draft.root_profile.name
    if root_name != "default" and {"default", root_name} <= declared.keys():
        raise Refusal(f"this host's default profile is {root_name}; declare it under one name only")
    # The controller sends clones after their sources. A source may be set aside in the same run.
    for name, wanted in declared.items():
        if wanted["state"] == "present":
            _converge(draft, name, wanted)
    for name, wanted in declared.items():
        if wanted["state"] == "absent":
            draft.parts = [part(name)]
            _archive(draft, draft.place_of(name))
    draft.parts = ()


def _converge(draft: Draft, name: str, wanted: DeclaredProfile) -> None:
    profile, draft.parts = draft.place_of(name), [part(name)]
    markers = [profile.path / marker for marker in layout.PROFILE_MARKERS]
    is_new = not (
        any(map(draft.view.exists, markers)) if profile.is_root else draft.exists(profile)
    )
    _directories(draft, profile, is_new)
    if is_new and wanted["clone_from"]:
        source = draft.profile(wanted["clone_from"], f"clone_from of {profile.name}")
        cloning.copy(draft, source, profile)
    config = [(".".join(keys), value) for keys, value in wanted["config"]]
    refuse_paths_that_move(draft, profile, [*config, *wanted["env"].items()])
    draft.bots_as_found[profile.path] = Bots(draft, profile)
    _config(draft, name, wanted)
    _env(draft, name, wanted["env"])
    draft.parts = [part(name)]
    _modes(draft, profile)
    if wanted["soul"] is not None:
        draft.parts = [part(name, "soul")]
        _soul(draft, name, wanted["soul"], is_new)
    if wanted["display_name"] is not None:
        draft.parts = [part(name, "display_name")]
        changes: dict[KeyPath, Any] = {("display_name",): wanted["display_name"]}
        edits.yaml(draft, profile, profile.path / "profile.yaml", changes, "none")
        if not draft.hermes.shows_display_names:
            draft.note("Display names are stored, but this Hermes does not show them.")


def _directories(draft: Draft, profile: Profile, is_new: bool) -> None:
    # In a container, `home/` alone changes the tools' HOME; only Hermes' own new profiles get one.
    names = [*layout.PROFILE_DIRECTORIES, *(["home"] if is_new and not profile.is_root else [])]
    missing = [name for name in names if not draft.view.exists(profile.path / name)]
    effects = edits.directories(draft, profile.path)
    directory = draft.view.resolve(profile.path)
    effects += [MakeDirectory(directory / name) for name in missing]
    details = [f"+ {' '.join(f'{name}/' for name in missing)}"] if missing else []
    if not draft.view.exists(profile.env_file):
        effects.append(Put(directory / ".env", b""))
        details.append("+ .env")
    if effects:
        subject = f"profile {profile.name} in {draft.account.show(profile.path)}"
        # The multiplexer lists profiles only when it starts.
        disruption = is_new and not profile.is_root
        action: Action = "create" if is_new else "update"
        draft.add(
            action, subject, details, effects, "restart" if disruption else "none", profile.path
        )


def refuse_paths_that_move(draft: Draft, profile: Profile, declared: list[tuple[str, Any]]) -> None:
    """A move would repair such a path, and the declaration would break it again."""
    for key, value in declared if draft.moves else ():
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, str) and item.startswith(("/", "~/")):
                path = draft.account.expand(item)
                if os.path.exists(path) and not draft.view.node(path):
                    draft.refuse(
                        f"{key} of profile {profile.name} is declared as a path whose data this "
                        "plan moves; declare its new path, or move the data elsewhere"
                    )


def _config(draft: Draft, name: str, wanted: DeclaredProfile) -> None:
    profile = draft.place_of(name)
    declared: dict[KeyPath, Any] = {tuple(path): ABSENT for path in wanted["absent_config"]}
    declared |= {tuple(keys): value for keys, value in wanted["config"]}
    present, changes = draft.config(profile), edits.get_config_changes(draft, profile, declared)
    draft.claims.update({(profile.config_file, keys): value for keys, value in changes.items()})
    secrets = set(draft.request["secrets"])
    with ownership.record(draft, profile, "secret_config") as were_secret:
        for path, value in changes.items():
            # So that a plan does not show the secret when something else takes its place.
            if were_secret.pop(key := json.dumps(path), None) and pending(present, {path: value}):
                draft.secrets.update(_texts(lookup(present, path)))
            if not secrets.isdisjoint(_texts(value)):
                were_secret[key] = True
        draft.parts = [
            # `model: NAME` may have become `model.default`.
            part(name, "config", *(keys if keys in declared else keys[:-1]))
            for keys in pending(present, changes)
        ]
        edits.config(draft, profile, changes)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    elif value and isinstance(value, str):
        yield value


def _env(draft: Draft, name: str, wanted: dict[str, str | None]) -> None:
    profile = draft.place_of(name)
    draft.claims.update({(profile.env_file, (key,)): value for key, value in wanted.items()})
    text = draft.text(profile.env_file)
    differing = [key for key, value in wanted.items() if dotenv_file.differs(text, key, value)]
    draft.parts = [part(name, "env", key) for key in differing]
    edits.env(draft, profile, wanted)
    if (draft.view.read(profile.env_file) or b"").startswith(codecs.BOM_UTF8):
        draft.parts = [part(name)]
        edits.rewrite_env(
            draft, profile, {}, ["- the byte order mark, which hides the first variable"]
        )


def _modes(draft: Draft, profile: Profile) -> None:
    private_modes = {profile.env_file: 0o600}
    # With this variable, Hermes itself sets another mode at every start.
    if not any(draft.env(owner).get("HERMES_HOME_MODE") for owner in (profile, draft.root_profile)):
        private_modes[profile.path] = 0o700
    for path, mode in private_modes.items():
        node = draft.view.node(path)
        if node and node.permissions & 0o777 != mode and not modes.is_chmod_skipped(draft, path):
            details = [f"~ mode: {node.permissions:04o} -> {mode:04o}"]
            draft.add("update", path, details, [SetMode(draft.view.resolve(path), mode)])


def _soul(draft: Draft, name: str, soul: str, is_new: bool) -> None:
    profile = draft.place_of(name)
    path = profile.path / "SOUL.md"
    content = draft.view.read(path)
    present = codecs.decode(content or b"", "utf-8-sig", "replace")
    if content is not None and present.splitlines() == soul.splitlines():
        return
    edits.require_unshared(draft, profile, path)
    details, effects = edits.diff_text(draft, present, soul), list[Effect]()
    # A new profile has only its source's copy.
    if content and not is_new and not causes.was_applied(draft.root, part(name, "soul"), present):
        directory, effects = placing.Places(draft, profile).keeping(path.name, content)
        details.append(placing.describe_set_aside(draft, directory))
    action: Action = "create" if content is None else "update"
    effects += draft.preview(edits.writing(draft, path, soul.encode()))
    draft.add_previewed(action, path, details, effects, "none", None)


def _archive(draft: Draft, profile: Profile) -> None:
    if profile.is_root:
        raise Refusal(f"{profile.name} is this host's default profile, and cannot be absent")
    if not draft.view.exists(profile.path):
        return
    directory = draft.view.resolve(profile.path)
    if draft.hermes.is_inside(directory):
        raise Refusal(
            f"Hermes is installed inside the profile {profile.name}, which is to be absent"
        )
    writers.refuse_open_files(draft, lambda path: path.is_relative_to(directory))
    archive = draft.set_aside(profile.name)
    details = [f"set aside in {draft.account.show(archive)}"]
    # Imported late, as a drift check seldom needs them.
    from .promotion import links

    found_links = links.find(draft, draft.hermes.entries_in(draft.root))
    effects = edits.moving(draft, profile.path, archive)
    draft.add("delete", f"profile {profile.name}", details, effects, "stop", profile.path)
    # Its own links stay as they are, so that it can be moved back by hand.
    incoming = [link for link in found_links if not link.path.startswith(f"{profile.path}/")]
    links.repoint(draft, incoming, usage.build_relocation(draft, {profile.path: archive}))
    earlier = (old for old, new in draft.moves.items() if new == profile.path)
    draft.moves[next(earlier, profile.path)] = archive
    draft.renames = {old: new for old, new in draft.renames.items() if new != profile.name}
