"""After the undo of a promotion, each profile uses the logins that it owned just before.

Taking back the run's edits returns the logins that existed then. This covers those made since.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

from ..concerns.promotion import loans, logins
from ..effects.files import Put
from ..formats import merging
from ..formats.trees import ABSENT, KeyPath, section
from ..hermes.layout import Profile
from ..planning.draft import Draft
from .moves import WayBack, list_returning_directories


class Login(NamedTuple):
    keys: KeyPath
    value: Any
    # Its owner's directory after the undo.
    home: Path
    # False for a login at the root that the outgoing default may merely have borrowed.
    is_owner_known: bool = True


def plan(draft: Draft, way: WayBack, returning: Profile | None) -> None:
    """`returning` is the named profile that becomes the default again, as it was before."""
    owned, live = _list_logins(draft, way), [profile.path for profile in draft.profiles()]
    # The root's come first, since the others may borrow them.
    for login in sorted(owned, key=lambda login: login.home != draft.root):
        if login.home in live:
            _return_to_owner(draft, login, owned)
    if returning:
        _remove_leftover(draft, way.follow(returning.path / merging.LOGINS))


def _read(draft: Draft, home: Path) -> dict[KeyPath, Any]:
    return logins.held(merging.keyed(merging.LOGINS, draft.view.read(home / merging.LOGINS)))


def _shares_root_file(draft: Draft, home: Path) -> bool:
    own, of_root = (draft.view.resolve(path / merging.LOGINS) for path in (home, draft.root))
    return home != draft.root and own == of_root


def _list_logins(draft: Draft, way: WayBack) -> list[Login]:
    before, outgoing = draft.before, draft.moves[draft.root]
    found, at_root = [], _read(before, draft.root)
    lenders: dict[KeyPath, Path] = {}
    set_aside = [Profile(path.name, path) for path in list_returning_directories(draft, way)]
    for profile in (*before.named_profiles(), *set_aside):
        home = way.follow(profile.path)
        own = {} if _shares_root_file(before, profile.path) else _read(before, profile.path)
        found += [Login(keys, value, home) for keys, value in own.items()]
        lent = map(loans.get_keys, loans.list_lent(before, profile))
        lenders |= {keys: home for keys in lent if keys not in own}
    # None after a promotion by a release that did not record it.
    inherited = before.record.get(loans.INHERITED)
    has_stayed = way.follow(draft.root / merging.LOGINS).parent == draft.root
    for keys, value in at_root.items():
        is_new = has_stayed and inherited is not None and "/".join(keys) not in inherited
        found.append(Login(keys, value, lenders.get(keys, outgoing), keys in lenders or is_new))
    return found


def _return_to_owner(draft: Draft, login: Login, owned: list[Login]) -> None:
    keys, value, home, _ = login
    if _shares_root_file(draft, home):
        return
    owner, own = draft.profile_at(home), _read(draft, home)
    holders = [p.path for p in draft.profiles() if _read(draft, p.path).get(keys) == value]
    if home in holders or (holders and not login.is_owner_known):
        return
    if keys not in own and draft.root in holders:
        loans.record_loan(draft, owner, keys)
        return
    # A refresh token works only once, so no copy stays with a profile that does not own it.
    owners = [other.home for other in owned if (other.keys, other.value) == (keys, value)]
    for holder in holders:
        if holder not in owners and not _shares_root_file(draft, holder):
            loans.edit_logins(
                draft, holder, {keys: ABSENT}, f"- {owner.name}'s login for {keys[1]}"
            )
    stored = section(draft.json(home / merging.LOGINS))
    header: dict[KeyPath, Any] = {} if stored else {("version",): 1}
    loans.edit_logins(draft, home, {**header, keys: value}, f"+ its own login for {keys[1]}")


def _remove_leftover(draft: Draft, path: Path) -> None:
    """The returning default's own file, where the root's had stayed. Its logins are there now."""
    node = draft.view.node(path, follow=False)
    if path.parent == draft.root or not (node and node.is_file):
        return
    own = merging.keyed(merging.LOGINS, content := draft.view.read(path))
    if provider := own.get("active_provider"):
        loans.edit_logins(draft, draft.root, {("active_provider",): provider}, "~ active_provider")
    if own:
        draft.add("delete", path, (), [Put(path, None, based_on=content)], "stop", draft.root)
