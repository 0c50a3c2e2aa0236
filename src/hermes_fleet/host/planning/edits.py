"""Steps that edit one file. Each adds nothing if the file already means what is asked."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..effects.effect import Effect
from ..effects.files import MakeDirectory, Put
from ..effects.moves import Move
from ..errors import Refusal
from ..formats import dotenv_file, trees
from ..formats.trees import ABSENT, Changes, as_json
from ..hermes import env_splitting
from ..hermes.layout import Profile
from . import modes, redaction
from .draft import Draft
from .plan import Disruption

# The gateway reads these keys of `config.yaml` again for every turn.
LIVE_KEYS = frozenset({"model"})


def directories(draft: Draft, path: Path) -> list[Effect]:
    """The effects that create what is missing of this directory."""
    resolved = draft.view.resolve(path)
    missing = [place for place in (resolved, *resolved.parents) if not draft.view.exists(place)]
    return [
        MakeDirectory(place, 0o700 if place.is_relative_to(draft.root) else 0o755)
        for place in reversed(missing)
    ]


def writing(draft: Draft, path: Path, content: bytes, mode: int | None = None) -> list[Effect]:
    """The effects that write a file. A link stays a link, and a mode stays unless one is given."""
    target = draft.view.resolve(path)
    node = draft.view.node(target)
    mode = mode or (node.permissions if node else 0o600)
    _require_writable(draft, target.parent)
    return [*directories(draft, target.parent), Put(target, content, mode, draft.view.read(target))]


def _require_writable(draft: Draft, directory: Path) -> None:
    existing = next(place for place in (directory, *directory.parents) if draft.view.exists(place))
    on_disk = draft.view.on_disk(existing)
    if on_disk and not os.access(on_disk, os.W_OK):
        shown = draft.account.show(on_disk)
        raise Refusal(f"{draft.account.name} cannot write to {shown}; correct its owner or mode")


def write(
    draft: Draft,
    path: Path,
    content: bytes,
    details: Sequence[str] = (),
    mode: int | None = None,
    disruption: Disruption = "none",
    home: Path | None = None,
) -> None:
    if mode == 0o600 and draft.view.node(path) and modes.is_chmod_skipped(draft, path):
        mode = None
    effects = writing(draft, path, content, mode)
    draft.add(
        "update" if draft.view.node(path) else "create", path, details, effects, disruption, home
    )


def moving(draft: Draft, source: Path, destination: Path) -> list[Effect]:
    source = draft.view.resolve(source, follow=False)
    return [*directories(draft, destination.parent), Move(source, destination)]


def _expand_model_name(current: dict[Any, Any], changes: Changes) -> Changes:
    """`model: NAME` is short for `model: {default: NAME}`, so a mapping keeps its other keys."""
    if not (isinstance(changes.get(("model",)), str) and trees.section(current, "model")):
        return changes
    return {
        ("model", "default") if path == ("model",) else path: value
        for path, value in changes.items()
    }


def get_config_changes(draft: Draft, profile: Profile, declared: Changes) -> Changes:
    """The changes that set the `declared` keys. Refuses one that would delete undeclared keys."""
    current, changes = draft.config(profile), {}
    for path, value in _expand_model_name(current, declared).items():
        current_value = trees.lookup(current, path)
        # An empty map declares no key, so it asks only that there be a map.
        if value == {} and isinstance(current_value, dict):
            continue
        if value is ABSENT or not trees.section(current, *path):
            changes[path] = value
        else:
            draft.refuse(
                f"profile {profile.name} declares {'.'.join(path)} as a single value, but its "
                "config.yaml has a map there, whose keys would be lost; declare keys under it, or "
                "apply `!absent` for it first"
            )
    return changes


def config(draft: Draft, profile: Profile, changes: Changes) -> None:
    changes = _unless_declared(draft, profile, profile.config_file, changes)
    model = draft.config(profile).get("model")
    # `model: name` is short for `model: {default: name}`.
    if (
        model
        and isinstance(model, str)
        and any(
            path[0] == "model" and path[1:] and value is not ABSENT
            for path, value in changes.items()
        )
    ):
        changes = {("model", "default"): model, **changes}
    keys = {path[0] for path in trees.pending(draft.config(profile), changes)}
    yaml(draft, profile, profile.config_file, changes, "none" if keys <= LIVE_KEYS else "restart")


def yaml(
    draft: Draft, profile: Profile, path: Path, changes: Changes, disruption: Disruption
) -> None:
    tree = draft.yaml(path)
    if changes := trees.pending(tree, changes):
        require_unshared(draft, profile, path)
        content = edited_yaml(draft, path, changes)
        write(draft, path, content, _diff(draft, tree, changes), 0o600, disruption, profile.path)


def edited_yaml(draft: Draft, path: Path, changes: Changes) -> bytes:
    # Imported late: PyYAML is slow to load, and a converged host never needs it.
    from ..formats import yaml_editing

    try:
        return yaml_editing.edit(draft.text(path), changes, draft.yaml_parser).encode()
    except ValueError as error:
        raise draft.broken(path, str(error)) from None


def require_readable_env_files(draft: Draft) -> None:
    for profile in draft.profiles():
        draft.env(profile)
        text = draft.text(profile.env_file)
        # Before an upgrade, the variables that count are those of the Hermes that runs now.
        for hermes in filter(None, (draft.hermes, draft.replaced_hermes)):
            for number, names in env_splitting.find_concatenated_lines(hermes.code, text):
                problem = (
                    f"defines {' and '.join(names)} together on line {number}, which only some of "
                    "Hermes' parsers split; each needs a line of its own"
                )
                raise draft.broken(profile.env_file, problem)


def env(draft: Draft, profile: Profile, changes: Mapping[str, str | None]) -> None:
    _unless_declared(
        draft, profile, profile.env_file, {(name,): value for name, value in changes.items()}
    )
    text, present = draft.text(profile.env_file), draft.env(profile)
    changes = {
        name: value for name, value in changes.items() if dotenv_file.differs(text, name, value)
    }
    if changes:
        details = [
            f"- {name}"
            if value is None
            else f"{'~' if name in present else '+'} {name}={redaction.MASK}"
            for name, value in changes.items()
        ]
        rewrite_env(draft, profile, changes, details)


def edit_env_text(draft: Draft, path: Path, changes: Mapping[str, str | None]) -> str:
    try:
        return dotenv_file.edit(draft.text(path), changes)
    except ValueError as error:
        raise draft.broken(path, str(error)) from None


def rewrite_env(
    draft: Draft, profile: Profile, changes: Mapping[str, str | None], details: Sequence[str]
) -> None:
    path = profile.env_file
    require_unshared(draft, profile, path)
    current_values, details = draft.env(profile), [*details]
    text = edit_env_text(draft, path, changes)
    for name, referenced in dict.fromkeys(dotenv_file.list_references(text)):
        if referenced in changes and changes[referenced] is None:
            problem = f"defines {name} with ${{{referenced}}}, which is to be removed"
            raise draft.broken(path, problem)
        if referenced in changes and dotenv_file.values(text)[name] != current_values.get(name):
            details.append(f"~ {name}: follows ${{{referenced}}}")
    write(draft, path, text.encode(), details, 0o600, "restart", profile.path)


def json_keys(draft: Draft, path: Path, changes: Changes, profile: Profile | None = None) -> None:
    """Edits keys of a JSON object. With a profile, the file is one that its gateway reads."""
    tree = draft.json(path) or {}
    if not isinstance(tree, dict):
        raise draft.broken(path, "does not hold a JSON object")
    if changes := trees.pending(tree, changes):
        content, details = as_json(trees.changed(tree, changes)), _diff(draft, tree, changes)
        if profile:
            require_unshared(draft, profile, path)
            write(draft, path, content, details, disruption="restart", home=profile.path)
        else:
            write(draft, path, content, details)


def recording(draft: Draft, **entries: Any) -> list[Effect]:
    """The effects that update what we remember about the host."""
    return writing(draft, draft.record_file, as_json({**draft.record, **entries}))


def _diff(draft: Draft, tree: Any, changes: Changes) -> list[str]:
    show_host_text = draft.request["show_host_text"]
    above = {
        path[:length]: trees.lookup(tree, path[:length])
        for path in changes
        for length in range(1, len(path))
    }
    displaced = {
        path: ABSENT
        for path, old in above.items()
        if not isinstance(old, (dict, trees.Absence, type(None)))
    }
    return [
        redaction.change(path, trees.lookup(tree, path), value, draft.secrets, show_host_text)
        for path, value in {**displaced, **changes}.items()
    ]


def diff_text(draft: Draft, current: str, declared: str) -> list[str]:
    return redaction.diff(current, declared, draft.secrets, draft.request["show_host_text"])


def _unless_declared(draft: Draft, profile: Profile, path: Path, changes: Changes) -> Changes:
    """Refuses a change that the declaration would take back on every run."""
    for keys, value in changes.items():
        if not trees.same(draft.claims.get((path, keys), value), value):
            verb = "removed" if value is None or value is ABSENT else "set otherwise"
            draft.refuse(
                f"profile {profile.name} declares {'.'.join(keys)} in {path.name}, which must be "
                f"{verb} for its {draft.concern}; take it out of the declaration"
            )
    return changes


def require_unshared(draft: Draft, profile: Profile, path: Path) -> None:
    """An edit through a link would also change the other profile, perhaps a bot's owner."""
    target = draft.view.resolve(path)
    relative = path.relative_to(profile.path)
    for other in draft.profiles():
        if other.path != profile.path and draft.view.resolve(other.path / relative) == target:
            raise Refusal(
                f"profiles {profile.name} and {other.name} share one {relative} through a link, "
                f"and {profile.name}'s must change; give each its own copy"
            )
