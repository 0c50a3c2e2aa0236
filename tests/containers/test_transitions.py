"""Every change of layout, with a real gateway and a chat round trip after each."""

import base64
import json

import pytest
from support.containers import UNIT, eventually
from support.hosts import query

SHED = "the shed key is under the pot"
ROUTE = {"name": "r", "platform": "telegram", "chat_id": "-5", "profile": "coder"}
MATTERMOST = {
    "MATTERMOST_TOKEN": "the-coders-own",
    "MATTERMOST_URL": "http://127.0.0.1:8099",
    "MATTERMOST_ALLOWED_USERS": "41",
    "MATTERMOST_HOME_CHANNEL": "41",
}


class Conversations:
    """Knows what each profile has been told in each chat, and holds each reply to that."""

    def __init__(self, host):
        self.host, self.told = host, {("assistant", "telegram", 41): [SHED]}

    def apply(self, *options, **declaration):
        self.host.fleet.declare(json.dumps(declaration))
        report = self.host.fleet.report("apply", "--yes", *options)
        assert report["status"] == "changed"
        self.host.fleet.run("plan")
        return report

    def talk(self, profile, platform="telegram", chat=41, bot=1):
        told = self.told.setdefault((profile, platform, chat), [])
        told.append(f"word{sum(map(len, self.told.values()))}")
        reply = self.host.chat(told[-1], chat, f"--platform {platform} --bot {bot}")
        model, _, shown = reply.partition(" was shown: ")
        # In a group, Hermes may put the sender's name before each turn.
        assert (model, [turn.split("] ")[-1] for turn in shown.split(" / ")]) == (
            f"{profile}-model",
            told,
        )


@pytest.fixture
def talks(hand_built):
    return Conversations(hand_built)


@pytest.mark.parametrize("layout", ["wheel", "installer"])
def test_two_profiles_with_bots_keep_their_chats_through_every_layout(talks):
    host = talks.host
    profiles = {"assistant": {"bots": ["telegram"]}, "coder": {"env": MATTERMOST}}
    standalone, routed = {"mode": "standalone", "routes": []}, {"routes": [ROUTE]}

    def everyone_talks():
        talks.talk("assistant")
        talks.talk("coder", "mattermost")

    talks.apply(profiles=profiles, gateway=standalone)
    assert host.running_units() == [
        "hermes-gateway-assistant.service",
        "hermes-gateway-coder.service",
    ]
    everyone_talks()
    talks.talk("assistant", chat=-5)
    host.fleet.run("verify")

    # Promote one that ran standalone, fold the other in, and route a chat that has a history.
    talks.apply(
        "--rehearse",
        default_profile="assistant",
        old_default="former",
        profiles=profiles,
        gateway=routed,
    )
    assert host.running_units() == [UNIT]
    everyone_talks()
    talks.talk("coder", chat=-5)

    # Promote a secondary, which is a swap; the route now leads from a secondary's bot to the root.
    report = talks.apply("--rehearse", default_profile="coder", profiles=profiles, gateway=routed)
    assert f"chats resumed: {3 + host.is_later_hermes}" in " ".join(report["notes"])
    everyone_talks()
    talks.talk("coder", chat=-5)
    host.fleet.run("verify")

    profiles["juniper"] = {**profiles.pop("assistant"), "renamed_from": "assistant"}
    talks.apply(default_profile="coder", profiles=profiles, gateway=routed)
    everyone_talks()

    talks.apply(default_profile="juniper", profiles=profiles, gateway=routed)
    everyone_talks()
    talks.talk("coder", chat=-5)

    # The promotion stays, and the routed chat returns to the profile that had it.
    talks.apply(default_profile="juniper", profiles=profiles, gateway=standalone)
    assert host.running_units() == ["hermes-gateway-coder.service", UNIT]
    everyone_talks()
    talks.talk("assistant", chat=-5)
    host.fleet.run("verify")
    assert (
        host.sh("lab-chat --platform mattermost --user 7 --chat 7 --timeout 3 hi", check=False)
        == ""
    )
    # No restart has made a bot speak unasked.
    assert len([found for found in host.sent() if "was shown" in found["text"]]) == 17


@pytest.mark.gateways("assistant")
def test_a_secondary_is_promoted_beside_another_that_keeps_its_route(talks):
    profiles = {"assistant": {"bots": ["telegram"]}, "coder": {}}
    same_directory = {"config": {"terminal": {"cwd": "/var/tmp"}}}
    layout = {
        "profiles": {
            name: {**profiles.get(name, {}), **same_directory} for name in ("default", *profiles)
        },
        "gateway": {"routes": [ROUTE]},
    }
    talks.apply(**layout)
    talks.talk("assistant")
    talks.talk("coder", chat=-5)
    del layout["profiles"]["default"]
    talks.apply(default_profile="assistant", **layout)
    talks.talk("assistant")
    talks.talk("coder", chat=-5)


@pytest.mark.gateways()
def test_a_fold_that_fails_its_health_check_returns_every_chat(talks):
    host = talks.host
    profiles = {"assistant": {"bots": ["telegram"]}, "coder": {"env": MATTERMOST}}
    talks.apply(default_profile="assistant", profiles=profiles, gateway={"mode": "standalone"})
    talks.talk("coder", "mattermost")
    profiles["coder"] = {"env": {**MATTERMOST, "MATTERMOST_URL": "http://127.0.0.1:9"}}
    host.fleet.declare(
        json.dumps(
            {"default_profile": "assistant", "profiles": profiles, "gateway": {"start_timeout": 15}}
        )
    )
    report = host.fleet.report("apply", "--yes", status=1)
    assert (
        report["status"] == "rolled_back" and "mattermost is not connected" in report["errors"][0]
    )
    talks.talk("coder", "mattermost")
    talks.talk("assistant")


@pytest.mark.gateways()
def test_a_secondarys_job_runs_and_delivers_and_stops_with_the_gateway(talks):
    host = talks.host
    layout = {
        "default_profile": "assistant",
        "profiles": {"assistant": {"bots": ["telegram"]}, "coder": {"env": MATTERMOST}},
    }
    talks.apply(**layout)
    pid = host.status()["pid"]
    host.sh("hermes -p coder cron create 'every 24h' 'the nightly job' --deliver mattermost:41")
    host.sh(
        'sed -i -E \'s/(next_run_at": ")[^"]*/\\1\'$(date -Iseconds)/ .hermes/profiles/coder/cron/jobs.json'
    )
    if not host.is_later_hermes:
        assert "hermes-cron-coder.timer is inactive" in host.fleet.run("verify", status=1).stdout
        assert talks.apply(**layout)["gateway"] == "none"
    eventually(lambda: any("the nightly job" in found["text"] for found in host.sent()), 120)
    assert host.status()["pid"] == pid
    host.fleet.run("verify")
    talks.apply(**layout, gateway={"state": "stopped"})
    assert host.running_units() == []
    talks.apply(**layout)
    assert ("hermes-cron-coder.timer" in host.running_units()) != host.is_later_hermes


@pytest.mark.gateways()
def test_two_telegram_bots_are_folded_only_where_hermes_keeps_them_apart(talks):
    host = talks.host
    own = {"TELEGRAM_BOT_TOKEN": "700000002:the-coders-own"}
    layout = {
        "default_profile": "assistant",
        "profiles": {"assistant": {"bots": ["telegram"]}, "coder": {"env": own}},
    }
    talks.apply(**layout, gateway={"mode": "standalone"})
    talks.talk("coder", bot=2)
    if host.is_later_hermes:
        talks.apply(**layout)
    else:
        host.fleet.declare(json.dumps(layout))
        assert "upgrade Hermes" in host.fleet.report("apply", "--yes", status=1)["errors"][0]
    talks.talk("coder", bot=2)
    talks.talk("assistant")


@pytest.mark.gateways()
@pytest.mark.parametrize("layout", ["wheel", "installer"])
def test_a_home_that_0_19_multiplexed_goes_on_under_the_hermes_in_the_container(
    talks, turn_on_0_19, tmp_path
):
    """A later Hermes must have the secondary's chat in another database before it starts."""
    host = talks.host
    layout = {
        "default_profile": "assistant",
        "profiles": {"assistant": {"bots": ["telegram"]}, "coder": {"env": MATTERMOST}},
    }
    talks.apply(**layout, gateway={"state": "stopped"})
    (old := tmp_path / "old").mkdir()
    for profile, owner, platform in (
        ("assistant", "default", "telegram"),
        ("coder", "coder", "mattermost"),
    ):
        talks.told[profile, platform, 41] = [f"said on {platform}"]
        turn_on_0_19(
            gateway=str(old),
            multiplexes=True,
            routes=[],
            owner=owner,
            platform=platform,
            chat="41",
            text=f"said on {platform}",
        )
    query(old / "state.db", "UPDATE gateway_routing SET scope = '/home/agent/.hermes/sessions'")
    host.sh(
        "cd .hermes; rm -f {.,profiles/coder}/{state.db*,sessions/sessions.json}; base64 -d > state.db",
        stdin=base64.b64encode((old / "state.db").read_bytes()).decode(),
    )
    assert ("coder" in talks.apply("--rehearse", **layout)["history"]) == host.is_later_hermes
    talks.talk("coder", "mattermost")
    talks.talk("assistant")
    holder = "profiles/coder" if host.is_later_hermes else "."
    search = "from hermes_state import SessionDB; print(len(SessionDB().search_messages('said')))"
    assert int(host.sh(f"HERMES_HOME=$(realpath .hermes/{holder}) lab-python", stdin=search)) > 1
