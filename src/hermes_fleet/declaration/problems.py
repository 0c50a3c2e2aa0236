"""Mistakes in a declaration, reported together."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

# The keys and list positions that lead to a value.
Location = tuple[str | int, ...]


@dataclass(frozen=True, order=True)
class Position:
    file: str
    line: int = 0
    # Whether the key there has nothing after it, as when its children are commented out.
    is_empty_key: bool = field(default=False, compare=False)

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


@dataclass(frozen=True)
class Problem:
    position: Position | None
    location: Location
    message: str

    def __str__(self) -> str:
        key = ".".join(map(str, self.location))
        return ": ".join(str(part) for part in (self.position, key, self.message) if part)


class DeclarationError(Exception):
    def __init__(self, problems: Iterable[Problem]) -> None:
        unique = dict.fromkeys(problems)
        self.problems = sorted(unique, key=lambda problem: problem.position or Position(""))
        super().__init__("\n".join(map(str, self.problems)))

    @classmethod
    def at(cls, position: Position | None, message: str) -> DeclarationError:
        return cls([Problem(position, (), message)])
