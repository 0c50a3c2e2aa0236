"""Lines of `.env` that the multiplexer would read differently from a standalone gateway."""

from __future__ import annotations

import codecs

from ...formats import dotenv_file
from ...planning import edits, settings
from ...planning.draft import Draft


def plan(draft: Draft) -> None:
    for profile in (draft.root_profile, *settings.secondaries(draft)):
        path = profile.env_file
        changes, details = {}, []
        if (draft.view.read(path) or b"").startswith(codecs.BOM_UTF8):
            details.append("- the byte order mark, which hides the first variable")
        for name, entry in dotenv_file.misread(draft.text(path)).items():
            if entry.value is None or dotenv_file.definition(name, entry.value) is None:
                problem = (
                    f"sets {name} in a way that the multiplexer reads differently: "
                    "it needs one line, closed quotes and no ${...} from outside the file"
                )
                draft.refuse(str(draft.broken(path, problem)))
            else:
                changes[name] = entry.value
                details.append(
                    f"~ {name}: the same value, written so that the multiplexer reads it"
                )
        if details:
            edits.rewrite_env(draft, profile, changes, details)
