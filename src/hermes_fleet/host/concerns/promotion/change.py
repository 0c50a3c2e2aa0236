"""What is to become of the profiles' places and names."""

from __future__ import annotations

from dataclasses import dataclass, field

from ...hermes.layout import Profile


@dataclass
class Change:
    root_name: str
    # The profile that comes to the root, as it is now, and the declared fate of the one there.
    promoted: Profile | None = None
    old_default: str | None = None
    # The other profiles that move, as they are now, by their new names.
    renamed: dict[str, Profile] = field(default_factory=dict)
    # The platforms whose listeners stay at the root.
    listeners: frozenset[str] = frozenset()

    @property
    def kept_as(self) -> str | None:
        return None if self.old_default == "archive" else self.old_default
