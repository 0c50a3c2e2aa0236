"""The ways in which Hermes' multiplexer fails to keep profiles apart, shown without hermes-fleet.

When a test here fails on a new Hermes, review the workaround or refusal that rests on it.
The tests of one class share a gateway. Their users differ wherever history matters.
"""

import re
from dataclasses import replace

import pytest
from support.bare_hermes import ACCOUNT_HOME, BareHermes, Profile, home
from support.containers import Container, eventually
from support.fleets import new_fleet

DEFAULT = Profile("default", bot=1, gateway={"multiplex_profiles": True})
CODER = Profile("coder", bot=2)
STRANGER = 53
GATEWAY_WIDE = [("GATEWAY_ALLOWED_USERS", STRANGER), ("GATEWAY_ALLOW_ALL_USERS", "true")]


@pytest.fixture(scope="module")
def hermes(containers_work, tmp_path_factory):
    fleet = new_fleet(tmp_path_factory.mktemp("faults"))
    fleet.run("lab", "up", "--containers")
    try:
        yield BareHermes(Container(fleet))
    finally:
        fleet.run("lab", "down")


@pytest.fixture(scope="class")
def folded(hermes):
    """Default and coder are used on gateways of their own, and then share one."""
    default = replace(DEFAULT, paired=(41, 42, 47))
    coder = replace(CODER, paired=(43, 44, 47), home_mode="profile")
    hermes.reset(replace(default, gateway={}), replace(coder, gateway={"standalone": True}))
    # In turn: on 0.22, a standalone gateway exits with 75 while default's is still starting.
    hermes.start("default")
    hermes.start("coder")
    hermes.chat("kept", bot=1, user=41)
    hermes.chat("private", bot=1, user=42)
    hermes.chat("earlier", bot=2, user=43)
    assert hermes.chat("later", bot=2, user=43) == "coder was shown: earlier / later"
    assert hermes.run("pwd", bot=2, user=44) == f"{home('coder')}/workspace"
    assert hermes.run("echo $HOME", bot=2, user=44) == f"{home('coder')}/home"
    hermes.stop()

    routes = [
        {"name": name, "platform": "telegram", "chat_id": chat, "profile": name}
        for name, chat in (("botless", "42"), ("coder", "47"))
    ]
    hermes.configure(
        replace(default, gateway={**DEFAULT.gateway, "profile_routes": routes}),
        coder,
        Profile("botless", paired=(42,), telegram={"enabled": False}),
    )
    hermes.start("default")


@pytest.mark.usefixtures("folded")
class TestAfterFolding:
    def test_a_route_hands_over_the_history_of_defaults_chat(self, hermes):
        shown = "hello" if hermes.is_later else "private / hello"
        assert hermes.chat("hello", bot=1, user=42) == f"botless was shown: {shown}"

    def test_a_routed_chat_is_answered_by_the_other_profiles_bot(self, hermes):
        assert hermes.answering_bot(bot=1, user=47) == (1 if hermes.is_later else 2)

    def test_a_secondarys_chat_starts_empty_on_every_generation(self, hermes):
        assert hermes.chat("hello", bot=1, user=41) == "default was shown: kept / hello"
        assert hermes.chat("hello", bot=2, user=43) == "coder was shown: hello"

    # Default runs no command in this class, so a shared shell cannot explain these two.
    def test_a_secondarys_cwd_is_ignored(self, hermes):
        owner = "coder" if hermes.is_later else "default"
        assert hermes.run("pwd", bot=2, user=44) == f"{home(owner)}/workspace"

    def test_a_secondarys_home_mode_is_ignored_on_every_generation(self, hermes):
        assert hermes.run("echo $HOME", bot=2, user=44) == ACCOUNT_HOME


@pytest.fixture(scope="class")
def many_secondaries(hermes):
    hermes.reset(
        replace(DEFAULT, paired=(41, 45), pairing_directory="platforms/pairing"),
        replace(CODER, paired=(41, 45)),
        Profile("paired", bot=3, paired=(45,), pairing_directory="platforms/pairing"),
        Profile("listener", bot=4, paired=(46,), env={"API_SERVER_KEY": "lab-key-of-the-listener"}),
        Profile("botless"),
        Profile("disabled", telegram={"enabled": False}),
    )
    make_due = "from cron.jobs import *; trigger_job(create_job(None, 'every 24h', script='job.sh', no_agent=True)['id'])"
    for place in map(home, ("default", "coder")):
        hermes.host.sh(
            f"mkdir {place}/scripts; echo 'touch {place}/job-ran' > {place}/scripts/job.sh"
        )
        hermes.host.sh(f"HERMES_HOME={place} lab-python", stdin=make_due)
    hermes.start("default")


@pytest.mark.usefixtures("many_secondaries")
class TestManySecondaries:
    def test_one_user_of_two_bots_has_one_session(self, hermes):
        assert hermes.chat("one", bot=1) == "default was shown: one"
        replies = [hermes.chat("two", bot=2), hermes.chat("three", bot=1)]
        apart = ["coder was shown: two", "default was shown: one / three"]
        shared = ["coder was shown: one / two", "default was shown: one / two / three"]
        assert replies == (apart if hermes.is_later else shared)

    def test_a_secondarys_due_job_is_not_run(self, hermes):
        eventually(lambda: hermes.exists(f"{home('default')}/cron/ticker_last_success"))
        eventually(lambda: hermes.exists(f"{home('default')}/job-ran"))
        if not hermes.is_later:
            assert not hermes.exists(f"{home('coder')}/job-ran")
            # The job is due and sound: all that it lacks is a tick.
            hermes.host.sh("hermes -p coder cron tick")
        eventually(lambda: hermes.exists(f"{home('coder')}/job-ran"))

    def test_defaults_token_switches_the_platform_on_in_a_secondary(self, hermes):
        assert {"botless", "disabled"} <= set(hermes.host.status()["served_profiles"])
        tried = re.findall(r"telegram .*\(profile: (\w+)\)", hermes.log())
        assert "coder" in tried and "disabled" not in tried
        assert ("botless" in tried) != hermes.is_later

    def test_a_secondary_misses_approvals_in_the_newer_directory(self, hermes):
        assert hermes.admits(45, bot=1) and hermes.admits(45, bot=2)
        assert hermes.admits(45, bot=3) == hermes.is_later

    def test_a_secondary_that_would_bind_a_port_is_skipped(self, hermes):
        served = hermes.host.status()["served_profiles"]
        assert "coder" in served
        assert ("listener" in served) == hermes.is_later
        if hermes.is_later:
            assert hermes.chat("hello", bot=4, user=46) == "listener was shown: hello"
        else:
            assert "'listener' enables port-binding platform(s) api_server" in hermes.log()


def test_a_secondary_with_the_first_turn_replaces_defaults_allowlist(hermes):
    hermes.reset(
        replace(DEFAULT, paired=(), env={"TELEGRAM_ALLOWED_USERS": "41,51"}),
        replace(CODER, paired=(), env={"TELEGRAM_ALLOWED_USERS": "41,52"}),
    )
    hermes.start("default")
    assert not hermes.admits(52, bot=1)

    assert hermes.admits(41, bot=2)

    admitted = [user for user in (41, 51, 52) if hermes.admits(user, bot=1)]
    assert admitted == ([41, 51] if hermes.is_later else [41, 52])


@pytest.mark.parametrize(("variable", "value"), GATEWAY_WIDE)
def test_a_secondary_with_the_first_turn_opens_defaults_bot(hermes, variable, value):
    hermes.reset(DEFAULT, replace(CODER, env={variable: value}))
    hermes.start("default")
    assert not hermes.admits(STRANGER, bot=1)

    assert hermes.admits(STRANGER, bot=2)

    assert hermes.admits(STRANGER, bot=1) != hermes.is_later


def test_a_secondarys_allow_from_opens_defaults_bot_that_has_no_allowlist(hermes):
    hermes.reset(DEFAULT, replace(CODER, telegram={"allow_from": [str(STRANGER)]}))
    hermes.start("default")
    assert hermes.admits(41, bot=1) and not hermes.admits(52, bot=1)
    assert hermes.admits(STRANGER, bot=1) != hermes.is_later
    assert hermes.admits(STRANGER, bot=2)


@pytest.mark.parametrize(("variable", "value"), GATEWAY_WIDE)
def test_what_opens_defaults_bot_opens_a_secondarys(hermes, variable, value):
    # A value of its own is what shields a secondary.
    shielded = Profile("shielded", bot=3, env={"GATEWAY_ALLOWED_USERS": 41})
    hermes.reset(replace(DEFAULT, env={variable: value}), CODER, shielded)
    hermes.start("default")
    assert hermes.admits(STRANGER, bot=1) and not hermes.admits(STRANGER, bot=3)
    assert hermes.admits(STRANGER, bot=2) != hermes.is_later


@pytest.mark.parametrize(
    ("first", "second"), [(DEFAULT, CODER), (CODER, DEFAULT)], ids=["default", "secondary"]
)
def test_the_first_command_fixes_home_for_all_profiles(hermes, first, second):
    hermes.reset(
        replace(first, home_mode="profile"), replace(second, home_mode="profile", paired=(42,))
    )
    hermes.start("default")
    assert hermes.run("echo $HOME", first.bot) == f"{home(first.name)}/home"
    owner = second if hermes.is_later else first
    assert hermes.run("echo $HOME", second.bot, user=42) == f"{home(owner.name)}/home"
