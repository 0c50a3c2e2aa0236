"""The expected state of a host under layout changes. It imports nothing from the product."""

from dataclasses import dataclass, field, replace

NAMES = ("assistant", "coder", "nova", "ivy", "former")
# Hermes 0.19 cannot multiplex two bots of one platform. Agent 0 is the first default profile.
_PLATFORMS = {
    1: ("telegram", "TELEGRAM_BOT_TOKEN"),
    2: ("discord", "DISCORD_BOT_TOKEN"),
    3: ("slack", "SLACK_BOT_TOKEN"),
    4: ("mattermost", "MATTERMOST_TOKEN"),
}


@dataclass(frozen=True)
class Layout:
    """An agent is a profile's identity: a number that survives renames and promotions."""

    names: dict[int, str]
    root_agent: int
    mode: str
    # The agent that answers the routed chat under a multiplexer.
    routed_agent: int | None = None

    @property
    def named_agents(self):
        return sorted(self.names.keys() - {self.root_agent})

    @property
    def free_names(self):
        return [name for name in NAMES if name not in self.names.values()]

    def get_directory(self, root, agent):
        return root if agent == self.root_agent else root / "profiles" / self.names[agent]

    def with_name(self, agent, name):
        return replace(self, names={**self.names, agent: name})

    def without_agent(self, agent):
        names = {other: name for other, name in self.names.items() if other != agent}
        routed_agent = None if self.routed_agent == agent else self.routed_agent
        return replace(self, names=names, routed_agent=routed_agent)


@dataclass
class Run:
    id: str
    layout_before: Layout
    is_undone: bool = False


@dataclass
class Backup:
    label: str
    layout: Layout
    run_count: int
    memories: dict[int, str]


@dataclass
class Link:
    # None for a link in the account's home directory.
    holder: int | None
    name: str
    target: int


@dataclass
class UserData:
    """What users have stored. No layout change, rollback or restore may alter it."""

    # By agent and chat: the user's messages in the current session.
    transcripts: dict[tuple[int, str], list[str]] = field(default_factory=dict)
    # The agent that received each message.
    recipients: dict[str, int] = field(default_factory=dict)
    memories: dict[int, str] = field(default_factory=dict)
    # By agent and provider: the newest refresh token.
    logins: dict[tuple[int, str], str] = field(default_factory=dict)
    links: list[Link] = field(default_factory=list)


def get_bot(agent):
    """The platform, variable and token of the agent's bot, if it has one."""
    return (*_PLATFORMS[agent], f"token-of-{agent}") if agent in _PLATFORMS else None


def build_declaration(current, desired):
    """The `hermes` section that takes a host from the layout `current` to `desired`."""
    declaration, profiles = {}, {}
    for agent, name in desired.names.items():
        old_name = current.names.get(agent, name)
        if old_name == "default" and agent != desired.root_agent:
            declaration["old_default"] = name
        if name != "default":
            profiles[name] = {} if old_name in (name, "default") else {"renamed_from": old_name}
        if agent not in current.names and get_bot(agent):
            _, variable, token = get_bot(agent)
            profiles[name]["env"] = {variable: token}
    for agent in current.names.keys() - desired.names.keys():
        if current.names[agent] == "default":
            declaration["old_default"] = "archive"
        else:
            profiles[current.names[agent]] = {"state": "absent"}
    if (root_name := desired.names[desired.root_agent]) != "default":
        declaration["default_profile"] = root_name
    routes = []
    if desired.routed_agent is not None:
        profile = desired.names[desired.routed_agent]
        routes = [{"name": "shared", "platform": "telegram", "chat_id": "77", "profile": profile}]
    return {
        **declaration,
        "profiles": profiles,
        "gateway": {"mode": desired.mode, "routes": routes},
    }


def get_layout_after_restore(layout, backup):
    """`layout` is the one that remains once the runs since the backup are undone.

    Returns None if the restore must be refused: a profile of the backup has another name or
    location, or another profile has its name.
    """
    saved = backup.layout
    names = {**layout.names, **saved.names}
    is_renamed = any(names[agent] != name for agent, name in layout.names.items())
    if is_renamed or layout.root_agent != saved.root_agent or len(set(names.values())) < len(names):
        return None
    return replace(saved, names=names)
