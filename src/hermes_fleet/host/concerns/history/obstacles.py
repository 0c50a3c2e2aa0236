"""The reasons not to touch a history."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from ... import progress
from ...hermes import database, history, keys, soundness
from ...planning import writers
from ...planning.draft import Draft
from .homes import Home
from .placement import Chats, Placement


def refuse(
    draft: Draft, placement: Placement, involved: Collection[Home], rewritten: Collection[Home]
) -> None:
    """More than the routes change in the `rewritten` homes."""
    homes = [home for home in placement.homes if home in involved]
    # An idle desktop backend has only its logs open, and a gateway its lock.
    names = ("state.db", "logs/agent.log", "logs/gui.log")
    held = {home.before.path / name for home in rewritten for name in names}
    held |= {home.before.path / "gateway.lock" for home in homes}
    writers.refuse_open_files(draft, {path.resolve() for path in held}.__contains__)
    owners: dict[Path, Home] = {}
    for home in homes:
        if home.found and (other := owners.setdefault(home.found, home)) != home:
            draft.refuse(
                f"profiles {other.name} and {home.name} share one state.db through a link; "
                "give each its own copy"
            )
    misplaced = [chats for chats in placement.misplaced if chats.home in rewritten]
    for chats in misplaced:
        _refuse_doubles(draft, chats)
    if draft.stage == "first":
        for path in owners:
            _refuse_damage(draft, path)
    if draft.stage in ("first", "settling"):
        for chats in misplaced:
            _refuse_unknown_columns(draft, chats, homes)


def _refuse_doubles(draft: Draft, chats: Chats) -> None:
    there = chats.place.sessions
    ids = (session.id for session in chats.sessions)
    if there != chats.home and (doubles := history.message_counts(there.found, ids)):
        places = " and ".join(_shown(draft, home) for home in (chats.home, there))
        draft.refuse(
            f"session {min(doubles)} of {chats.owner.name} is in both {places}; export the copy "
            "that you no longer need, and remove it with `hermes -p PROFILE sessions delete ID`"
        )


def _shown(draft: Draft, home: Home) -> str:
    return draft.account.show(home.before.database)


def _refuse_damage(draft: Draft, path: Path) -> None:
    progress.say("checking the databases")
    with database.reading(path) as connection:
        if table := soundness.damage(connection):
            draft.refuse(
                f"{draft.account.show(path)} fails its integrity check in {table}; "
                "repair or restore it first"
            )


def _refuse_unknown_columns(draft: Draft, chats: Chats, involved: list[Home]) -> None:
    # `main` is another profile in each directory, and nobody in what the profiles share.
    is_named = chats.namespace != keys.MAIN
    patterns = ("state.db", "projects.db", "cron/*.db")
    paths = [
        path
        for home in (involved if is_named else [chats.home])
        for pattern in patterns
        for path in home.before.path.glob(pattern)
    ]
    if is_named:
        paths += [*draft.root.glob("kanban.db"), *draft.root.glob("kanban/boards/*/kanban.db")]
    for path in filter(Path.exists, paths):
        with database.reading(path) as connection:
            for column in soundness.unknown_key_columns(connection, chats.namespace):
                draft.refuse(
                    f"{column} in {draft.account.show(path)} holds session keys of "
                    f"{chats.owner.name}, which must change, and we do not know that column; "
                    "upgrade hermes-fleet"
                )
