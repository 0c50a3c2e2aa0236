"""Running the fleet's own Python files."""

from __future__ import annotations

import contextlib
import os
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path

from pyinfra.api.exceptions import PyinfraError
from pyinfra_cli.exceptions import UnexpectedExternalError

from ..declaration.problems import DeclarationError, Position


def required(name: str) -> str:
    if not Path(name).is_file():
        raise DeclarationError.at(
            Position(name), "is missing; `hermes-fleet init` writes one to copy"
        )
    return name


@contextlib.contextmanager
def reporting_mistakes() -> Iterator[None]:
    """Reports a mistake in the fleet's Python files as one in its declaration."""
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    except DeclarationError:
        raise
    except Exception as wrapped:
        error = wrapped.exception if isinstance(wrapped, UnexpectedExternalError) else wrapped
        places = [
            (frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)
        ]
        if isinstance(error, SyntaxError):
            places.append((str(error.filename), error.lineno))
        own = [
            Position(os.path.relpath(file), line or 0)
            for file, line in places
            if Path(file).resolve().is_relative_to(Path.cwd()) and "site-packages" not in file
        ]
        message = (
            str(error) if isinstance(error, PyinfraError) else f"{type(error).__name__}: {error}"
        )
        raise DeclarationError.at(own[-1] if own else None, message) from None
