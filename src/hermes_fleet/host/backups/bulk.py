"""Working through very many files, most of them small, with threads where those help."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_LARGE_BYTES = 1 << 18


def each(work: Callable[[T], R], items: Sequence[T], size: Callable[[T], int]) -> Iterator[R]:
    """The results in order. Threads speed up SQLite and hashing, but slow down small files."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        large = {
            position: pool.submit(work, item)
            for position, item in enumerate(items)
            if size(item) >= _LARGE_BYTES
        }
        try:
            # These do not wait for a large one that comes before them.
            small = {p: work(item) for p, item in enumerate(items) if p not in large}
            for position in range(len(items)):
                yield large.pop(position).result() if position in large else small.pop(position)
        finally:
            pool.shutdown(cancel_futures=True)


@contextmanager
def meanwhile(work: Callable[[T], object], item: T) -> Iterator[None]:
    """For work that only waits for the disk."""
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work, item)
        yield
        running.result()
