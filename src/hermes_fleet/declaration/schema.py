"""What may be declared under `hermes`.

The docstrings are Markdown. `make docs` writes them into docs/keys.md and fleet.schema.json.
"""

from __future__ import annotations

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    model_validator,
)

from .unit_values import Directives, Wrapper
from .values import (
    BY_NAME,
    Alias,
    Argument,
    Calendar,
    Commit,
    Config,
    Count,
    Delivery,
    EntryName,
    EnvValue,
    FileMode,
    HomeMode,
    HostPath,
    Id,
    NewName,
    OnlySecret,
    Package,
    Platform,
    ProfileName,
    Program,
    PublicAddress,
    RelativePath,
    Schedule,
    Tag,
    TextOrSecret,
    Url,
    Variable,
    Version,
)

UPSTREAM = "https://github.com/NousResearch/hermes-agent.git"


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_is_unset(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return {} if data is None else data
        return {k: v for k, v in data.items() if v is not None or k not in cls.model_fields}


class Source(Section):
    """A file or directory in the fleet's `files/` or `skills/`. Text is short for `{source:
    TEXT}`."""

    source: RelativePath | None = None
    """The file or directory; by default, the entry's name. Links within the fleet are followed.
    `.git`, `__pycache__`, `.DS_Store` and empty directories are left out."""
    mode: FileMode | None = None
    """The files' mode; by default `"0600"`, or `"0700"` for an executable. In a directory,
    executables stay executable. New directories have 0700."""
    templated: bool = False
    """Renders the file as `soul` is rendered. In a directory, it renders the files that end in
    `.j2`, and drops that ending."""

    @model_validator(mode="before")
    @classmethod
    def _text_is_the_source(cls, data: Any) -> Any:
        return {"source": data} if isinstance(data, str) else data


Sources = Annotated[dict[RelativePath, Source], BY_NAME]


class Initial(Section):
    """What is [written once](agents.md#initial-values), and is the agent's from then on."""

    config: Config = {}
    """Keys of `config.yaml`."""
    files: Sources = {}
    """Files, by their path in the profile. `SOUL.md` and `memories/` are allowed here."""


class McpTools(Section):
    """Which of a server's tools the agent gets."""

    # Hermes takes an empty `include` for no filter at all.
    include: Annotated[list[str], Field(min_length=1)] | None = None
    """Only these. Hermes prefers this to `exclude`."""
    exclude: list[str] | None = None
    """All but these."""


class McpServer(Section):
    """An [MCP server](agents.md#mcp-servers). It has either `command` or `url`."""

    command: Annotated[str, Field(min_length=1)] | None = None
    """The program of a local server. hermes-fleet does not install it."""
    args: list[Argument] = []
    """With `command`: its arguments. None may be a secret."""
    env: Annotated[dict[Variable, TextOrSecret], BY_NAME] = {}
    """With `command`: its variables."""
    url: Url = None
    """The address of a remote server."""
    headers: Annotated[dict[EntryName, TextOrSecret], BY_NAME] = {}
    """With `url`: headers for each request."""
    bearer_token: TextOrSecret = None
    """With `url`: becomes the header `Authorization: Bearer ...`."""
    transport: Literal["http", "sse"] | None = None
    """With `url`: the protocol. Hermes' default is `http`."""
    enabled: bool | None = None
    """Whether Hermes connects to it."""
    timeout: Annotated[int, Field(ge=1)] | None = None
    """Seconds for a tool call."""
    connect_timeout: Annotated[int, Field(ge=1)] | None = None
    """Seconds to connect."""
    tools: McpTools = McpTools()
    """Which of its tools the agent gets."""

    @model_validator(mode="after")
    def _is_reached_in_one_way(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("needs either `command` or `url`")
        others = ("headers", "bearer_token", "transport") if self.command else ("args", "env")
        if stray := [key for key in others if getattr(self, key)]:
            way = "command" if self.command else "url"
            raise ValueError(f"has `{stray[0]}`, which means nothing with `{way}`; take it out")
        if self.bearer_token and "authorization" in map(str.lower, self.headers):
            raise ValueError("has both `bearer_token` and an Authorization header; keep one")
        return self


class Job(Section):
    """A [cron job](agents.md#cron-jobs). It has a `prompt`, a `script`, or both."""

    schedule: Schedule
    """`every 30m`, `every 2h`, `every 1d`, or five numeric cron fields in Hermes' time zone. A
    one-time job cannot be declared, as Hermes deletes it once it has run."""
    prompt: str | None = None
    """What the agent is asked. It runs on the profile's current model."""
    script: RelativePath | None = None
    """A file in the profile's `scripts/`. Alone, its output is the result and no model runs; with
    `prompt`, the agent is given the output."""
    deliver: Delivery = "local"
    """`local` (only `cron/output/`), `all`, `PLATFORM` (its home channel) or `PLATFORM:CHAT`, with
    commas between."""
    paused: bool = False
    """Whether it is paused. A job that is paused or resumed on the host is drift."""

    @model_validator(mode="after")
    def _has_work(self) -> Self:
        if not (self.script if self.prompt is None else self.prompt.strip()):
            raise ValueError("needs a `prompt` that is not empty, a `script`, or both")
        return self


class ProfileDefaults(Section):
    """The keys that several profiles can share."""

    soul: str | None = None
    """The template for `SOUL.md`. It gets `profile`, `display_name`, `host` and `data`; an
    undefined name is an error. `SOUL.md.j2` is built in."""
    config: Config = {}
    """Keys of `config.yaml`. A list is one value."""
    env: dict[Variable, EnvValue] = {}
    """Variables of `.env`. A value is one line, without `${...}`."""
    initial: Initial = Initial()
    """Values and files that are written once."""
    files: Sources = {}
    """[Files](agents.md#files-and-skills) from the fleet's `files/`, by their path in the
    profile."""
    skills: Sources = {}
    """[Skills](agents.md#files-and-skills) from the fleet's `skills/`, by their path in the
    profile's `skills/`. Each must hold a `SKILL.md`."""
    mcp_servers: Annotated[dict[EntryName, McpServer], BY_NAME] = {}
    """MCP servers, by name."""
    jobs: Annotated[dict[EntryName, Job], BY_NAME] = {}
    """Cron jobs, by name."""


class Profile(ProfileDefaults):
    """One agent, with its own settings, memories and history."""

    state: Literal["present", "absent"] = "present"
    """`absent` [sets it aside](formats.md#on-a-host), and removes its aliases and unit."""
    renamed_from: ProfileName | None = None
    """Its former name. A host that has a profile of that name renames it."""
    clone_from: ProfileName | None = None
    """At creation only, copies that profile's config, `.env`, `SOUL.md`, skills, `MEMORY.md` and
    `USER.md`, without bots, logins or history."""
    display_name: Annotated[str, Field(min_length=1, max_length=64)] | None = None
    """Stored in `profile.yaml`. Hermes 0.19 does not show it."""
    aliases: list[Alias] = []
    """Commands in `~/.local/bin`. Those that hermes-fleet wrote go once they are undeclared. A file
    that is not a plain Hermes alias is never replaced."""
    bots: list[Platform] = []
    """The platforms whose credential, as this profile holds it, is [its own](gateway.md#bots)."""
    home_mode: HomeMode | None = None
    """Overrides the general one. A multiplexer [applies the default profile's to
    all](multiplexing.md#what-a-multiplexer-cannot-do)."""


class Route(Section):
    """Gives chats to a profile. The most specific route wins, then the first. It applies to the
    default profile's bot or, where that has none on the platform, to the only bot that there is."""

    name: str
    """The route's name."""
    # Not checked against our table: plugins add platforms.
    platform: Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$")]
    """The platform, such as `telegram`."""
    profile: ProfileName
    """The profile that answers."""
    guild_id: Id | None = None
    """Only this server."""
    chat_id: Id | None = None
    """Only this chat."""
    thread_id: Id | None = None
    """Only this thread."""
    enabled: bool = True
    """Whether it applies."""


class Gateway(Section):
    """The [service](gateway.md) that connects the profiles to their bots."""

    mode: Literal["multiplex", "standalone"] = "multiplex"
    """`multiplex`: one gateway serves every profile. `standalone`: each profile with a bot or an
    enabled cron job has its own, and there are no routes."""
    state: Literal["running", "stopped", "installed"] = "running"
    """`running` is also enabled, with linger; `stopped` is also disabled; `installed` only writes
    the files, for images and hosts without systemd."""
    routes: list[Route] | None = None
    """Which chats go to which profile. Without this key, the host's stay."""
    environment: dict[Variable, TextOrSecret] = {}
    """Variables for the units, such as a proxy."""
    wrapper: Wrapper | None = None
    """A command that [runs Hermes](gateway.md#replacing-a-unit), such as `[with-secrets, --]`."""
    directives: Directives = {}
    """[systemd directives](gateway.md#replacing-a-unit) for the units, by section: `Unit` or
    `Service`."""
    drain_timeout: Annotated[float, Field(ge=0, le=3600)] = 60
    """Seconds that running turns get before a stop."""
    start_timeout: Annotated[float, Field(gt=0, le=3600)] = 90
    """Seconds that the gateway gets to become healthy."""


class Desktop(Section):
    """The desktop app's own selector."""

    profile: ProfileName
    """The profile that the app opens."""


class Retention(Section):
    """Which snapshots restic keeps."""

    last: Count | None = None
    """The latest so many."""
    hourly: Count | None = None
    """One each for so many hours."""
    daily: Count | None = None
    """One each for so many days."""
    weekly: Count | None = None
    """One each for so many weeks."""
    monthly: Count | None = None
    """One each for so many months."""
    yearly: Count | None = None
    """One each for so many years."""


class Restic(Section):
    """The [off-host backup](off-host-backups.md). It needs a `repository` and a `password`."""

    state: Literal["present", "absent"] = "present"
    """`absent` removes the timer. Merely dropping the declaration leaves it running."""
    repository: TextOrSecret = None
    """Each host has a repository of its own below this one, under its name in the inventory."""
    password: OnlySecret = None
    """The repository's password. Without it, the snapshots are lost."""
    environment: dict[Variable, TextOrSecret] = {}
    """Further variables for restic, such as `AWS_ACCESS_KEY_ID`."""
    schedule: Calendar = "daily"
    """`hourly`, `daily`, `weekly` or a time of day, such as `"03:30"`. A run starts up to 10
    minutes later."""
    keep: Retention = Retention()
    """Which snapshots are kept; by default, all."""

    @model_validator(mode="after")
    def _can_be_opened(self) -> Self:
        if self.state == "present" and not (self.repository and self.password):
            raise ValueError("needs a `repository` and a `password`")
        return self


class Backups(Section):
    """What a [backup](recovering.md#backups) leaves out, and how many are kept."""

    restic: Restic | None = None
    """A timer that sends backups off the host."""
    keep: Count | None = None
    """How many backups without a label stay on the host; by default, all."""
    exclude: list[str] = []
    """Patterns within the Hermes home, in which `*` also matches `/`."""


class Install(Section):
    """[Which Hermes](installing.md) the host runs. Choose one of `package`, `tag`, `commit` and
    `require_version`. Neither address may hold a login; configure that for pip or git on the
    host."""

    package: Package | None = None
    """One pip requirement, or a wheel's path on the host. pip's configuration on the host
    applies."""
    wheels: HostPath | None = None
    """With `package`: a directory on the host to take all wheels from, and no index."""
    python: Program = "python3"
    """With `package`: the Python to build on. Hermes 0.19 needs 3.11 to 3.13."""
    tag: Tag | None = None
    """A release tag, such as `v0.22.2`, installed by upstream's installer, which is how versions
    after 0.19 ship. A host resolves the tag once, when it builds the pin."""
    commit: Commit | None = None
    """A full commit id, installed in the same way."""
    repository: PublicAddress = UPSTREAM
    """With `tag` or `commit`: the git repository."""
    require_version: Version | None = None
    """For a Hermes that was installed otherwise: `0.19` or `0.19.0`. A mismatch is drift that
    `apply` leaves as it is (exit status 3). `adopt` declares this, unless it finds a pin."""

    @model_validator(mode="after")
    def _has_one_way(self) -> Self:
        ways = [
            key for key in ("package", "tag", "commit", "require_version") if getattr(self, key)
        ]
        if ways[1:]:
            raise ValueError(f"has both `{ways[0]}` and `{ways[1]}`; keep one")
        required = {"wheels": ["package"], "python": ["package"], "repository": ["commit", "tag"]}
        for key, options in required.items():
            if key in self.model_fields_set and not set(options).intersection(ways):
                names = " or ".join(f"`{option}`" for option in options)
                raise ValueError(f"has `{key}`, which means nothing without {names}")
        return self

    @property
    def is_pinned(self) -> bool:
        return bool(self.package or self.tag or self.commit)


class Declaration(Section):
    """What a host is to be. Only what is declared is managed."""

    user: Annotated[str, Field(pattern=r"^[\w.][\w.@-]*\$?$")] | None = None
    """The Hermes user; by default, the SSH user. Another one is reached through sudo."""
    home: HostPath = "~/.hermes"
    """The Hermes home."""
    command: HostPath | None = None
    """The `hermes` program, unless `install` pins one. By default: a pinned one, the one that the
    units run, then `~/.local/bin`, the checkout in the home, `PATH` and `/usr/local/bin`. It may be
    a link or [a wrapper](hermes-versions.md#how-hermes-is-identified)."""
    install: Install = Install()
    """Which Hermes the host runs."""
    default_profile: ProfileName | None = None
    """The profile that lives at the root. It is created there, or [promoted or swapped
    in](layouts.md). Without it, declare the root as `default`."""
    old_default: NewName | None = None
    """`archive`, or a name under which a promotion keeps a root that has none."""
    active_profile: ProfileName | None = None
    """The profile of a bare `hermes` command; by default, `default_profile`."""
    home_mode: HomeMode | None = None
    """The HOME of the agent's tools, for the root and each declared profile. `profile` also creates
    `home/`. It is [not a security boundary](safety.md#what-is-not-protected)."""
    profile_defaults: ProfileDefaults = ProfileDefaults()
    """What [all declared profiles share](declaration.md#defaults-for-all-profiles)."""
    profiles: dict[ProfileName, Profile] = {}
    """The profiles, each by its own name: up to 64 of `a-z`, `0-9`, `-` and `_`, but not `hermes`,
    `main`, `root`, `sudo`, `test` or `tmp`."""
    gateway: Gateway = Gateway()
    """The service that connects the profiles to their bots."""
    desktop: Desktop | None = None
    """The desktop app's own selector."""
    backups: Backups = Backups()
    """Backups on the host, and off it."""

    @property
    def present(self) -> dict[str, Profile]:
        return {name: found for name, found in self.profiles.items() if found.state == "present"}
