"""The samples in tests/stored/release-*: states of a lab container that a release has written.

A sample is an archive with these directories:

- `fleet`: the declaration and its files.
- `stored`: the host's files as the release left them, by their paths from `/`.
- `expected`: where a test compares files, the same paths before the release's run.
"""

import json
import os
import subprocess

from support.fleets import REPOSITORY

RELEASES = sorted((REPOSITORY / "tests/stored").glob("release-*"))
ENVIRONMENT = {"RESTIC_PASSWORD": "sample"}
# No gateway ran while these were recorded, so a recovery must end in exactly the `expected` files.
INTERRUPTED_FILE_SAMPLES = tuple(
    f"interrupted-{run}" for run in ("promotion", "swap", "upgrade", "restore", "session-restore")
)
SYSTEM_UNIT = "bot.service"
HOST_PATHS = (
    "home/agent/.hermes",
    "home/agent/.config",
    "home/agent/.local/bin",
    "home/agent/.local/share",
    "home/agent/restic",
    f"etc/systemd/system/{SYSTEM_UNIT}",
    f"etc/systemd/system/multi-user.target.wants/{SYSTEM_UNIT}",
    "var/lib/systemd/linger/agent",
)
TAR_OPTIONS = ("--numeric-owner", "--format=posix")


def download_files(container, directory):
    """Copies those of HOST_PATHS that exist."""
    create = f"cd /; tar -c {' '.join(TAR_OPTIONS)} --ignore-failed-read {' '.join(HOST_PATHS)}"
    archive = subprocess.check_output(container.command(create, "root"), stderr=subprocess.DEVNULL)
    directory.mkdir(parents=True)
    subprocess.run(["tar", "-xp", *TAR_OPTIONS, "-C", directory], input=archive, check=True)


def upload_files(container, directory):
    """Replaces HOST_PATHS by their copies in `directory`, and starts no unit."""
    paths = [path for path in HOST_PATHS if os.path.lexists(directory / path)]
    archive = subprocess.check_output(["tar", "-c", *TAR_OPTIONS, "-C", directory, *paths])
    script = f"""set -e; mkdir -p ~/.local; cd /; sudo rm -rf {" ".join(HOST_PATHS)}; sudo tar -xp
        sudo systemctl daemon-reload; systemctl --user daemon-reload"""
    subprocess.run(container.command(script), input=archive, check=True)


def extract_sample(release, name, directory):
    directory.mkdir()
    archive = release / f"{name}.tar.xz"
    subprocess.run(["tar", "-xpJf", archive, *TAR_OPTIONS, "-C", directory], check=True)
    return directory


def read_interface(release):
    """The names that the release has published: `undo_kinds` and `check_names`."""
    return json.loads((release / "interface.json").read_text())
