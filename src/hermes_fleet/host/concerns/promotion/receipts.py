"""The receipts by which the newest Hermes binds a local or API session to its home's path.

A local session's id is a hash of that path. Hermes skips the hash for sessions that it has
adopted from before there were receipts, so a session that moves is marked as one of those.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from ...effects.effect import Effect
from ...effects.rows import ReplaceRows, Row
from ...formats.trees import section
from ...hermes import database, keys, soundness
from ...hermes.layout import Profile
from ...hermes.relocation import Relocation
from ...planning.draft import Draft

_ADOPTED = "gateway.local_legacy.v1:"


def rebinding(
    draft: Draft, old: Profile, new: Profile, found: Path, relocation: Relocation
) -> list[Effect]:
    families = soundness.is_meta((soundness.LOCAL_RECEIPT, soundness.API_RECEIPT, _ADOPTED))
    with database.reading(found) as connection:
        query = f"SELECT key, value FROM state_meta WHERE {families}"
        stored = (
            dict(connection.execute(query)) if database.columns(connection, "state_meta") else {}
        )
    old_home, home = str(draft.before.view.resolve(old.path)), str(draft.view.resolve(new.path))
    wanted: dict[str, Any] = {}
    for key, text in stored.items():
        receipt = section(keys.loaded(text))
        if receipt.get("profile_id") != old_home or old_home == home or key.startswith(_ADOPTED):
            continue
        wanted[key] = receipt = {**receipt, "profile_id": home}
        if key.startswith(soundness.LOCAL_RECEIPT):
            session = receipt.setdefault("legacy_session_id", receipt.get("session_id"))
            bound = ("session_id", "profile_id", "principal_id", "legacy_session_id")
            wanted[f"{_ADOPTED}{session}"] = {name: receipt.get(name) for name in bound}
            if isinstance(cwd := section(receipt, "policy").get("cwd"), str):
                receipt["policy"]["cwd"] = relocation.path(cwd)
    removed: list[Row] = [{"key": key, "value": stored[key]} for key in wanted if key in stored]
    added: list[Row] = [
        {"key": key, "value": json.dumps(value, sort_keys=True, separators=(",", ":"))}
        for key, value in wanted.items()
    ]
    path = draft.view.resolve(new.database)
    return [ReplaceRows(path, "state_meta", ["key"], removed, added)] if added else []
