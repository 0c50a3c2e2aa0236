"""Which transactions a rollback undoes on this host, and which backup it restores."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from itertools import dropwhile, takewhile

from .. import runs
from ..backups import store
from ..backups.store import Backup
from ..errors import Refusal
from ..journal import Journal
from ..planning.draft import Draft
from ..request import RollbackTask
from ..runs import Past

_RUN_ID = re.compile(r"\d{8}T\d{6}Z-\w+")


@dataclass(frozen=True)
class Goal:
    description: str
    # The newest first.
    undone: list[Past] = field(default_factory=list)
    backup: Backup | None = None
    # The host's last changes, as far as they restored that same backup. The oldest first.
    repeated: list[Past] = field(default_factory=list)


def goal(draft: Draft, task: RollbackTask) -> Goal:
    target, profile = task["to"], task["profile"]
    pasts = runs.all_of(draft.root)
    backups = [
        backup
        for backup in store.all_of(draft.root)
        if target in (None, backup.name) and (target or profile in backup.profiles)
    ]
    unreadable = store.unreadable(draft.root)
    if target in unreadable:
        raise unreadable[target].refusal()
    if unreadable and not target:
        draft.note(f"These backups cannot be read, and may be newer: {', '.join(unreadable)}.")
    if backups:
        return _to_backup(draft, pasts, backups[-1], profile)
    if profile or target is None:
        wanted = f"the backup {target}" if target else f"a backup of {profile}"
        raise Refusal(f"this host does not have {wanted}; `history` lists those that it has")
    own = [position for position, past in enumerate(pasts) if past.run == target]
    if own and pasts[own[0]].kind != "apply":
        raise Refusal(f"{target} is a rollback; to go forward again, use `apply --release`")
    if not (own or _RUN_ID.fullmatch(target)):
        raise Refusal(f"this host has no run or backup {target}; `history` lists those that it has")
    later = pasts[own[0] :] if own else _list_later(pasts, target, task.get("later_runs"))
    undone = _in_effect(pasts, later)
    if not undone:
        draft.note(f"Nothing that run {target} or a later one changed is in effect here.")
    return Goal(f"to before {target}", undone)


def _list_later(pasts: list[Past], target: str, later_runs: list[str] | None) -> list[Past]:
    """The transactions after the run `target`, which did not change this host."""

    def is_later(past: Past) -> bool:
        if later_runs is not None:
            return past.run in later_runs
        # Without the other hosts' histories, the controller's clock and this host's must agree.
        started = past.started.replace("-", "").replace(":", "")
        return past.run > target and started >= target.partition("-")[0]

    return list(dropwhile(lambda past: not is_later(past), pasts))


def list_transactions_since(backup: Backup, pasts: list[Past]) -> list[Past]:
    return [past for past in pasts if past.directory.name not in backup.manifest["transactions"]]


def _to_backup(draft: Draft, pasts: list[Past], backup: Backup, profile: str | None) -> Goal:
    if profile and profile not in backup.profiles:
        raise Refusal(
            f"the backup {backup.name} has only the profiles {', '.join(backup.profiles)}"
        )
    if draft.stage == "first":
        backup.verify()
    description = f"{f'{profile} ' if profile else ''}to the backup {backup.name}"
    changes = (past for past in reversed(pasts) if past.status == "changed")
    repeated = [*takewhile(lambda past: past.header.get("goal") == description, changes)][::-1]
    since = list_transactions_since(backup, pasts)
    undone = _in_effect(pasts, since) if is_own(draft, backup) and not profile else []
    return Goal(description, undone, backup, repeated)


def is_own(draft: Draft, backup: Backup) -> bool:
    """Whether it was made of this home, and not carried here."""
    return bool(backup.manifest["origin"] == draft.text(store.origin_file(draft.root)))


def _in_effect(pasts: list[Past], chosen: list[Past]) -> list[Past]:
    undone = runs.undone_by(pasts)
    remaining = [past for past in reversed(chosen) if past.directory.name not in undone]
    for past in remaining:
        if not past.header or past.status == runs.DAMAGED:
            raise Refusal(
                f"the journal and the receipt in {past.directory} are damaged, so it is unknown "
                "what to undo; restore a backup with --profile, or move that directory away"
            )
    return [past for past in remaining if past.kind == "apply" and past.status == "changed"]


def journal_of(draft: Draft, past: Past) -> Journal:
    """For a transaction with the status `changed`."""
    journal = Journal.stored(draft.root, past.directory)
    if not journal.is_past_undoing:
        raise journal.describe_damage()
    return journal
