"""Runs a local process, and streams its input and output cooperatively."""

from __future__ import annotations

import os
import resource
import signal
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from io import FileIO

import gevent
import gevent.lock
import gevent.os

from . import terminal

OutputHandler = Callable[[bytes], object]

_BLOCK_BYTES = 1 << 16
# Both ends of three pipes while it starts, and two sockets for its prompts.
_DESCRIPTORS_PER_PROCESS = 8
_RESERVED_DESCRIPTORS = 32
_MAX_PROCESSES = 512


def _get_process_limit() -> int:
    descriptor_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    if descriptor_limit == resource.RLIM_INFINITY:
        return _MAX_PROCESSES
    count = (descriptor_limit - _RESERVED_DESCRIPTORS) // _DESCRIPTORS_PER_PROCESS
    return max(1, min(count, _MAX_PROCESSES))


# To be held around `run_process`, and whatever else is opened for that process.
slots = gevent.lock.BoundedSemaphore(_get_process_limit())


def run_process(
    arguments: Sequence[str],
    on_stdout: OutputHandler,
    on_stderr: OutputHandler,
    stdin: Iterable[bytes] = (),
    environment: Mapping[str, str] | None = None,
    services: Sequence[Callable[[], None]] = (),
) -> int:
    """Returns the exit status. `services` run in greenlets for as long as the process does.

    An exception in a handler, in a service or in the calling greenlet terminates the process.
    """
    # A ProxyCommand may need the terminal. Otherwise, a session lets us terminate it with ssh.
    has_own_session = not terminal.is_interactive()
    with ExitStack() as cleanup:
        with ExitStack() as child_ends:
            input_read, input_file = _open_pipe(child_ends, cleanup)
            descriptors, handlers = [input_read.fileno()], {}
            for handler in (on_stdout, on_stderr):
                read_end, write_end = _open_pipe(cleanup, child_ends)
                descriptors.append(write_end.fileno())
                handlers[read_end.fileno()] = handler
            pid = _spawn_process(arguments, environment or os.environ, descriptors, has_own_session)
        input_write = input_file.fileno()
        for descriptor in (input_write, *handlers):
            os.set_blocking(descriptor, False)

        def write_input() -> None:
            # A process that exits early gives the reason in its output.
            with input_file, suppress(BrokenPipeError):
                for block in stdin:
                    view = memoryview(block)
                    while view:
                        view = view[gevent.os.nb_write(input_write, view) :]

        def read_output(descriptor: int) -> None:
            while block := gevent.os.nb_read(descriptor, _BLOCK_BYTES):
                handlers[descriptor](block)

        errors: list[Exception] = []

        def terminate() -> None:
            with suppress(ProcessLookupError):
                (os.killpg if has_own_session else os.kill)(pid, signal.SIGTERM)

        def run_task(task: Callable[..., None], *parameters: int) -> None:
            try:
                task(*parameters)
            except Exception as error:
                errors.append(error)
                terminate()

        tasks = [gevent.spawn(run_task, read_output, descriptor) for descriptor in handlers]
        tasks += [gevent.spawn(run_task, task) for task in (write_input, *services)]
        try:
            # Not the end of the output: a background master or its proxy keeps the pipes open.
            _, status = gevent.os.waitpid(pid, 0)
        except BaseException:
            terminate()
            raise
        finally:
            gevent.killall(tasks)
        if errors:
            raise errors[0]
        for descriptor, handler in handlers.items():
            with suppress(BlockingIOError):
                while block := os.read(descriptor, _BLOCK_BYTES):
                    handler(block)
        return os.waitstatus_to_exitcode(status)


def _open_pipe(read_owner: ExitStack, write_owner: ExitStack) -> tuple[FileIO, FileIO]:
    """Files close at once. gevent defers `os.close`, and a busy loop runs out of descriptors."""
    read_end, write_end = os.pipe()
    return (
        read_owner.enter_context(FileIO(read_end, "r")),
        write_owner.enter_context(FileIO(write_end, "w")),
    )


def _spawn_process(
    arguments: Sequence[str],
    environment: Mapping[str, str],
    descriptors: Sequence[int],
    has_own_session: bool,
) -> int:
    """gevent's `Popen` would fork this interpreter, which costs more than a multiplexed ssh."""
    gevent.get_hub().loop.install_sigchld()
    pid: int = gevent.os.posix_spawnp(
        arguments[0],
        arguments,
        environment,
        file_actions=[(os.POSIX_SPAWN_DUP2, old, new) for new, old in enumerate(descriptors)],
        setsid=has_own_session,
        setsigdef=[signal.SIGPIPE],
    )
    return pid


def capture_output(arguments: Sequence[str]) -> tuple[int, str, str]:
    """Returns the exit status, standard output and standard error."""
    stdout, stderr = bytearray(), bytearray()
    with slots:
        status = run_process(arguments, stdout.extend, stderr.extend)
    return status, os.fsdecode(bytes(stdout)), os.fsdecode(bytes(stderr))
