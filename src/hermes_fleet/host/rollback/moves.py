"""Moving back what a transaction moved, and withdrawing the directories that it made."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from ..effects.effect import Effect
from ..effects.files import RemoveDirectory
from ..effects.moves import MoveProfile, stays
from ..hermes import layout
from ..hermes.relocation import Relocation
from ..journal import Journal
from ..planning import edits, usage, writers
from ..planning.draft import Draft
from ..planning.promises import Store
from ..view import View
from . import departed

MOVE_KEYS = ("source", "destination")


@dataclass(frozen=True)
class Hop:
    source: Path
    destination: Path
    # Set where only the entries of a profile move, and not these.
    staying: frozenset[str] | None = None

    def follow(self, path: Path) -> Path:
        if path.parts[: len(self.source.parts)] != self.source.parts:
            return path
        within = path.relative_to(self.source)
        is_left = self.staying is not None and within.parts and stays(within.parts[0], self.staying)
        return path if is_left else self.destination / within


@dataclass
class WayBack:
    hops: list[Hop] = field(default_factory=list)
    # For each entry of the journal, how many hops lie before the state in which it was written.
    positions: dict[int, int] = field(default_factory=dict)

    def follow(self, path: Path, position: int = 0) -> Path:
        for hop in self.hops[position:]:
            path = hop.follow(path)
        return path


def named(draft: Draft, recorded: str) -> Path:
    """A journal's path as Hermes spells it, also where `profiles` is a link."""
    profiles = draft.root / "profiles"
    real = f"{draft.before.view.resolve(profiles)}/"
    return profiles / recorded.removeprefix(real) if recorded.startswith(real) else Path(recorded)


def deleted_since(draft: Draft, journal: Journal, way: WayBack) -> set[str]:
    """The names of the profiles that the transaction knew, and that no move has brought back."""
    found = set()
    for number, entry in journal.effects:
        homes = [service["home"] for service in entry.get("services", ())]
        for path in filter(None, (entry.get("path"), entry.get("source"), *homes)):
            home = departed.home_of(draft, way.follow(named(draft, path), way.positions[number]))
            if home and home.parent.name == "profiles" and not draft.view.exists(home):
                found.add(home.name)
    return found


def plan(draft: Draft, journal: Journal) -> WayBack:
    way = WayBack()
    for number, entry in reversed(journal.effects):
        way.positions[number] = len(way.hops)
        paths = {key: named(draft, entry[key]) for key in ("path", *MOVE_KEYS) if key in entry}
        if entry["undo"] == "move_back":
            move_back(draft, way, paths["destination"], paths["source"])
        elif entry["undo"] == "move_profile_back":
            _move_profile_back(draft, way, paths["destination"], paths["source"], entry["staying"])
        elif entry["undo"] == "withdraw_directory":
            path = paths["path"]
            if path.parent == draft.root / "profiles" and draft.view.exists(path):
                _set_aside(draft, way, path, "the run had created it")
    return way


def predict(draft: Draft, journals: list[Journal]) -> WayBack:
    """The moves that undo all the `journals`. It adds no step to `draft`."""
    trial = draft.create_sibling(View())
    return WayBack([hop for journal in journals for hop in plan(trial, journal).hops])


def move_back(draft: Draft, way: WayBack, present: Path, old: Path) -> None:
    show = draft.account.show
    if not draft.view.exists(present):
        if not present.name.endswith(".leftovers"):
            draft.note(f"{show(present)} is gone, so {show(old)} cannot come back.")
        return
    if departed.has_held(draft, old) and departed.home_of(draft, present):
        draft.note(f"{show(present)} stays where it is, as its profile was deleted since.")
        return
    if draft.view.exists(old):
        _set_aside(draft, way, old, "! it has appeared since, and is in the way")
    subject = f"{show(present)} back to {show(old)}"
    draft.add("move", subject, (), edits.moving(draft, present, old), "stop", _home(draft, old))
    way.hops.append(Hop(present, old))


def _move_profile_back(
    draft: Draft, way: WayBack, present: Path, old: Path, stayed: list[str]
) -> None:
    show = draft.account.show
    staying = frozenset([*stayed, *layout.RUNTIME, *draft.hermes.entries_in(draft.root)])
    if not draft.view.is_directory(present):
        draft.note(f"{show(present)} is gone, so the profile that was at {show(old)} starts empty.")
        return
    effects = [*edits.directories(draft, old), MoveProfile(present, old, staying)]
    subject = f"the profile at {show(present)} back to {show(old)}"
    draft.add("move", subject, (), effects, "stop", draft.root)
    way.hops.append(Hop(present, old, staying))


def _set_aside(draft: Draft, way: WayBack, path: Path, reason: str) -> None:
    is_emptied = any(hop.source == path and hop.staying is not None for hop in way.hops[-1:])
    name = f"{path.name}.leftovers" if is_emptied else path.name
    kept = draft.set_aside(name)
    while draft.view.exists(kept):
        kept = kept.with_name(f"{kept.name}.again")
    details = [f"{reason}; all that it holds is set aside in {draft.account.show(kept)}"]
    effects = edits.moving(draft, path, kept)
    draft.add("delete", path, () if is_emptied else details, effects, "stop", _home(draft, path))
    way.hops.append(Hop(path, kept))


def _home(draft: Draft, path: Path) -> Path:
    parts = path.relative_to(draft.root).parts if path.is_relative_to(draft.root) else ()
    return draft.root.joinpath(*parts[:2]) if parts[:1] == ("profiles",) else draft.root


def conclude(draft: Draft, way: WayBack) -> Relocation | None:
    """Tells the draft where each profile has ended up. None if no profile has moved."""
    before = draft.before.profiles()
    draft.moves = {old.path: end for old in before if (end := way.follow(old.path)) != old.path}
    paths = {old: new for old, new in draft.moves.items() if old != draft.root}
    for name in draft.before.view.names(draft.root):
        if draft.moves and (moved := way.follow(draft.root / name)) != draft.root / name:
            paths[draft.root / name] = moved
    paths |= {source: way.follow(source) for source in list_returning_directories(draft, way)}
    if draft.moves:
        _record_successors(draft, way)
    return usage.build_relocation(draft, paths) if paths else None


def list_returning_directories(draft: Draft, way: WayBack) -> list[Path]:
    """The set-aside profile directories that the hops move."""
    return [
        source
        for source in dict.fromkeys(hop.source for hop in way.hops)
        if departed.home_of(draft, source) == source
        and source not in draft.moves
        and draft.before.view.exists(source)
    ]


def _record_successors(draft: Draft, way: WayBack) -> None:
    before = draft.before.profiles()
    draft.plan.settles = {old.name: way.follow(old.path) for old in before}
    for old in before:
        if (new := draft.successor(old)) and (old.is_root or old.path in draft.moves):
            draft.plan.promises.stores.append(Store(new.name, old.path, new.path))
            if new.hermes_name != old.hermes_name:
                draft.renames[old.hermes_name] = new.hermes_name
    held = {draft.root / "state.db", draft.root / "kanban.db"}
    writers.refuse_open_files(
        draft,
        lambda path: path in held or (path.is_relative_to(draft.root) and way.follow(path) != path),
    )


def withdraw_directories(draft: Draft, journal: Journal, way: WayBack) -> None:
    """Of the directories that the transaction made in the Hermes home, the empty ones go."""
    paths = [
        way.follow(named(draft, entry["path"]), way.positions[number])
        for number, entry in reversed(journal.effects)
        if entry["undo"] == "withdraw_directory"
    ]
    ours = draft.root / layout.OUR_DIRECTORY
    inside = [p for p in paths if p.is_relative_to(draft.root) and not p.is_relative_to(ours)]
    if effects := remove_empty_directories(draft, inside):
        subject = f"the empty directories that run {journal.header['run']} created"
        draft.add_previewed("delete", subject, (), effects, "none", None)


def withdraw_outside_directories(draft: Draft, journals: list[Journal]) -> None:
    """These go last, as a suspended boot link leaves its directory empty until then."""
    entries = (entry for journal in journals for _, entry in reversed(journal.effects))
    paths = (named(draft, e["path"]) for e in entries if e["undo"] == "withdraw_directory")
    outside = [path for path in paths if not path.is_relative_to(draft.root)]
    draft.plan.last += remove_empty_directories(draft, outside)


def remove_empty_directories(draft: Draft, paths: list[Path]) -> list[Effect]:
    """The previewed effects. In `paths`, each directory must come before its parent."""
    effects = []
    for path in paths:
        node = draft.view.node(path, follow=False)
        if node and node.is_directory and not draft.view.names(path):
            effects += draft.preview([RemoveDirectory(path)])
    return effects
