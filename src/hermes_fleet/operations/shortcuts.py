"""Cheaper ways to the same answers, for what pyinfra repeats for each host or operation.

Without them, the rows of `converge` cost the controller five times what the rest of a host does.
"""

from __future__ import annotations

import functools
import inspect
import sys
import traceback
import typing
from types import FrameType

from pyinfra.api import arguments, connectors, util


# pyinfra orders operations by line numbers, for which `inspect` would look up each frame's source.
def _frame_info(frame: FrameType) -> inspect.Traceback:
    code = frame.f_code
    return inspect.Traceback(code.co_filename, frame.f_lineno, code.co_name, None, None)


def _stack() -> list[tuple[FrameType, int]]:
    return list(traceback.walk_stack(sys._getframe(1)))


def take() -> None:
    vars(util).update(stack=_stack, getframeinfo=_frame_info)
    vars(arguments).update(get_type_hints=functools.cache(typing.get_type_hints))
    vars(connectors).update(entry_points=functools.cache(vars(connectors)["entry_points"]))
