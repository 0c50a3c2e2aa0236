"""Group rooms, whose members and past messages name profiles."""

from __future__ import annotations

import sqlite3
from functools import partial
from typing import Any

from ...effects.cells import Cells
from ...effects.json_cells import RewriteJsonCells
from ...formats.trees import section
from ...hermes import database, keys, layout
from ...planning import edits
from ...planning.draft import Draft

# In the host record: the rooms in which a promoted profile replaced an archived default.
_INHERITED = "inherited_rooms"
# Hermes rejects a room in which the actor of a message differs from its member.
_COLUMNS = (
    Cells("hosted_rooms", "members_json", "rewrite((_), room_id)"),
    Cells("hosted_room_events", "actor_json", "rewrite((_), room_id)"),
    Cells("hosted_room_policy_events", "event_json", "rewrite((_), room_id)"),
)


def follow(draft: Draft) -> None:
    path = draft.root / layout.ROOMS_DATABASE
    found = draft.before.view.on_disk(path)
    if not (draft.renames and found and found == draft.view.on_disk(path)):
        return
    with database.reading(found) as connection:
        rooms = _read_rooms(connection)
        _refuse_open_turns(draft, connection, rooms)
        _note_remote_rooms(draft, connection)
    if draft.root in draft.moves and "default" not in draft.renames:
        _inherit_rooms(draft, rooms)
    # A rollback that brings the archived default back returns its rooms to it.
    returned = set(draft.before.record.get(_INHERITED, ())) - set(draft.record.get(_INHERITED, ()))
    effect = RewriteJsonCells(
        draft.view.resolve(path), _COLUMNS, partial(_rename, dict(draft.renames), returned)
    )
    draft.add("update", path, ["~ the profile names of room members"], [effect], "stop", draft.root)


def _is_local(member: Any) -> bool:
    """For a member or an actor. The profile of a peer is one on another host."""
    return (
        isinstance(section(member).get("profile"), str)
        and not member.get("connection_id")
        and section(member, "target").get("kind") != "peer"
    )


def _rename(renames: dict[str, str], returned: set[str], value: Any, room: str) -> Any:
    if isinstance(value, list):
        return [_rename(renames, returned, member, room) for member in value]
    if "actor" in section(value):
        return {**value, "actor": _rename(renames, returned, value["actor"], room)}
    if not _is_local(value) or (room in returned and value["profile"] == "default"):
        return value
    name = {"profile": renames.get(value["profile"], value["profile"])}
    target = {"target": {**value["target"], **name}} if section(value, "target") else {}
    return {**value, **name, **target}


def _read_rooms(connection: sqlite3.Connection) -> dict[str, dict[Any, str]]:
    """By room id, the profile of each local member id."""
    if not database.columns(connection, "hosted_rooms"):
        return {}
    query = "SELECT room_id, members_json FROM hosted_rooms WHERE disbanded_at IS NULL"
    return {
        room: {
            member.get("member_id"): member["profile"]
            for member in filter(_is_local, keys.loaded(members) or ())
        }
        for room, members in connection.execute(query)
    }


def _refuse_open_turns(
    draft: Draft, connection: sqlite3.Connection, rooms: dict[str, dict[Any, str]]
) -> None:
    """A turn's id is a digest of the profile name, so Hermes could never publish its result."""
    if not database.columns(connection, "hosted_room_driver_tasks"):
        return
    query = """SELECT room_id, payload_json FROM hosted_room_driver_tasks
               WHERE status IN ('queued', 'running', 'stopping', 'indeterminate')"""
    for room, payload in connection.execute(query):
        name = rooms.get(room, {}).get(section(keys.loaded(payload)).get("target_member_id"))
        if name in draft.renames:
            draft.refuse(
                f"profile {name} has an unfinished turn in room {room}; wait for it, or stop it"
            )


def _note_remote_rooms(draft: Draft, connection: sqlite3.Connection) -> None:
    if not database.columns(connection, "hosted_room_peer_reservations"):
        return
    query = """SELECT room_id, target_profile FROM hosted_room_peer_reservations
               WHERE revoked_at IS NULL AND expires_at > CAST(strftime('%s') AS REAL)"""
    for room, name in connection.execute(query):
        if name in draft.renames:
            draft.note(
                f"Another host has profile {name} in its room {room}. "
                f"Invite it there again as {draft.renames[name]}."
            )


def _inherit_rooms(draft: Draft, rooms: dict[str, dict[Any, str]]) -> None:
    name = draft.root_profile.name
    inherited = sorted(room for room, members in rooms.items() if "default" in members.values())
    for room in inherited:
        if "default" in map(draft.renames.get, rooms[room].values()):
            draft.refuse(
                f"room {room} has both {name} and the old default as members, and Hermes rejects "
                "a room with one profile twice; declare `old_default: NAME`, or disband the room"
            )
    if inherited:
        details = [f"{name} replaces the old default in room {room}" for room in inherited]
        effects = edits.recording(draft, **{_INHERITED: inherited})
        draft.add("update", draft.record_file, details, effects)
