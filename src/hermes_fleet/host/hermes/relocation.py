"""Where paths lead after a promotion has moved two profiles."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

# `:-` starts a shell variable's default value.
_PATH_START = r"(?:(?<![\w.+@-])|(?<=:-))"
# Dots that no name follows end a sentence.
_PATH_END = r"(?!\.*[\w+@-]|\.+/)"


@dataclass(frozen=True)
class Relocation:
    # Every way to write the root's path: resolved, as declared, and from the account's home.
    roots: tuple[str, ...]
    # Old and new paths, relative to the root. An empty new path is the root itself.
    moves: tuple[tuple[str, str], ...]

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        def either(options: list[str]) -> str:
            return "|".join(map(re.escape, sorted(options, key=len, reverse=True)))

        roots, moved = either(list(self.roots)), either([old for old, _ in self.moves]) or "(?!)"
        return re.compile(rf"{_PATH_START}({roots})/({moved}){_PATH_END}")

    @cached_property
    def _new_paths(self) -> dict[str, str]:
        return dict(self.moves)

    def text(self, text: str) -> str:
        """The text with each path in it moved, spelled as before. Only whole names match."""
        return self._pattern.sub(
            lambda found: f"{found[1]}/{self._new_paths[found[2]]}".removesuffix("/"), text
        )

    def find_paths(self, text: str) -> list[str]:
        """The old paths that the text names, relative to the root."""
        return [found[2] for found in self._pattern.finditer(text)]

    def describe(self, text: str) -> list[str]:
        """`OLD -> NEW` for each path that `text` changes, without the text around it."""
        paths = dict.fromkeys(found[0] for found in self._pattern.finditer(text))
        return [f"{old} -> {new}" for old in paths if (new := self.text(old)) != old]

    def path(self, path: str) -> str:
        """Like `text`, for a string that is one path, in which a space is part of a name."""
        # `..` and `//` can hide a path into a moved tree, or lead out of one.
        plain = os.path.normpath(path)
        as_written, as_plain = self._leading(path), self._leading(plain)
        return as_written if os.path.normpath(as_written) == as_plain else as_plain

    def _leading(self, path: str) -> str:
        found = self._pattern.match(path)
        if found is None or path[found.end() :][:1] not in ("", "/"):
            return path
        return self.text(found[0]) + path[found.end() :]

    def value(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.path(value) if re.fullmatch(r"[~/][^\s:]*", value) else self.text(value)
        if isinstance(value, list):
            return [self.value(item) for item in value]
        if isinstance(value, dict):
            return {key: self.value(item) for key, item in value.items()}
        return value
