"""Files and skills from the fleet. Content that we did not write is set aside, never lost."""

from __future__ import annotations

import base64
import hashlib
from dataclasses import dataclass, field
from typing import Any, Literal

from ..causes import part
from ..effects.effect import Effect
from ..effects.files import MakeDirectory, Put, RemoveDirectory, SetMode
from ..errors import Refusal
from ..hermes.layout import Profile
from ..planning import edits, ownership, placing, redaction
from ..planning.draft import Draft
from ..planning.plan import Action
from ..request import FileSet

_MAX_DETAILS = 40
# In the record, a directory that we made has this in place of a digest.
_DIRECTORY = "directory"


def plan_files(draft: Draft) -> None:
    _plan(draft, "files")


def plan_skills(draft: Draft) -> None:
    _plan(draft, "skills")


def _plan(draft: Draft, concern: Literal["files", "skills"]) -> None:
    for name, entries in draft.declared.get(concern, {}).items():
        profile = draft.profile(name, concern)
        with ownership.record(draft, profile, concern) as owned:
            if entries or owned:
                _Files(draft, profile, owned).converge(name, entries)


@dataclass
class _Change:
    """One step in the making."""

    lines: list[str] = field(default_factory=list)
    notices: dict[str, None] = field(default_factory=dict)
    effects: list[Effect] = field(default_factory=list)


class _Files:
    def __init__(self, draft: Draft, profile: Profile, owned: dict[str, Any]) -> None:
        self._draft = draft
        self._profile = profile
        self._owned = owned
        self._places = placing.Places(draft, profile)
        self._home = self._places.home

    def converge(self, name: str, entries: dict[str, FileSet]) -> None:
        draft, wanted = self._draft, dict[str, str]()
        placed: dict[str, FileSet] = {entry: {} for entry in entries}
        for entry, files in entries.items():
            for declared, file in files.items():
                path = self._places.of(declared)
                if wanted.setdefault(path, declared) != declared:
                    raise Refusal(
                        f"{draft.concern} of profile {name}: {declared} and {wanted[path]} are "
                        "one file through a link; keep one of them"
                    )
                placed[entry][path] = file
        draft.parts = [part(name, draft.concern)]
        self._prune(wanted)
        for entry, files in placed.items():
            draft.parts = [part(name, draft.concern, entry)]
            self._write(entry, files)

    def _prune(self, wanted: dict[str, str]) -> None:
        directories = sorted(path for path, its in self._owned.items() if its == _DIRECTORY)
        files = sorted(self._owned.keys() - wanted.keys() - set(directories))
        if self._must_wait(files):
            return
        change, view = _Change(), self._draft.view
        for path in files:
            node = view.node(self._home / path) if self._is_in_place(path) else None
            if node and node.is_file:
                change.lines.append(f"- {path}")
                content = self._keep_if_foreign(change, path)
                removal = Put(self._home / path, None, based_on=content)
                change.effects += self._draft.preview([removal])
            del self._owned[path]
        for path in reversed(directories):
            place = self._home / path
            if not (self._is_in_place(f"{path}/file") and view.is_directory(place)):
                del self._owned[path]
            elif not view.names(place) and not any(p.startswith(f"{path}/") for p in wanted):
                change.lines += [] if files else [f"- {path}/"]
                change.effects += self._draft.preview([RemoveDirectory(place)])
                del self._owned[path]
        subject = f"undeclared {self._draft.concern} of profile {self._profile.name}"
        self._add("delete", subject, change, files)

    def _is_in_place(self, path: str) -> bool:
        """What a link leads to by now is not what we wrote."""
        try:
            return self._places.of(path) == path
        except Refusal:
            return False

    def _write(self, entry: str, files: FileSet) -> None:
        draft, change = self._draft, _Change()
        found = {path: self._digest(path) for path in files}
        stale = [path for path, (digest, _) in files.items() if found[path] != digest]
        if self._must_wait(stale):
            return
        for path, (digest, mode) in files.items():
            if found[path] != digest:
                self._replace(change, path, digest, mode)
                continue
            node = draft.view.node(self._home / path)
            if node and node.permissions != mode:
                change.lines.append(f"~ {path}: mode {node.permissions:04o} -> {mode:04o}")
                change.effects += draft.preview([SetMode(self._home / path, mode)])
            # A file that was as declared before we came is not ours to prune.
            if path in self._owned:
                self._owned[path] = digest
        place = self._profile.path / ("skills" if draft.concern == "skills" else "") / entry
        self._add(
            "update" if any(found.values()) else "create", draft.account.show(place), change, stale
        )

    def _replace(self, change: _Change, path: str, digest: str, mode: int) -> None:
        draft = self._draft
        old = self._keep_if_foreign(change, path)
        change.lines.append(f"{'+' if old is None else '~'} {path} ({mode:04o})")
        if old is not None and (preview := draft.request["previews"].get(digest)) is not None:
            before, after = (
                its.decode(errors="replace") for its in (old, base64.b64decode(preview))
            )
            change.lines += [f"  {line}" for line in edits.diff_text(draft, before, after)]
        effects = self._places.writing(path, digest, mode)
        change.effects += effects
        self._owned[path] = digest
        for made in (effect.path for effect in effects if isinstance(effect, MakeDirectory)):
            # Those at the top are Hermes' own, whoever made them.
            if self._home in made.parent.parents:
                self._owned[str(made.relative_to(self._home))] = _DIRECTORY

    def _digest(self, path: str) -> str | None:
        content = self._draft.view.read(self._home / path)
        return None if content is None else hashlib.sha256(content).hexdigest()

    def _keep_if_foreign(self, change: _Change, path: str) -> bytes | None:
        """The present content. Unless we wrote it, a copy is set aside."""
        content = self._draft.view.read(self._home / path)
        if content is not None and self._digest(path) != self._owned.get(path):
            directory, effects = self._places.keeping(path, content)
            change.effects += effects
            change.notices[placing.describe_set_aside(self._draft, directory)] = None
        return content

    def _must_wait(self, paths: list[str]) -> bool:
        return self._draft.defers and any(map(placing.is_read_at_start, paths))

    def _add(self, action: Action, subject: str, change: _Change, paths: list[str]) -> None:
        if change.effects:
            details = [*redaction.first_lines(change.lines, _MAX_DETAILS), *change.notices]
            restarts = any(map(placing.is_read_at_start, paths))
            self._draft.add_previewed(
                action,
                subject,
                details,
                change.effects,
                "restart" if restarts else "none",
                self._profile.path,
            )
