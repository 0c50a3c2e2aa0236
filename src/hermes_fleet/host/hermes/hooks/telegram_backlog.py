"""Managed by hermes-fleet. Leaves Telegram messages on the server until the gateway accepts turns.

Hermes rejects the messages that it fetches during a drain, and 0.19 discards the server's backlog
when it connects. Telegram delivers an update again until a later poll confirms it, so an update
that is withheld from the poller here is answered after the restart.
"""

from __future__ import annotations

import asyncio
import functools
import itertools
import json
import math
import os
import sys
import time
from importlib import import_module
from pathlib import Path
from typing import Any

_RETRY_SECONDS = 0.25
# The adapter batches a fetched message for up to 2 s before it starts a turn.
_DISPATCH_SECONDS = 2.5
# A running turn may be waiting for one of these.
_TURN_COMMANDS = ("/approve", "/deny", "/stop")

_last_delivery_time = -math.inf


def _is_starting_or_stopping() -> bool:
    runner = getattr(sys.modules.get("gateway.run"), "_gateway_runner_ref", lambda: None)()
    # 0.19 queues messages during its start, and then loses those of routed chats.
    return any(getattr(runner, flag, 0) for flag in ("_startup_restore_in_progress", "_draining"))


def _controls_running_turn(update: Any) -> bool:
    text = getattr(update.message, "text", None) or ""
    return bool(update.callback_query) or text.startswith(_TURN_COMMANDS)


def _withhold_updates(bot_class: Any, drain_control: Any, home: Path) -> None:
    get_updates, is_drain_requested = bot_class.get_updates, drain_control.drain_requested

    @functools.wraps(get_updates)
    async def get_acceptable_updates(*arguments: Any, **keywords: Any) -> Any:
        global _last_delivery_time
        updates = accepted = await get_updates(*arguments, **keywords)
        if updates and _is_starting_or_stopping():
            accepted = ()
        # A named profile's poller runs in that profile's scope, whose home has no request.
        elif updates and is_drain_requested(home=home):
            accepted = tuple(itertools.takewhile(_controls_running_turn, updates))
        elif updates:
            _last_delivery_time = time.monotonic()
        if updates and not accepted:
            await asyncio.sleep(_RETRY_SECONDS)
        return accepted

    def is_drain_due(**keywords: Any) -> bool:
        is_dispatched = time.monotonic() - _last_delivery_time > _DISPATCH_SECONDS
        return is_dispatched and is_drain_requested(**keywords)

    bot_class.get_updates = get_acceptable_updates
    drain_control.drain_requested = is_drain_due


def _keep_pending_updates(method: Any) -> Any:
    @functools.wraps(method)
    async def call_method(*arguments: Any, **keywords: Any) -> Any:
        return await method(*arguments, **{**keywords, "drop_pending_updates": False})

    return call_method


def install_patches(hook_directory: Path) -> None:
    manifest = json.loads((hook_directory / "HOOK.yaml").read_bytes())
    bot_class, home = import_module("telegram").Bot, hook_directory.parent.parent
    _withhold_updates(bot_class, import_module("gateway.drain_control"), home)
    if manifest["keep_pending_updates"]:
        bot_class.delete_webhook = _keep_pending_updates(bot_class.delete_webhook)
        bot_class.set_webhook = _keep_pending_updates(bot_class.set_webhook)
    (home / f"logs/{manifest['name']}.pid").write_text(f"{os.getpid()}\n")


def handle(event_type: str, context: Any) -> None:
    """Hermes requires an event handler. The patches are installed on import, which is earlier."""


if __name__.startswith("hermes_hook_"):
    install_patches(Path(__file__).parent)
