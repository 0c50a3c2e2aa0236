"""Cloning a profile: its settings, identity and skills, but no bots, logins or history."""

from __future__ import annotations

from ..effects.effect import Effect
from ..effects.files import CopyDirectory, Put
from ..formats import trees
from ..hermes import platforms
from ..hermes.layout import Profile
from ..hermes.platforms import PLATFORMS
from ..planning import edits, settings
from ..planning.bots import Bots
from ..planning.draft import Draft

# The files that Hermes' own `profile create --clone` copies unchanged.
_COPIED = ("SOUL.md", "memories/MEMORY.md", "memories/USER.md")


def copy(draft: Draft, source: Profile, clone: Profile) -> None:
    view = draft.view
    contents = {name: view.read(source.path / name) for name in _COPIED}
    contents[".env"] = _env_without_bots(draft, source)
    contents["config.yaml"] = _config_without_bots(draft, source)
    directory = view.resolve(clone.path)
    copied = {name: content for name, content in contents.items() if content is not None}
    effects: list[Effect] = [Put(directory / name, content) for name, content in copied.items()]
    names = sorted(copied)
    if view.names(source.path / "skills") and not view.names(directory / "skills"):
        effects.append(CopyDirectory(source.path / "skills", directory / "skills"))
        names.append("skills/")
    details = [f"+ {' '.join(names)}", "without bots, logins or history"]
    draft.add("create", f"profile {clone.name} as a clone of {source.name}", details, effects)


def _env_without_bots(draft: Draft, source: Profile) -> bytes:
    bots = Bots(draft, source)

    def is_dropped(name: str) -> bool:
        if platform := platforms.of_variable(name):
            return not platform.shared_with_tools or bots.is_active(platform)
        return platforms.is_gateway_allowlist(name) or name == settings.MULTIPLEX_VARIABLE

    dropped = dict.fromkeys(filter(is_dropped, draft.env(source)))
    return edits.edit_env_text(draft, source.env_file, dropped).encode()


def _config_without_bots(draft: Draft, source: Profile) -> bytes | None:
    keys = ("platforms", *PLATFORMS, *settings.MULTIPLEXER_KEYS)
    dropped = {(*above, key): trees.ABSENT for above in ((), ("gateway",)) for key in keys}
    if changes := trees.pending(draft.config(source), dropped):
        return edits.edited_yaml(draft, source.config_file, changes)
    return draft.view.read(source.config_file)
