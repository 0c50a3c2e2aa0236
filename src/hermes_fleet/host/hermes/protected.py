"""The paths in a profile that a declared file must not take."""

from __future__ import annotations

from collections.abc import Sequence

from . import layout

# What writes these instead.
_DECLARED_OTHERWISE = {
    "config.yaml": "config",
    ".env": "env",
    "profile.yaml": "display_name",
}
_THE_AGENTS = {"SOUL.md": "`soul` or `initial.files`", "memories": "`initial.files`"}
_STATE = layout.RUNTIME | frozenset(
    """auth.json honcho.json gateway.json slack_tokens.json channel_directory.json
    gateway_voice_mode.json sessions cron logs state gateway pairing platforms whatsapp matrix
    weixin checkpoints state-snapshots mcp-tokens vault""".split()
)
_DATABASE_ENDINGS = (".db", ".db-wal", ".db-shm", ".db-journal")
_DECLARABLE_DOT_FILE = ".no-bundled-skills"
_OTHER_PROFILE_ENTRIES = frozenset(
    f"""home scripts hooks plugins cache image_cache audio_cache document_cache sandboxes runtime
    projects.db response_store.db .clean_shutdown .anthropic_oauth.json distribution.yaml
    {layout.OUR_DIRECTORY}.json {_DECLARABLE_DOT_FILE}""".split()
)


def is_profile_entry(name: str) -> bool:
    """Whether Hermes is known to keep this entry for each profile."""
    known = (layout.PROFILE_DIRECTORIES, layout.PROFILE_MARKERS, _STATE, _OTHER_PROFILE_ENTRIES)
    return name.startswith("state.db") or any(name in names for names in known)


def objection(parts: Sequence[str], concern: str) -> str | None:
    """Why `initial`, `files` or `skills` may not write this path within a profile."""
    top, path = parts[0], "/".join(parts)
    if top in _DECLARED_OTHERWISE:
        return f"{path} is edited key by key; use `{_DECLARED_OTHERWISE[top]}`"
    if layout.belongs_to_root(top):
        return f"{top} belongs to the whole installation, not to a profile; choose another path"
    hidden = parts[1] if top == "skills" and parts[1:] else top
    is_bookkeeping = hidden.startswith(".") and path != _DECLARABLE_DOT_FILE
    if top in _STATE or is_bookkeeping or path.endswith(_DATABASE_ENDINGS):
        return f"{path} is part of Hermes' state; choose another path"
    if top in _THE_AGENTS and concern != "initial":
        return f"{path} cannot be declared as a file; use {_THE_AGENTS[top]}"
    if len(parts) == 1 and top in (*layout.PROFILE_DIRECTORIES, "home", "scripts"):
        return f"{path} is a directory of Hermes'; name a file in it"
    if top == "skills" and concern == "files":
        return f"{path} is part of a skill; use `skills`"
    return None
