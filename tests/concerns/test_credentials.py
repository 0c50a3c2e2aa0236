import json

import pytest
from support.fleets import TOKEN, write
from support.hosts import describe

from hermes_fleet.host.hermes.platforms import PLATFORMS

OWNER = "profiles: {default: {bots: [%s]}}"

# A working setup for each platform, as Hermes' documentation gives it.
SETUPS = {
    "telegram": "TELEGRAM_BOT_TOKEN",
    "discord": "DISCORD_BOT_TOKEN",
    "slack": "SLACK_BOT_TOKEN SLACK_APP_TOKEN",
    "mattermost": "MATTERMOST_TOKEN MATTERMOST_URL",
    "matrix": "MATRIX_USER_ID MATRIX_PASSWORD MATRIX_HOMESERVER",
    "whatsapp": "WHATSAPP_ENABLED=true",
    "signal": "SIGNAL_ACCOUNT SIGNAL_HTTP_URL",
    "weixin": "WEIXIN_TOKEN WEIXIN_ACCOUNT_ID",
    "homeassistant": "HASS_TOKEN",
    "email": "EMAIL_ADDRESS EMAIL_PASSWORD EMAIL_IMAP_HOST EMAIL_SMTP_HOST",
    "feishu": "FEISHU_APP_ID FEISHU_APP_SECRET",
    "dingtalk": "DINGTALK_CLIENT_ID DINGTALK_CLIENT_SECRET",
    "wecom": "WECOM_BOT_ID WECOM_SECRET",
    "wecom_callback": "WECOM_CALLBACK_CORP_ID WECOM_CALLBACK_AGENT_ID WECOM_CALLBACK_CORP_SECRET",
    "qqbot": "QQ_APP_ID QQ_CLIENT_SECRET",
    "yuanbao": "YUANBAO_APP_KEY YUANBAO_APP_SECRET",
    "whatsapp_cloud": "WHATSAPP_CLOUD_PHONE_NUMBER_ID WHATSAPP_CLOUD_ACCESS_TOKEN",
    "sms": "TWILIO_ACCOUNT_SID TWILIO_AUTH_TOKEN",
    "bluebubbles": "BLUEBUBBLES_SERVER_URL BLUEBUBBLES_PASSWORD",
    "line": "LINE_CHANNEL_ACCESS_TOKEN LINE_CHANNEL_SECRET",
    "api_server": "API_SERVER_KEY",
    "webhook": "WEBHOOK_ENABLED=true WEBHOOK_SECRET",
    "msgraph_webhook": "MSGRAPH_WEBHOOK_ENABLED=true",
    "teams": "TEAMS_CLIENT_ID TEAMS_CLIENT_SECRET TEAMS_TENANT_ID",
    "irc": "IRC_SERVER IRC_NICKNAME IRC_CHANNEL",
    "ntfy": "NTFY_TOPIC",
    "google_chat": "GOOGLE_CHAT_SERVICE_ACCOUNT_JSON",
    "photon": "PHOTON_PROJECT_ID PHOTON_PROJECT_SECRET",
    "simplex": "SIMPLEX_WS_URL",
    "raft": "RAFT_PROFILE",
    "a2a": "A2A_PORT=9900 A2A_BEARER_TOKEN",
    "buzz": "BUZZ_PRIVATE_KEY BUZZ_RELAY_URL",
    "relay": "GATEWAY_RELAY_URL",
}

# As the multiplexer loads a secondary: the root's variables in the process, its own in a scope.
ENABLED_IN_SECONDARY = """
from pathlib import Path
from hermes_cli.env_loader import load_hermes_dotenv
from agent.secret_scope import build_profile_secret_scope, set_secret_scope
from hermes_constants import set_hermes_home_override
from gateway.config import load_gateway_config
load_hermes_dotenv()
set_hermes_home_override(data)
set_secret_scope(build_profile_secret_scope(Path(data)))
result = sorted(p.value for p, found in load_gateway_config().platforms.items() if found.enabled)
"""


def env_lines(setup):
    return "".join(
        f"{name}\n" if "=" in name else f"{name}=value-of-{name}\n" for name in setup.split()
    )


def test_hermes_finds_no_platform_left_in_a_profile_that_had_copies_of_all(empty):
    assert SETUPS.keys() == PLATFORMS.keys()
    everything = env_lines(" ".join(SETUPS.values())) + "OPENROUTER_API_KEY=shared\n"
    for profile in (empty.root, empty.coder):
        write(profile / ".env", everything)
        write(profile / "platforms/whatsapp/session/creds.json", {"me": {"id": "1@example"}})
    before = empty.ask_hermes(ENABLED_IN_SECONDARY, str(empty.coder))
    assert len(before) >= 24 and set(before) <= PLATFORMS.keys()

    report = empty.converge(OWNER % ", ".join(SETUPS))

    # The multiplexer never starts the relay for a secondary.
    assert set(empty.ask_hermes(ENABLED_IN_SECONDARY, str(empty.coder))) <= {"relay"}
    addresses = {
        "MATTERMOST_URL",
        "MATRIX_HOMESERVER",
        "EMAIL_IMAP_HOST",
        "EMAIL_SMTP_HOST",
        "IRC_CHANNEL",
    }
    assert empty.env(empty.coder).keys() == {"OPENROUTER_API_KEY", *addresses}
    assert (empty.root / ".env").read_text() == everything
    assert not (empty.coder / "platforms/whatsapp/session").exists()
    assert (empty.root / "platforms/whatsapp/session/creds.json").exists()
    assert "value-of" not in describe(report)


@pytest.mark.parametrize("platform", sorted(SETUPS.keys() - {"whatsapp"}))
def test_a_duplicate_without_an_owner_shows_the_line_to_add(empty, platform):
    for profile in (empty.root, empty.coder):
        write(profile / ".env", env_lines(SETUPS[platform]))
    refusal = empty.refusal("profiles: {}")
    assert f"profiles: {{default: {{bots: [{platform}]}}}}" in refusal
    assert "value-of" not in refusal and "of its own" not in refusal


@pytest.mark.parametrize(
    ("file", "content"),
    [
        (".env", f'export TELEGRAM_BOT_TOKEN=" {TOKEN}"\n'),
        ("config.yaml", f"platforms: {{telegram: {{token: '{TOKEN}'}}}}"),
        (
            "config.yaml",
            f"gateway: {{platforms: {{telegram: {{enabled: true, token: '{TOKEN}'}}}}}}",
        ),
        ("config.yaml", f"telegram: {{enabled: true, token: '{TOKEN}', allow_from: [7]}}"),
        ("gateway.json", {"platforms": {"telegram": {"enabled": True, "token": TOKEN}}}),
    ],
)
def test_a_copy_goes_wherever_it_is(empty, file, content):
    write(empty.root / ".env", f"TELEGRAM_BOT_TOKEN={TOKEN}\n")
    write(empty.coder / file, content)
    report = empty.converge(OWNER % "telegram", only="credentials")
    assert TOKEN not in (empty.coder / file).read_text() + describe(report)
    assert "allow_from" not in (empty.coder / file).read_text()
    assert empty.ask_hermes(ENABLED_IN_SECONDARY, str(empty.coder)) == []


def test_the_loser_keeps_its_model_and_other_settings(hand_built):
    config = hand_built.config(hand_built.coder)
    hand_built.converge("profiles: {assistant: {bots: [telegram]}}", only="credentials")
    config["platforms"]["telegram"]["enabled"] = False
    assert hand_built.config(hand_built.coder) == config
    assert hand_built.env(hand_built.assistant).keys() - hand_built.env(
        hand_built.coder
    ).keys() == {
        "TELEGRAM_BOT_TOKEN",
        "TELEGRAM_ALLOWED_USERS",
    }


def test_declaring_the_value_makes_the_owner(hand_built):
    hand_built.converge(
        f"default_profile: assistant\nprofiles: {{assistant: {{env: {{TELEGRAM_BOT_TOKEN: '{TOKEN}'}}}}}}"
    )
    assert "TELEGRAM_BOT_TOKEN" not in hand_built.env(hand_built.coder)


def test_copies_of_a_token_that_its_owner_replaces_go_too(hand_built):
    hand_built.converge(
        "default_profile: assistant\nprofiles: {assistant: {bots: [telegram], env: {TELEGRAM_BOT_TOKEN: '7:new'}}}"
    )
    assert "TELEGRAM_BOT_TOKEN" not in hand_built.env(hand_built.coder)


def test_the_only_working_copy_is_not_removed(empty):
    write(empty.root / "config.yaml", f"platforms: {{telegram: {{token: '{TOKEN}'}}}}")
    write(empty.coder / ".env", f"TELEGRAM_BOT_TOKEN={TOKEN}\n")
    assert "telegram bot would fall silent" in empty.refusal(OWNER % "telegram")


def test_two_owners_are_refused(hand_built):
    declaration = "profiles: {assistant: {bots: [telegram]}, coder: {bots: [telegram]}}"
    assert "only one of them may declare it" in hand_built.refusal(declaration)


def test_a_profiles_own_token_is_never_removed(empty):
    write(empty.root / ".env", "SLACK_BOT_TOKEN=shared\nTELEGRAM_BOT_TOKEN=first\n")
    write(
        empty.coder / ".env",
        "SLACK_BOT_TOKEN=own,shared\nTELEGRAM_BOT_TOKEN=second\nSLACK_ALLOWED_USERS=U1\n",
    )
    write(empty.coder / "config.yaml", "platforms: {telegram: {token: first}}")
    saved = write(
        empty.coder / "slack_tokens.json", {"T1": {"token": "shared"}, "T2": {"token": "other"}}
    )
    empty.converge(OWNER % "slack, telegram", only="credentials")
    assert empty.env(empty.coder) == {
        "SLACK_BOT_TOKEN": "own",
        "TELEGRAM_BOT_TOKEN": "second",
        "SLACK_ALLOWED_USERS": "U1",
    }
    assert empty.config(empty.coder) == {"platforms": {"telegram": {}}}
    assert json.loads(saved.read_text()) == {"T2": {"token": "other"}}


def test_variables_that_only_tools_use_may_be_shared(empty):
    for profile in (empty.root, empty.coder):
        write(profile / ".env", "EMAIL_ADDRESS=a@example.net\nEMAIL_PASSWORD=p\n")
    assert empty.plan(OWNER % "email", only="credentials")["status"] == "converged"


def test_one_server_with_two_nicknames_is_two_bots(empty):
    write(empty.root / ".env", "IRC_SERVER=irc.example.net\nIRC_NICKNAME=one\n")
    write(empty.coder / ".env", "IRC_SERVER=irc.example.net\nIRC_NICKNAME=two\n")
    assert empty.plan(OWNER % "irc", only="credentials")["status"] == "converged"


def test_a_copy_is_not_removed_through_a_link_to_the_owners_file(hand_built):
    (hand_built.coder / ".env").unlink()
    (hand_built.coder / ".env").symlink_to("../assistant/.env")
    assert "share one .env through a link" in hand_built.refusal()


def test_declaring_what_must_go_is_refused(hand_built):
    declaration = (
        "profiles: {assistant: {bots: [telegram]}, coder: {env: {TELEGRAM_ALLOWED_USERS: 7}}}"
    )
    assert "coder declares TELEGRAM_ALLOWED_USERS in .env" in hand_built.refusal(declaration)
