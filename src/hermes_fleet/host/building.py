"""Building a pinned Hermes beside the one that runs, which this does not touch."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from . import disk
from .errors import Failure, Refusal, explain
from .formats.trees import as_json
from .hermes import installation, pins
from .hermes.pins import Build
from .planning import redaction
from .system import processes
from .system.account import Account

_TIMEOUT = 3600
# Of the stages of upstream's installer, these change nothing that a running Hermes uses.
_EARLY_STAGES = ("prerequisites", "venv", "python-deps", "node-deps")


def build_installation(build: Build) -> None:
    shutil.rmtree(build.directory, ignore_errors=True)
    try:
        disk.make_directory(build.directory)
        if build.is_checkout:
            _from_checkout(build)
        else:
            _from_package(build)
        installation.require_known_version(build.hermes)
        disk.put(build.directory / pins.AS_DECLARED, as_json(build.pin))
        disk.sync_file_system(build.directory)
        disk.put(build.directory / pins.MARKER, build.marker)
    except (Failure, OSError, installation.UnknownInstallationError) as error:
        shutil.rmtree(build.directory, ignore_errors=True)
        raise Refusal(
            f"{build.source} cannot be installed, and nothing was changed: {explain(error)}"
        ) from None


def _from_package(build: Build) -> None:
    pin = build.pin
    python = build.account.expand(pin["python"])
    advice = "install python3-venv, or correct `install.python`"
    _run(build.account, [python, "-I", "-m", "venv", build.directory], advice)
    pip: list[str | Path] = [build.directory / "bin/python", "-I", "-m", "pip", "install"]
    pip += ["--no-input", "--disable-pip-version-check"]
    if pin["wheels"]:
        pip += ["--no-index", "--find-links", build.account.expand(pin["wheels"])]
    package = str(pin["package"])
    package = str(build.account.expand(package)) if package.startswith("~/") else package
    _run(build.account, [*pip, "--", package], "correct `install`")
    if not (build.program.is_file() and build.hermes.code):
        raise Failure("it is not Hermes; correct `install.package`")


def _from_checkout(build: Build) -> None:
    # The installer's own clone may ignore a pin that is older than its branch.
    clone = ["git", "clone", "--quiet", "--filter=tree:0", "--no-checkout", "--"]
    advice = "install git, or correct `install.repository`"
    _run(build.account, [*clone, build.pin["repository"], build.checkout], advice)
    key = "commit" if build.pin["commit"] else "tag"
    revision = build.pin["commit"] or f"refs/tags/{build.pin['tag']}"
    checkout = ["checkout", "--quiet", "--detach", revision, "--"]
    _run(build.account, ["git", "-C", build.checkout, *checkout], f"correct `install.{key}`")
    if not build.hermes.code:
        raise Failure("it is not Hermes; correct `install.repository`")
    _run_stages(build, are_early=True)


def finish(build: Build) -> None:
    """The installer's stages that publish the command and migrate the home."""
    _run_stages(build, are_early=False)
    if not build.program.is_file():
        raise Failure(f"Hermes' installer did not make {build.account.show(build.program)}")


def _run_stages(build: Build, are_early: bool) -> None:
    installer: list[str | Path] = ["bash", build.checkout / "scripts/install.sh"]
    installer += ["--non-interactive", "--commit", build.commit]
    installer += ["--dir", build.checkout, "--hermes-home", build.root]
    advice = "choose a later tag or commit, or use `install.package`"
    try:
        stages = json.loads(_run(build.account, [*installer, "--manifest"], advice))["stages"]
        names = [stage["name"] for stage in stages if not stage.get("needs_user_input")]
    except (ValueError, LookupError, TypeError):
        raise Failure(f"its installer does not list its stages; {advice}") from None
    for name in names:
        if name != "repository" and (name in _EARLY_STAGES) == are_early:
            _run(
                build.account,
                [*installer, "--stage", name],
                f"that was its installer's stage {name}",
            )


def _run(account: Account, command: Sequence[str | Path], advice: str) -> str:
    # A run that the agent starts has a profile's HOME and Hermes' own variables.
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("HERMES_", "PYTHON"))}
    environment = {**inherited, "HOME": str(account.home), "GIT_TERMINAL_PROMPT": "0"}
    try:
        done = processes.run(command, environment, _TIMEOUT, account.home)
    except (OSError, subprocess.TimeoutExpired) as error:
        cause = explain(error) if isinstance(error, OSError) else f"it took over {_TIMEOUT} s"
        raise Failure(f"{cause}; {advice}") from None
    if done.returncode:
        last = (done.stderr.strip() or done.stdout.strip()).splitlines()[-3:]
        raise Failure(f"{' '.join(redaction.text(line, ()) for line in last)}; {advice}")
    return done.stdout
