"""Calling the host program so that file modes bind it, even where the tests run as root."""

import ctypes
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

from hermes_fleet.host.main import answer


def drop_capabilities():
    libc = ctypes.CDLL(None)
    header, none = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
    assert libc.capset(header, none) == 0


def answer_unprivileged(request):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork"), drop_capabilities) as pool:
        return pool.submit(answer, request).result()
