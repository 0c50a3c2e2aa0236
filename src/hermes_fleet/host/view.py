"""The host's files as they will be once the steps planned so far are taken.

It reads from disk on demand and never writes.
"""

from __future__ import annotations

import functools
import os
import stat
from dataclasses import dataclass, field
from pathlib import Path

from .errors import Refusal
from .request import MAX_FILE_BYTES

_MAX_LINKS = 40


@dataclass
class Node:
    # As in `st_mode`: the type and the permissions.
    mode: int
    # Where it lies on disk now; None if a step creates it.
    origin: str | None = None
    content: bytes | None = None
    target: str | None = None
    children: dict[str, Node | None] = field(default_factory=dict)

    @property
    def is_directory(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)

    @property
    def permissions(self) -> int:
        return stat.S_IMODE(self.mode)

    def copy(self) -> Node:
        children = {name: child and child.copy() for name, child in self.children.items()}
        return Node(self.mode, self.origin, self.content, self.target, children)

    def child(self, name: str) -> Node | None:
        if name not in self.children:
            on_disk = self.origin and self.is_directory
            self.children[name] = (
                _observe(os.path.join(str(self.origin), name)) if on_disk else None
            )
        return self.children[name]


def _observe(path: str) -> Node | None:
    try:
        mode = os.lstat(path).st_mode
    except FileNotFoundError:
        return None
    return Node(mode, path, target=os.readlink(path) if stat.S_ISLNK(mode) else None)


class View:
    def __init__(self) -> None:
        self._top = Node(stat.S_IFDIR, "/")
        # Until something is placed.
        self._walk = functools.cache(self._walk_anew)

    def copy(self) -> View:
        """A snapshot that later steps do not change."""
        view = View()
        view._top = self._top.copy()
        return view

    def _walk_anew(self, path: Path, follow: bool) -> tuple[list[str], Node | None]:
        names: list[str] = []
        nodes: list[Node | None] = [self._top]
        ahead = list(reversed(path.parts[1:]))
        links = 0
        while ahead:
            name = ahead.pop()
            if name == "..":
                if names:
                    del names[-1], nodes[-1]
                continue
            parent = nodes[-1]
            node = parent.child(name) if parent else None
            if node and node.target is not None and (ahead or follow):
                if (links := links + 1) > _MAX_LINKS:
                    raise Refusal(f"{path} is a loop of symbolic links; repair it")
                if node.target.startswith("/"):
                    del names[:], nodes[1:]
                ahead += reversed(
                    [part for part in node.target.split("/") if part not in ("", ".")]
                )
            else:
                names.append(name)
                nodes.append(node)
        return names, nodes[-1]

    def node(self, path: Path, follow: bool = True) -> Node | None:
        return self._walk(path, follow)[1]

    def resolve(self, path: Path, follow: bool = True) -> Path:
        return Path("/", *self._walk(path, follow)[0])

    def exists(self, path: Path) -> bool:
        """True for a dangling link too."""
        return self.node(path, follow=False) is not None

    def is_directory(self, path: Path) -> bool:
        node = self.node(path)
        return node is not None and node.is_directory

    def on_disk(self, path: Path) -> Path | None:
        node = self.node(path)
        return Path(node.origin) if node and node.origin else None

    def names(self, path: Path) -> list[str]:
        node = self.node(path)
        if node is None or not node.is_directory:
            return []
        names = {*(os.listdir(node.origin) if node.origin else ()), *node.children}
        return sorted(name for name in names if node.children.get(name, True))

    def read(self, path: Path, limit: int = MAX_FILE_BYTES) -> bytes | None:
        """The file's content, or None if it does not exist. An unreadable file raises."""
        node = self.node(path)
        if node is None:
            return None
        if not node.is_file:
            raise Refusal(f"{node.origin or path} should be a regular file; move it away")
        if node.content is None:
            with open(str(node.origin), "rb") as file:
                if os.fstat(file.fileno()).st_size > limit:
                    raise Refusal(f"{node.origin} is over the limit of {limit >> 20} MiB")
                node.content = file.read()
        return node.content

    def place(self, path: Path, node: Node | None) -> None:
        parent = self.node(path.parent)
        if parent is None or not parent.is_directory:
            raise Refusal(f"{path.parent} should be a directory; move it away")
        parent.children[path.name] = node
        self._walk.cache_clear()
