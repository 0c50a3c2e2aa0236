"""Dashboard plugins, which Hermes loads from the root's `plugins/` for every profile."""

from __future__ import annotations

import os
from pathlib import Path

from ...effects.files import Put
from ...formats.trees import section
from ...planning import edits
from ...planning.draft import Draft


def keep_dashboards(draft: Draft, old_home: Path) -> None:
    """They are linked, as the old default's agent may load the same plugin."""
    view, root = draft.view, draft.root_profile
    were_enabled = _list_enabled(draft.before, draft.root)
    for name in view.names(old_home / "plugins"):
        plugin, link = old_home / "plugins" / name, draft.root / "plugins" / name
        if view.exists(link) or not view.node(plugin / "dashboard/manifest.json"):
            continue
        directory = view.resolve(link.parent)
        target = os.path.relpath(view.resolve(plugin), directory)
        effects = [*edits.directories(draft, directory), Put(directory / name, target)]
        draft.add("create", link, [f"+ link: {target}"], effects, "stop", draft.root)
        if name not in were_enabled or name in (enabled := _list_enabled(draft, draft.root)):
            continue
        if view.exists(plugin / "__init__.py"):
            draft.note(
                f"The dashboard plugin {name} also has code for the agent, so it is not enabled "
                f"for {root.name}. Add it to plugins.enabled to keep its dashboard."
            )
        else:
            edits.config(draft, root, {("plugins", "enabled"): [*enabled, name]})


def _list_enabled(draft: Draft, home: Path) -> list[str]:
    enabled = section(draft.yaml(home / "config.yaml"), "plugins").get("enabled")
    return enabled if isinstance(enabled, list) else []
