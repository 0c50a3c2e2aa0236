"""Data under `set-aside/` that a profile still uses, through a link or a path in its settings."""

from __future__ import annotations

import os
from pathlib import Path

from ..hermes import layout
from ..planning import usage
from ..planning.draft import Draft


def _get_directory(draft: Draft) -> Path:
    return draft.root / layout.OUR_DIRECTORY / "set-aside"


def find_named(draft: Draft) -> set[Path]:
    """The set-aside profiles, or entries of them, that settings and units name."""
    directory = _get_directory(draft)
    if not directory.is_dir():
        return set()
    texts = [text for profile in draft.profiles() for text in usage.read_settings(draft, profile)]
    paths = [*directory.glob("*/*"), *directory.glob("*/*/*")]
    named = usage.find_mentioned(draft, paths, [*texts, *usage.read_units(draft)])
    return {_cut_at_link(directory, path) for path in named}


def find_linked(draft: Draft, link: str) -> set[Path]:
    """The link's target and its final target, where they are set aside."""
    parent = os.path.realpath(os.path.dirname(link))
    try:
        target = os.path.normpath(os.path.join(parent, os.readlink(link)))
    except FileNotFoundError:
        return set()
    directory = _get_directory(draft)
    paths = [Path(target), Path(os.path.realpath(link))]
    return {_cut_at_link(directory, path) for path in paths if directory in path.parents}


def _cut_at_link(directory: Path, path: Path) -> Path:
    """A link in the middle of `path` is saved as a link, and so nothing can be saved below it."""
    parents = (parent for parent in reversed(path.parents) if directory in parent.parents)
    return next(filter(Path.is_symlink, parents), path)
