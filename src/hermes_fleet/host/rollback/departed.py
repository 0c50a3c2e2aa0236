"""Profiles that were deleted since a run. Undoing the run brings back no part of them."""

from __future__ import annotations

import re
from collections.abc import Collection
from pathlib import Path

from ..hermes import layout
from ..planning.draft import Draft

_SELECTORS = ("active_profile", "active-profile.json")


def home_of(draft: Draft, path: Path) -> Path | None:
    """The directory of the named or set-aside profile that is or holds this path."""
    set_aside = draft.root / layout.OUR_DIRECTORY / "set-aside"
    for above, depth in ((draft.root / "profiles", 1), (set_aside, 2)):
        if path.is_relative_to(above) and len(parts := path.relative_to(above).parts) >= depth:
            # `profiles/.deleted` is Hermes' own.
            return None if parts[0].startswith(".") else above.joinpath(*parts[:depth])
    return None


def has_held(draft: Draft, path: Path) -> bool:
    home = home_of(draft, path)
    return home is not None and home != path and not draft.view.is_directory(home)


def is_entry_point(
    draft: Draft, names: Collection[str], path: Path, content: bytes | str | None
) -> bool:
    """Whether this would be a unit, an alias or a selector that leads to one of the profiles."""
    if not (names and content):
        return False
    text = content if isinstance(content, str) else content.decode(errors="replace")
    if path.name in _SELECTORS:
        return any(word in names for word in re.findall(r"[\w-]+", text))
    if path.is_relative_to(draft.root):
        return False
    units = {f"hermes-gateway-{name}.service" for name in names}
    is_launcher = any(
        path.is_relative_to(draft.view.resolve(place))
        for place in (draft.account.units, draft.account.bin)
    )
    return path.name in units or (is_launcher and bool(layout.mention(names).search(text)))
