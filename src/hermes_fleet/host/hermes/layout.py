"""The names of things in a Hermes home."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")
# `main` is accepted by Hermes, but shares the default profile's session keys.
RESERVED_NAMES = frozenset({"hermes", "default", "test", "tmp", "root", "sudo", "main"})
SUBCOMMANDS = frozenset(
    """acp chat config cron doctor dump gateway honcho insights login logout mcp model
    pairing plugins profile sessions setup skills status tools uninstall update version
    whatsapp""".split()
)

OUR_DIRECTORY = ".hermes-fleet"
# A link to the transaction that has not ended.
UNFINISHED = f"{OUR_DIRECTORY}/unfinished"
# How the units are called that run a profile's cron jobs where the multiplexer does not.
JOB_UNIT_PREFIX = "hermes-cron-"
BACKUP_TIMER = "hermes-backup.timer"
# What `hermes pause` writes. At the root it pauses every profile.
EMERGENCY_STOP = "ESTOP"
ROOMS_DATABASE = "shared-state.db"
PROFILE_DIRECTORIES = (
    "memories",
    "sessions",
    "skills",
    "skins",
    "logs",
    "plans",
    "workspace",
    "cron",
)
PROFILE_MARKERS = ("config.yaml", ".env", "SOUL.md", "profile.yaml", "auth.json", "state.db")

INSTALLATION = frozenset(
    """hermes-agent .worktrees bin node node_modules .install_method .container-mode
    .managed .update_check desktop-build-stamp.json .hermes-runtime models runtimes
    installs tools locks""".split()
)
_SHARED = frozenset(
    f"""{OUR_DIRECTORY} profiles active_profile shared kanban backups profile-exports lost+found
    gateway_migration.json gateway-connections.json gateway-connection-tokens.json""".split()
)
# Hermes reads these at the root, whichever profile it runs as. Earlier releases moved them with the
# default profile, so a journal lists them as staying, and `belongs_to_root` does not know them.
HOST_WIDE = frozenset(
    f"""{EMERGENCY_STOP} {ROOMS_DATABASE} {ROOMS_DATABASE}-wal {ROOMS_DATABASE}-shm
    {ROOMS_DATABASE}-journal install_id .install_id.lock .room-link-grant-secret bot_relay
    dashboard-themes desktop-plugins desktop-ssh desktop-installed-apps.json free_tier
    spawn-ledger.json .multiplex_opt_out_rewritten .hermes-update-in-progress""".split()
)
# Left behind by a gateway process. The stop marker `.clean_shutdown` is not among them: without
# it, Hermes gives recently active chats an unrequested turn.
RUNTIME = frozenset(
    """gateway.pid gateway.lock gateway_state.json gateway.sock gateway.sock.path
    gateway.parked processes.json auth.lock gateway-starts.log .drain_request.json
    .gateway-planned-stop.json .gateway-takeover.json .skills_prompt_snapshot.json""".split()
)


def belongs_to_root(entry: str) -> bool:
    """Whether this entry of the root serves the whole installation, not the default profile."""
    return (
        entry in INSTALLATION
        or entry in _SHARED
        or entry.startswith((".npm_lock_hash_", "kanban.db"))
    )


def mention(names: Iterable[str]) -> re.Pattern[str]:
    """Matches where a command or a path names one of these profiles."""
    either = "|".join(map(re.escape, names)) or "(?!)"
    return re.compile(rf"""(?:profiles/|(?<!\w)(?:-p|--profile)['", =]+)(?:{either})(?![\w.-])""")


class Profile(NamedTuple):
    name: str
    path: Path
    is_root: bool = False

    @property
    def hermes_name(self) -> str:
        return "default" if self.is_root else self.name

    @property
    def config_file(self) -> Path:
        return self.path / "config.yaml"

    @property
    def env_file(self) -> Path:
        return self.path / ".env"

    @property
    def jobs_file(self) -> Path:
        return self.path / "cron/jobs.json"

    @property
    def ownership_file(self) -> Path:
        return self.path / f"{OUR_DIRECTORY}.json"

    @property
    def database(self) -> Path:
        return self.path / "state.db"
