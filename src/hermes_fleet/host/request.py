"""What the controller sends. A concern that is left out is not managed in this transaction."""

from __future__ import annotations

from typing import Any, Literal, TypedDict

# For any one file of a host.
MAX_FILE_BYTES = 8 << 20

CONCERNS = (
    "install",
    "promotion",
    "profiles",
    "initial",
    "files",
    "skills",
    "mcp_servers",
    "jobs",
    "credentials",
    "home_mode",
    "aliases",
    "active_profile",
    "desktop",
    "gateway",
    "history",
    "restic",
)


class _OptionalPinKeys(TypedDict, total=False):
    tag: str


class Pin(_OptionalPinKeys):
    # It has one of `package`, `commit` and `tag`.
    package: str | None
    commit: str | None
    wheels: str | None
    python: str
    repository: str


class Install(TypedDict):
    pin: Pin | None
    require_version: str | None
    # Whether any Hermes that the host has will do.
    only_if_missing: bool


class Promotion(TypedDict):
    profile: str
    old_default: str | None


class DeclaredProfile(TypedDict):
    state: Literal["present", "absent"]
    renamed_from: str | None
    clone_from: str | None
    display_name: str | None
    soul: str | None
    config: list[tuple[list[str], Any]]
    absent_config: list[list[str]]
    env: dict[str, str | None]


# By its path in the profile, each file's SHA-256 and mode.
FileSet = dict[str, tuple[str, int]]


class Initial(TypedDict):
    config: list[tuple[list[str], Any]]
    files: FileSet


MCP_CONNECTION_KEYS = ("command", "args", "env", "url", "headers", "transport")


class DeclaredServer(TypedDict):
    connection: dict[str, Any]
    settings: list[tuple[list[str], Any]]
    # The secrets that the connection refers to.
    variables: dict[str, str]


class DeclaredJob(TypedDict):
    # As Hermes stores it.
    schedule: dict[str, Any]
    prompt: str | None
    script: str | None
    deliver: str
    paused: bool


class Aliases(TypedDict):
    names: dict[str, list[str]]
    # Whether these are all the host's aliases, or only those of the profiles named.
    complete: bool


class UnitOptions(TypedDict, total=False):
    wrapper: list[str]
    # The values of each directive, by section.
    directives: dict[str, dict[str, list[str]]]


class Gateway(UnitOptions):
    mode: Literal["multiplex", "standalone"]
    state: Literal["running", "stopped", "installed"]
    routes: list[dict[str, Any]] | None
    environment: dict[str, str]


class Restic(TypedDict):
    repository: str
    password: str
    environment: dict[str, str]
    keep: dict[str, int]


class ScheduledBackup(TypedDict):
    restic: Restic
    schedule: str
    exclude: list[str]


class Declared(TypedDict, total=False):
    install: Install
    promotion: Promotion
    profiles: dict[str, DeclaredProfile]
    initial: dict[str, Initial]
    # By profile and entry.
    files: dict[str, dict[str, FileSet]]
    skills: dict[str, dict[str, FileSet]]
    mcp_servers: dict[str, dict[str, DeclaredServer]]
    jobs: dict[str, dict[str, DeclaredJob]]
    credentials: dict[str, list[str]]
    home_mode: dict[str, str]
    aliases: Aliases
    active_profile: str
    desktop: str
    gateway: Gateway
    # None takes it away.
    restic: ScheduledBackup | None


class BackupTask(TypedDict):
    kind: Literal["backup"]
    label: str | None
    keep: int | None
    exclude: list[str]


class RollbackTask(TypedDict):
    kind: Literal["rollback"]
    # A run's id or a backup's name; None for the latest backup that has the profile.
    to: str | None
    profile: str | None
    # The runs after `to`, for a host that `to` did not change. None if they are unknown.
    later_runs: list[str] | None


class FetchTask(TypedDict):
    kind: Literal["fetch"]
    restic: Restic
    snapshot: str | None


class Checkpoint(TypedDict):
    run: str
    # The names of the deploy's operations that have changed the host.
    changed_operations: list[str]
    # Whether no other host may change until this one's deploy has passed.
    blocks_rollout: bool


class CheckpointTask(TypedDict):
    kind: Literal["checkpoint"]
    # None removes it.
    checkpoint: Checkpoint | None


class PlainTask(TypedDict):
    kind: Literal["converge", "history", "survey", "adopt", "identify"]


Task = BackupTask | RollbackTask | FetchTask | CheckpointTask | PlainTask


class Request(TypedDict):
    task: Task
    run: str
    operator: str
    # The digest of the plan to carry out; None only plans.
    approved: str | None
    # Whether to carry it out on a copy first.
    rehearse: bool
    # Whether to converge a host that a rollback holds.
    release: bool
    # Whether to leave out what would stop a gateway.
    no_restart: bool
    # Whether to go on although the host's restic repository has data that the host lacks.
    start_empty: bool
    # Whether to leave a hand-built home alone, as no profile, route or gateway mode is declared.
    requires_adoption: bool
    # Whether a plan shows the text that it replaces. Never set for a transaction.
    show_host_text: bool
    # Whether a host that is found converged takes note of that, as it does under `apply`.
    records: bool
    # The key for fingerprints of bots, and by fingerprint the new hosts of this one's bots.
    fingerprint_key: str
    foreign_bots: dict[str, str]
    # A digest of what is declared, without its secrets, and whether that is all of the host's.
    declaration: str
    is_whole: bool
    # Set for a lab's directory host, which has no systemd.
    account_home: str | None
    home: str
    command: str | None
    unit_template: str
    drain_timeout: float
    start_timeout: float
    secrets: list[str]
    declared: Declared
    # Files' contents by digest, in Base64: those that a plan shows, and all of them to apply it.
    previews: dict[str, str]
    contents: dict[str, str]
    # For a scheduled backup, the host program's digest and, to apply, its archive in Base64.
    program: str
    archive: str
