"""`active_profile`: the profile that a bare `hermes` command uses."""

from __future__ import annotations

from ..effects.files import Put
from ..hermes import layout
from ..planning import edits
from ..planning.draft import Draft


def plan(draft: Draft) -> None:
    path = draft.root / "active_profile"
    # Hermes ignores the case.
    present = draft.text(path).strip().lower() or "default"
    if "active_profile" in draft.declared:
        wanted = draft.profile(draft.declared["active_profile"], "active_profile").hermes_name
    else:
        # A selector that names a profile which has left makes every Hermes command fail.
        wanted = "default" if present == "default" else draft.current_name(present) or "default"
    # Hermes takes a byte order mark for part of the name.
    if wanted == present and not (draft.view.read(path) or b"").startswith(b"\xef\xbb\xbf"):
        return
    details = [f"~ {present if layout.NAME.fullmatch(present) else '(not a name)'} -> {wanted}"]
    if wanted == "default":
        draft.add("update", path, details, [Put(path, None)])
    else:
        edits.write(draft, path, f"{wanted}\n".encode(), details)
