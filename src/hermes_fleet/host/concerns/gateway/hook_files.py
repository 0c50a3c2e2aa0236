"""Installs our gateway hooks in each profile whose gateway needs them, and removes other copies."""

from __future__ import annotations

from typing import Any

from ...effects.effect import Effect
from ...effects.files import Put, RemoveDirectory
from ...formats.trees import as_json
from ...hermes import hooks, setting_scopes
from ...hermes.layout import Profile
from ...planning import edits, settings
from ...planning.answering import Answering
from ...planning.draft import Draft
from . import mode, restarts, unit_settings

# These run a turn for any served profile, under `/p/NAME/`.
_LISTENERS = frozenset({"api_server", "webhook"})
_DESCRIPTIONS = {
    hooks.ISOLATION: "gives each profile its own variables, shell, approvals and turn limit",
    hooks.TELEGRAM: "keeps the Telegram messages that arrive during a restart",
}


def plan(draft: Draft) -> None:
    gateway_homes = {unit.profile.path for unit in draft.wanted_units}
    gateway_homes |= {unit.home for unit in draft.gateways.units if unit not in draft.retired_units}
    has_telegram = [
        profile
        for profile in draft.profiles()
        if profile.path in gateway_homes and _serves_telegram(draft, profile)
    ]
    telegram_options = {"keep_pending_updates": not draft.hermes.keeps_pending_messages}
    _converge_hook(draft, hooks.TELEGRAM, has_telegram, telegram_options)
    isolation_options = {
        "process_wide": setting_scopes.PROCESS_WIDE_VARIABLES.pattern,
        "of_bots": setting_scopes.BOT_VARIABLES.pattern,
    }
    multiplexers = [draft.root_profile] if _needs_isolation(draft) else []
    _converge_hook(draft, hooks.ISOLATION, multiplexers, isolation_options)


def _serves_telegram(draft: Draft, profile: Profile) -> bool:
    served = [profile, *(settings.secondaries(draft) if profile.is_root else ())]
    return any(mode.should_keep_pending_messages(draft, owner) for owner in served)


def _needs_isolation(draft: Draft) -> bool:
    if draft.hermes.isolates_profiles or not settings.is_multiplexed(draft):
        return False
    answering = Answering(draft)
    is_needed = (
        any(not profile.is_root for profile in answering.taking_turns)
        or (settings.secondaries(draft) and not _LISTENERS.isdisjoint(answering.owners))
        # Without the hook, the multiplexer ignores the model keys that a wrapper supplies.
        or unit_settings.get_settings(draft).wrapper
    )
    return bool(is_needed) and setting_scopes.supports_isolation_hook(draft.hermes.code)


def _converge_hook(
    draft: Draft, name: str, profiles: list[Profile], options: dict[str, Any]
) -> None:
    view = draft.view
    for profile in profiles:
        # An undeclared gateway is left alone, unless this run restarts it.
        if "gateway" in draft.declared or profile.path in restarts.disrupted_homes(draft):
            _install_hook(draft, name, profile, options)
    # Profiles may share `hooks/` through a link.
    in_use = {view.resolve(hooks.get_directory(profile.path, name)) for profile in profiles}
    for profile in draft.profiles():
        directory = hooks.get_directory(profile.path, name)
        if view.exists(directory / hooks.MANIFEST_FILE) and view.resolve(directory) not in in_use:
            target = view.resolve(directory)
            files = [target / hooks.MANIFEST_FILE, target / hooks.HANDLER_FILE]
            effects: list[Effect] = [Put(file, None) for file in files if view.exists(file)]
            draft.add("delete", directory, (), [*effects, RemoveDirectory(target)])


def _install_hook(draft: Draft, name: str, profile: Profile, options: dict[str, Any]) -> None:
    directory = hooks.get_directory(profile.path, name)
    manifest = {"name": name, "description": _DESCRIPTIONS[name], "events": ["gateway:startup"]}
    contents = {
        directory / hooks.HANDLER_FILE: hooks.read_handler(name),
        directory / hooks.MANIFEST_FILE: as_json({**manifest, **options}),
    }
    is_new = not draft.view.exists(directory / hooks.MANIFEST_FILE)
    effects: list[Effect] = []
    for path, content in contents.items():
        if draft.view.read(path) != content:
            effects += draft.preview(edits.writing(draft, path, content))
    if effects:
        # The Telegram hook only matters from the next start on.
        draft.add_previewed(
            "create" if is_new else "update",
            directory,
            [_DESCRIPTIONS[name]],
            effects,
            "restart" if name == hooks.ISOLATION else "none",
            profile.path,
        )
