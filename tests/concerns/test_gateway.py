"""The gateway's files. What takes systemd is in tests/containers."""

import pytest
from support.fleets import TOKEN, write
from support.hosts import describe

PROMOTE = "default_profile: assistant\nprofiles: {assistant: {bots: [telegram]}, coder: {}}\n"

ROUTED_TO = """
from gateway.config import load_gateway_config
from gateway.profile_routing import match_profile_route
config = load_gateway_config()
routes = [match_profile_route(config.profile_routes, "telegram", chat_id=chat) for chat in data]
result = [config.multiplex_profiles, *(route and route.profile for route in routes)]
"""
BOTH_READINGS = """
from pathlib import Path
from agent.secret_scope import load_env_file
from dotenv import dotenv_values
result = [dotenv_values(data), load_env_file(Path(data))]
"""


def test_hermes_multiplexes_and_routes_as_declared(hand_built):
    hand_built.append(hand_built.assistant / ".env", "GATEWAY_MULTIPLEX_PROFILES=0\n")
    hand_built.append(
        hand_built.assistant / "config.yaml", "multiplex_profiles: false\nprofile_routes: []\n"
    )
    hand_built.converge(
        PROMOTE
        + """gateway: {routes: [
            {name: a, platform: telegram, chat_id: -100, profile: coder},
            {name: b, platform: telegram, chat_id: 007, profile: assistant}]}"""
    )
    assert hand_built.ask_hermes(ROUTED_TO, ["-100", "007", "5"]) == [
        True,
        "coder",
        "default",
        None,
    ]


def test_a_route_on_the_host_to_a_missing_profile_is_refused(empty):
    write(
        empty.root / "config.yaml",
        "gateway: {profile_routes: [{name: r, platform: slack, profile: gone}]}",
    )
    assert "own route r leads to the profile gone" in empty.refusal("profiles: {}")


def test_every_variable_keeps_its_value_under_the_multiplexer(empty):
    lines = (
        'A=x # note\nB=${A}y\nC="a\\"b"\nD="q" # "r"\nPATH=${PATH}:/x\nE=#kept\nF_KEY=sk\u200b1\n'
    )
    env = write(empty.coder / ".env", ("\ufeff" + lines).encode())
    empty.converge("profiles: {}")
    expected = {"A": "x", "B": "xy", "C": 'a"b', "D": "q", "E": "#kept", "F_KEY": "sk1"}
    for reading in empty.ask_hermes(BOTH_READINGS, str(env)):
        assert {name: value for name, value in reading.items() if name != "PATH"} == expected
    assert (
        "# note\n" in env.read_text()
        and '# "r"\n' in env.read_text()
        and "${PATH}" in env.read_text()
    )


@pytest.mark.parametrize(
    "line", ["B=${ELSEWHERE}hunter2", 'B="hunter2\nmore"', 'B="hunter2\\nmore"', 'B="hunter2']
)
def test_a_line_that_cannot_keep_its_value_is_refused(empty, line):
    write(empty.coder / ".env", f"A=1\n{line}\n")
    refusal = empty.refusal("profiles: {}")
    assert "profiles/coder/.env sets B" in refusal and "hunter2" not in refusal


def test_no_secondary_can_switch_on_or_open_up_the_roots_bot(empty):
    write(empty.root / ".env", f"TELEGRAM_BOT_TOKEN={TOKEN}\n")
    write(empty.coder / ".env", "TELEGRAM_ALLOWED_USERS=7\nGATEWAY_ALLOW_ALL_USERS=true\nOTHER=1\n")
    write(empty.coder / "config.yaml", "telegram: {allow_from: [7], reactions: true}\n")
    empty.converge("profiles: {}")
    assert empty.env(empty.coder) == {"OTHER": "1"}
    assert empty.config(empty.coder) == {
        "telegram": {"reactions": True},
        "platforms": {"telegram": {"enabled": False}},
    }


@pytest.mark.parametrize(
    "service",
    [
        "ExecStart=/opt/x/bin/python -m hermes_cli.main --profile coder gateway run",
        'ExecStart="/opt/x/python" "-I" "-c" "import hermes_bootstrap" "--profile" "coder" "gateway" "run"',
        "ExecStart=/bin/sh -c 'HERMES_HOME=%h/.hermes/profiles/coder exec hermes gateway'",
        "Environment=HERMES_HOME=%h/.hermes/profiles/coder\nExecStart=-/usr/bin/hermes \\\n  gateway run --replace",
        "ExecStart=%h/.local/bin/coder gateway run",
        "ExecStart=%h/start-bot",
    ],
)
def test_gateways_are_found_by_what_they_run(hand_built, service):
    write(hand_built.home / "start-bot", '#!/bin/bash\ncd\nexec hermes -p coder gateway run "$@"\n')
    unit = write(hand_built.units / "bot.service", f"[Service]\n{service}\n")
    (hand_built.units / "default.target.wants/bot.service").symlink_to(unit)
    report = hand_built.converge(PROMOTE)
    assert "delete bot.service\nthe gateway of coder" in describe(report)
    assert not unit.exists()
    assert [link.name for link in hand_built.units.glob("*.wants/*")] == ["hermes-gateway.service"]


def test_an_instance_of_a_template_is_disabled_and_the_template_stays(hand_built):
    template = write(
        hand_built.units / "agent@.service", "[Service]\nExecStart=/x/hermes -p %i gateway run\n"
    )
    link = hand_built.units / "default.target.wants/agent@coder.service"
    link.symlink_to(template)
    hand_built.converge(PROMOTE)
    assert template.exists() and not link.is_symlink()


@pytest.mark.parametrize(
    "service",
    [
        "ExecStart=/x/hermes -p coder dashboard",
        "ExecStart=/x/hermes gateway status",
        "ExecStart=/x/api gateway run",
        "Environment=HERMES_HOME=/srv/other\nExecStart=/x/hermes gateway run",
    ],
)
def test_other_units_stay_whatever_their_name(hand_built, service):
    unit = write(hand_built.units / "hermes-gateway-other.service", f"[Service]\n{service}\n")
    hand_built.converge(PROMOTE)
    assert unit.exists()


def test_the_unit_of_another_home_is_not_taken_over(empty):
    service = "[Service]\nEnvironment=HERMES_HOME=/srv/other\nExecStart=/x/hermes gateway run\n"
    write(empty.units / "hermes-gateway.service", service)
    assert "does not run this Hermes home's gateway" in empty.refusal("profiles: {}")


def test_variables_of_a_retired_unit_are_not_lost_silently(hand_built):
    drop_in = hand_built.units / "hermes-gateway-assistant.service.d/override.conf"
    write(drop_in, "[Service]\nEnvironment=OPENAI_API_KEY=hunter2\n")
    assert "sets OPENAI_API_KEY, but" in hand_built.refusal(PROMOTE)
    write(drop_in, "[Service]\nEnvironment=HTTPS_PROXY=x\n")
    assert "sets HTTPS_PROXY" in describe(hand_built.plan())
    report = hand_built.converge(
        PROMOTE + "gateway: {environment: {HTTPS_PROXY: 'http://a:hunter2@p'}}"
    )
    assert "sets HTTPS_PROXY" not in describe(report) and "hunter2" not in describe(report)


def test_a_token_that_only_the_root_unit_supplies_is_refused(hand_built):
    write(hand_built.home / "secrets.env", "DISCORD_BOT_TOKEN=hunter2\n")
    write(
        hand_built.units / "hermes-gateway.service.d/override.conf",
        "[Service]\nEnvironmentFile=%h/secrets.env\n",
    )
    assert "hermes-gateway.service sets DISCORD_BOT_TOKEN, but" in hand_built.refusal(PROMOTE)


def test_the_base_unit_is_written_once_and_never_compared(empty):
    empty.converge("profiles: {}")
    base = empty.units / "hermes-gateway.service"
    assert f'ExecStart="{empty.command}" --profile=default gateway run' in base.read_text()
    write(
        base,
        empty.ask_hermes("from hermes_cli.gateway import generate_systemd_unit as g\nresult = g()"),
    )
    assert empty.plan()["status"] == "converged"


@pytest.mark.parametrize(
    ("profile", "disruption"),
    [
        (
            "{aliases: [hack], display_name: C, soul: SOUL.md.j2, config: {model: {default: m}}}",
            "none",
        ),
        ("{config: {agent: {max_turns: 1}}}", "restart"),
        ("{env: {A: b}}", "restart"),
    ],
)
def test_each_step_states_its_disruption(empty, profile, disruption):
    empty.converge("profiles: {coder: {}}")
    assert {
        step["disruption"] for step in empty.plan(f"profiles: {{coder: {profile}}}")["steps"]
    } == {disruption}


def test_pending_messages_are_kept_where_hermes_can_unless_declared_otherwise(empty):
    write(empty.root / ".env", f"TELEGRAM_BOT_TOKEN={TOKEN}\n")
    empty.converge("profiles: {}")
    assert "platforms" not in empty.config(empty.root)
    empty.pretend_later_hermes()
    empty.converge()
    assert empty.config(empty.root)["platforms"]["telegram"]["extra"] == {
        "drop_pending_on_cold_boot": False
    }
    empty.converge(
        "profiles: {default: {config: {platforms: {telegram: {extra: {drop_pending_on_cold_boot: true}}}}}}"
    )
    assert empty.config(empty.root)["platforms"]["telegram"]["extra"] == {
        "drop_pending_on_cold_boot": True
    }


def test_a_host_without_hermes_is_refused(empty):
    empty.overrides["command"] = "/nowhere/hermes"
    assert "/nowhere/hermes is not a program" in empty.refusal()
