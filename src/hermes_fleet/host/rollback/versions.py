"""The Hermes that runs after a rollback, and the databases that it is to open."""

from __future__ import annotations

from pathlib import Path

from ..backups.store import Backup
from ..concerns import install
from ..concerns.history import pruning
from ..effects.upgrades import LowerSchema
from ..errors import Refusal
from ..hermes import forwarders, history, installation
from ..hermes.installation import Installation
from ..journal import Journal
from ..planning.draft import Draft
from .stages import Stages


def plan(stages: Stages, journals: list[Journal], backup: Backup | None) -> None:
    draft = stages.whole
    link = draft.account.bin / "hermes"
    is_rewritten = draft.view.on_disk(link) != (link.resolve() if link.exists() else None)
    if is_rewritten or draft.view.resolve(link) != link.resolve():
        hermes = _returning(draft, link)
        install.disrupt_all(draft)
        _lower_schemas(draft, journals, hermes.schema_version if hermes else 0)
    else:
        hermes = draft.installed_hermes
    if backup and hermes:
        for name in backup.profiles:
            shown = f"the history of {name} in the backup"
            install.refuse_newer_schema(draft, hermes, backup.home(name) / "state.db", shown)
        if hermes.prunes_sessions and not backup.manifest.get("was_pruned"):
            stages.add(pruning.spare_all_chats)


def _returning(draft: Draft, link: Path) -> Installation | None:
    account, view = draft.account, draft.view
    if not view.exists(link):
        return installation.find_unpinned(account, draft.root, draft.request["command"])
    if not view.node(program := forwarders.resolve_forwarder(view, link)):
        raise Refusal(
            f"the Hermes to go back to, {account.show(program)}, is gone; "
            "put it back, or pin a version that can read the databases"
        )
    content = None if view.on_disk(program) else view.read(program)
    return installation.identify(account, draft.root, program, content)


def _lower_schemas(draft: Draft, journals: list[Journal], known: int) -> None:
    saved = [
        journal.kept(number)
        for journal in reversed(journals)
        for number, entry in journal.effects
        if entry["undo"] == "return_database"
    ]
    older = known or min(filter(None, map(history.schema_version, saved)), default=0)
    models = {
        path: history.namespace_of_each(path).keys()
        for path in saved
        if 0 < history.schema_version(path) <= older
    }
    for profile in draft.profiles() if older else ():
        found = draft.view.on_disk(profile.database)
        if (newer := history.schema_version(found)) > older:
            # Another profile's would leave traces of its chats behind.
            sessions = history.namespace_of_each(found)
            own = next((path for path, had in models.items() if not had.isdisjoint(sessions)), None)
            draft.plan.last.insert(0, LowerSchema(draft.view.resolve(profile.database), own, older))
            details = [f"~ schema: {newer} -> {older}, with every message"]
            draft.add("update", profile.database, details, (), "stop", profile.path)
