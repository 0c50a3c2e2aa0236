"""Telling the controller what long work is under way."""

import os
from contextlib import suppress

MARK = "hermes-fleet-progress "


def say(activity: str) -> None:
    # The transaction goes on when nobody listens any more.
    with suppress(OSError):
        os.write(1, f"\n{MARK}{activity}\n".encode())
