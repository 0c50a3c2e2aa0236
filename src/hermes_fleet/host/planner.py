"""Observing a host, and running the concerns' planners over it in order."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from . import causes, deferring, findings, hold
from .concerns import (
    active_profile,
    aliases,
    credentials,
    desktop,
    files,
    gateway,
    history,
    home_mode,
    initial,
    install,
    jobs,
    mcp_servers,
    profiles,
    promotion,
    restic,
)
from .concerns.gateway import restarts
from .errors import Refusal, explain
from .hermes import gateways
from .hermes.installation import Installation
from .planning import edits, fingerprints, untested
from .planning.draft import Draft, Stage
from .planning.plan import Plan
from .request import CONCERNS, Request
from .system import account
from .system.systemd import AsRoot, Systemd

_PLANNERS = {
    "promotion": promotion.plan,
    "profiles": profiles.plan,
    "initial": initial.plan,
    "files": files.plan_files,
    "skills": files.plan_skills,
    "mcp_servers": mcp_servers.plan,
    "jobs": jobs.plan,
    "credentials": credentials.plan,
    "home_mode": home_mode.plan,
    "aliases": aliases.plan,
    "active_profile": active_profile.plan,
    "desktop": desktop.plan,
    "gateway": gateway.plan,
    "history": history.plan,
    "restic": restic.plan,
}
# These also see to what other concerns declare: a new name, or a change under a multiplexer.
_ALWAYS_PLANNED = ("promotion", "gateway", "history")


class Host(NamedTuple):
    request: Request
    account: account.Account
    root: Path
    systemd: Systemd
    # Set for a copy of the home, which has no Hermes of its own.
    hermes: Installation | None = None

    @classmethod
    def of(cls, request: Request, as_root: AsRoot | None = None) -> Host:
        user = account.current(request["account_home"])
        # Hermes resolves links in its home's path wherever it stores that path.
        return cls(request, user, user.expand(request["home"]).resolve(), Systemd(user, as_root))

    def collect_credentials(self) -> set[str]:
        from .planning.secret_values import collect_credentials

        return collect_credentials(self.account, self.root, self.request)

    def observe_gateways(self) -> gateways.Gateways:
        declared = self.request["declared"].get("gateway")
        managed = self.systemd.available and not (declared and declared["state"] == "installed")
        try:
            return gateways.observe(self.account, self.root, self.systemd, managed)
        except OSError as error:
            raise Refusal(self._unreadable(error)) from None

    def _unreadable(self, error: OSError) -> str:
        return f"{explain(error)}; make it readable for {self.account.name}"

    def draft(self, observed: gateways.Gateways, stage: Stage = "first") -> Draft:
        request, task = self.request, self.request["task"]
        if task["kind"] != "converge":
            # Going back asks for nothing of the declaration, except that no bot gets two owners.
            owners = request["declared"].get("credentials", {})
            request = {**request, "declared": {"credentials": owners}}
        return Draft(request, self.account, self.root, observed, stage, self.hermes)

    def plan(self, observed: gateways.Gateways, stage: Stage = "first") -> Plan:
        draft, task = self.draft(observed, stage), self.request["task"]
        with self._refusals_of(draft):
            # These are imported late, as a drift check never needs them.
            if task["kind"] == "rollback":
                from . import rollback

                rollback.plan(draft, task)
            elif task["kind"] == "backup":
                from .backups import making

                making.plan(draft, task)
            elif task["kind"] == "fetch":
                from .backups import fetching

                fetching.plan(draft, task)
            else:
                _converge(draft)
        if draft.plan.unbuilt and draft.plan.refusals:
            draft = self._only_the_build(draft)
        if task["kind"] == "converge" and not draft.plan.refusals:
            with self._refusals_of(draft):
                return self._for_the_report(draft)
        if task["kind"] == "rollback" and draft.plan.steps and stage == "first":
            # What is rolled back may well be unreadable.
            with suppress(Refusal):
                draft.plan.observations = {"bots": fingerprints.before_and_after(draft)}
        return draft.plan

    def _only_the_build(self, refused: Draft) -> Draft:
        """What the pin can do is only expected until it is built, which is no ground to refuse."""
        request = self.request.copy()
        request["declared"] = {"install": refused.declared["install"]}
        draft = Draft(request, self.account, self.root, refused.gateways, refused.stage)
        with self._refusals_of(draft):
            _converge(draft, ())
        for reason in refused.plan.refusals:
            draft.note(f"Unless the new Hermes changes that, the rest will be refused: {reason}.")
        return draft

    def _for_the_report(self, whole: Draft) -> Plan:
        draft = whole
        if self.request["no_restart"] and whole.plan.stops:
            draft = deferring.what_needs_a_restart(whole, _converge)
        causes.explain(self.root, self.request, draft.plan)
        if draft.stage == "first":
            draft.plan.observations = {
                "findings": findings.of(whole),
                "version": whole.replaced_hermes and whole.replaced_hermes.version,
                "bots": fingerprints.before_and_after(draft),
            }
        return draft.plan

    def plan_stages(self, observed: gateways.Gateways, whole: Plan) -> Iterator[Plan]:
        """The plans that carry out `whole`. Each must be on disk before the next is requested."""
        if not whole.stages:
            yield whole
        for index, plan_stage in enumerate(whole.stages):
            draft = self.draft(observed, "outage")
            draft.plan.first = [] if index else whole.first
            with self._refusals_of(draft):
                plan_stage(draft)
            yield draft.plan
            if draft.plan.settles is not None:
                yield self._plan_chats(draft.plan.settles)
        if whole.settles is not None:
            yield self._plan_chats(whole.settles)

    def _plan_chats(self, former_names: Mapping[str, Path]) -> Plan:
        """For a home whose gateways are down, and must be: none is stopped for this."""
        draft = self.draft(self.observe_gateways()._replace(managed=False), "settling")
        draft.former_names, draft.concern = former_names, "history"
        with self._refusals_of(draft):
            # A rollback may have taken the host's only Hermes away.
            if draft.installed_hermes:
                history.plan(draft)
        return draft.plan

    @contextmanager
    def _refusals_of(self, draft: Draft) -> Iterator[None]:
        try:
            yield
        except Refusal as refusal:
            draft.plan.refusals.append(str(refusal))
        except OSError as error:
            draft.plan.refusals.append(self._unreadable(error))


def _converge(draft: Draft, concerns: Sequence[str] = CONCERNS[1:]) -> None:
    _survey(draft)
    if "install" in draft.declared:
        draft.concern = "install"
        install.plan(draft)
    for concern in concerns:
        # An undeclared concern only follows the profiles that move.
        follows = draft.moves or "promotion" in draft.declared
        if concern in draft.declared or follows or concern in _ALWAYS_PLANNED:
            draft.concern = concern
            _PLANNERS[concern](draft)
    draft.concern = "install"
    install.conclude(draft)
    draft.concern = "gateway"
    restarts.plan(draft)
    untested.require_rehearsal(draft)
    hold.check(draft)
    draft.plan.header = {"kind": "apply", "declaration": draft.request["declaration"]}


def _survey(draft: Draft) -> None:
    draft.hermes  # noqa: B018 - refuses a host without Hermes
    edits.require_readable_env_files(draft)
