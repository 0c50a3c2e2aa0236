"""What a multiplexer cannot do for a named profile is made up for, or refused."""

import json

import pytest
from support.fleets import write
from support.hosts import describe

MULTIPLEX, STANDALONE = "profiles: {}", "profiles: {}\ngateway: {mode: standalone}"
ROUTE = "gateway: {routes: [{name: r, platform: telegram, chat_id: 7, profile: coder}]}\n"


@pytest.fixture
def host(empty):
    write(empty.root / ".env", "TELEGRAM_BOT_TOKEN=1:root\n")
    write(empty.coder / ".env", "")
    return empty


def units(host):
    return sorted(link.name for link in host.units.glob("*.wants/*"))


def test_standalone_mode_has_a_unit_for_each_profile_with_a_bot_or_an_enabled_job(host):
    write(host.coder / ".env", "TELEGRAM_BOT_TOKEN=2:own\n")
    write(host.coder / "config.yaml", "gateway: {multiplex_profiles: true}\n")
    write(host.root / "profiles/nightly/cron/jobs.json", {"jobs": [{"id": "j", "enabled": True}]})
    write(host.root / "profiles/idle/cron/jobs.json", {"jobs": [{"id": "j", "enabled": False}]})
    host.converge(STANDALONE)
    assert units(host) == [
        "hermes-gateway-coder.service",
        "hermes-gateway-nightly.service",
        "hermes-gateway.service",
    ]
    assert host.config(host.coder) == {"gateway": {"multiplex_profiles": False}}
    host.converge(
        "profiles: {default: {env: {TELEGRAM_BOT_TOKEN: !absent }}}\ngateway: {mode: standalone}"
    )
    assert "hermes-gateway.service" not in units(host) and not list(
        host.units.glob("hermes-gateway.*/*")
    )


def test_a_later_hermes_is_kept_apart_by_each_profiles_key(host):
    host.pretend_later_hermes()
    host.converge(STANDALONE)
    assert host.config(host.coder) == {"gateway": {"standalone": True}}
    # It does this at each start.
    write(
        host.root / "config.yaml",
        json.dumps({**host.config(host.root), "gateway": {"multiplex_profiles": True}}),
    )
    assert host.plan()["status"] == "converged"
    host.converge(MULTIPLEX)
    assert not host.config(host.coder)["gateway"]


def test_two_bots_on_one_platform_need_a_later_hermes_or_standalone_mode(host):
    host.converge(MULTIPLEX)
    own = "profiles: {coder: {env: {TELEGRAM_BOT_TOKEN: '2:own'}}}\n"
    assert (
        "into one session; upgrade Hermes, or declare `gateway.mode: standalone`"
        in host.refusal(own)
    )
    # The platform was disabled there while the profile had no bot.
    host.converge(own + "gateway: {mode: standalone}")
    assert "hermes-gateway-coder.service" in units(host)
    host.pretend_later_hermes()
    host.converge(own)


@pytest.mark.parametrize(
    ("env", "config"),
    [
        ("API_SERVER_KEY=0123456789abcdef", ""),
        ("FEISHU_APP_ID=a\nFEISHU_APP_SECRET=b\nFEISHU_CONNECTION_MODE=webhook", ""),
        ("", "platforms: {ntfy: {enabled: true, extra: {topic: t}}}"),
    ],
)
def test_a_bot_that_0_19_cannot_run_for_a_named_profile_is_refused(host, env, config):
    write(host.coder / ".env", env)
    write(host.coder / "config.yaml", config)
    assert (
        "cannot run for a named profile; move it to the default profile, upgrade"
        in host.refusal(MULTIPLEX)
    )
    host.converge(STANDALONE)


def test_each_bot_keeps_exactly_its_users_on_0_19(host):
    host.append(
        host.root / ".env", "GATEWAY_ALLOW_ALL_USERS=true\nMATTERMOST_ALLOWED_USERS=stale\n"
    )
    write(
        host.coder / ".env",
        "MATTERMOST_TOKEN=own\nMATTERMOST_ALLOWED_USERS=1\nGATEWAY_ALLOWED_USERS=2\n",
    )
    write(host.coder / "platforms/pairing/mattermost-approved.json", {"3": {}})
    write(host.coder / "platforms/pairing/telegram-approved.json", {"4": {}})
    host.converge(MULTIPLEX)
    assert host.env(host.root) == {
        "TELEGRAM_BOT_TOKEN": "1:root",
        "TELEGRAM_ALLOW_ALL_USERS": "true",
    }
    assert host.env(host.coder) == {"MATTERMOST_TOKEN": "own", "MATTERMOST_ALLOWED_USERS": "1,2"}
    # Adapters read such settings from the process, and must not find them once the bot is gone.
    drop_in = host.units / "hermes-gateway.service.d/zz-hermes-fleet-bots.conf"
    assert (
        drop_in.read_text().count("MATTERMOST") == 1
        and '"MATTERMOST_ALLOWED_USERS=1,2"' in drop_in.read_text()
    )
    host.converge(STANDALONE)
    assert not drop_in.exists()
    approved = "from gateway.pairing import PairingStore\nresult = [PairingStore(data).is_approved(*who) for who in (('mattermost', '3'), ('telegram', '4'))]"
    assert host.ask_hermes(approved, "coder") == [True, False]
    assert host.ask_hermes(approved, None, home=host.coder) == [True, True]


def test_a_timer_runs_a_secondarys_jobs_only_where_hermes_does_not(host):
    host.converge(MULTIPLEX)
    jobs = write(host.coder / "cron/jobs.json", {"jobs": [{"id": "j1", "enabled": True}]})
    assert [step["disruption"] for step in host.converge()["steps"]] == ["none"]
    assert units(host) == ["hermes-cron-coder.timer", "hermes-gateway.service"]
    assert "--profile coder cron tick" in (host.units / "hermes-cron-coder.service").read_text()
    write(jobs, {"jobs": []})
    assert host.plan()["status"] == "converged"
    host.pretend_later_hermes()
    host.converge()
    assert not list(host.units.rglob("hermes-cron*"))


def test_a_job_that_would_lose_its_way_to_deliver_is_refused(host):
    write(host.coder / ".env", "TELEGRAM_BOT_TOKEN=1:root\n")
    write(
        host.coder / "cron/jobs.json",
        {"jobs": [{"id": "j1", "deliver": "origin", "origin": {"platform": "telegram"}}]},
    )
    assert (
        "job j1 of coder delivers to telegram, where the profile would have no bot"
        in host.refusal("profiles: {default: {bots: [telegram]}}")
    )
    write(host.coder / ".env", "")
    assert "output only goes to cron/output" in describe(host.converge())


@pytest.mark.parametrize(
    ("root", "coder", "on_0_19", "on_later"),
    [
        ("{}", "{}", None, None),
        ("{home_mode: auto}", "{home_mode: host}", None, None),
        ("{cwd: /srv}", "{cwd: ., home_mode: auto}", None, None),
        ("{}", "{cwd: '~'}", None, None),
        ("{cwd: /srv/}", "{cwd: /srv}", None, None),
        ("{}", "{cwd: /srv}", "working directory of its own", None),
        (
            "{}",
            "{home_mode: profile}",
            "coder has home_mode profile",
            "coder has home_mode profile",
        ),
        (
            "{home_mode: profile}",
            "{home_mode: real}",
            "coder has home_mode real",
            "coder has home_mode real",
        ),
        ("{home_mode: profile}", "{}", "would share the HOME", None),
    ],
)
def test_terminal_settings_that_would_be_ignored_are_refused(host, root, coder, on_0_19, on_later):
    write(host.root / "config.yaml", f"terminal: {root}")
    write(host.coder / "config.yaml", f"terminal: {coder}")
    for problem in (on_0_19, on_later):
        # A profile that is only used from the command line has its own settings.
        assert host.plan(MULTIPLEX)["status"] == "drifted"
        report = host.plan(ROUTE + "profiles: {coder: {}}")
        assert (problem or "create") in describe(report) and (
            report["status"] == "refused"
        ) == bool(problem)
        if problem and "has home_mode" in problem:
            assert "upgrade" not in report["errors"][0]
        host.pretend_later_hermes()


def test_users_whom_0_19_would_lock_out_are_not_lost_silently(host):
    write(host.root / "pairing/telegram-approved.json", {"5": {}})
    write(host.coder / ".env", "DISCORD_BOT_TOKEN=own\n")
    write(host.coder / "platforms/pairing/discord-approved.json", {"42": {}})
    assert "list them in its DISCORD_ALLOWED_USERS" in host.refusal(ROUTE + "profiles: {coder: {}}")
    report = host.converge(ROUTE + "profiles: {coder: {env: {DISCORD_ALLOWED_USERS: '42'}}}")
    assert "In routed telegram chats, this Hermes ignores users who are only paired" in describe(
        report
    )
    host.converge("profiles: {coder: {env: {DISCORD_ALLOWED_USERS: '42,43'}}}", only="profiles")
    assert (
        "42,43" in (host.units / "hermes-gateway.service.d/zz-hermes-fleet-bots.conf").read_text()
    )
