"""The settings that make the root's gateway serve every profile, or only its own."""

from __future__ import annotations

import os

from ...errors import Refusal
from ...formats.trees import ABSENT, KeyPath, lookup
from ...hermes import hooks
from ...hermes.layout import Profile
from ...hermes.platforms import PLATFORMS
from ...planning import edits, settings
from ...planning.bots import TRUE_WORDS, Bots
from ...planning.draft import Draft

_DROP_PENDING: KeyPath = ("platforms", "telegram", "extra", "drop_pending_on_cold_boot")
_MANAGED_SCOPE = "/etc/hermes"


def plan(draft: Draft, mode: str) -> None:
    if mode == "multiplex":
        _multiplex(draft)
    else:
        _standalone(draft)
    for profile in draft.profiles() if draft.hermes.keeps_pending_messages else ():
        if (
            _has_telegram(draft, profile)
            and (profile.config_file, _DROP_PENDING) not in draft.claims
        ):
            edits.config(draft, profile, {_DROP_PENDING: False})
    if not draft.account.confined and os.path.isdir(_MANAGED_SCOPE):
        draft.note(
            f"{_MANAGED_SCOPE} overrides the settings of every profile, and was not checked."
        )


def is_standalone(draft: Draft) -> bool:
    declared = draft.declared.get("gateway")
    return declared["mode"] == "standalone" if declared else not settings.is_multiplexed(draft)


def _multiplex(draft: Draft) -> None:
    root = draft.root_profile
    edits.config(draft, root, {settings.gateway_key(draft, "multiplex_profiles"): True})
    # The variable beats the config.
    if (draft.env(root).get(settings.MULTIPLEX_VARIABLE) or "true").lower() not in TRUE_WORDS:
        edits.env(draft, root, {settings.MULTIPLEX_VARIABLE: None})
    for profile in draft.named_profiles():
        if lookup(draft.config(profile), settings.STANDALONE_KEY) not in (ABSENT, False, None):
            edits.config(draft, profile, {settings.STANDALONE_KEY: ABSENT})


def _standalone(draft: Draft) -> None:
    hermes = draft.hermes
    if hermes.always_multiplexes and not hermes.has_standalone_key:
        raise Refusal("this Hermes has no standalone gateways; declare `gateway.mode: multiplex`")
    for profile in draft.profiles():
        keep_apart(draft, profile)


def keep_apart(draft: Draft, profile: Profile) -> None:
    """Has the profile's gateway serve it, and no other."""
    if draft.hermes.has_standalone_key:
        # Such a Hermes turns the root's switch on again whenever it starts.
        if not profile.is_root:
            edits.config(draft, profile, {settings.STANDALONE_KEY: True})
        return
    # A clone of the root has its switch too.
    switches = [("multiplex_profiles",), ("gateway", "multiplex_profiles")]
    config = draft.config(profile)
    on = [keys for keys in switches if lookup(config, keys) not in (ABSENT, False, None)]
    # Where the switch is not set, a later Hermes decides for itself.
    if profile.is_root and draft.hermes.isolates_profiles:
        on.append(settings.gateway_key(draft, "multiplex_profiles"))
    edits.config(draft, profile, dict.fromkeys(on, False))
    if draft.env(profile).get(settings.MULTIPLEX_VARIABLE, "").lower() in TRUE_WORDS:
        edits.env(draft, profile, {settings.MULTIPLEX_VARIABLE: None})


def _has_telegram(draft: Draft, profile: Profile) -> bool:
    return Bots(draft, profile).is_active(PLATFORMS["telegram"])


def should_keep_pending_messages(draft: Draft, profile: Profile) -> bool:
    """Whether it has a Telegram bot whose backlog the config does not ask to discard."""
    return lookup(draft.config(profile), _DROP_PENDING) is not True and _has_telegram(
        draft, profile
    )


def drops_pending_messages(draft: Draft, profile: Profile) -> bool:
    if draft.hermes.keeps_pending_messages:
        setting = lookup(draft.config(profile), _DROP_PENDING)
        keeps = setting is not ABSENT and not setting
    else:
        home = draft.root if profile in settings.secondaries(draft) else profile.path
        keeps = draft.view.exists(hooks.get_directory(home, hooks.TELEGRAM) / hooks.MANIFEST_FILE)
    return _has_telegram(draft, profile) and not keeps
