"""Which backups go, once a new one is verified."""

from __future__ import annotations

import shutil
from collections.abc import Collection

from ..hermes.layout import OUR_DIRECTORY
from ..planning.draft import Draft
from ..request import BackupTask
from . import lineage
from .lineage import Holding
from .store import Backup


def surplus(draft: Draft, older: list[Backup], task: BackupTask) -> list[Backup]:
    """Of the backups that there are before the new one. The last copy of anything stays."""
    if task["keep"] is None:
        return []
    # A label stands for one moment: once pruned, a deploy would make it again of a later one.
    unlabelled = [backup for backup in older if not backup.is_labelled]
    kept = task["keep"] - (0 if task["label"] else 1)
    if not (candidates := unlabelled[: max(len(unlabelled) - kept, 0)]):
        return []
    homes = {profile.path: profile.name for profile in draft.profiles()}
    homes |= {path: path.name for path in (draft.root / OUR_DIRECTORY).glob("set-aside/*/*")}
    names = set(homes.values())
    held = [found for home in homes for found in lineage.holdings(home, lineage.identities(home))]
    found = []
    staying = [backup for backup in older if backup not in candidates]
    for backup in (*staying, *reversed(candidates)):
        holdings = _holdings(backup)
        if backup in candidates:
            if not (only_here := _only_here(holdings, names, held)):
                found.append(backup)
                continue
            draft.note(
                f"The backup {backup.name} stays, as no other place has {' or '.join(only_here)}. "
                "Delete its directory if you do not need that."
            )
        names.update(holdings)
        held += [holding for its_own in holdings.values() for holding in its_own]
    return found


def _holdings(backup: Backup) -> dict[str, list[Holding]]:
    return {
        name: lineage.holdings(backup.home(name), described.get("identities", {}))
        for name, described in backup.manifest["profiles"].items()
    }


def _only_here(
    holdings: dict[str, list[Holding]], names: set[str], held: list[Holding]
) -> list[str]:
    found = [f"a profile called {name}" for name in holdings if name not in names]
    return found + [
        f"the {holding.part} that {name} had then"
        for name in holdings
        for holding in holdings[name]
        if name in names and not lineage.has_gone_on(holding, held)
    ]


def prune(backups: Collection[Backup]) -> None:
    for backup in backups:
        # Under this name it is no backup any more, should the removal be cut short.
        shutil.rmtree(backup.directory.rename(backup.directory.with_name(f".old-{backup.name}")))
