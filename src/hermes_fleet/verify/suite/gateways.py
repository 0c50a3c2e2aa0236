"""Checks of the gateways' settings, units and processes."""

from __future__ import annotations

from typing import Any

from ...declaration.desired import Desired
from ..probes import NotChecked
from ..target import UNIT, Target
from .registry import Subjects, for_each

_DROP_IN = "zz-hermes-fleet.conf"


def gateway_in(*states: str, mode: str | None = None) -> Subjects:
    def subjects(desired: Desired) -> list[str]:
        gateway = desired.declaration.gateway
        applies = gateway.state in (states or [gateway.state]) and mode in (None, gateway.mode)
        return [UNIT if gateway.mode == "multiplex" else "standalone"] if applies else []

    return subjects


def _units(target: Target) -> dict[str, str]:
    """The unit of each profile that is to have one, by Hermes' name for the profile."""
    if target.desired.declaration.gateway.mode == "multiplex":
        return {"default": UNIT}
    found = {}
    for name, facts in target.probed["homes"].items():
        unit = UNIT if name == "default" else f"hermes-gateway-{name}.service"
        # Not every kind of bot is known here, so a unit that we gave a profile counts too.
        is_ours = target.host.file(f"{target.unit_directory}/{unit}.d/{_DROP_IN}").exists
        if facts["has_jobs"] or facts["has_bot"] or is_ours:
            found[name] = unit
    return found


def _status(target: Target, name: str) -> Any:
    """What the profile's gateway says about itself; None if none runs."""
    status = target.json(f"{target.home(name)}/gateway_state.json")
    process = target.host.run("cat %s", f"/proc/{status.get('pid')}/stat").stdout
    is_alive = str(status.get("start_time")) in process.rpartition(")")[2].split()[19:20]
    return status if is_alive else None


@for_each(gateway_in(mode="multiplex"))
def check_multiplexer_is_configured(target: Target, subject: str) -> None:
    assert target.probed["multiplex_profiles"] is True, "multiplex_profiles is not on"
    if (routes := target.desired.concerns["gateway"]["routes"]) is not None:
        expected = [{**route, "profile": target.hermes_name(route["profile"])} for route in routes]
        found = [
            {key: value for key, value in route.items() if key != "bot_profile"}
            for route in target.probed["profile_routes"] or []
        ]
        assert found == expected, "profile_routes differs"


@for_each(gateway_in(mode="multiplex"))
def check_profiles_get_their_terminal_backend(target: Target, subject: str) -> None:
    homes = target.probed["homes"]
    routes = [route for route in target.probed["profile_routes"] or [] if route.get("enabled", 1)]
    names = {route.get("profile") for route in routes} | {n for n in homes if homes[n]["has_bot"]}
    names &= homes.keys() - {"default"}
    if not names or target.hermes.isolates_profiles:
        raise NotChecked
    actual = homes["default"]["terminal_backend"]
    for name in sorted(names):
        expected = homes[name]["terminal_backend"]
        assert expected == actual, f"{name} has terminal.backend {expected}, but gets {actual}"


@for_each(gateway_in(mode="standalone"))
def check_no_profile_is_multiplexed(target: Target, subject: str) -> None:
    homes = target.probed["homes"]
    served = [name for name in homes if name != "default" and not homes[name]["stays_apart"]]
    assert not (target.probed["multiplex_profiles"] and served), f"the root would serve {served[0]}"


@for_each(gateway_in())
def check_unit_is_installed(target: Target, subject: str) -> None:
    directory = target.unit_directory
    for name, unit in _units(target).items():
        assert target.host.file(f"{directory}/{unit}").is_file, f"{unit} is missing"
        flag = "--profile=default" if name == "default" else f"--profile {name}"
        drop_in = target.text(f"{directory}/{unit}.d/{_DROP_IN}")
        assert f"{flag} gateway run" in drop_in, f"our drop-in for {unit} is missing"
        is_enabled = target.host.file(f"{directory}/default.target.wants/{unit}").exists
        should_be = target.desired.declaration.gateway.state != "stopped"
        assert is_enabled == should_be, f"{unit} is {'' if is_enabled else 'not '}enabled"


@for_each(gateway_in())
def check_no_other_gateway_is_enabled_or_running(target: Target, subject: str) -> None:
    units = _units(target)
    search = "grep -lE %s %s/*.wants/*.service | xargs -r -d '\\n' grep -lF -e %s -e %s"
    pattern, root = "^ExecStart=.*hermes.* gateway( run|$)", f"HERMES_HOME={target.root}"
    found = target.host.run(search, pattern, target.unit_directory, f'{root}"', f"{root}/").stdout
    others = {path.rpartition("/")[2] for path in found.splitlines()} - set(units.values())
    assert not others, f"enabled too: {', '.join(sorted(others))}"
    for name, facts in target.probed["homes"].items():
        if name not in units and facts["has_status"]:
            assert not _status(target, name), f"the gateway of {name} is running"


@for_each(gateway_in("running"))
def check_gateway_serves_every_profile(target: Target, subject: str) -> None:
    for name, unit in _units(target).items():
        status = _status(target, name)
        assert status, f"no gateway process runs for {name}"
        # A wrapper may be the unit's main process.
        cgroups = target.host.run("cat %s", f"/proc/{status['pid']}/cgroup").stdout
        assert f"/{unit}" in cgroups, f"the gateway of {name} does not run in {unit}"
        assert status["gateway_state"] == "running", f"{unit} is {status['gateway_state']}"
        if target.desired.declaration.gateway.mode == "multiplex":
            expected = set(map(target.hermes_name, target.desired.declaration.present))
            missing = expected - {"default", *status.get("served_profiles", ())}
            assert not missing, f"it does not serve {', '.join(sorted(missing))}"


@for_each(gateway_in("running", mode="multiplex"))
def check_jobs_of_named_profiles_are_run(target: Target, subject: str) -> None:
    homes = target.probed["homes"]
    names = [name for name in homes if name != "default" and homes[name]["has_jobs"]]
    if not names or target.hermes.isolates_profiles:
        raise NotChecked
    for name in names:
        timer = f"hermes-cron-{name}.timer"
        state = target.systemctl(f"show --value -p ActiveState {timer}")
        assert state == "active", f"{timer} is {state}"


@for_each(gateway_in("running"))
def check_gateway_outlives_logins(target: Target, subject: str) -> None:
    linger = target.host.run('loginctl show-user --value -p Linger "$(id -un)"').stdout.strip()
    assert linger == "yes" or not _units(target), "linger is off"


@for_each(gateway_in("stopped"))
def check_gateway_is_stopped(target: Target, subject: str) -> None:
    for name in _units(target):
        assert not _status(target, name), f"that of {name} is running"
