"""The YAML blocks that a host had after its last `apply`, parsed, so that a plan need not."""

from __future__ import annotations

import marshal
import sys
from contextlib import suppress
from pathlib import Path

from . import disk
from .errors import Refusal
from .formats import yaml_reading
from .hermes.layout import OUR_DIRECTORY
from .planning.draft import Draft

# Another program or Python may parse otherwise. This file's path has the program's digest.
_HEADER = f"{__file__} {sys.version}\n".encode(errors="replace")


def _file(root: Path) -> Path:
    return root / OUR_DIRECTORY / "parsed"


def recall(root: Path) -> None:
    with suppress(OSError, EOFError, ValueError, TypeError):
        if _file(root).is_file() and (content := _file(root).read_bytes()).startswith(_HEADER):
            for stored in marshal.loads(content.removeprefix(_HEADER)):
                block = yaml_reading.Block(*marshal.loads(stored))
                yaml_reading.known[block.text, block.parser] = block


def store(draft: Draft) -> None:
    """It only saves time, so whatever stands in its way is left to the next plan."""
    stored = {}
    with suppress(OSError, Refusal, ValueError):
        for profile in draft.profiles():
            for path in (profile.config_file, profile.path / "profile.yaml"):
                for block in yaml_reading.blocks(draft.text(path), draft.yaml_parser):
                    # A date cannot be stored.
                    with suppress(ValueError):
                        stored[block.text] = marshal.dumps(tuple(block), 2)
        content = _HEADER + marshal.dumps([*stored.values()], 2)
        if not _file(draft.root).is_file() or _file(draft.root).read_bytes() != content:
            disk.put(_file(draft.root), content)
