"""Bot credentials: each value has one owner, and every other profile loses its copy."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from ..formats.trees import ABSENT
from ..hermes.platforms import PLATFORMS, Platform, fingerprint
from ..planning import bot_edits, edits
from ..planning.bots import Bots, Holding, Place
from ..planning.draft import Draft

Holdings = dict[Bots, list[Holding]]


def plan(draft: Draft) -> None:
    if "credentials" not in draft.declared:
        return
    claimed = {
        (draft.profile(name, "bots").path, platform)
        for name, platform_names in draft.declared["credentials"].items()
        for platform in platform_names
    }
    everyone = [Bots(draft, profile) for profile in draft.profiles()]
    changes: dict[Bots, dict[Place, Any]] = defaultdict(dict)
    for platform in PLATFORMS.values():
        # An isolating multiplexer has one listener, and checks each profile's own key on it.
        if platform.name == "api_server" and draft.hermes.isolates_profiles:
            continue
        held = {bots: bots.holdings(platform) for bots in everyone if platform in bots.mentioned}
        owners = []
        for bots in everyone:
            is_claimed = (bots.profile.path, platform.name) in claimed
            if is_claimed and not held.get(bots):
                draft.note(f"Profile {bots.profile.name} holds no {platform.name} credential yet.")
            if is_claimed or any(_is_declared(draft, bots, found) for found in held.get(bots, ())):
                owners.append(bots)
        enabled = [bots for bots in owners if _enable(draft, bots, platform)]
        for bots, copies in _copies(draft, platform, held, owners, enabled).items():
            if len(copies) < len(held[bots]):
                changes[bots].update(_without_copies(held[bots], copies))
            else:
                changes[bots].update(_without_bot(bots, platform))
                _set_logins_aside(draft, platform, bots, everyone)
    for bots, its_changes in changes.items():
        bot_edits.change(draft, bots.profile, its_changes)


def _is_declared(draft: Draft, bots: Bots, holding: Holding) -> bool:
    place = holding.place
    return draft.claims.get((bots.profile.path / place.file, place.keys)) not in (None, ABSENT)


def _enable(draft: Draft, owner: Bots, platform: Platform) -> bool:
    """A profile that is given a bot may have that platform disabled, from when it had a copy."""
    as_found = draft.bots_as_found.get(owner.profile.path)
    if not as_found or as_found.holdings(platform) or not owner.holdings(platform):
        return False
    changes = {
        place: True
        for place in owner.places(platform, ":enabled")
        if owner.value(place) is False
        and (owner.profile.path / place.file, place.keys) not in draft.claims
    }
    bot_edits.change(draft, owner.profile, changes)
    return bool(changes)


def _copies(
    draft: Draft, platform: Platform, held: Holdings, owners: list[Bots], enabled: list[Bots]
) -> Holdings:
    holders: dict[tuple[str, ...], Holdings] = defaultdict(lambda: defaultdict(list))
    for bots, holdings in held.items():
        for holding in holdings:
            holders[holding.identity][bots].append(holding)
    # `bots` also claims the credential that this run replaces.
    replaced = {
        holding.identity
        for owner in owners
        if platform.name in draft.declared["credentials"].get(owner.profile.name, ())
        and held.get(owner)
        and (as_found := draft.bots_as_found.get(owner.profile.path))
        for holding in as_found.holdings(platform)
    }
    copies: Holdings = defaultdict(list)
    key, foreign = draft.request["fingerprint_key"], draft.request["foreign_bots"]
    for identity, sharing in holders.items():
        if foreign and (new_host := foreign.get(fingerprint(key, platform.name, identity))):
            for bots, holdings in sharing.items():
                copies[bots] += holdings
                draft.note(
                    f"Profile {bots.profile.name} gives up its {platform.name} bot, "
                    f"which is declared for {new_host}."
                )
            continue
        owning = [bots for bots in sharing if bots in owners]
        if len(owning) == 1 or (not owning and identity in replaced):
            losers = [bots for bots in sharing if bots not in owning]
            for bots in losers:
                copies[bots] += sharing[bots]
            if (
                owning
                and not (owning[0].is_active(platform) or owning[0] in enabled)
                and any(bots.is_active(platform) for bots in losers)
            ):
                draft.refuse(
                    f"the {platform.name} bot would fall silent: its owner, "
                    f"{owning[0].profile.name}, does not have it enabled; "
                    f"set platforms.{platform.name}.enabled there"
                )
            continue
        if len(sharing) < 2:
            continue
        who = " and ".join(
            f"{bots.profile.name} ({found[0].place})" for bots, found in sharing.items()
        )
        first = next(iter(sharing)).profile.name
        advice = (
            "only one of them may declare it"
            if owning
            else f"declare its owner, as in profiles: {{{first}: {{bots: [{platform.name}]}}}}"
        )
        draft.refuse(f"profiles {who} hold the same {platform.name} credential; {advice}")
    return {bots: copies[bots] for bots in held if bots in copies}


def _without_copies(held: list[Holding], copies: list[Holding]) -> dict[Place, Any]:
    """For a profile that also has a bot of its own, perhaps in the same comma-separated list."""
    return {
        copy.place: ",".join(
            own.identity[0] for own in held if own.place == copy.place and own not in copies
        )
        or ABSENT
        for copy in copies
    }


def _without_bot(bots: Bots, platform: Platform) -> dict[Place, Any]:
    written = f"{platform.identities} {platform.qualifiers} {platform.secrets} {platform.switch}"
    places = [*bots.places(platform, written), *bots.allowlists(platform)]
    return {**bot_edits.removing(places), **bot_edits.disabling(bots, platform)}


def _set_logins_aside(draft: Draft, platform: Platform, loser: Bots, everyone: list[Bots]) -> None:
    view, profile = draft.view, loser.profile
    in_use = set()
    for bots in everyone:
        if bots is not loser:
            paths = [
                str(bots.value(place)) for place in bots.places(platform, ":extra.session_path")
            ]
            paths += platform.logins.split()
            in_use |= {
                view.resolve(bots.profile.path / draft.account.expand(path)) for path in paths
            }
    for login in platform.logins.split():
        path = profile.path / login
        if view.exists(path) and view.resolve(path, follow=False) not in in_use:
            archive = draft.set_aside(f"{profile.name}.logins") / login
            details = [f"set aside in {draft.account.show(archive)}"]
            effects = edits.moving(draft, path, archive)
            draft.add("delete", path, details, effects, "restart", profile.path)
