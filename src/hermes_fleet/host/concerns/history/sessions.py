"""The steps that take sessions, with all that belongs to them, to their place."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from ...effects.databases import SetInSessions
from ...effects.effect import Effect
from ...effects.rekeying import Rekey
from ...effects.schemas import CreateDatabase
from ...effects.transport import Cargo, Transport
from ...hermes import database, history, keys
from ...hermes.keys import MAIN, Rekeying
from ...planning import edits
from ...planning.draft import Draft
from ...planning.plan import Action
from .homes import Home
from .placement import Chats, Placement
from .seeds import Guard


def plan(draft: Draft, placement: Placement) -> set[Home]:
    """Returns the homes whose databases change."""
    changed: set[Home] = set()
    # Chats that are set aside may make room for another profile of their name.
    for chats in sorted(placement.misplaced, key=lambda chats: chats.owner.after is not None):
        changed |= _move(draft, chats)
        _note_topics(draft, chats)
    draft.disrupted.update(home.before.path for home in changed)
    return changed


def _move(draft: Draft, chats: Chats) -> set[Home]:
    """Rows travel under their profile's name, as `main` means another one in each database."""
    home, place, show = chats.home, chats.place, draft.account.show
    label = place.namespace if chats.namespace == MAIN else chats.namespace
    effects: list[Effect] = []
    details = []
    if given := {session.id: session.key for session in chats.sessions if not session.is_keyed}:
        effects.append(SetInSessions(_path(draft, home), "session_key", given))
        draft.plan.promises.keys |= {(home.before.path, found): given[found] for found in given}
    if label != chats.namespace:
        moving = {keys.split(session.key)[1] for session in chats.sessions}
        rekeying = Rekeying(MAIN, label, moving if chats.is_part else None)
        effects.append(_rekey(draft, home, rekeying, chats.owner))
    destinations: dict[Cargo, Home] = {}
    if chats.sessions:
        destinations["sessions"] = place.sessions
    if chats.namespace in home.namespaces["deliveries"]:
        destinations["deliveries"] = place.routes
    for cargo, destination in destinations.items():
        if destination != home:
            effects += creating(draft, destination, home)
            effects.append(Transport(cargo, label, _path(draft, home), _path(draft, destination)))
    if label != place.namespace:
        effects += [
            _rekey(draft, destination, Rekeying(label, place.namespace), chats.owner)
            for destination in dict.fromkeys(destinations.values())
        ]
    if chats.namespace != place.namespace:
        details.append(f"~ keys: {keys.join(chats.namespace)} -> {keys.join(place.namespace)}")
    destination = next(iter(destinations.values()), home)
    if destination != home:
        details.append(f"> from {show(home.database)} to {show(destination.database)}")
    for session in chats.sessions:
        new_key = keys.join(place.namespace, keys.split(session.key)[1])
        draft.plan.promises.sessions[home.before.path, session.key] = destination.directory, new_key
    if not destinations:
        return set()
    subject = f"the {'chats' if chats.sessions else 'deliveries'} of {chats.owner.name}"
    action: Action = "update" if destination == home else "move"
    draft.add(action, subject, details, effects, "stop", chats.owner.directory)
    return {home, *destinations.values()}


def creating(draft: Draft, home: Home, model: Home) -> list[Effect]:
    """The effects that give a profile a database, if it has none yet."""
    if home.found or home.tables or not model.tables:
        return []
    home.tables = model.tables
    made = edits.directories(draft, home.directory)
    return [*made, CreateDatabase(_path(draft, home), _path(draft, model))]


def _path(draft: Draft, home: Home) -> Path:
    return draft.view.resolve(home.database)


def _rekey(draft: Draft, home: Home, rekeying: Rekeying, owner: Home) -> Rekey:
    label = draft.hermes.session_label((owner.after or owner.before).hermes_name)
    return Rekey(_path(draft, home), rekeying, label)


def _note_topics(draft: Draft, chats: Chats) -> None:
    """A later Hermes gives topics that 0.19 has stored to the default profile."""
    if not (draft.hermes.isolates_profiles and chats.home.found) or chats.place.namespace == MAIN:
        return
    with database.reading(chats.home.found) as connection:
        columns = database.columns(connection, "telegram_dm_topic_bindings")
    ids = (session.id for session in chats.sessions)
    is_nameless = columns and "profile_name" not in columns
    if is_nameless and history.states(chats.home.found).bound_to_topics.intersection(ids):
        draft.note(
            f"The Telegram topics of {chats.owner.name} keep their sessions, but this Hermes "
            "will have topic mode off; send /topic there again."
        )


def hide(draft: Draft, guards: Mapping[str, Guard]) -> None:
    """For when the sessions are in the root's database."""
    if exposed := {session: None for guard in guards.values() for session in guard.exposed}:
        path = draft.root_profile.database
        effect = SetInSessions(draft.view.resolve(path), "chat_type", exposed)
        details = ["~ chats that another profile now answers are found only by their own key"]
        draft.add("update", path, details, [effect], "stop", draft.root)
