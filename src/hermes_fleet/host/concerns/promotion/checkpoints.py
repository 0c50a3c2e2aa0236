"""Checkpoints, which Hermes files under a hash of their directory's path, and prunes without it."""

from __future__ import annotations

import hashlib
from pathlib import Path

from ...effects.effect import Effect
from ...effects.files import Put
from ...formats.trees import as_json, section
from ...hermes.relocation import Relocation
from ...planning import edits
from ...planning.draft import Draft

_REFS = "refs/hermes"


def follow(draft: Draft, relocation: Relocation) -> None:
    for profile in filter(draft.predecessor, draft.profiles()):
        store = draft.view.resolve(profile.path / "checkpoints/store")
        if effects := _refiling(draft, store, relocation):
            details = ["~ checkpoints of directories that move follow them"]
            draft.add(
                "update", profile.path / "checkpoints", details, effects, "stop", profile.path
            )


def _refiling(draft: Draft, store: Path, relocation: Relocation) -> list[Effect]:
    packed = draft.text(store / "packed-refs").splitlines(keepends=True)
    tips = {line.split()[-1]: f"{line.split()[0]}\n" for line in packed if line.strip()}
    # One project may take the place of another, so all are read before any is written.
    gone: set[Path] = set()
    contents: dict[Path, bytes] = {}
    for name in draft.view.names(store / "projects"):
        project = section(draft.json(store / "projects" / name)) if name.endswith(".json") else {}
        workdir = project.get("workdir")
        if not isinstance(workdir, str) or (moved := relocation.path(workdir)) == workdir:
            continue
        old, new = name.removesuffix(".json"), hashlib.sha256(moved.encode()).hexdigest()[:16]
        contents[store / f"projects/{new}.json"] = as_json({**project, "workdir": moved})
        if tip := draft.text(store / _REFS / old) or tips.get(f"{_REFS}/{old}"):
            contents[store / _REFS / new] = tip.encode()
        if ledger := section(draft.json(store / f"ledgers/{old}.json")):
            followed = {relocation.path(path): entry for path, entry in ledger.items()}
            contents[store / f"ledgers/{new}.json"] = as_json(followed)
        # Hermes makes a project's index anew from its last checkpoint.
        files = (f"projects/{name}", f"{_REFS}/{old}", f"ledgers/{old}.json", f"indexes/{old}")
        gone.update(store / file for file in files)
    rest = [line for line in packed if not line.strip() or store / line.split()[-1] not in gone]
    if rest != packed:
        contents[store / "packed-refs"] = "".join(rest).encode()
    directories = sorted({path.parent for path in contents})
    return [
        *dict.fromkeys(made for path in directories for made in edits.directories(draft, path)),
        *(Put(path, content) for path, content in contents.items()),
        *(Put(path, None) for path in sorted(gone - contents.keys()) if draft.view.exists(path)),
    ]
