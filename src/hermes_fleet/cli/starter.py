"""The starter fleet, which is the example at the top of the repository."""

from __future__ import annotations

import shutil
from pathlib import Path

import click

_SCHEMA = "fleet.schema.json"
_PARTS = ("deploy.py", "inventory", "group_data", "templates", "roles", _SCHEMA)
_NOTHING_DECLARED = f"""\
# yaml-language-server: $schema=../{_SCHEMA}
# What all hosts share. `adopt` needs only what it takes to find Hermes:
# ssh_user: deploy
# hermes: {{user: ada}}
"""
_PACKAGE = Path(__file__).parent.parent


def _source() -> Path:
    # A wheel carries a copy; an editable install has the repository itself.
    packaged = _PACKAGE / "starter"
    return packaged if packaged.is_dir() else _PACKAGE.parent.parent


def editor_schema() -> str:
    return (_source() / _SCHEMA).read_text("utf-8")


def write(directory: Path, empty: bool) -> None:
    source = _source()
    if taken := [part for part in _PARTS if (directory / part).exists()]:
        raise click.UsageError(
            f"{directory} already has {', '.join(taken)}; choose another directory"
        )
    directory.mkdir(parents=True, exist_ok=True)
    for part in _PARTS:
        if (source / part).is_dir():
            shutil.copytree(
                source / part, directory / part, ignore=shutil.ignore_patterns("__pycache__")
            )
        else:
            shutil.copy(source / part, directory / part)
    if empty:
        (directory / "group_data/all.yaml").write_text(_NOTHING_DECLARED)
        for template in (directory / "templates").iterdir():
            template.unlink()
