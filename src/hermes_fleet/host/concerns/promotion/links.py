"""Symbolic links into and out of the moved trees, which must lead to the same data afterwards."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ...effects.files import Put
from ...errors import Refusal
from ...hermes import layout
from ...hermes.relocation import Relocation
from ...planning.draft import Draft
from ...view import Node


class Link(NamedTuple):
    path: str
    node: Node
    # Where it leads in the end; None if it dangles.
    destination: Path | None


def find(draft: Draft, installed: frozenset[str], others: Iterable[Path] = ()) -> list[Link]:
    """All links in the Hermes home and in `others`, and those where people keep shortcuts."""
    skipped = {
        str(draft.root / name) for name in (*layout.INSTALLATION, *installed, layout.OUR_DIRECTORY)
    } - {str(draft.root / "profiles")}
    view, paths = draft.view, set()
    ahead = [(str(top), view.node(top)) for top in (draft.root, *others)]
    while ahead:
        for path, directory in _list_links_and_directories(draft, *ahead.pop()):
            if not directory:
                paths.add(path)
            elif path not in skipped:
                ahead.append((path, directory))
    for top in map(view.resolve, (draft.account.home, draft.account.bin, draft.root / "bin")):
        entries = _list_links_and_directories(draft, str(top), view.node(top))
        paths.update(path for path, directory in entries if not directory)
    return [
        Link(path, node, _get_destination(draft, Path(path)))
        for path in sorted(paths)
        if (node := view.node(Path(path), follow=False))
    ]


def _get_destination(draft: Draft, link: Path) -> Path | None:
    with suppress(Refusal, OSError):
        return draft.view.resolve(link) if draft.view.node(link) else None
    return None


def _list_links_and_directories(
    draft: Draft, path: str, directory: Node | None
) -> Iterator[tuple[str, Node | None]]:
    """As the steps so far leave them. A link has None in place of its node."""
    if not (directory and directory.is_directory):
        return
    for name, node in list(directory.children.items()):
        if node and (node.is_directory or node.target):
            yield f"{path}/{name}", node if node.is_directory else None
    for entry in _entries(draft, directory.origin) if directory.origin else ():
        if entry.name in directory.children:
            continue
        if entry.is_symlink():
            yield f"{path}/{entry.name}", None
        elif entry.is_dir():
            yield f"{path}/{entry.name}", Node(stat.S_IFDIR, entry.path)


def _entries(draft: Draft, directory: str) -> Iterator[os.DirEntry[str]]:
    try:
        with os.scandir(directory) as entries:
            yield from entries
    except FileNotFoundError:
        pass
    except PermissionError:
        draft.note(
            f"{draft.account.show(Path(directory))} cannot be read; links in it were not checked."
        )


def repair(draft: Draft, links: list[Link], relocation: Relocation) -> None:
    """Repoints the links, and has the proof check that they lead to the same data."""
    for old, link in repoint(draft, links, relocation):
        _promise(draft, old, link, relocation)


def repoint(draft: Draft, links: list[Link], relocation: Relocation) -> list[tuple[Link, Path]]:
    """Returns each link that still exists, with its new path."""
    carried = []
    for old in links:
        old_link, old_target = old.path, str(old.node.target)
        link = relocation.path(old_link)
        if os.path.isabs(old_target):
            target = relocation.path(old_target)
        else:
            wanted = relocation.path(_leads_to(old_link, old_target))
            still_right = _leads_to(link, old_target) == wanted
            target = old_target if still_right else os.path.relpath(wanted, os.path.dirname(link))
        # A link that was left behind, such as one to the root's `auth.json`, is not at this path.
        if draft.view.node(Path(link), follow=False) is not old.node:
            continue
        carried.append((old, Path(link)))
        if target != old_target:
            details = [f"~ link: {old_target} -> {target}"]
            draft.add("update", Path(link), details, [Put(Path(link), target)], "stop", draft.root)
    return carried


def _promise(draft: Draft, old: Link, link: Path, relocation: Relocation) -> None:
    if not old.destination:
        return
    target = Path(relocation.path(str(old.destination)))
    if (link, target) == (Path(old.path), old.destination):
        return
    if draft.view.resolve(link) == target:
        draft.plan.promises.links[link] = target
    else:
        draft.note(
            f"{draft.account.show(link)} leads through a link that we do not change; "
            f"point it at {draft.account.show(target)} by hand."
        )


def _leads_to(link: str, target: str) -> str:
    return os.path.normpath(os.path.join(os.path.dirname(link), target))
