"""What a plan promises about the user's data. `proof` checks it on disk."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple


class Store(NamedTuple):
    """A profile directory with a `state.db`, before and after the transaction."""

    profile: str
    before: Path
    after: Path
    # The profile that each namespace in it belongs to, where that is another.
    guests: Mapping[str, str] = MappingProxyType({})


# A store's directory, and a session key in it.
Address = tuple[Path, str]


@dataclass
class Promises:
    stores: list[Store] = field(default_factory=list)
    # The sessions and routes that get another key or store; None for a route that is dropped.
    # All others stay as they are.
    sessions: dict[Address, Address] = field(default_factory=dict)
    routes: dict[Address, Address | None] = field(default_factory=dict)
    # The keys that sessions without one are given first, by store and id.
    keys: dict[tuple[Path, str], str] = field(default_factory=dict)
    # The routes that are new, with their session ids.
    seeds: dict[Address, str] = field(default_factory=dict)
    # The profiles that move, each with its directory before and right after the move.
    profiles: dict[str, tuple[Path, Path]] = field(default_factory=dict)
    # Each link that moves or leads to something that does, and where it leads after the move.
    links: dict[Path, Path] = field(default_factory=dict)
