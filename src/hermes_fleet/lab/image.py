"""The root file system that a lab's containers share: Debian 12 with sshd, systemd and Hermes."""

from __future__ import annotations

import fcntl
import hashlib
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from .commands import GUEST, HERMES_VERSION, cache_directory, progress, run

_PACKAGES = (
    "systemd,systemd-sysv,libpam-systemd,dbus,dbus-user-session,polkitd,"
    "openssh-server,sudo,procps,iproute2,python3,python3-venv,restic,fish,tcsh,git"
)
_HERMES = f"hermes-agent[messaging,web]=={HERMES_VERSION}"
_PYTHON = "3.11"
PACKAGE_VARIABLE = "HERMES_FLEET_LAB_PACKAGE"
WHEEL_COMMAND = "/opt/hermes/bin/hermes"


def get_wheel_image() -> Path:
    """The image with Hermes in the virtual environment /opt/hermes."""
    requirement = os.environ.get(PACKAGE_VARIABLE) or _HERMES
    script = (GUEST / "install_wheel.sh").read_text()

    def install_wheel(root: Path) -> None:
        # Downloaded out here, where pip's settings apply, for the Python in there.
        download = [sys.executable, "-m", "pip", "download", "--only-binary=:all:"]
        run([*download, f"--python-version={_PYTHON}", f"--dest={root}/opt/wheels", requirement])
        run_in_image(root, script, HERMES=requirement)

    return extend_base_image("wheel", f"{requirement} {script}", install_wheel)


def extend_base_image(name: str, recipe: str, add_files: Callable[[Path], None]) -> Path:
    """`add_files` must not edit a file in place: it is hard-linked to the base image's."""
    script = (GUEST / "set_up_image.sh").read_text()

    def build_base(root: Path) -> None:
        run(["mmdebstrap", "--variant=apt", f"--include={_PACKAGES}", "bookworm", root])
        run_in_image(root, script)

    base = _get_cached_image("base", f"{_PACKAGES} {script}", build_base)

    def build_extension(root: Path) -> None:
        run(["cp", "--archive", "--link", base, root])
        add_files(root)

    return _get_cached_image(name, f"{base.name} {recipe}", build_extension)


def run_in_image(root: Path, script: str, user: str = "root", **variables: str) -> None:
    """Runs a shell script in a container of the image, without a network."""
    namespaces = ["--net", "--ipc", "--pid", "--fork", f"--mount-proc={root}/proc"]
    command: list[str | Path] = ["unshare", *namespaces, "chroot", f"--userspec={user}:{user}"]
    run([*command, root, "sh", "-e"], script, {"PATH": "/usr/sbin:/usr/bin", **variables})


def _get_cached_image(name: str, recipe: str, build: Callable[[Path], None]) -> Path:
    """An image is built on first use, and again when its recipe changes."""
    image = cache_directory() / f"image-{name}-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"
    with open(image.with_name(f"image-{name}.lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not image.exists():
            progress(f"Building the container image {image} (once; about a minute)...")
            staged = image.with_name(f"image-{name}-staged")
            shutil.rmtree(staged, ignore_errors=True)
            build(staged)
            staged.rename(image)
    return image
