"""Timers that run named profiles' cron jobs, which 0.19's multiplexer leaves alone.

They start and stop with the gateway, as Hermes' own scheduler would.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ...formats.trees import section
from ...hermes.gateways import ROOT_UNIT
from ...hermes.layout import JOB_UNIT_PREFIX, Profile
from ...planning import settings, timers
from ...planning.answering import bots_of
from ...planning.draft import Draft
from . import own_unit, unit_settings

_HEADER = f"""# Managed by hermes-fleet.
[Unit]
Description=Hermes cron jobs of profile {{name}}
PartOf={ROOT_UNIT}
"""
_TIMER = """
[Timer]
OnActiveSec=10
OnUnitInactiveSec=60
AccuracySec=1
"""
# Jobs get the gateway's sandbox and limits, but not the directives about its life cycle.
_LIFECYCLE = re.compile("Exec[A-Z]|Restart|Timeout|Watchdog|Notify|RuntimeDirectory|Type=|PIDFile")


def plan(draft: Draft) -> None:
    declared = draft.declared.get("gateway")
    present = names(draft)
    with_jobs = any(draft.declared.get("jobs", {}).values())
    if not (declared or with_jobs or (present and draft.moves)):
        return
    served = [] if draft.hermes.isolates_profiles else settings.secondaries(draft)
    # A timer stays when its last job ends, as the agent may well add another.
    wanted = [
        profile
        for profile in served
        if profile.name in present or settings.enabled_jobs(draft, profile)
    ]
    for name in sorted(set(present) - {profile.name for profile in wanted}):
        effects = timers.removal(draft, *_files(draft, name))
        draft.add("delete", timer(name), (), effects, "restart", draft.root)
    for profile in wanted:
        _check_deliveries(draft, profile)
        # A new timer waits with the gateway's settings, as it needs their variables.
        if declared or (profile.name not in present and not draft.defers):
            _install(draft, profile)


def timer(name: str) -> str:
    return f"{JOB_UNIT_PREFIX}{name}.timer"


def names(draft: Draft) -> list[str]:
    """The profiles that have a timer."""
    return [
        file.removeprefix(JOB_UNIT_PREFIX).removesuffix(".timer")
        for file in draft.view.names(draft.account.units)
        if file.startswith(JOB_UNIT_PREFIX)
        and file.endswith(".timer")
        and draft.text(draft.account.units / file).startswith(_HEADER.splitlines()[0])
    ]


def _files(draft: Draft, name: str) -> timers.Files:
    return timers.files(draft, timer(name), ROOT_UNIT)


def _install(draft: Draft, profile: Profile) -> None:
    files = _files(draft, profile.name)
    header = _HEADER.format(name=profile.name)
    declared = unit_settings.get_settings(draft)
    variables = {"PATH": own_unit.search_path(draft), **declared.environment}
    arguments = ("--profile", profile.name, "cron", "tick")
    service = [
        # So that stopping the gateway waits until this has stopped.
        f"{header}After={ROOT_UNIT}\n",
        "[Service]",
        "Type=oneshot",
        f"ExecStart={declared.format_command(draft.hermes.command, arguments)}",
        *own_unit.surroundings(profile, variables),
        *(line for line in declared.format_directives("Service") if not _LIFECYCLE.match(line)),
        "",
    ]
    if draft.view.exists(files.timer) and profile.name not in names(draft):
        draft.refuse(f"{draft.account.show(files.timer)} is not ours; move it away")
    jobs = ", ".join(settings.enabled_jobs(draft, profile)) or "none now"
    detail = f"runs the cron jobs of {profile.name} ({jobs}), as this multiplexer does not"
    timers.install(draft, files, header + _TIMER, "\n".join(service), 0o600, detail)


def _check_deliveries(draft: Draft, profile: Profile) -> None:
    """A job that the timer runs has only its own profile's bots."""
    had = {
        bot
        for old in draft.before.profiles()
        if draft.successor(old) == profile
        for bot in bots_of(draft.before, old)
    }
    for job in settings.jobs(draft, profile):
        lacking = _targets(job) - bots_of(draft, profile) if job.get("enabled", True) else set()
        found = f"cron job {settings.job_name(job)} of {profile.name} delivers to"
        if lacking & had:
            draft.refuse(
                f"{found} {', '.join(sorted(lacking & had))}, where the profile would have no bot "
                "any more. Move the job to the bot's owner, have it deliver `local`, pause it, "
                "or upgrade Hermes"
            )
        elif lacking:
            draft.note(
                f"The {found} {', '.join(sorted(lacking))}, where the profile has no bot. "
                "It runs, but its output only goes to cron/output."
            )


def _targets(job: Mapping[str, Any]) -> set[str]:
    written = job.get("deliver") or "local"
    parts = written if isinstance(written, list) else str(written).split(",")
    found = {str(part).strip().lower().partition(":")[0] for part in parts}
    if "origin" in found:
        found.add(str(section(job, "origin").get("platform") or "local"))
    return found - {"origin", "local", "all", ""}
