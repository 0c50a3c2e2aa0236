"""The profile directories that may hold chats, and whose the namespaces in them are."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from ...errors import Refusal
from ...hermes import database, history
from ...hermes.keys import MAIN
from ...hermes.layout import Profile
from ...planning.answering import Answering, bots_of
from ...planning.draft import Draft


@dataclass(eq=False)
class Home:
    """A profile directory, from before the plan to after it."""

    before: Profile
    # None once it is set aside.
    after: Profile | None
    directory: Path
    # Its `state.db` as it lies on disk now, and the namespaces in each of its tables.
    found: Path | None = None
    namespaces: dict[str, frozenset[str]] = field(default_factory=dict)
    # The tables that it has, or that the plan gives it.
    tables: frozenset[str] = frozenset()
    is_unreadable: bool = False

    @property
    def database(self) -> Path:
        return self.directory / "state.db"

    @property
    def name(self) -> str:
        name = (self.after or self.before).name
        return "old default" if name == "default" and not self.after else name


def observe(draft: Draft, answering: Answering) -> tuple[list[Home], dict[str, Home]]:
    """The homes, and the owner of each namespace but `main`."""
    homes = [
        _observe(draft, profile, draft.successor(profile), answering)
        for profile in draft.before.profiles()
    ]
    taken = {home.directory for home in homes}
    homes += [Home(new, new, new.path) for new in draft.profiles() if new.path not in taken]
    in_use = {name for home in homes for found in home.namespaces.values() for name in found}
    # A named profile is set aside as it is, unless it has chats elsewhere to take along.
    homes = [home for home in homes if home.after or home.before.is_root or home.name in in_use]
    owners = {home.before.name: home for home in reversed(homes)}
    by_name = {home.name: home for home in reversed(homes) if home.after}
    for name, home in by_name.items():
        # A root that gets its name only now may have been promoted by hand.
        if name in in_use and name not in owners and home.before.name != "default":
            leftovers = Profile(name, draft.set_aside(f"{name}.chats"))
            homes.append(owners.setdefault(name, Home(leftovers, None, leftovers.path)))
        owners.setdefault(name, home)
    declared = draft.declared.get("profiles", {})
    former = {str(found["renamed_from"]): name for name, found in declared.items()}
    for old, new in former.items():
        if new in by_name:
            owners.setdefault(old, by_name[new])
    by_directory = {home.directory: home for home in homes}
    for name, directory in draft.former_names.items():
        if directory in by_directory:
            owners[name] = by_directory[directory]
        elif name in in_use:
            # A rollback has set it aside, and its chats in the root's database go with it.
            owners[name] = _observe(draft, Profile(name, directory), None, answering)
            homes.append(owners[name])
    return homes, owners


def _observe(draft: Draft, profile: Profile, after: Profile | None, answering: Answering) -> Home:
    before = draft.before
    found = before.view.on_disk(profile.database)
    home = Home(profile, after, draft.moves.get(profile.path, profile.path), found)
    home.namespaces = dict.fromkeys(("sessions", "routes", "deliveries"), frozenset())
    try:
        if found:
            with database.reading(found) as connection:
                home.tables = frozenset(database.tables(connection))
                home.namespaces = {
                    "sessions": history.namespaces(connection, "sessions"),
                    "routes": history.namespaces(
                        connection, "gateway_routing", before.scope(profile.path)
                    ),
                    "deliveries": history.namespaces(connection, "delivery_obligations"),
                }
    except Refusal as refusal:
        chats = after and (after in answering.taking_turns or bots_of(draft, after))
        if profile.is_root or chats:
            raise
        home.is_unreadable = True
        draft.note(f"{str(refusal).partition(';')[0]}, so its chats were not looked at.")
    # An older Hermes has its routes only in the mirror.
    if not home.is_unreadable and before.view.exists(profile.path / history.MIRROR):
        home.namespaces["routes"] |= {MAIN}
    return home
