import compileall
import tempfile
from pathlib import Path

import click

import hermes_fleet

from . import commands, history, peers, scale

PARTS = {
    "peers": peers.compare,
    "scale": scale.compare,
    "history": history.compare,
    "memory": history.memory,
    "commands": commands.compare,
}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
def main(parts: tuple[str, ...]) -> None:
    """Prints a Markdown table for each part; by default, for all. Containers need root."""
    # As an installation has it.
    compileall.compile_dir(Path(hermes_fleet.__file__).parent, quiet=1)
    for part in parts or PARTS:
        print(f"\n## {part}\n", flush=True)
        with tempfile.TemporaryDirectory() as directory:
            PARTS[part](Path(directory))


main()
