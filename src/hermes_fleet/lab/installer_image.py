"""The image in which Hermes is laid out as upstream's installer leaves it, from 0.22 on.

The installer downloads its Python and libraries, so it cannot run without a network. They are
downloaded here instead. Hermes' code runs only inside the image, as an unprivileged user.
"""

from __future__ import annotations

import os
import shutil
import tomllib
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from . import image
from .commands import GUEST, LabError, run

_PYTHON = "3.14"
_EXTRAS = ("messaging", "web")
_HERMES_HOME = "home/agent/.hermes"
_STORE_ENTRY = "python"
_LAUNCHER_WRITER = "hermes_cli/_launchers.py"

# Takes the image's checkout directory and a function that downloads wheels into a directory.
_AddSource = Callable[[Path, Callable[..., Path]], None]


def get_installer_image(checkout: Path | None) -> Path:
    """Hermes comes from the HEAD of `checkout`, or else from the wheel in PACKAGE_VARIABLE."""
    add_source: _AddSource
    if checkout:
        source = run(["git", "-C", checkout, "rev-parse", "HEAD"])
        add_source = partial(_add_checkout, checkout.resolve())
    elif source := os.environ.get(image.PACKAGE_VARIABLE, ""):
        add_source = partial(_add_wheel, source)
    else:
        raise LabError(
            "`--layout installer` needs Hermes 0.22 or later; pass `--source DIR` with a git "
            f"checkout of it, or set {image.PACKAGE_VARIABLE} to a pip requirement"
        )
    script = (GUEST / "install_checkout.sh").read_text()
    add_files = partial(_add_files, add_source, script)
    return image.extend_base_image("installer", f"{_PYTHON} {source} {script}", add_files)


def _add_files(add_source: _AddSource, script: str, root: Path) -> None:
    if not shutil.which("micromamba"):
        raise LabError(f"`--layout installer` needs micromamba on PATH, to get Python {_PYTHON}")
    store = f"{_HERMES_HOME}/tools/{_STORE_ENTRY}"
    create = ["micromamba", "create", "--yes", "--quiet", "--always-copy", "--override-channels"]
    create += ["--channel=conda-forge", f"--prefix={root / store}", f"--relocate-prefix=/{store}"]
    run([*create, f"python={_PYTHON}", "pip"])

    def download_wheels(*requirements: str) -> Path:
        # The new Python's own pip, which evaluates environment markers for that version.
        pip: list[str | Path] = [root / store / "bin/python3", "-m", "pip", "download"]
        run([*pip, "--only-binary=:all:", f"--dest={root}/opt/wheels", "--", *requirements])
        return root / "opt/wheels"

    checkout = root / _HERMES_HOME / "hermes-agent"
    add_source(checkout, download_wheels)
    if not (checkout / _LAUNCHER_WRITER).is_file():
        raise LabError(
            f"this Hermes has no {_LAUNCHER_WRITER}; `--layout installer` needs 0.22 or later"
        )
    # Otherwise each start of a checkout first spends 15 s on trying to download its tools.
    offline = "rm -f /etc/environment; echo HERMES_DISABLE_LAZY_INSTALLS=1 > /etc/environment"
    image.run_in_image(root, f"chown -R agent:agent /{_HERMES_HOME}; {offline}")
    image.run_in_image(root, script, "agent", HOME="/home/agent", STORE_ENTRY=_STORE_ENTRY)
    (root / "usr/local/bin/lab-python").symlink_to(f"/{_HERMES_HOME}/tools/lab-python")
    shutil.rmtree(root / "opt/wheels")


def _add_checkout(source: Path, checkout: Path, download_wheels: Callable[..., Path]) -> None:
    run(["git", "clone", "--quiet", "--no-hardlinks", "--", source, checkout])
    try:
        project = tomllib.loads((checkout / "pyproject.toml").read_text("utf-8-sig"))["project"]
        extras = [item for extra in _EXTRAS for item in project["optional-dependencies"][extra]]
        download_wheels(*project["dependencies"], *extras)
    except (FileNotFoundError, KeyError, tomllib.TOMLDecodeError):
        raise LabError(f"{source} has no pyproject.toml of Hermes; correct --source") from None


def _add_wheel(requirement: str, checkout: Path, download_wheels: Callable[..., Path]) -> None:
    for wheel in download_wheels(requirement).iterdir():
        with zipfile.ZipFile(wheel) as archive:
            if _LAUNCHER_WRITER in archive.namelist():
                names = [name for name in archive.namelist() if ".dist-info/" not in name]
                archive.extractall(checkout, names)
                # Hermes takes its version from a release tag, which the image's git will add.
                release = ".".join(wheel.name.split("-")[1].split(".")[:3])
                (checkout / ".lab-release").write_text(release)
                wheel.unlink()
