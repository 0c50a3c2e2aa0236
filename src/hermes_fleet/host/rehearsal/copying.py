"""A temporary account home with a copy of each profile's history and settings.

The copy has no symbolic links and no units, so nothing that is done to it reaches the real home.
"""

from __future__ import annotations

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import cast

from .. import disk
from ..errors import Refusal
from ..hermes import database, history, layout
from ..planner import Host
from ..request import Declared

_DATABASES = ("state.db", "projects.db", "kanban.db", "kanban/boards/*/kanban.db")
_FILES = (
    *layout.PROFILE_MARKERS,
    *("gateway.json", "gateway.parked", "slack_tokens.json", "active_profile"),
    *("cron/jobs.json", history.MIRROR, "memories/**/*", f"{layout.OUR_DIRECTORY}/host.json"),
    *("pairing/*.json", "platforms/pairing/*.json"),
    *("whatsapp/session/creds.json", "platforms/whatsapp/session/creds.json"),
)
# What lies outside the Hermes home is not copied.
_LEFT_OUT = ("install", "aliases", "desktop", "restic")


@contextmanager
def copy_of(host: Host) -> Iterator[Host]:
    # Beside the real one, as /tmp is often too small. The lock keeps other runs out.
    home = host.root / layout.OUR_DIRECTORY / "rehearsal"
    shutil.rmtree(home, ignore_errors=True)
    try:
        disk.make_directory(home / ".hermes" / layout.OUR_DIRECTORY)
        _copy(host.root, home / ".hermes")
        yield _as_host(host, home)
    finally:
        shutil.rmtree(home, ignore_errors=True)


def _copy(root: Path, new_root: Path) -> None:
    named = [path for path in root.glob("profiles/*") if layout.NAME.fullmatch(path.name)]
    profiles = [root, *filter(Path.is_dir, named)]
    databases = _matches(profiles, _DATABASES)
    # Rows that change database are in three places for a while.
    needed = 3 * sum(path.stat().st_size for path in databases)
    if (free := shutil.disk_usage(root).free) < needed:
        raise Refusal(
            f"a rehearsal needs {needed >> 20} MiB in {root}, which has {free >> 20} MiB free; "
            "make room"
        )
    for profile in profiles:
        disk.make_directory(new_root / profile.relative_to(root))
        for entry in profile.iterdir():
            if entry.is_dir() and not layout.belongs_to_root(entry.name):
                disk.make_directory(new_root / entry.relative_to(root))
        # Files in it tell a profile that is in use from a leftover.
        if os.path.isdir(profile / "workspace") and os.listdir(profile / "workspace"):
            (new_root / profile.relative_to(root) / "workspace/files").touch()
    for path in {*_matches(profiles, _FILES), *databases}:
        copy = new_root / path.relative_to(root)
        disk.make_directory(copy.parent)
        if path in databases:
            scopes = (os.path.realpath(found.parent / "sessions") for found in (copy, path))
            _copy_database(path, copy, *scopes)
        else:
            shutil.copyfile(path, copy)


def _matches(profiles: list[Path], patterns: tuple[str, ...]) -> list[Path]:
    found = (path for profile in profiles for pattern in patterns for path in profile.glob(pattern))
    return list(filter(Path.is_file, found))


def _copy_database(path: Path, copy: Path, new_scope: str, old_scope: str) -> None:
    with database.reading(path) as original, closing(sqlite3.connect(copy)) as connection:
        connection.execute("PRAGMA synchronous = OFF")
        original.backup(connection)
        if database.columns(connection, "gateway_routing"):
            update = "UPDATE OR REPLACE gateway_routing SET scope = ? WHERE scope = ?"
            connection.execute(update, (new_scope, old_scope))
            connection.commit()


def _as_host(host: Host, home: Path) -> Host:
    request = host.request
    declared = {key: value for key, value in request["declared"].items() if key not in _LEFT_OUT}
    if gateway := request["declared"].get("gateway"):
        declared["gateway"] = {**gateway, "state": "installed"}
    hermes = host.draft(host.observe_gateways()).hermes
    if not hermes.python:
        raise Refusal(
            f"a rehearsal needs the Python that has the libraries of the Hermes in {hermes.code}, "
            "which was not found; repair that installation (`hermes pm repair`)"
        )
    copy = Host.of(
        {
            **request,
            "account_home": str(home),
            "home": "~/.hermes",
            "declared": cast(Declared, declared),
        }
    )
    return copy._replace(hermes=hermes)
