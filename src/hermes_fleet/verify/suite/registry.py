"""The list of checks, and the subjects that several of them run for."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from ...declaration.desired import Desired
from ..probes import NotChecked
from ..target import Target

CheckFunction = Callable[[Target, str], NotChecked | str | None]
Subjects = Callable[[Desired], Iterable[Any]]

CHECKS: list[tuple[CheckFunction, Subjects]] = []


def for_each(subjects: Subjects) -> Callable[[CheckFunction], None]:
    """Adds a check that runs once for each subject that the declaration gives."""
    return lambda check: CHECKS.append((check, subjects))


def aliases(desired: Desired) -> list[str]:
    return [alias for profile in desired.declaration.present.values() for alias in profile.aliases]
