"""Managed by hermes-fleet. Separates the profiles that Hermes 0.19's multiplexer serves.

The multiplexer marks each turn with its profile in context variables, but most of Hermes reads
`os.environ` and module-level state, which the whole process shares. These patches make that state
follow the mark. hermes-fleet refuses the differences between profiles that they do not cover.
"""

from __future__ import annotations

import contextvars
import functools
import json
import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

_ROOT = Path(__file__).parent.parent.parent
_DEFAULT_MAX_TURNS = 90


def _get_named_home() -> Path | None:
    """The directory of the named profile that the caller runs for; None for the default profile."""
    home = Path(import_module("hermes_constants").get_hermes_home_override() or _ROOT)
    return home if home.parent.name == "profiles" and home != _ROOT else None


def _load_config() -> Any:
    return import_module("hermes_cli.config").load_config()


def _get_profile_variables() -> Mapping[str, str]:
    return import_module("agent.secret_scope").current_secret_scope() or {}


class _ProfileLocal:
    """A proxy for a module-level dict or set, of which each named profile gets its own."""

    def __init__(self, root_value: Any, create_value: Callable[[], Any]) -> None:
        self._values: dict[Path | None, Any] = {None: root_value}
        self._create_value = create_value

    def _get_value(self) -> Any:
        if (home := _get_named_home()) not in self._values:
            self._values.setdefault(home, self._create_value())
        return self._values[home]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._get_value(), name)

    def __contains__(self, key: Any) -> bool:
        return key in self._get_value()

    def __iter__(self) -> Any:
        return iter(self._get_value())

    def __len__(self) -> int:
        return len(self._get_value())

    def __getitem__(self, key: Any) -> Any:
        return self._get_value()[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        self._get_value()[key] = value

    def __delitem__(self, key: Any) -> None:
        del self._get_value()[key]


def _scope_environment(process_wide: re.Pattern[str], of_bots: re.Pattern[str]) -> None:
    """In a named profile's turn, `os.environ` has its `.env` instead of the default profile's."""
    secret_scope: Any = import_module("agent.secret_scope")
    constants = import_module("hermes_constants")
    entries = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
    unit_variables = dict(entry.partition("=")[::2] for entry in entries)
    root_overrides = {
        name: unit_variables.get(name)
        for name in secret_scope.load_env_file(_ROOT / ".env")
        if not of_bots.match(name)
    }
    environ_class: Any = type(os.environ)
    build_scope = secret_scope.build_profile_secret_scope
    # As in a standalone gateway, the unit and its wrapper supply what `.env` does not set.
    fallbacks = {name: value for name, value in unit_variables.items() if not of_bots.match(name)}
    secret_scope.build_profile_secret_scope = lambda home: {**fallbacks, **build_scope(home)}

    def get_overrides() -> Mapping[str, str | None]:
        if constants.get_hermes_home_override() is None or _get_named_home() is None:
            return {}
        return {**root_overrides, **_get_profile_variables()}

    class ProfileEnviron(environ_class):  # type: ignore[misc]
        def __getitem__(self, name: str) -> Any:
            overrides = get_overrides()
            if name not in overrides or process_wide.match(name):
                return super().__getitem__(name)
            if overrides[name] is None:
                raise KeyError(name)
            return overrides[name]

        def __iter__(self) -> Iterator[str]:
            names = dict.fromkeys([*super().__iter__(), *get_overrides()])
            return iter([name for name in names if name in self])

        def __len__(self) -> int:
            return sum(1 for _ in self)

    os.environ.__class__ = ProfileEnviron


def _load_only_root_dotenv() -> None:
    """Modules that a turn imports first would load that profile's `.env` into the process."""
    env_loader: Any = import_module("hermes_cli.env_loader")
    load_dotenv = env_loader.load_hermes_dotenv

    @functools.wraps(load_dotenv)
    def load_root_dotenv(**keywords: Any) -> Any:
        return contextvars.Context().run(load_dotenv, **{**keywords, "hermes_home": _ROOT})

    env_loader.load_hermes_dotenv = load_root_dotenv


def _scope_whole_turn(run: Any) -> None:
    """Compression of a routed chat, and its title, would use the default profile's model."""
    handle_message = run.GatewayRunner._handle_message_with_agent
    start_thread = threading.Thread.start

    @functools.wraps(handle_message)
    async def handle_in_scope(runner: Any, event: Any, source: Any, *arguments: Any) -> Any:
        home = runner._resolve_profile_home_for_source(source)
        with run._profile_runtime_scope(home):
            return await handle_message(runner, event, source, *arguments)

    def start_in_scope(thread: Any) -> None:
        if thread.name == "auto-title":
            thread.run = functools.partial(contextvars.copy_context().run, thread.run)
        start_thread(thread)

    run.GatewayRunner._handle_message_with_agent = handle_in_scope
    threading.Thread.start = start_in_scope  # type: ignore[assignment]


def _scope_max_turns(run: Any) -> None:
    get_root_max_turns = run._current_max_iterations

    def get_max_turns() -> Any:
        if _get_named_home() is None:
            return get_root_max_turns()
        config = run._load_gateway_runtime_config()
        candidates = (
            (config.get("agent") or {}).get("max_turns"),
            config.get("max_turns"),
            _get_profile_variables().get("HERMES_MAX_ITERATIONS"),
        )
        values = (int(text) for text in map(str, candidates) if text.isdecimal())
        return next(values, _DEFAULT_MAX_TURNS)

    run._current_max_iterations = get_max_turns


def _scope_shell() -> None:
    """All profiles would share one shell or container, with the variables of its first user."""
    terminal_tool: Any = import_module("tools.terminal_tool")
    resolve_task_id = terminal_tool._resolve_container_task_id

    def resolve_profile_task_id(task_id: str | None) -> Any:
        resolved_id, home = resolve_task_id(task_id), _get_named_home()
        if home is None:
            return resolved_id
        # This covers an edit since the last apply, and a turn through the API server.
        configured = (_load_config().get("terminal") or {}).get("backend")
        backends = {configured, _get_profile_variables().get("TERMINAL_ENV")}
        if unavailable := backends - {None, "", "local", os.getenv("TERMINAL_ENV")}:
            raise RuntimeError(
                f"profile {home.name} has terminal.backend {unavailable.pop()}, which this "
                "gateway cannot provide, because the default profile has another backend"
            )
        return f"profile-{home.name}" if resolved_id == "default" else resolved_id

    terminal_tool._resolve_container_task_id = resolve_profile_task_id


def _scope_caches() -> None:
    def load_approvals() -> set[str]:
        return set(_load_config().get("command_allowlist") or ())

    for module_name, attribute, create_value in (
        ("tools.approval", "_permanent_approved", load_approvals),
        ("tools.registry", "_check_fn_cache", dict),
        ("tools.registry", "_check_fn_last_good", dict),
        ("agent.auxiliary_client", "_client_cache", dict),
    ):
        module = import_module(module_name)
        setattr(module, attribute, _ProfileLocal(getattr(module, attribute), create_value))


def install_patches(hook_directory: Path) -> None:
    manifest = json.loads((hook_directory / "HOOK.yaml").read_bytes())
    # After `hermes update` or a change of mode, the hook stays installed until the next apply.
    is_later_hermes = find_spec("gateway.session_persistence") is not None
    if not is_later_hermes and import_module("agent.secret_scope").is_multiplex_active():
        run = import_module("gateway.run")
        _load_only_root_dotenv()
        _scope_whole_turn(run)
        _scope_max_turns(run)
        _scope_shell()
        _scope_caches()
        _scope_environment(*map(re.compile, (manifest["process_wide"], manifest["of_bots"])))
    (_ROOT / f"logs/{manifest['name']}.pid").write_text(f"{os.getpid()}\n")


def handle(event_type: str, context: Any) -> None:
    """Hermes requires an event handler. The patches are installed on import, which is earlier."""


if __name__.startswith("hermes_hook_"):
    install_patches(Path(__file__).parent)
