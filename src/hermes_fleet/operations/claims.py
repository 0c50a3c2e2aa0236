"""One bot, one host: what the hosts of a run have, and will have, by fingerprint."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from weakref import WeakKeyDictionary

import gevent
import gevent.pool
from gevent.event import Event
from pyinfra.api import Host, State
from pyinfra.api.exceptions import PyinfraError

from ..host.hermes import platforms
from ..host.request import Task
from ..inventory import declaration_of
from . import access, asking
from .report import Bots, some

# How long a bot's old host gets to begin its transaction, where pyinfra runs all hosts at once.
_BEGIN_SECONDS = 10
_SURVEY_SECONDS = 120

_BY_STATE: WeakKeyDictionary[State, Claims] = WeakKeyDictionary()


def of(state: State) -> Claims:
    if state not in _BY_STATE:
        _BY_STATE[state] = Claims(state)
    return _BY_STATE[state]


class Claims:
    def __init__(self, state: State) -> None:
        self._hosts = list(state.inventory)
        # The hosts that are to change, where that is known beforehand, as on the command line.
        self.changing: set[Host] | None = None
        # What each of a host's transactions has planned, and what they come to together.
        self._parts: dict[Host, dict[object, Bots]] = defaultdict(dict)
        self._bots: dict[Host, Bots] = {}
        self._given_up: dict[str, Host] = {}
        # By fingerprint, the hosts that have the bot, or are to have it.
        self._holders: dict[str, dict[Host, None]] = defaultdict(dict)
        self._with_history: dict[Host, set[str]] = defaultdict(set)
        self._survey: gevent.Greenlet | None = None
        self._begun: dict[Host, Event] = defaultdict(Event)
        self._planned: dict[Host, Event] = defaultdict(Event)
        self._ended: dict[Host, Event] = defaultdict(Event)

    @functools.cached_property
    def _declared(self) -> dict[str, Host]:
        return {
            platforms.fingerprint(asking.fingerprint_key(), platform, identity): host
            for host in self._hosts
            if (wanted := declaration_of(host))
            for platform, identity in wanted.bots
            # A rollback has not read the secrets.
            if all(isinstance(part, str) for part in identity)
        }

    def foreign(self, host: Host, bots: Bots | None) -> dict[str, str]:
        """Of the bots that the host would keep, those that are declared for another."""
        owners = {bot: self._declared.get(bot, host) for bot in (bots.planned if bots else ())}
        return {bot: owner.name for bot, owner in owners.items() if owner != host}

    def note(self, host: Host, transaction: object, bots: Bots | None) -> None:
        if bots is None:
            return
        self._parts[host][transaction] = bots
        self._with_history[host].update(bots.with_history)
        planned = dict(bots.present)
        for part in self._parts[host].values():
            lost = part.present.keys() - part.planned.keys()
            planned = {bot: name for bot, name in planned.items() if bot not in lost}
            planned |= {bot: name for bot, name in part.planned.items() if bot not in part.present}
        self._bots[host] = Bots(present=bots.present, planned=planned)
        for bot in (*bots.present, *planned):
            self._holders[bot][host] = None

    def begin(self, host: Host) -> None:
        self._planned[host].clear()
        self._ended[host].clear()
        self._begun[host].set()

    def has_planned(self, host: Host, goes_ahead: bool) -> None:
        if not goes_ahead and (bots := self._bots.get(host)):
            self._bots[host] = Bots(present=bots.present, planned=bots.present)
        self._planned[host].set()

    def end(self, host: Host, transaction: object, has_changed: bool) -> None:
        if has_changed and (bots := self._parts[host].get(transaction)):
            self._given_up |= dict.fromkeys(bots.present.keys() - bots.planned.keys(), host)
            self.note(host, transaction, Bots(present=bots.planned, planned=bots.planned))
        self._ended[host].set()

    def stranded(self, host: Host) -> list[str]:
        """For a host that has not taken the bots which others have given up for it."""
        return [
            f"{self._bots[host].planned[bot]} now runs nowhere, as {old.name} has given it up; "
            "apply again, or roll back"
            for bot in self._gains(host)
            if (old := self._given_up.get(bot))
        ]

    def _changes(self, host: Host) -> bool:
        return host in (host.state.active_hosts if self.changing is None else self.changing)

    def _gains(self, host: Host) -> list[str]:
        bots = self._bots.get(host)
        return sorted(bots.planned.keys() - bots.present.keys()) if bots else []

    def look_around(self, host: Host, gives_up: Collection[str]) -> list[str]:
        """If a bot comes or goes, asks all other hosts whether they have it. Returns notes."""
        if not (self._gains(host) or gives_up):
            return []
        if self._survey is None:
            unknown = [other for other in self._hosts if other not in self._bots]
            self._survey = gevent.spawn(gevent.pool.Pool(40).map, self._ask, unknown)
        self._survey.get()
        silent = [h.name for h in self._hosts if h not in self._bots and declaration_of(h)]
        note = f"Not checked: whether its new bot still runs on {some(silent)}."
        return [note] if silent and self._gains(host) else []

    def _ask(self, host: Host) -> None:
        timeout = host.data.get(asking.TIMEOUT_KEY) or _SURVEY_SECONDS
        with suppress(PyinfraError, *access.CONNECTION_ERRORS), gevent.Timeout(timeout, False):
            if not host.state.is_host_in_limit(host):
                host.connect(show_errors=False)
            if host.connected and (wanted := declaration_of(host)):
                task: Task = {"kind": "survey"}
                bots = asking.ask(host, wanted.without_content(), task, host.data.dict()).bots
                # Its own plan, which may have come meanwhile, knows more.
                if bots and host not in self._bots:
                    self.note(host, None, bots)

    def predecessors(self, host: Host) -> dict[Host, str]:
        """The hosts that now have a bot which this one gains, each with how to name it there."""
        return {
            other: name
            for bot in self._gains(host)
            for other in self._holders[bot]
            if (name := self._bots[other].present.get(bot))
        }

    def _will_have(self, host: Host) -> dict[str, str]:
        bots = self._bots.get(host)
        return {} if bots is None else bots.planned if self._changes(host) else bots.present

    def _await_plans(self, hosts: Iterable[Host]) -> None:
        """Plain pyinfra plans each host only as it runs."""
        for host in hosts:
            runs = self.changing is None and host.state.is_executing and self._changes(host)
            if runs and self._begun[host].wait(_BEGIN_SECONDS):
                self._planned[host].wait()

    def untaken(self, host: Host, gives_up: Collection[str]) -> list[str]:
        """Why a bot that the host gives up for another would then run nowhere."""
        present = self._bots[host].present
        heirs = {bot: self._declared[bot] for bot in gives_up if bot in present}
        self._await_plans(heirs.values())
        return [
            f"{present[bot]} is declared for {heir.name}, which would not run it after this run; "
            f"apply to both, once {heir.name} can take it"
            for bot, heir in heirs.items()
            if bot not in self._will_have(heir)
        ]

    def conflicts(self, host: Host, goes_back: bool) -> list[str]:
        """Why the host would share a bot with another, if those that change do as planned."""
        own, found = self._bots[host], []
        for bot, name in own.planned.items():
            # A bot's declared host keeps it while a copy elsewhere waits to be removed.
            if bot in own.present and (goes_back or self._declared.get(bot) == host):
                continue
            self._await_plans([other for other in self._holders[bot] if other != host])
            for other in self._holders[bot]:
                if other != host and (there := self._will_have(other).get(bot)):
                    advice = "declare its credential for the one that is to keep it"
                    if goes_back:
                        advice = f"roll {other.name} back too, or take the bot away there first"
                    elif owner := self._declared.get(bot):
                        loser = other if owner == host else host
                        advice = (
                            f"apply to {loser.name} too, and let it restart, so that it lets go"
                        )
                    found.append(f"{name} is also on {other.name}, as {there}; {advice}")
                    break
        if self._is_in_a_circle(host):
            others = some([other.name for other in self.predecessors(host)])
            found.append(
                f"it swaps bots with {others}, so none can let go first; "
                "declare one of the credentials `!absent` for a run"
            )
        return found

    def list_abandoned_histories(self, host: Host, bots: Bots) -> list[str]:
        """The bots that an empty profile would take from a profile with chats or memories."""
        return [
            f"{bots.planned[bot]} would start in an empty profile, while its chats and memories "
            f"are on {other.name}; declare it for {other.name} again, copy its profile to this "
            "host first, or pass --start-empty"
            for bot in bots.gained_by_empty_profile
            for other in self._holders[bot]
            if other != host and bot in self._with_history[other]
        ]

    def await_release(self, host: Host) -> list[str]:
        """Waits for the old hosts of its new bots. Says which of them have not let go."""
        for other in self.predecessors(host):
            if other in host.state.active_hosts and self._begun[other].wait(_BEGIN_SECONDS):
                # Two hosts that swap their bots would wait for each other.
                self._ended[other].wait(0 if self._is_in_a_circle(host) else None)
        return [
            f"{other.name} has not given up {name}; apply to it first"
            for other, name in self.predecessors(host).items()
        ]

    def _is_in_a_circle(self, host: Host) -> bool:
        seen: set[Host] = set()
        ahead = [*self.predecessors(host)]
        while ahead:
            if (other := ahead.pop()) not in seen:
                seen.add(other)
                ahead += self.predecessors(other)
        return host in seen
