"""What a new name means for a profile's `profile.yaml` and `distribution.yaml`."""

from __future__ import annotations

from ...formats.trees import Changes
from ...planning import edits
from ...planning.draft import Draft

_PREVIOUS_NAMES = "previous_names"


def follow(draft: Draft) -> None:
    for old in draft.before.profiles():
        new = draft.successor(old)
        if new is None or new.hermes_name == old.hermes_name:
            continue
        if new.is_root and draft.view.exists(new.path / "distribution.yaml"):
            draft.note(
                f"Profile {new.name} is a distribution, and `hermes profile update` refuses the "
                "default profile. To update it, make another profile the default first."
            )
        # The desktop app finds the members of its group chats by these, as after Hermes' rename.
        if draft.hermes.isolates_profiles:
            path = new.path / "profile.yaml"
            stored = draft.yaml(path).get(_PREVIOUS_NAMES)
            names = [*(stored if isinstance(stored, list) else ()), old.hermes_name]
            previous = [name for name in names if name not in ("default", new.hermes_name)]
            if previous or stored:
                changes: Changes = {(_PREVIOUS_NAMES,): list(dict.fromkeys(map(str, previous)))}
                edits.yaml(draft, new, path, changes, "none")
