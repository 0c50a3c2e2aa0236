"""Refuses each difference between profiles that 0.19's multiplexer is not known to isolate."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from ...formats import trees
from ...formats.trees import ABSENT, KeyPath
from ...hermes import hooks, platforms, setting_scopes
from ...hermes.layout import Profile
from ...hermes.setting_scopes import contains_key
from ...listing import some_of
from ...planning.answering import Answering
from ...planning.draft import Draft
from . import unit_settings

_REFERENCE = re.compile(r"\$\{([^}]+)\}")
_MAX_LISTED_NAMES = 20
# `terminals` and `mcp_sharing` compare these.
_COMPARED_ELSEWHERE = frozenset({("terminal", "cwd"), ("terminal", "home_mode"), ("mcp_servers",)})
_TERMINAL_KEYS = {"TERMINAL_ENV": "backend", "MESSAGING_CWD": "cwd"}
_BACKEND_SETTING = re.compile("(docker|singularity|modal|daytona|ssh|container|sandbox)_")


def refuse_differences(draft: Draft, answering: Answering) -> None:
    root, comparison = draft.root_profile, _Comparison(draft)
    for profile in answering.taking_turns:
        if profile.is_root:
            continue
        if names := comparison.list_differences(profile):
            draft.refuse(
                f"profiles {profile.name} and {root.name} differ in "
                f"{some_of(names, most=_MAX_LISTED_NAMES)}, which "
                "this Hermes' multiplexer does not keep apart; give both the same, upgrade Hermes, "
                "or declare `gateway.mode: standalone`, in which each needs a bot of its own"
            )
        if names := comparison.list_root_references(profile):
            draft.refuse(
                f"config.yaml of profile {profile.name} refers to "
                f"{some_of(names, most=_MAX_LISTED_NAMES)}, which "
                f"only the .env of {root.name} sets; declare that in the `env` of {profile.name}"
            )


def _get_terminal_key(variable: str) -> KeyPath | None:
    if variable in _TERMINAL_KEYS or variable.startswith("TERMINAL_"):
        return "terminal", _TERMINAL_KEYS.get(variable, variable.removeprefix("TERMINAL_").lower())
    return None


def _normalize_value(value: Any) -> str:
    """Hermes passes many settings on as text, and treats all empty values alike."""
    if value is ABSENT or value in (None, "", [], "[]", "{}"):
        return ""
    if isinstance(value, list):
        return repr([sorted(trees.leaves({"": item}), key=repr) for item in value])
    return str(value).lower() if str(value).lower() in ("true", "false") else str(value)


class _Comparison:
    """Compares named profiles with the default profile. It reports names, never values."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._root = draft.root_profile
        root_unit = draft.gateways.root_unit
        self._unit_variables = {
            **dict(root_unit.file.environment if root_unit else ()),
            **unit_settings.get_settings(draft).environment,
        }

    @cached_property
    def _has_hook(self) -> bool:
        return setting_scopes.supports_isolation_hook(self._draft.hermes.code)

    @cached_property
    def _defaults(self) -> dict[str, Any]:
        return setting_scopes.read_default_config(self._draft.hermes.code)

    def list_differences(self, profile: Profile) -> list[str]:
        return [
            *sorted(".".join(path) for path in self._compare_settings(profile)),
            *sorted(f"{name} in .env" for name in self._compare_variables(profile)),
            *sorted(f"hooks/{name}" for name in self._compare_hooks(profile)),
        ]

    def list_root_references(self, profile: Profile) -> list[str]:
        referenced = {
            name
            for path, value in trees.leaves(self._draft.config(profile))
            if not contains_key(setting_scopes.NOT_FOR_TURNS_KEYS, path)
            for name in _REFERENCE.findall(str(value))
        }
        referenced &= self._draft.env(self._root).keys()
        return sorted(referenced.difference(self._draft.env(profile), self._unit_variables))

    def _is_shared_key(self, path: KeyPath) -> bool:
        if contains_key(setting_scopes.PROCESS_WIDE_KEYS, path):
            return True
        return not (
            contains_key(setting_scopes.PER_PROFILE_KEYS, path)
            or contains_key(setting_scopes.NOT_FOR_TURNS_KEYS, path)
            or contains_key(_COMPARED_ELSEWHERE, path)
            # `hermes config set` writes a bot's variable as a top-level key.
            or platforms.of_variable(path[0])
            or (contains_key(setting_scopes.HOOK_KEYS, path) and self._has_hook)
        )

    def _read_shared_settings(
        self, profile: Profile, skipped_keys: set[Any]
    ) -> dict[KeyPath, set[str]]:
        """A terminal setting has two values if `.env` contradicts the config: either may apply."""
        variables = {**self._unit_variables, **self._draft.env(profile)}
        config = self._draft.config(profile)
        entries = [*trees.leaves({k: v for k, v in config.items() if k not in skipped_keys})]
        entries += [
            (key, text) for name, text in variables.items() if (key := _get_terminal_key(name))
        ]
        settings: dict[KeyPath, set[str]] = {}
        for path, value in entries:
            if value is not None and self._is_shared_key(path):
                text = _REFERENCE.sub(
                    lambda match: variables.get(match[1], match[0]), _normalize_value(value)
                )
                settings.setdefault(path, set()).add(text)
        return settings

    def _compare_settings(self, profile: Profile) -> Iterator[KeyPath]:
        # Most top-level blocks are Hermes' defaults in both, unless variables take part in them.
        root_config = self._draft.config(self._root)
        equal_keys = {
            key
            for key, block in self._draft.config(profile).items()
            if (text := repr(block)) == repr(root_config.get(key)) and "${" not in text
        } - {"terminal"}
        settings = self._read_shared_settings(profile, equal_keys)
        root_settings = self._read_shared_settings(self._root, equal_keys)
        is_local = root_settings.get(("terminal", "backend"), set()) <= {"local"}
        for path in settings.keys() | root_settings.keys():
            if settings.get(path) == root_settings.get(path):
                continue
            if is_local and path[0] == "terminal" and _BACKEND_SETTING.match("".join(path[1:2])):
                continue
            if path not in settings and contains_key(setting_scopes.INHERITABLE_KEYS, path):
                continue
            default = {_normalize_value(trees.lookup(self._defaults, path))}
            values = settings.get(path, default)
            # Hermes writes its defaults into a config, so such a value is no choice of the user.
            if values != root_settings.get(path, default) and not (
                values == default and self._may_inherit(path)
            ):
                yield path

    def _may_inherit(self, path: KeyPath) -> bool:
        is_read_by_hermes = (
            not self._defaults
            or path[0] in self._defaults
            or path[0] in setting_scopes.KEYS_WITHOUT_DEFAULT
            # The gateway exports top-level scalars as variables.
            or (self._is_shared_variable(path[0]) and path[0].isupper())
        )
        return not is_read_by_hermes or contains_key(setting_scopes.INHERITABLE_KEYS, path)

    def _is_shared_variable(self, name: str) -> bool:
        if setting_scopes.NOT_FOR_TURNS_VARIABLES.match(name) or _get_terminal_key(name):
            return False
        if setting_scopes.BOT_VARIABLES.match(name):
            return False
        is_process_wide = setting_scopes.PROCESS_WIDE_VARIABLES.match(name)
        return bool(is_process_wide and name != "HERMES_MAX_ITERATIONS") or not self._has_hook

    def _compare_variables(self, profile: Profile) -> Iterator[str]:
        variables, root_variables = self._draft.env(profile), self._draft.env(self._root)
        for name in variables.keys() | root_variables.keys():
            unit_value = self._unit_variables.get(name, "")
            if variables.get(name, unit_value) == root_variables.get(name, unit_value):
                continue
            may_inherit = setting_scopes.INHERITABLE_VARIABLES.match(name)
            if (variables.get(name) or not may_inherit) and self._is_shared_variable(name):
                yield name

    def _compare_hooks(self, profile: Profile) -> set[str]:
        """Only the default profile's gateway hooks are loaded, and they see every chat."""
        return {name for name, _ in self._read_hooks(profile) ^ self._read_hooks(self._root)}

    def _read_hooks(self, profile: Profile) -> set[tuple[str, bytes | None]]:
        view, directory = self._draft.view, profile.path / "hooks"
        return {
            (name, view.read(directory / name / hooks.HANDLER_FILE))
            for name in view.names(directory)
            if name not in (hooks.ISOLATION, hooks.TELEGRAM)
            and view.is_directory(directory / name)
            and self._draft.yaml(directory / name / hooks.MANIFEST_FILE).get("events")
            not in (None, [], ["gateway:startup"])
        }
