"""Starts Hermes so that it cannot outlive the check."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterator

TIMED_OUT = (124, -signal.SIGKILL)
_GRACE_SECONDS = 5


@contextlib.contextmanager
def started(
    command: list[str], seconds: int, **variables: str
) -> Iterator[tuple[subprocess.Popen[bytes], Callable[[], str]]]:
    """Gives the process and a reader of its output, which may quote secrets."""
    environment = {**os.environ, "HERMES_DISABLE_LAZY_INSTALLS": "1", **variables}
    # With this, a backend would run cron jobs beside the gateway's.
    environment.pop("HERMES_DESKTOP", None)
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            # `timeout` ends it even if we are killed.
            ["timeout", "-k", str(_GRACE_SECONDS), str(seconds), *command],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.DEVNULL,
            env=environment,
            start_new_session=True,
        )
        try:
            yield process, lambda: os.pread(output.fileno(), 1 << 20, 0).decode(errors="replace")
        finally:
            process.terminate()
            try:
                process.wait()
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
