"""A cron job's schedule, in the form in which Hermes stores it."""

from __future__ import annotations

import functools
import re
from datetime import datetime
from typing import Any

_MINUTES = {"m": 1, "h": 60, "d": 1440}
_MAX_DAYS = 3660
_INTERVAL = re.compile(r"every ([0-9]{1,9}) ?(m|mins?|minutes?|h|hrs?|hours?|d|days?)")
# Hermes takes no names of days or months.
_EXPRESSION = re.compile(r"[0-9*,/-]+( [0-9*,/-]+){4}")


@functools.cache
def parse(written: str) -> dict[str, Any]:
    """Raises ValueError with a message for the operator."""
    text = " ".join(written.lower().split())
    if interval := _INTERVAL.fullmatch(text):
        minutes = int(interval[1]) * _MINUTES[interval[2][0]]
        if not 1 <= minutes <= _MAX_DAYS * _MINUTES["d"]:
            raise ValueError(f"must be an interval between 1 minute and {_MAX_DAYS} days")
        return {"kind": "interval", "minutes": minutes, "display": f"every {minutes}m"}
    if not _EXPRESSION.fullmatch(text):
        raise ValueError(
            "must recur: write `every 30m`, `every 2h`, `every 1d`, or five numeric cron fields "
            'such as "0 9 * * 1-5"'
        )
    # Imported late, as most fleets have no use for it. It is the library that Hermes asks.
    from croniter import croniter

    try:
        croniter(text, datetime.now()).get_next()
    except ValueError:
        raise ValueError(
            "names no time that exists; the fields are minute (0-59), hour (0-23), day (1-31), "
            "month (1-12) and weekday (0-7)"
        ) from None
    return {"kind": "cron", "expr": text, "display": text}
