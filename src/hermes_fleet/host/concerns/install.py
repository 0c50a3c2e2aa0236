"""Install: the pinned Hermes is built beside the running one, and one file switches to it."""

from __future__ import annotations

import re
from functools import partial
from pathlib import Path

from ..effects.effect import Effect
from ..effects.files import Put
from ..hermes import forwarders, history, installation
from ..hermes.installation import Installation
from ..hermes.pins import Build
from ..planning import edits, writers
from ..planning.draft import Draft
from ..planning.plan import Step
from .history import pruning

_DATABASES = ("state.db", "projects.db", "kanban.db")


def plan(draft: Draft) -> None:
    """Before the other concerns, which are planned for the new Hermes."""
    if (build := draft.build) is None:
        _require_version(draft)
    elif not build.is_in_use:
        old = draft.replaced_hermes
        details = [f"~ {old.version or old.command} ->" if old else "+", build.source]
        details = [" ".join(details)]
        if not build.is_built:
            draft.plan.unbuilt = build
            details.append("built first, beside what runs; then all is planned again for it")
        if any(profile.database.exists() for profile in draft.profiles()):
            details.append("the databases are saved before it opens them")
        effects = edits.directories(draft, build.command.parent)
        draft.add("update" if old else "create", "Hermes", details, effects, "stop", draft.root)
        draft.preview(_switch(draft, build))
        disrupt_all(draft)
        if not re.search(r"==|\.whl|@", build.pin["package"] or "=="):
            draft.note(f"{build.source} names no exact version, so hosts may get different ones.")


def disrupt_all(draft: Draft) -> None:
    profiles = draft.before.profiles()
    draft.disrupted |= {profile.path for profile in profiles}
    writers.refuse_open_files(draft, {p.database.resolve() for p in profiles}.__contains__)


def conclude(draft: Draft) -> None:
    """After them, when each profile is in its place."""
    # Also where the pin has just been dropped.
    if draft.build or installation.pinned_directory(draft.account).exists():
        for profile in draft.before.profiles():
            path = profile.database
            refuse_newer_schema(draft, draft.hermes, path, draft.account.show(path))
    if (build := draft.build) is None or build.is_in_use:
        return
    from ..effects.upgrades import KeepDatabase, RunInstaller, WatchFile

    old = draft.replaced_hermes
    if build.hermes.prunes_sessions and not (old and old.prunes_sessions):
        pruning.spare_all_chats(draft)
    effects: list[Effect] = [KeepDatabase(path) for path in _databases(draft)]
    switch = _switch(draft, build)
    if build.is_checkout:
        from .. import building

        # The installer writes its own commands there.
        finish = partial(building.finish, build)
        settings = (path for p in draft.profiles() for path in (p.config_file, p.env_file))
        watched = [
            WatchFile(draft.view.resolve(path)) for path in settings if draft.view.node(path)
        ]
        effects += [
            *(Put(put.path, None) for put in switch),
            *watched,
            RunInstaller(finish, watched),
        ]
    draft.plan.last[:0] = [*effects, *switch]
    if not draft.request["is_whole"]:
        for unit in draft.gateways.units:
            if f"path={build.command} " not in unit.loaded.get("ExecStart", ""):
                draft.note(f"{unit} starts another Hermes until the operation `gateway` has run.")


def _switch(draft: Draft, build: Build) -> list[Put]:
    """The changes in `~/.local/bin` that put the build to use."""
    directory = draft.view.resolve(build.command.parent)
    if not build.has_launcher:
        return [Put(directory / "hermes", str(build.program))]
    return [
        Put(path, content, 0o755)
        for name, content in forwarders.render_forwarders(build.program).items()
        # Of its other commands, a file that is not a forwarder is the user's.
        if (path := directory / name).name == "hermes"
        or not draft.view.exists(path)
        or forwarders.resolve_forwarder(draft.view, path) != draft.view.resolve(path)
    ]


def _databases(draft: Draft) -> list[Path]:
    boards = draft.root / "kanban/boards"
    paths = [profile.path / name for profile in draft.profiles() for name in _DATABASES]
    paths += [boards / board / "kanban.db" for board in draft.view.names(boards)]
    return list(dict.fromkeys(draft.view.resolve(path) for path in paths if draft.view.node(path)))


def refuse_newer_schema(draft: Draft, hermes: Installation, path: Path, shown: str) -> None:
    if hermes.schema_version and (found := history.schema_version(path)) > hermes.schema_version:
        draft.refuse(
            f"{shown} has schema {found}, and Hermes {hermes.version} knows only "
            f"{hermes.schema_version}; use the newer Hermes, or undo its upgrade with `rollback`"
        )


def _require_version(draft: Draft) -> None:
    wanted, found = draft.declared["install"]["require_version"], draft.hermes.version
    if wanted and not f"{found}.".startswith(f"{wanted}."):
        details = [
            f"~ {found or 'an unknown version'} -> {wanted}",
            "it was installed otherwise; update it there, or declare `install.package`",
        ]
        draft.plan.deferred.append(Step(draft.concern, "update", "Hermes", details))
