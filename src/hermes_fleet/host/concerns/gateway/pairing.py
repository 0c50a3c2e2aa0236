"""Pairing approvals, which 0.19's multiplexer reads for a named profile only from `pairing/`."""

from __future__ import annotations

from pathlib import Path

from ...effects.files import Put
from ...formats.trees import as_json, section
from ...hermes.layout import Profile
from ...planning import edits, settings
from ...planning.answering import Answering, bots_of
from ...planning.draft import Draft

# These adapters look for approvals themselves, and only among the default profile's.
_ASK_THE_ROOT = ("discord", "yuanbao")


def plan(draft: Draft, profile: Profile) -> None:
    """They are moved, as Hermes would merge a copy back in after an approval was revoked."""
    for platform in sorted(bots_of(draft, profile)):
        old, new = _files(profile, platform)
        if platform in _ASK_THE_ROOT:
            _refuse_unlisted(draft, profile, platform)
        approved = section(draft.json(old))
        if approved and draft.view.resolve(old) != draft.view.resolve(new):
            content = as_json({**approved, **section(draft.json(new))})
            effects = edits.writing(draft, new, content, 0o600)
            effects.append(Put(draft.view.resolve(old, follow=False), None))
            details = [f"+ the approvals in {draft.account.show(old)}"]
            draft.add("move", new, details, effects, "restart", profile.path)


def _files(profile: Profile, platform: str) -> tuple[Path, Path]:
    name = f"{platform}-approved.json"
    return profile.path / "platforms/pairing" / name, profile.path / "pairing" / name


def _paired_only(draft: Draft, profile: Profile, platform: str) -> set[str]:
    """The users whom nothing but an approval lets in."""
    approved = {user for file in _files(profile, platform) for user in section(draft.json(file))}
    listed = draft.env(profile).get(f"{platform.upper()}_ALLOWED_USERS", "").split(",")
    return approved.difference(map(str.strip, listed))


def _refuse_unlisted(draft: Draft, profile: Profile, platform: str) -> None:
    if _paired_only(draft, profile, platform):
        draft.refuse(
            f"this Hermes' multiplexer would lock out the users who are paired with the {platform} "
            f"bot of {profile.name}; list them in its {platform.upper()}_ALLOWED_USERS, upgrade "
            "Hermes, or declare `gateway.mode: standalone`"
        )


def note_routed(draft: Draft, answering: Answering) -> None:
    routed = {route.get("platform") for route in settings.routes(draft)}
    for platform, owners in answering.owners.items():
        if platform in routed and _paired_only(draft, owners[0], platform):
            draft.note(
                f"In routed {platform} chats, this Hermes ignores users who are only paired; list "
                f"those in {platform.upper()}_ALLOWED_USERS of {owners[0].name}."
            )
