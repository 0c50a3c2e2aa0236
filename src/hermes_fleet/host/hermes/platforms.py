"""The chat platforms, and where Hermes reads each one's credentials."""

from __future__ import annotations

import functools
import hmac
import json
import re
from collections.abc import Sequence
from typing import NamedTuple


class Platform(NamedTuple):
    """Settings are written `VARIABLE`, or `VARIABLE:key` with their key in the platform's block."""

    name: str
    # Each of these identifies a bot alone...
    identities: str = ""
    # ...or together with all of these.
    qualifiers: str = ""
    # The rest of the credential, which a copy loses too.
    secrets: str = ""
    # Variables without which the adapter does not start.
    needs: str = ""
    # A variable that turns the platform on, and whether a credential alone does not.
    switch: str = ""
    needs_switch: bool = False
    prefixes: str = ""
    logins: str = ""
    # In Hermes 0.19, its variables beat `enabled: false`.
    overrides_disabled: bool = False
    shared_with_tools: bool = False

    @property
    def is_local(self) -> bool:
        """Whether its credential means something on one host only, so that hosts may share it."""
        return self.name in _LOCAL


_LOCAL = "a2a api_server webhook msgraph_webhook bluebubbles simplex raft relay".split()


def fingerprint(key: str, platform: str, identity: Sequence[object]) -> str:
    return hmac.digest(key.encode(), json.dumps([platform, *identity]).encode(), "sha256")[
        :16
    ].hex()


@functools.cache
def settings(written: str) -> list[tuple[str, tuple[str, ...]]]:
    """Each setting as its variable and its key path, which is empty where there is none."""
    pairs = (setting.partition(":") for setting in written.split())
    return [(variable, tuple(key.split(".")) if key else ()) for variable, _, key in pairs]


_TABLE = (
    Platform("telegram", "TELEGRAM_BOT_TOKEN:token", secrets="TELEGRAM_WEBHOOK_SECRET"),
    Platform("discord", "DISCORD_BOT_TOKEN:token"),
    Platform("slack", "SLACK_BOT_TOKEN:token SLACK_APP_TOKEN", logins="slack_tokens.json"),
    Platform("mattermost", "MATTERMOST_TOKEN:token"),
    Platform(
        "matrix",
        "MATRIX_ACCESS_TOKEN:token MATRIX_USER_ID:extra.user_id",
        secrets="MATRIX_PASSWORD:extra.password MATRIX_DEVICE_ID:extra.device_id "
        "MATRIX_RECOVERY_KEY",
        logins="matrix/store platforms/matrix/store",
    ),
    Platform(
        "whatsapp",
        secrets=":extra.session_path",
        switch="WHATSAPP_ENABLED",
        needs_switch=True,
        logins="whatsapp/session platforms/whatsapp/session",
        overrides_disabled=True,
    ),
    Platform("signal", "SIGNAL_ACCOUNT:extra.account", secrets="SIGNAL_HTTP_URL:extra.http_url"),
    Platform(
        "weixin",
        "WEIXIN_TOKEN:token WEIXIN_ACCOUNT_ID:extra.account_id",
        logins="weixin/accounts",
        overrides_disabled=True,
    ),
    Platform(
        "homeassistant",
        "HASS_TOKEN:token",
        prefixes="HASS_",
        overrides_disabled=True,
        shared_with_tools=True,
    ),
    Platform(
        "email",
        "EMAIL_ADDRESS:extra.address",
        secrets="EMAIL_PASSWORD",
        needs="EMAIL_PASSWORD EMAIL_IMAP_HOST EMAIL_SMTP_HOST",
        overrides_disabled=True,
        shared_with_tools=True,
    ),
    Platform(
        "feishu",
        "FEISHU_APP_ID:extra.app_id",
        secrets="FEISHU_APP_SECRET:extra.app_secret FEISHU_ENCRYPT_KEY FEISHU_VERIFICATION_TOKEN",
        overrides_disabled=True,
    ),
    Platform(
        "dingtalk",
        "DINGTALK_CLIENT_ID:extra.client_id",
        secrets="DINGTALK_CLIENT_SECRET:extra.client_secret",
        overrides_disabled=True,
    ),
    Platform(
        "wecom",
        "WECOM_BOT_ID:extra.bot_id",
        secrets="WECOM_SECRET:extra.secret",
        overrides_disabled=True,
    ),
    Platform(
        "wecom_callback",
        "WECOM_CALLBACK_CORP_ID:extra.corp_id",
        qualifiers="WECOM_CALLBACK_AGENT_ID:extra.agent_id",
        secrets="WECOM_CALLBACK_CORP_SECRET:extra.corp_secret WECOM_CALLBACK_TOKEN:extra.token "
        "WECOM_CALLBACK_ENCODING_AES_KEY:extra.encoding_aes_key",
        overrides_disabled=True,
    ),
    Platform(
        "qqbot",
        "QQ_APP_ID:extra.app_id QQ_CLIENT_SECRET:extra.client_secret",
        prefixes="QQ_ QQBOT_",
        overrides_disabled=True,
    ),
    Platform(
        "yuanbao",
        "YUANBAO_APP_ID:extra.app_id YUANBAO_APP_KEY",
        secrets="YUANBAO_APP_SECRET:extra.app_secret",
        overrides_disabled=True,
    ),
    Platform(
        "whatsapp_cloud",
        "WHATSAPP_CLOUD_PHONE_NUMBER_ID:extra.phone_number_id",
        secrets="WHATSAPP_CLOUD_ACCESS_TOKEN:extra.access_token WHATSAPP_CLOUD_APP_SECRET "
        "WHATSAPP_CLOUD_VERIFY_TOKEN",
        overrides_disabled=True,
    ),
    Platform(
        "sms",
        "TWILIO_ACCOUNT_SID",
        secrets="TWILIO_AUTH_TOKEN:api_key",
        prefixes="SMS_ TWILIO_",
        overrides_disabled=True,
        shared_with_tools=True,
    ),
    Platform(
        "bluebubbles",
        "BLUEBUBBLES_SERVER_URL:extra.server_url",
        secrets="BLUEBUBBLES_PASSWORD:extra.password",
        overrides_disabled=True,
    ),
    Platform(
        "line",
        "LINE_CHANNEL_ACCESS_TOKEN:extra.channel_access_token",
        secrets="LINE_CHANNEL_SECRET:extra.channel_secret",
    ),
    Platform(
        "api_server",
        "API_SERVER_KEY:extra.key",
        switch="API_SERVER_ENABLED",
        overrides_disabled=True,
    ),
    Platform(
        "webhook",
        "WEBHOOK_SECRET:extra.secret",
        switch="WEBHOOK_ENABLED",
        needs_switch=True,
        overrides_disabled=True,
    ),
    Platform(
        "msgraph_webhook",
        "MSGRAPH_WEBHOOK_CLIENT_STATE:extra.client_state",
        switch="MSGRAPH_WEBHOOK_ENABLED",
        needs_switch=True,
        overrides_disabled=True,
    ),
    Platform(
        "teams",
        "TEAMS_CLIENT_ID:extra.client_id",
        secrets="TEAMS_CLIENT_SECRET:extra.client_secret TEAMS_TENANT_ID:extra.tenant_id",
    ),
    Platform(
        "irc",
        "IRC_SERVER:extra.server",
        qualifiers="IRC_NICKNAME:extra.nickname",
        secrets="IRC_SERVER_PASSWORD:extra.server_password "
        "IRC_NICKSERV_PASSWORD:extra.nickserv_password",
    ),
    Platform("ntfy", "NTFY_TOPIC:extra.topic", secrets="NTFY_TOKEN:extra.token"),
    Platform("google_chat", "GOOGLE_CHAT_SERVICE_ACCOUNT_JSON:extra.service_account_json"),
    Platform(
        "photon",
        "PHOTON_PROJECT_ID:extra.project_id",
        secrets="PHOTON_PROJECT_SECRET:extra.project_secret",
    ),
    Platform("simplex", "SIMPLEX_WS_URL:extra.ws_url"),
    Platform("raft", "RAFT_PROFILE"),
    # Its port turns it on. Profiles with different ports may share the tokens.
    Platform(
        "a2a",
        "A2A_PORT:extra.port",
        secrets="A2A_BEARER_TOKEN A2A_PEER_TOKENS A2A_PUSH_SECRET",
    ),
    Platform(
        "buzz",
        "BUZZ_PRIVATE_KEY BUZZ_CREDENTIALS_FILE:extra.credentials_file",
        qualifiers="BUZZ_RELAY_URL:extra.relay_url",
        secrets="BUZZ_AUTH_TAG",
    ),
    Platform(
        "relay", "GATEWAY_RELAY_URL", secrets="GATEWAY_RELAY_SECRET", prefixes="GATEWAY_RELAY_"
    ),
)


def prefixes(platform: Platform) -> list[str]:
    """What the names of the platform's variables start with."""
    return (platform.prefixes or f"{platform.name.upper()}_").split()


PLATFORMS = {platform.name: platform for platform in _TABLE}

_BY_PREFIX = sorted(
    ((prefix, platform) for platform in _TABLE for prefix in prefixes(platform)),
    key=lambda pair: -len(pair[0]),
)
_ALLOWLIST = re.compile(r"(^|_)(ALLOWED|ALLOW_(ALL|FROM|BOTS|ADMIN)|(DM|GROUP)_POLICY)(_|$)", re.I)


@functools.cache
def of_variable(variable: str) -> Platform | None:
    return next((platform for prefix, platform in _BY_PREFIX if variable.startswith(prefix)), None)


def is_allowlist(variable_or_key: str) -> bool:
    """Whether this platform setting says who may talk to the bot."""
    return bool(_ALLOWLIST.search(variable_or_key))


def is_gateway_allowlist(variable: str) -> bool:
    return variable.startswith("GATEWAY_ALLOW")


def blocks(platform: Platform) -> tuple[tuple[str, ...], ...]:
    """Where `config.yaml` may hold the platform's settings, the weakest place first."""
    name = platform.name
    return ("gateway", name), ("gateway", "platforms", name), ("platforms", name), (name,)
