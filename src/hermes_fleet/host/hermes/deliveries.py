"""Hermes' ledger of the replies that a gateway has produced, and is sending."""

from __future__ import annotations

import time
from contextlib import suppress
from pathlib import Path

from ..errors import Refusal
from . import database

# An older entry is left over from an earlier gateway, or from a platform that is down.
_MAX_AGE_SECONDS = 30
_QUERY = """SELECT 1 FROM delivery_obligations
            WHERE state IN ('pending', 'attempting') AND updated_at > ? LIMIT 1"""


def is_sending_reply(home: Path) -> bool:
    """For the gateway that runs in `home`. On 0.19, a named profile may have its own ledger."""
    cutoff = time.time() - _MAX_AGE_SECONDS
    for path in [*home.glob("state.db"), *home.glob("profiles/*/state.db")]:
        with suppress(Refusal, OSError), database.reading(path) as connection:
            has_ledger = database.columns(connection, "delivery_obligations")
            if has_ledger and connection.execute(_QUERY, [cutoff]).fetchone():
                return True
    return False
