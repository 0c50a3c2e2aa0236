"""Making a transaction fail, or killing it."""

import itertools
import os
import signal

import pytest

from hermes_fleet.host import disk, journal
from hermes_fleet.host.main import answer


def fail():
    raise OSError(28, "No space left on device", "/some/file")


def fail_after_the_changes(patch, action=lambda: None):
    mark = journal.Journal.mark

    def failing(self, name):
        if name == "changed":
            action()
            fail()
        mark(self, name)

    patch.setattr(journal.Journal, "mark", failing)


def was_killed(request, prepare):
    if (child := os.fork()) == 0:
        prepare(pytest.MonkeyPatch(), lambda: os.kill(os.getpid(), signal.SIGKILL))
        answer(request)
        os._exit(0)
    return os.WIFSIGNALED(os.waitpid(child, 0)[1])


def interrupt(patch, number, action):
    """Calls `action` at the numbered moment: around each journal entry, and after each move."""
    moments = itertools.count()

    def watched(function):
        def call(*arguments):
            if next(moments) == number:
                action()
            function(*arguments)
            if next(moments) == number:
                action()

        return call

    patch.setattr(journal.Journal, "_append", watched(journal.Journal._append))
    patch.setattr(disk, "move", watched(disk.move))
