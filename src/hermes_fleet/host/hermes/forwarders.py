"""The two-line scripts in `~/.local/bin` by which Hermes 0.22 and later publish their commands."""

from __future__ import annotations

import os
import re
import shlex
from pathlib import Path

from ..view import View
from .installation.command_chain import MAX_SCRIPT_BYTES

_FORWARDER = re.compile(rb"""#!/bin/sh\nexec ((?:[^\s'"]|'[^']*'|"'")+)( [\w -]+)? "\$@"\n""")


def render_forwarders(launcher: Path) -> dict[str, bytes]:
    """By file name. Hermes rewrites any other text, or a link, when it starts."""
    commands = {
        "hermes": [str(launcher)],
        "hermes-acp": [str(launcher.with_name("hermes-acp"))],
        "hermes-agent": [str(launcher), "--run-module", "run_agent"],
    }
    return {
        name: os.fsencode(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        for name, command in commands.items()
    }


def resolve_forwarder(view: View, path: Path) -> Path:
    """The launcher, if the path leads to a forwarder to one; otherwise the resolved path."""
    node = view.node(path)
    if node and node.is_file and os.path.getsize(node.origin or os.devnull) <= MAX_SCRIPT_BYTES:
        match = _FORWARDER.fullmatch(view.read(path) or b"")
        if match and (target := Path(shlex.split(os.fsdecode(match[1]))[0])).match(".hermes/bin/*"):
            return view.resolve(target)
    return view.resolve(path)
