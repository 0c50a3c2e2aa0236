"""Which paths in the home the profiles' settings and the user's units refer to."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import Refusal
from ..formats import trees
from ..hermes.layout import Profile
from ..hermes.relocation import Relocation
from ..request import MAX_FILE_BYTES
from .draft import Draft

EXTERNAL_SKILLS: trees.KeyPath = ("skills", "external_dirs")
MAX_SCRIPT_BYTES = 256 << 10


def build_relocation(draft: Draft, moves: Mapping[Path, Path]) -> Relocation:
    roots = {draft.root, draft.account.expand(draft.request["home"])}
    spellings = {str(root) for root in roots}
    for root in roots:
        if (shown := draft.account.show(root)).startswith("~/"):
            spellings |= {shown, f"$HOME{shown[1:]}", f"${{HOME}}{shown[1:]}"}
    relative = [
        ("/".join(old.relative_to(draft.root).parts), "/".join(new.relative_to(draft.root).parts))
        for old, new in moves.items()
    ]
    return Relocation(tuple(sorted(spellings)), tuple(relative))


def find_mentioned(draft: Draft, paths: Iterable[Path], texts: Iterable[str]) -> set[Path]:
    """Those of `paths` that a text names, itself or as the start of a longer path."""
    if not (identity := {path: path for path in paths}):
        return set()
    relocation = build_relocation(draft, identity)
    return {draft.root / path for text in texts for path in relocation.find_paths(text)}


def is_relative_path(entry: Any) -> bool:
    """For an entry of `skills.external_dirs`, which Hermes resolves against the profile."""
    return isinstance(entry, str) and entry.strip()[:1] not in ("", "/", "~", "$")


def read_settings(draft: Draft, profile: Profile) -> Iterator[str]:
    """The texts of a profile that can hold a path. A backup must work despite a broken one."""
    files = [profile.config_file, profile.env_file, profile.jobs_file]
    yield from _read_files(draft, [*files, profile.path / "gateway.json"])
    yield from _read_files(draft, list_scripts(draft, profile), MAX_SCRIPT_BYTES)
    with suppress(Refusal, OSError):
        entries = trees.lookup(draft.config(profile), EXTERNAL_SKILLS)
        for entry in filter(is_relative_path, entries if isinstance(entries, list) else [entries]):
            yield os.path.normpath(profile.path / entry.strip())


def read_units(draft: Draft) -> Iterator[str]:
    units = draft.account.units
    files = [*units.glob("*.*"), *units.glob("*.d/*.conf")]
    files += [unit.file.path for unit in draft.gateways.units if unit.file.path]
    return (text.replace("%h", "~") for text in _read_files(draft, files))


def list_scripts(draft: Draft, profile: Profile) -> list[Path]:
    """The regular files below `scripts/`, without those of virtual environments and packages."""
    scripts: list[Path] = []
    pending = [profile.path / "scripts"]
    while pending:
        directory = pending.pop()
        with suppress(PermissionError):
            names = draft.view.names(directory)
            for name in () if "pyvenv.cfg" in names else names:
                node = draft.view.node(directory / name, follow=False)
                if node and node.is_file:
                    scripts.append(directory / name)
                elif node and node.is_directory and name not in ("node_modules", ".git"):
                    pending.append(directory / name)
    return sorted(scripts)


def read_script(draft: Draft, path: Path) -> str | None:
    """None for a file that is missing, unreadable, binary or over `MAX_SCRIPT_BYTES`."""
    return next(_read_files(draft, [path], MAX_SCRIPT_BYTES), None)


def _read_files(draft: Draft, paths: Iterable[Path], limit: int = MAX_FILE_BYTES) -> Iterator[str]:
    for path in paths:
        with suppress(Refusal, OSError):
            content = draft.view.read(path, limit)
            if content and b"\0" not in content:
                yield content.decode(errors="surrogateescape")
