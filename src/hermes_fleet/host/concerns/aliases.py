"""Aliases: the commands in `~/.local/bin` that run Hermes as one profile."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..effects.files import Put
from ..hermes import layout
from ..hermes.forwarders import resolve_forwarder
from ..hermes.gateways import assigned_homes
from ..hermes.layout import Profile
from ..planning import edits
from ..planning.draft import Draft

# Hermes knows an alias by this text, in the first 8 KiB of a file without a suffix.
_MARK = "hermes -p "
_MAX_BYTES = 8192

_PROFILE_FLAG = re.compile(
    r"""((?:(?<![\w.])hermes|hermes_cli\.main)['"]?(?: +[\w=-]+)*?"""
    r""" +(?:-p +|--profile[ =])['"]?)([a-z0-9][\w-]*)"""
)
# With these, a script may well reach the profiles of another host or user.
_ELSEWHERE = re.compile(
    r"^[^#\n]*(?<![\w.-])(?:ssh|docker|podman|kubectl|lxc|incus|sudo|su|runuser)\s", re.MULTILINE
)
_PLAIN = re.compile(
    r"#!/bin/sh\n(?:# hermes -p \S+\n)?(?:export HERMES_HOME=.+\n)?"
    r"""exec ((?:[^\s'"]|'[^']*'|"'")+) -p \S+ "\$@"\n*"""
)


class Alias(NamedTuple):
    text: str
    profile: str
    # Set if the file is an alias and nothing more, so that replacing it loses nothing.
    command: str | None


def plan(draft: Draft) -> None:
    declared = draft.declared.get("aliases") or {"names": {}, "complete": False}
    wanted = {alias: name for name, aliases in declared["names"].items() for alias in aliases}
    profiles = draft.declared.get("profiles", {})
    new_names = {found["renamed_from"]: name for name, found in profiles.items()}
    written: dict[str, str] = {
        alias: new_names.get(name, name) for alias, name in draft.record.get("aliases", {}).items()
    }
    for alias, name in wanted.items():
        if _converge(draft, alias, draft.profile(name, f"alias {alias}")):
            written[alias] = name
    for alias, name in list(written.items()):
        is_in_scope = declared["complete"] or name in declared["names"]
        if is_in_scope and alias not in wanted:
            del written[alias]
            found = _read(draft, draft.account.bin / alias)
            # If it is anything else by now, it is the user's.
            if found and found.command and _runs(draft, found, draft.place_of(name)):
                _remove(draft, alias, "no longer declared")
    if draft.moves or draft.root_profile.name != "default":
        for alias in draft.view.names(draft.account.bin):
            if alias not in wanted:
                _follow_profile(draft, alias)
    if written != draft.record.get("aliases", {}):
        details = [f"~ aliases: {', '.join(sorted(written)) or 'none'}"]
        draft.add("update", draft.record_file, details, edits.recording(draft, aliases=written))


def _script_at(draft: Draft, path: Path) -> str:
    """The file's text, if it is a short script."""
    node = draft.view.node(path)
    if (
        node is None
        or not node.is_file
        or (node.origin and os.path.getsize(node.origin) > _MAX_BYTES)
    ):
        return ""
    content = draft.view.read(path) or b""
    return content.decode(errors="surrogateescape") if content.startswith(b"#!") else ""


def _read(draft: Draft, path: Path) -> Alias | None:
    """The file as an alias into this Hermes home, if it is one."""
    text = _script_at(draft, path)
    homes = assigned_homes(text)
    if any(draft.account.expand_as_shell(home).resolve() != draft.root for home in homes):
        return None
    if _ELSEWHERE.search(text) or not (flag := _PROFILE_FLAG.search(text)):
        return None
    plain = _PLAIN.fullmatch(text)
    return Alias(text, flag[2], shlex.split(plain[1])[0] if plain else None)


def is_alias(draft: Draft, path: Path) -> bool:
    with suppress(PermissionError):
        return _read(draft, path) is not None
    return False


def by_profile(draft: Draft) -> dict[str, list[str]]:
    """The host's plain aliases, by the name that Hermes has for their profile."""
    found: dict[str, list[str]] = {}
    for name in draft.view.names(draft.account.bin):
        with suppress(PermissionError):
            alias = _read(draft, draft.account.bin / name)
            if alias and _is_as_good(draft, alias, draft.place_of(alias.profile)):
                found.setdefault(alias.profile, []).append(name)
    return found


def _is_as_good(draft: Draft, alias: Alias, profile: Profile) -> bool:
    """Whether it is our script, but for another path to the same program."""
    command = Path(alias.command or "")
    programs = {resolve_forwarder(draft.view, path) for path in (command, draft.hermes.command)}
    is_same = command.is_absolute() and len(programs) == 1
    return is_same and alias.text == _script(draft, profile, command)


def _runs(draft: Draft, alias: Alias, profile: Profile) -> bool:
    """Whether an alias, as we found it, is one for this profile."""
    return alias.profile == profile.name or draft.current_name(alias.profile) == profile.hermes_name


def _has_custom_root(draft: Draft) -> bool:
    return draft.root != (draft.account.home / ".hermes").resolve()


def _script(draft: Draft, profile: Profile, command: Path) -> str:
    lines = [f'exec {shlex.quote(str(command))} -p {profile.hermes_name} "$@"']
    if _has_custom_root(draft):
        lines.insert(0, f"export HERMES_HOME={shlex.quote(str(draft.root))}")
    if _MARK not in lines[-1]:
        lines.insert(0, f"# {_MARK}{profile.hermes_name}")
    return "\n".join(["#!/bin/sh", *lines, ""])


def _converge(draft: Draft, alias: str, profile: Profile) -> bool:
    """Says whether the file is ours from now on."""
    path = draft.account.bin / alias
    shown = draft.account.show(path)
    node, found = draft.view.node(path, follow=False), _read(draft, path)
    if found and found.command is None and _runs(draft, found, profile):
        _follow_profile(draft, alias)
    elif node and (found is None or found.command is None):
        draft.refuse(
            f"{shown} is not a Hermes alias that we can replace; move it, or rename the alias"
        )
    elif node is None and (shadowed := shutil.which(alias, path=f"/usr/local/bin:{os.defpath}")):
        draft.refuse(f"the alias {alias} would hide the command {shadowed}; rename the alias")
    else:
        script = _script(draft, profile, draft.hermes.command)
        target = draft.view.node(path)
        if found and target and _is_as_good(draft, found, profile) and target.permissions & 0o100:
            return False
        # A link is replaced, not followed: it may lead to the alias of another profile.
        put = Put(draft.view.resolve(path, follow=False), script.encode(), 0o755)
        before = f"~ {found.command} -p {found.profile} ->" if found else "+"
        details = [f"{before} {draft.hermes.command} -p {profile.hermes_name}"]
        effects = [*edits.directories(draft, path.parent), put]
        draft.add("update" if found else "create", path, details, effects)
        return True
    return False


def _follow_profile(draft: Draft, alias: str) -> None:
    """Repairs an alias, declared or not, whose profile has moved or been set aside."""
    path = draft.account.bin / alias
    try:
        found = _read(draft, path)
    except PermissionError:
        draft.note(f"{draft.account.show(path)} cannot be read, and was not checked for aliases.")
        return
    if found is None or (_has_custom_root(draft) and not assigned_homes(found.text)):
        for old in draft.renames.keys() - {"default"}:
            if layout.mention([old]).search(_script_at(draft, path)):
                draft.note(f"{draft.account.show(path)} names {old} in a way that we leave alone.")
        return
    renames = {draft.root_profile.name: "default", **draft.renames}
    repaired = _PROFILE_FLAG.sub(lambda flag: flag[1] + renames.get(flag[2], flag[2]), found.text)
    # A file with several names is reached once for each, and must be renamed only once.
    is_as_found = draft.view.on_disk(path) is not None
    if repaired != found.text and is_as_found:
        named = {flag[2] for flag in _PROFILE_FLAG.finditer(found.text)}
        details = [f"~ -p {old} -> -p {new}" for old, new in renames.items() if old in named]
        edits.write(draft, path, repaired.encode(errors="surrogateescape"), details)
    elif found.command and draft.current_name(found.profile) is None:
        _remove(draft, alias, f"profile {found.profile} is set aside")


def _remove(draft: Draft, alias: str, reason: str) -> None:
    path = draft.account.bin / alias
    draft.add("delete", path, [reason], [Put(draft.view.resolve(path, follow=False), None)])
