"""Taking back an edit of a file that others have written to since."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from . import dotenv_file, trees, yaml_reading
from .trees import ABSENT, KeyPath

LOGINS, JOBS = "auth.json", "jobs.json"
# Below this depth, a value is one whole: a login, or a route.
_DEPTHS = {LOGINS: 2, "sessions.json": 1}


class Reverted(NamedTuple):
    content: bytes | None
    # The keys whose newer values it replaces; the empty path for the whole file.
    replaced: list[KeyPath]


def revert(name: str, old: bytes | None, written: bytes | None, present: bytes | None) -> Reverted:
    """The present file without the edit that made `old` into `written`."""
    if present in (written, old):
        return Reverted(old, [])
    try:
        if written is None or present is None:
            raise ValueError("one of the edits is to the whole file")
        before, after, now = (_tree(name, content) for content in (old, written, present))
        found = list(_changes(before, after, now, _DEPTHS.get(name, trees.MAX_DEPTH)))
        # A job that was edited or removed since stays so.
        found = [change for change in found if not (name == JOBS and change.is_newer)]
        content = _edited(name, present, {change.keys: change.old for change in found})
    except (ValueError, RecursionError):
        return Reverted(old, [] if present is None else [()])
    # A login that was refreshed is not lost: it goes back to the file that it came from.
    lost = (c for c in found if c.is_newer and (name != LOGINS or (c.old and c.old is not ABSENT)))
    return Reverted(content, [change.keys for change in lost])


def with_refreshed_logins(
    old: bytes, written: bytes | None, borrower: bytes | None, got_them: bool = False
) -> bytes:
    """`old`, with each login that the edit moved out as the file that got it has it now.

    Where it is certain that the borrower got them, one that it lacks was logged out of.
    """
    try:
        before, after, other = (_tree(LOGINS, content) for content in (old, written, borrower))
    except (ValueError, RecursionError):
        return old
    changed = (change.keys for change in _changes(before, after, after, depth=2))
    newest = {
        keys: login
        for keys in changed
        if trees.lookup(after, keys) is ABSENT
        and ((login := trees.lookup(other, keys)) is not ABSENT or got_them)
    }
    return _edited(LOGINS, old, trees.pending(before, newest))


def is_readable(name: str, content: bytes) -> bool:
    """For a file that has keys. A crash can leave one empty, but Hermes never so writes JSON."""
    if name.endswith(".json") and not content.strip():
        return False
    try:
        _tree(name, content)
    except (ValueError, RecursionError):
        return False
    return True


def keyed(name: str, content: bytes | None) -> dict[Any, Any]:
    """The file's values, or its jobs by id. Nothing if it cannot be read."""
    try:
        return _tree(name, content)
    except (ValueError, RecursionError):
        return {}


def differences(name: str, one: bytes | None, other: bytes | None) -> list[KeyPath]:
    """The keys that mean something else in the two; the empty path if the file has no keys."""
    try:
        left, right = _tree(name, one), _tree(name, other)
    except (ValueError, RecursionError):
        return [] if one == other else [()]
    return [change.keys for change in _changes(left, right, None, trees.MAX_DEPTH)]


class _Change(NamedTuple):
    keys: KeyPath
    old: Any
    is_newer: bool


def _changes(
    old: Any, written: Any, present: Any, depth: int, above: KeyPath = ()
) -> Iterator[_Change]:
    if trees.same(old, written) or (above and trees.same(old, present) and present is not None):
        return
    is_untouched = trees.same(written, present)
    are_maps = isinstance(written, dict) and isinstance(present, dict | None)
    # A map that the edit added goes whole, unless it has gained other keys.
    if are_maps and depth and (isinstance(old, dict) or (old is ABSENT and not is_untouched)):
        for key in dict.fromkeys(map(str, [*trees.section(old), *written])):
            parts = [trees.lookup(tree, (key,)) for tree in (old, written)]
            part = None if present is None else trees.lookup(present, (key,))
            yield from _changes(parts[0], parts[1], part, depth - 1, (*above, key))
    else:
        yield _Change(above, old, not is_untouched)


def _tree(name: str, content: bytes | None) -> dict[Any, Any]:
    text = (content or b"").decode("utf-8-sig")
    if name == ".env":
        return dotenv_file.values(text)
    if name.endswith(".yaml"):
        return yaml_reading.parse(text)
    tree = json.loads(text.strip() or "{}", strict=False) if name.endswith(".json") else None
    # Hermes also takes a bare list of jobs.
    jobs = tree if isinstance(tree, list) else trees.lookup(tree, ("jobs",))
    if name == JOBS and isinstance(jobs, list):
        return {str(trees.section(job).get("id")): job for job in jobs}
    if not isinstance(tree, dict):
        raise ValueError("has no keys")
    return tree


def _edited(name: str, content: bytes, changes: trees.Changes) -> bytes:
    text = content.decode("utf-8-sig")
    if not changes:
        return content
    if name == ".env":
        values = {keys[0]: None if value is ABSENT else value for keys, value in changes.items()}
        return dotenv_file.edit(text, values).encode()
    if name.endswith(".yaml"):
        # Imported late: PyYAML is slow to load.
        from . import yaml_editing

        return yaml_editing.edit(text, changes).encode()
    tree = trees.changed(_tree(name, content), changes)
    if name == JOBS:
        tree = {
            **trees.section(json.loads(text.strip() or "{}", strict=False)),
            "jobs": list(tree.values()),
        }
    return trees.as_json(tree)
