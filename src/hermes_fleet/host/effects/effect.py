"""What all effects have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from .. import disk
from ..errors import NotPerformedError
from ..hermes.database import WriteDeniedError
from ..system.systemd import Systemd
from ..view import View

if TYPE_CHECKING:
    from .preconditions import Preconditions

# A journal entry: the name of an undo function under "undo", and its arguments.
Undo = dict[str, Any]


class Context(NamedTuple):
    root: Path
    # A path in the transaction's directory that is this effect's alone.
    keep: Path
    systemd: Systemd

    def undone(self) -> Path:
        """A free path for what the undo would otherwise overwrite."""
        return disk.free_name(self.keep.with_suffix(".undone"))


@contextmanager
def first_write() -> Iterator[None]:
    """Encloses an effect's first SQL transaction. If that is denied, its undo would be too."""
    try:
        yield
    except WriteDeniedError as error:
        raise NotPerformedError(str(error)) from None


class Effect(ABC):
    # Whether chatting alone can add or remove it, so that it need not be approved.
    comes_with_use: ClassVar[bool] = False

    @property
    def lone_path(self) -> Path | None:
        """The path that it creates or removes, if that is all it does and it is as planned."""
        return None

    def preview(self, view: View) -> None:  # noqa: B027
        """Shows later planners the files as they will be."""

    def check_preconditions(self, preconditions: Preconditions) -> None:  # noqa: B027
        """States what it and its undo require. This runs before any gateway stops."""

    @abstractmethod
    def prepare(self, context: Context) -> Undo:
        """Saves what is about to change, and says how to undo it.

        The undo must be harmless if the effect was never, or only partly, performed, and when
        it is repeated.
        """

    @abstractmethod
    def perform(self, context: Context) -> None: ...
