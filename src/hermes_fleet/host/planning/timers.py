"""The files of a user timer of ours: itself, its service, and the link that enables it."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from ..effects.effect import Effect
from ..effects.files import Put
from . import edits
from .draft import Draft


class Files(NamedTuple):
    timer: Path
    service: Path
    link: Path


def files(draft: Draft, name: str, wanted_by: str) -> Files:
    timer = draft.account.units / name
    return Files(timer, timer.with_suffix(".service"), timer.parent / f"{wanted_by}.wants" / name)


def install(draft: Draft, paths: Files, timer: str, service: str, mode: int, detail: str) -> None:
    """Adds one step for all that differs."""
    is_new = not draft.view.exists(paths.timer)
    effects: list[Effect] = []
    for path, text in ((paths.timer, timer), (paths.service, service)):
        if draft.text(path) != text:
            effects += draft.preview(edits.writing(draft, path, text.encode(), mode))
    if not draft.view.exists(paths.link):
        enabling = Put(draft.view.resolve(paths.link, follow=False), str(paths.timer))
        effects += draft.preview([*edits.directories(draft, paths.link.parent), enabling])
    if effects:
        name = paths.timer.name
        draft.add_previewed("create" if is_new else "update", name, [detail], effects, "none", None)


def removal(draft: Draft, *paths: Path) -> list[Put]:
    """The effects that delete those that are there."""
    present = filter(draft.view.exists, paths)
    return [Put(draft.view.resolve(path, follow=False), None) for path in present]
