"""Prompts on the operator's terminal, and timeouts that exclude the time spent at a prompt.

A prompt blocks the event loop, so that no progress display overwrites it.
"""

from __future__ import annotations

import getpass
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import gevent
import gevent.lock

_CLEAR_LINE = "\r\x1b[K"
_prompt_lock = gevent.lock.Semaphore()
_prompt_seconds = 0.0
_prompt_start: float | None = None


def is_interactive() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def get_prompt_seconds() -> float:
    """The total time that this process has waited for the operator."""
    return _prompt_seconds + (0 if _prompt_start is None else time.monotonic() - _prompt_start)


@contextmanager
def pause_timeouts() -> Iterator[None]:
    """Surrounds a prompt. Only one is open at a time."""
    global _prompt_seconds, _prompt_start
    with _prompt_lock:
        _prompt_start = time.monotonic()
        try:
            yield
        finally:
            _prompt_seconds, _prompt_start = get_prompt_seconds(), None


def read_response(prompt: str, echo: bool = False) -> str | None:
    """Returns None without a terminal, and at the end of its input."""
    if not is_interactive():
        return None
    with pause_timeouts(), suppress(EOFError, OSError):
        if not echo:
            return getpass.getpass(_CLEAR_LINE + prompt)
        # Standard error may be redirected.
        with open("/dev/tty", "r+b", buffering=0) as device:
            device.write((_CLEAR_LINE + prompt).encode())
            return device.readline().decode(errors="replace").strip()
    return None


@contextmanager
def time_limit(seconds: float | None, error: Exception | None = None) -> Iterator[None]:
    """After `seconds`, raises `error` in the block, or leaves the block if `error` is None."""
    if not seconds:
        yield
        return
    greenlet, loop = gevent.getcurrent(), gevent.get_hub().loop
    deadline = time.monotonic() - get_prompt_seconds() + seconds
    expiry = gevent.Timeout()
    timers = []

    def check_deadline() -> None:
        if (remaining := deadline + get_prompt_seconds() - time.monotonic()) <= 0:
            greenlet.throw(expiry)
        else:
            timers.append(loop.timer(remaining))
            timers[-1].start(check_deadline, update=True)

    try:
        check_deadline()
        yield
    except gevent.Timeout as raised:
        if raised is not expiry:
            raise
        if error:
            raise error from None
    finally:
        for timer in timers:
            timer.close()
