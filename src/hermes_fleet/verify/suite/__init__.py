"""The checks. Each takes a target and one subject of its declaration.

A check raises `NotChecked` if it does not apply, and returns one for a part that it left out.
A text that it returns is a note.
"""

# Entry points come last: Hermes mends some things as it starts, which would hide them.
from . import install, files, agents, gateways, restic, entry_points  # noqa: F401  # isort: skip
from .registry import CHECKS

__all__ = ["CHECKS"]
