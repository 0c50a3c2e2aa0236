"""What is known about one host after a plan or a transaction. All of it is data from the host."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, Field, model_validator

from ..host.listing import some_of
from ..host.root_helper import SERVICE_NAME

Status = Literal[
    "converged", "drifted", "changed", "refused", "failed", "rolled_back", "unreachable", "skipped"
]

CAUSES = {
    "declaration": "(the declaration changed)",
    "host": "(changed on the host)",
    "both": "(changed in the declaration and on the host)",
    "unknown": "",
}
_MAX_LABELS = 64
_SIGNS = {"create": "+", "start": "+", "delete": "-", "stop": "-", "move": ">"}


def printable(text: str) -> str:
    """The text with nothing in it that a terminal would act on."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


Text = Annotated[str, AfterValidator(printable)]
# These become labels of metrics, and ids in the page.
Word = Annotated[str, Field(pattern=r"^[a-z_]{1,32}$")]
Version = Annotated[str, AfterValidator(lambda text: printable(text[:64]))]
Count = Annotated[int, Field(ge=0, lt=1 << 63)]
# An operator may be told to act on it as root.
Need = Annotated[str, Field(pattern=f"^(linger|{SERVICE_NAME})$")]


class Step(BaseModel):
    concern: Word
    action: Text
    subject: Text
    details: list[Text] = []
    disruption: Literal["none", "restart", "stop"] = "none"
    cause: Literal["declaration", "host", "both", "unknown"] = "unknown"

    @property
    def headline(self) -> str:
        return f"{_SIGNS.get(self.action, '~')} {self.action} {self.subject}"


class Check(BaseModel):
    name: Text
    passed: bool
    problem: Text = ""


class Entry(BaseModel):
    """A transaction or a backup in a host's history."""

    id: Text
    kind: Text
    time: Text
    operator: Text
    changes: Text
    size: Count
    outcome: Text
    undone_by: Text | None = None


class Finding(BaseModel, frozen=True):
    kind: Word
    text: Text


class Compared(BaseModel):
    count: Count
    sha256: Text


class Bots(BaseModel):
    """By fingerprint, how to name each bot that a host has now, and will have after its plan."""

    present: dict[str, Text]
    planned: dict[str, Text]
    # The present bots whose profile has chats or memories, and the new ones whose profile has none.
    with_history: list[str] = []
    gained_by_empty_profile: list[str] = []


class Checkpoint(BaseModel):
    """That a deploy has changed the host, and has not run to its end since."""

    run: Text
    changed_operations: list[str]
    blocks_rollout: bool


class Report(BaseModel):
    status: Status
    steps: list[Step] = []
    # What `apply` leaves out: it needs a restart that is not allowed, or is not ours to do.
    deferred: list[Step] = []
    gateway: Literal["none", "start", "restart", "stop"] = "none"
    notes: list[Text] = []
    errors: list[Text] = []
    findings: list[Finding] = []
    version: Version | None = None
    receipt: Text | None = None
    # For each profile whose history was touched, the counts and digests that were compared.
    history: dict[Text, dict[Text, Compared]] = {}
    checks: list[Check] = []
    entries: list[Entry] = []
    # Whether a rollback keeps the plan from being carried out unasked.
    held: bool = False
    digest: str = ""
    needs_root: list[Need] = []
    bots: Bots | None = None
    checkpoint: Checkpoint | None = None
    # Whether its deploy must pass before other hosts change.
    blocks_rollout: bool = False
    # What `adopt` has read, secrets included.
    found: Any = Field(default=None, repr=False)

    @model_validator(mode="after")
    def _has_few_labels(self) -> Self:
        """Each is a column of the page, or a series of the metrics."""
        concerns = {step.concern for step in (*self.steps, *self.deferred)}
        if len(concerns | {finding.kind for finding in self.findings}) > _MAX_LABELS:
            raise ValueError("has too many concerns or kinds of findings")
        return self

    @property
    def is_error(self) -> bool:
        return self.status in ("refused", "failed", "rolled_back", "unreachable")

    @property
    def has_passed(self) -> bool:
        """For a host that a wave has changed."""
        return not (self.is_error or self.errors or self.blocks_rollout)

    def as_json(self) -> dict[str, Any]:
        internal = {"digest", "needs_root", "bots", "found", "checkpoint", "blocks_rollout"}
        return self.model_dump(exclude=internal)

    def skipped(self, note: str | None = None) -> Report:
        notes = [*self.notes, note] if note else self.notes
        return self.model_copy(update={"status": "skipped", "notes": notes})

    def refused(self, errors: list[str]) -> Report:
        return Report(status="refused", errors=errors, findings=self.findings, version=self.version)


def some(names: Sequence[str]) -> str:
    return some_of(names, most=3)


def alike(reports: Mapping[str, Report]) -> list[list[str]]:
    """The hosts, with those together that have the same to show."""
    shown = {"status", "steps", "deferred", "gateway", "notes", "errors", "findings", "history"}
    groups = defaultdict(list)
    for host, report in reports.items():
        groups[report.model_dump_json(include=shown)].append(host)
    return list(groups.values())
