"""The check of the scheduled off-host backup."""

from __future__ import annotations

from datetime import timedelta

from ..probes import NotChecked
from ..target import Target
from .registry import for_each

_TIMER = "hermes-backup.timer"
_HOURS = {"hourly": 1, "weekly": 7 * 24}


@for_each(lambda desired: [_TIMER] if desired.concerns.get("restic") else [])
def check_off_host_backup_runs(target: Target, subject: str) -> NotChecked | str:
    assert target.host.file(f"{target.unit_directory}/timers.target.wants/{subject}").exists, (
        "it is not enabled"
    )
    if target.desired.declaration.gateway.state != "installed":
        state = target.systemctl(f"show -P ActiveState {subject}")
        assert state == "active", f"it is {state}"
    directory = f"{target.root}/.hermes-fleet/restic"
    status = target.json(f"{directory}/status.json")
    times = target.host.check_output("date +%%s; stat -c %%Y %s", f"{directory}/settings.json")
    now, declared = map(int, times.split())
    last_good = status.get("last_good")
    age = timedelta(seconds=now - (last_good or declared))
    good = f"The last good off-host backup is {age} old" if last_good else "There is no good one"
    assert not status.get("error"), f"its last run failed: {status['error']}. {good}"
    restic = target.desired.declaration.backups.restic
    hours = _HOURS.get(restic.schedule if restic else "", 24)
    assert age < timedelta(hours=2 * hours + 1), f"it has missed two runs. {good}"
    return f"{good}." if last_good else NotChecked("an off-host backup", "none has been made yet")
