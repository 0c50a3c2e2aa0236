"""Checks of which Hermes the host has."""

from __future__ import annotations

import json
import posixpath
import re

from ..target import Target
from .registry import for_each


def _assert_version(target: Target, subject: str) -> None:
    version = target.hermes.version or "no version"
    assert re.match(rf"{re.escape(subject)}(\.|$)", version), f"it has {version}"


def _resolve_revision(target: Target, revision: str) -> str:
    """The commit id in the checkout that the host runs; empty if there is no such revision."""
    git = "git --git-dir=%s rev-parse --quiet --verify %s"
    result = target.host.run(git, f"{target.hermes.code}/.git", f"{revision}^{{commit}}")
    return str(result.stdout.strip())


@for_each(lambda desired: filter(None, [desired.declaration.install.require_version]))
def check_hermes_has_the_version(target: Target, subject: str) -> None:
    _assert_version(target, subject)


@for_each(lambda desired: filter(None, [desired.declaration.install.package]))
def check_hermes_is_the_package(target: Target, subject: str) -> None:
    environment = posixpath.dirname(posixpath.dirname(target.hermes.program))
    source = json.loads(target.text(f"{environment}/built.json") or "{}").get("source")
    assert source == subject, f"~/.local/bin/hermes was built from {source or 'something else'}"
    if version := re.search(r"==\s*([\w.]+)$", subject):
        _assert_version(target, version[1])


@for_each(lambda desired: filter(None, [desired.declaration.install.commit]))
def check_hermes_is_the_commit(target: Target, subject: str) -> None:
    commit = _resolve_revision(target, "HEAD")
    assert commit == subject, f"{target.hermes.command} is from {commit or 'no checkout'}"


@for_each(lambda desired: filter(None, [desired.declaration.install.tag]))
def check_hermes_is_the_tag(target: Target, subject: str) -> None:
    commit = _resolve_revision(target, "HEAD")
    is_tagged = commit and commit == _resolve_revision(target, f"refs/tags/{subject}")
    assert is_tagged, f"{target.hermes.command} is from {commit or 'no checkout'}"
