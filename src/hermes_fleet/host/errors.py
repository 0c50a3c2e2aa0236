"""The ways in which a run goes wrong. Their messages never hold a secret."""

import os
import sqlite3
import traceback


class Refusal(Exception):
    """The host cannot be converged safely. Nothing has been changed."""


class Failure(Exception):
    """A transaction went wrong after it began."""


class NotPerformedError(Failure):
    """An effect failed before it changed anything, so it needs no undo."""


class NotResumed(Failure):
    """A gateway did not come back after an undo, which is complete in every other way."""


def explain(error: BaseException) -> str:
    if isinstance(error, (Refusal, Failure)):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.filename or 'the host'}: {error.strerror}"
    if isinstance(error, sqlite3.Error):
        return f"SQLite: {error}"
    # Any other message may quote the data that caused it.
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{os.path.basename(frame.filename)}:{frame.lineno}"
    return f"unexpected {type(error).__name__} at {place}; please report this as a bug"
