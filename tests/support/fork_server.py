"""Runs `hermes-fleet` in a fork of a process that has already imported its libraries.

Imports take most of a command's CPU time, and the tests run over a thousand commands. Each command
still has its own process, arguments, environment, working directory and exit status.
"""

import gc
import importlib
import json
import os
import posix
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

_LOCAL_MODULES = ("hermes_fleet.cli.main", "hermes_fleet.declaration.fleet")
# In the order of `cli/session.py`: `pyinfra_cli` has gevent patch the standard library.
_REMOTE_MODULES = (
    *_LOCAL_MODULES,
    "pyinfra_cli",
    "hermes_fleet.cli.engine",
    "hermes_fleet.cli.display",
)
_MODULES_BY_COMMAND = {
    **dict.fromkeys(("init", "check", "lab", "secrets"), _LOCAL_MODULES),
    **dict.fromkeys(
        ("plan", "apply", "verify", "adopt", "backup", "history", "rollback", "restore"),
        _REMOTE_MODULES,
    ),
}
# The interpreter or a library reads these at start-up, so setting them in a fork has no effect.
_STARTUP_VARIABLE = re.compile(r"PYTHON.*|LC_.*|LD_.*|LANG|TZ|HOME|PATH|GEVENT_.*")
_STREAMS = ("stdin", "stdout", "stderr")


def _select_startup_variables(environment):
    return {name: value for name, value in environment.items() if _STARTUP_VARIABLE.fullmatch(name)}


class ForkServerPool:
    """Starts a server when no idle one has the modules that a command needs."""

    def __init__(self):
        self._environment = dict(os.environ)
        self._idle_servers = defaultdict(list)

    def can_run(self, argv, environment):
        return (
            Path(argv[0]) == Path(sys.executable).with_name("hermes-fleet")
            and len(argv) > 1
            and argv[1] in _MODULES_BY_COMMAND
            and _select_startup_variables(environment)
            == _select_startup_variables(self._environment)
        )

    def run_command(self, argv, cwd, environment, stdin):
        modules = _MODULES_BY_COMMAND[argv[1]]
        try:
            server = self._idle_servers[modules].pop()
        except IndexError:
            server = subprocess.Popen(
                [sys.executable, "-P", __file__, *modules],
                env=self._environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
        with tempfile.TemporaryDirectory() as directory:
            paths = [Path(directory, name) for name in _STREAMS]
            paths[0].write_text(stdin)
            request = {"argv": argv, "cwd": cwd, "environment": environment, "streams": paths}
            print(json.dumps(request, default=os.fspath), file=server.stdin, flush=True)
            response = server.stdout.readline()
            assert response, f"the fork server for {modules} exited with status {server.wait()}"
            self._idle_servers[modules].append(server)
            stdout, stderr = (path.read_text() for path in paths[1:])
        return subprocess.CompletedProcess(argv, int(response), stdout, stderr)

    def close(self):
        for servers in self._idle_servers.values():
            for server in servers:
                server.communicate()


def _serve_requests():
    """Returns in each fork, with that fork's request. The server itself exits at end of input."""
    # A file object of its own, so that `sys.stdin` has nothing buffered in a fork.
    with open(0, "rb", closefd=False) as requests:
        for line in requests:
            # gevent replaces the functions in `os` by ones that start its event loop.
            if (pid := posix.fork()) == 0:
                return json.loads(line)
            os.write(1, b"%d\n" % os.waitstatus_to_exitcode(posix.waitpid(pid, 0)[1]))
    sys.exit()


def _run_request(request):
    for descriptor, path in enumerate(request["streams"]):
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND if descriptor else os.O_RDONLY
        opened = os.open(path, flags, 0o600)
        os.dup2(opened, descriptor)
        posix.close(opened)
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["environment"])
    tempfile.tempdir = None
    sys.argv = request["argv"]
    sys.modules["hermes_fleet.cli.main"].main()


if __name__ == "__main__":
    gc.disable()
    for name in sys.argv[1:]:
        importlib.import_module(name)
    if bundle := sys.modules.get("hermes_fleet.operations.bundle"):
        # The result is memoized. Every new lab host asks for it.
        bundle.archive(True)
    gc.freeze()
    gc.enable()
    _run_request(_serve_requests())
