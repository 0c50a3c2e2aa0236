"""Checks of the profiles' files, the aliases and the selectors."""

from __future__ import annotations

import re
import shlex

from ..target import Target
from .registry import Subjects, aliases, for_each

_HOME_MODES = {
    "real": {"real", "host", "user", "real_home", "real-home"},
    "profile": {"profile", "isolated", "profile_home", "profile-home"},
}


def profiles_with(*fields: str) -> Subjects:
    return lambda desired: [
        name
        for name, profile in desired.declaration.present.items()
        if all(getattr(profile, field) for field in fields)
    ]


def declared(concern: str) -> Subjects:
    return lambda desired: [value] if (value := dict(desired.concerns).get(concern)) else []


@for_each(profiles_with())
def check_profile_is_private_and_complete(target: Target, subject: str) -> None:
    home = target.home(subject)
    directories = ("memories", "sessions", "skills", "cron", "logs", "workspace")
    found = target.host.run("find -L %s -maxdepth 1 -type d", home).stdout.splitlines()
    missing = [name for name in directories if f"{home}/{name}" not in found]
    assert not missing, f"{home} lacks {', '.join(missing)}"
    units = f"{target.unit_directory}/hermes-gateway"
    opt_out = '^Environment=.*HERMES_(SKIP_CHMOD|CONTAINER)=[^" ]'
    if (
        any(target.probed["profiles"][name]["skips_chmod"] for name in (subject, "default"))
        or target.host.run("grep -rhE %s %s*", opt_out, units).stdout
    ):
        return
    assert target.host.file(f"{home}/.env").mode == 0o600, f"{home}/.env is not private"
    if not any(target.probed["profiles"][name]["has_own_mode"] for name in (subject, "default")):
        assert target.host.file(home).mode & 0o777 == 0o700, f"{home} is not private"


@for_each(lambda desired: desired.declaration.profiles.keys() - desired.declaration.present.keys())
def check_profile_is_absent(target: Target, subject: str) -> None:
    assert not target.host.file(target.home(subject)).exists, "its directory exists"


@for_each(lambda desired: {desired.declaration.default_profile} - {None, "default"})
def check_profile_lives_at_the_root(target: Target, subject: str) -> None:
    recorded = target.json(f"{target.root}/.hermes-fleet/host.json").get("root_name")
    assert recorded == subject, f"the root is {recorded or 'nameless'}"


@for_each(profiles_with("config"))
def check_config_has_the_declared_keys(target: Target, subject: str) -> None:
    wrong = target.probed["profiles"][subject]["wrong_config"]
    assert not wrong, f"not as declared: {', '.join(wrong)}"


@for_each(profiles_with("env"))
def check_env_has_the_declared_variables(target: Target, subject: str) -> None:
    wrong = target.probed["profiles"][subject]["wrong_env"]
    assert not wrong, f"not as declared: {', '.join(wrong)}"


@for_each(profiles_with("soul"))
def check_soul_is_the_rendered_template(target: Target, subject: str) -> None:
    found = target.text(f"{target.home(subject)}/SOUL.md").lstrip("\ufeff")
    expected = target.desired.concerns["profiles"][subject]["soul"] or ""
    assert found.splitlines() == expected.splitlines(), "SOUL.md differs"


@for_each(profiles_with("display_name"))
def check_display_name_is_stored(target: Target, subject: str) -> None:
    found = target.probed["profiles"][subject]["display_name"]
    assert found == target.desired.declaration.profiles[subject].display_name, f"it is {found}"


@for_each(profiles_with("bots"))
def check_bots_have_no_copies(target: Target, subject: str) -> None:
    copies = target.probed["profiles"][subject]["copies"]
    assert not copies, f"there is a copy for {', '.join(copies)}"


@for_each(lambda desired: desired.concerns["home_mode"])
def check_home_mode_is_in_effect(target: Target, subject: str) -> None:
    setting = str(target.probed["profiles"][subject]["home_mode"]).strip().lower()
    found = next((mode for mode, spellings in _HOME_MODES.items() if setting in spellings), "auto")
    assert found == target.desired.concerns["home_mode"][subject], f"it is {found}"
    if found == "profile":
        assert target.host.file(f"{target.home(subject)}/home").is_directory, "home/ is missing"


@for_each(aliases)
def check_alias_names_its_profile(target: Target, subject: str) -> None:
    present = target.desired.declaration.present
    profile = next(target.hermes_name(name) for name in present if subject in present[name].aliases)
    path = f"{target.account_home}/.local/bin/{subject}"
    assert target.host.file(path).is_executable, f"{path} is missing or not executable"
    text = target.text(path)
    named = re.findall(r"""hermes.*? (?:-p +|--profile[ =])['"]?([\w-]+)""", text)
    assert named[:1] == [profile], f"it does not run `hermes -p {profile}`"
    if plain := re.search(r'^exec (.+) -p \S+ "\$@"$', text, re.MULTILINE):
        program = shlex.split(plain[1])[0]
        assert target.host.exists(program), f"{program} is missing"


@for_each(declared("active_profile"))
def check_command_line_selects_profile(target: Target, subject: str) -> None:
    found = target.text(f"{target.root}/active_profile").strip() or "default"
    assert found == target.hermes_name(subject), f"it selects {found}"


@for_each(declared("desktop"))
def check_desktop_selects_profile(target: Target, subject: str) -> None:
    found = set(target.desktop_choices)
    assert found == {target.hermes_name(subject)}, f"it selects {', '.join(map(str, found))}"
