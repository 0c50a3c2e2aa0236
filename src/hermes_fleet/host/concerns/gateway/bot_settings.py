"""The settings of named profiles' bots, which 0.19's adapters read only from the process.

They go into a drop-in of their own. No other profile has a bot on those platforms, and the
credentials stay where they are.
"""

from __future__ import annotations

import re

from ...effects.files import Put
from ...hermes import platforms
from ...planning import edits, redaction, settings
from ...planning.bots import ENV, Bots
from ...planning.draft import Draft
from . import own_unit

_NOT_FOR_THE_PROCESS = re.compile("KEY|TOKEN|SECRET|PASSWORD|_URL|_PROXY|_ENABLED$|_HOME_")


def plan(draft: Draft) -> None:
    path, variables = own_unit.bots_drop_in_file(draft), _variables(draft)
    lines = [own_unit.NOTICE, "[Service]", *own_unit.assignments(variables), ""]
    if not variables:
        if draft.view.exists(path):
            removal = Put(draft.view.resolve(path, follow=False), None)
            draft.add("delete", path, (), [removal], "restart", draft.root)
    elif draft.text(path) != (text := "\n".join(lines)):
        details = [f"~ {name}={redaction.MASK}" for name in variables]
        edits.write(draft, path, text.encode(), details, 0o600, "restart", draft.root)


def _variables(draft: Draft) -> dict[str, str]:
    found: dict[str, str] = {}
    for profile in () if draft.hermes.isolates_profiles else settings.secondaries(draft):
        bots = Bots(draft, profile)
        for platform in bots.active():
            written = f"{platform.identities} {platform.qualifiers} {platform.secrets}"
            credential = {variable for variable, _ in platforms.settings(written)}
            found |= {
                name: value
                for name, value in bots.files[ENV].items()
                if platforms.of_variable(name) is platform
                and not (name in credential or _NOT_FOR_THE_PROCESS.search(name))
            }
    return found
