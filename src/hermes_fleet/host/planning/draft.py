"""A plan in the making, with the host as the steps so far will leave it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

from ..effects.effect import Effect
from ..errors import Refusal
from ..formats import dotenv_file, json_reading, yaml_reading
from ..formats.trees import KeyPath
from ..hermes import installation, layout, pins
from ..hermes.gateways import Gateways, Unit
from ..hermes.layout import Profile
from ..request import Request
from ..system.account import Account
from ..view import View
from .plan import Action, Disruption, Plan, Step

if TYPE_CHECKING:
    from .bots import Bots

RECORD_FORMAT = 1

T = TypeVar("T")
# A plan is made again for a rehearsal's copy, once the gateways are down, and for the chats after
# a rollback. Slow checks are only made the first time.
Stage = Literal["first", "rehearsal", "outage", "settling"]


class WantedUnit(NamedTuple):
    profile: Profile
    enabled: bool
    running: bool


class Draft:
    def __init__(
        self,
        request: Request,
        account: Account,
        root: Path,
        gateways: Gateways,
        stage: Stage,
        hermes: installation.Installation | None = None,
    ) -> None:
        # For a copy of the home, which has no Hermes of its own.
        self._given_hermes = hermes
        self.request = request
        self.stage = stage
        self.declared = request["declared"]
        self.account = account
        self.root = root
        self.gateways = gateways
        self.view = View()
        self.plan = Plan()
        self.concern = ""
        # The parts of the declaration that the next steps follow from.
        self.parts: Sequence[str] = ()
        # Whether what needs a restart is to be left out.
        self.defers = False
        # The keys that the declaration sets itself, by file.
        self.claims: dict[tuple[Path, KeyPath], Any] = {}
        # Each declared profile's bots before its declared keys were set.
        self.bots_as_found: dict[Path, Bots] = {}
        # The profile directories that this plan moves or sets aside, and where they end up.
        self.moves: dict[Path, Path] = {}
        # Profile directories whose gateways must be down, besides those that the steps name.
        self.disrupted: set[Path] = set()
        # The units that are to run gateways, and those that they replace.
        self.wanted_units: list[WantedUnit] = []
        self.retired_units: list[Unit] = []
        # The names by which Hermes knows profiles, for those that this plan changes.
        self.renames: dict[str, str] = {}
        # The names that profiles had until a rollback just now, and their directories now.
        self.former_names: Mapping[str, Path] = {}

    @cached_property
    def secrets(self) -> set[str]:
        """The values that no step may show. A converged host never collects them."""
        from .secret_values import collect_secrets

        return collect_secrets(self.account, self.root, self.request)

    @cached_property
    def build(self) -> pins.Build | None:
        wanted = self.declared.get("install")
        if not (wanted and wanted["pin"]) or (wanted["only_if_missing"] and self.replaced_hermes):
            return None
        return pins.of(self.account, self.root, wanted["pin"])

    @cached_property
    def hermes(self) -> installation.Installation:
        """The one that is to run on the home."""
        return self.build.hermes if self.build else self._present_hermes

    @property
    def replaced_hermes(self) -> installation.Installation | None:
        """None on a host that has none, or one that cannot be identified."""
        with suppress(Refusal):
            return self._present_hermes
        return None

    @property
    def installed_hermes(self) -> installation.Installation | None:
        """None on a host that has none. One that cannot be identified is refused."""
        with suppress(installation.NotInstalledError):
            return self._present_hermes
        return None

    @cached_property
    def _present_hermes(self) -> installation.Installation:
        return self._given_hermes or installation.find(
            self.account, self.root, self.request["command"], self.gateways.commands()
        )

    @cached_property
    def yaml_parser(self) -> yaml_reading.Parser:
        # A backup or a rollback also works on a host without Hermes.
        with suppress(Refusal):
            return self.hermes.yaml_parser
        return "pyyaml"

    @cached_property
    def before(self) -> Draft:
        """The host as it is now, without the steps."""
        return self.create_sibling(View())

    def create_sibling(self, view: View) -> Draft:
        """A draft without steps for the same request, which reads the host through `view`."""
        sibling = Draft(
            self.request, self.account, self.root, self.gateways, self.stage, self._given_hermes
        )
        sibling.view = view
        return sibling

    @property
    def departed(self) -> dict[Path, Path | None]:
        """Like `moves`, with None for a profile that is set aside."""
        ours = self.root / layout.OUR_DIRECTORY
        return {old: None if ours in new.parents else new for old, new in self.moves.items()}

    def successor(self, profile: Profile) -> Profile | None:
        """What becomes of a profile of `before`; None if it is set aside."""
        path = self.departed.get(profile.path, profile.path)
        return self.profile_at(path) if path else None

    def predecessor(self, profile: Profile) -> Profile | None:
        """The profile as `before` has it; None if it is new, or was set aside."""
        earlier = (old for old, new in self.moves.items() if new == profile.path)
        path = next(earlier, None if profile.path in self.moves else profile.path)
        return (
            self.before.profile_at(path) if path and self.before.view.is_directory(path) else None
        )

    def profile_at(self, path: Path) -> Profile:
        return self.root_profile if path == self.root else Profile(path.name, path)

    def add(
        self,
        action: Action,
        subject: Path | str,
        details: Sequence[str] = (),
        effects: Sequence[Effect] = (),
        disruption: Disruption = "none",
        home: Path | None = None,
    ) -> None:
        self.add_previewed(action, subject, details, self.preview(effects), disruption, home)

    def preview(self, effects: Sequence[Effect]) -> list[Effect]:
        for effect in effects:
            effect.preview(self.view)
        return list(effects)

    def add_previewed(
        self,
        action: Action,
        subject: Path | str,
        details: Sequence[str],
        effects: Sequence[Effect],
        disruption: Disruption,
        home: Path | None,
    ) -> None:
        """For a step whose effects build on each other."""
        shown = subject if isinstance(subject, str) else self.account.show(subject)
        step = Step(self.concern, action, shown, details, effects, disruption, home, self.parts)
        self.plan.append(step)

    def note(self, message: str) -> None:
        if message not in self.plan.notes:
            self.plan.notes.append(message)

    def refuse(self, message: str) -> None:
        """Refuses the plan, and goes on to find further reasons. Raise Refusal to stop at once."""
        # The real home has passed, and paths in the copy's settings still lead there.
        if message not in self.plan.refusals and self.stage != "rehearsal":
            self.plan.refusals.append(message)

    def text(self, path: Path) -> str:
        return self._parse(path, str)

    def yaml(self, path: Path) -> dict[Any, Any]:
        return self._parse(path, lambda text: yaml_reading.parse(text, self.yaml_parser))

    def json(self, path: Path) -> Any:
        return self._parse(path, json_reading.parse)

    def config(self, profile: Profile) -> dict[Any, Any]:
        return self.yaml(profile.config_file)

    def env(self, profile: Profile) -> dict[str, str]:
        return self._parse(profile.env_file, dotenv_file.values)

    def _parse(self, path: Path, parse: Callable[[str], T]) -> T:
        try:
            return parse((self.view.read(path) or b"").decode("utf-8-sig"))
        except UnicodeDecodeError:
            raise self.broken(path, "is not UTF-8 text") from None
        except ValueError as error:
            raise self.broken(path, str(error)) from None

    def broken(self, path: Path, problem: str) -> Refusal:
        """Names the file where the operator finds it now, before any planned move."""
        found = self.account.show(self.view.on_disk(path) or path)
        return Refusal(f"{found} {problem}; correct it on the host")

    @cached_property
    def record_file(self) -> Path:
        return self.root / layout.OUR_DIRECTORY / "host.json"

    @property
    def record(self) -> dict[str, Any]:
        """What we remember about this host: the root's name, and the aliases that we wrote."""
        record = self.json(self.record_file) or {"format": RECORD_FORMAT}
        if not isinstance(record, dict) or record.get("format") != RECORD_FORMAT:
            shown = self.account.show(self.record_file)
            raise Refusal(f"{shown} has an unknown format; upgrade hermes-fleet")
        return record

    def scope(self, home: Path) -> str:
        """The scope of the routes of the gateway that runs in this directory."""
        return str(self.view.resolve(home / "sessions"))

    def set_aside(self, name: str) -> Path:
        return self.root / layout.OUR_DIRECTORY / "set-aside" / self.request["run"] / name

    @property
    def root_profile(self) -> Profile:
        return Profile(self.record.get("root_name", "default"), self.root, is_root=True)

    def named_profiles(self) -> list[Profile]:
        directory = self.root / "profiles"
        return [
            Profile(name, directory / name)
            for name in self.view.names(directory)
            if layout.NAME.fullmatch(name)
            and name != "default"
            and self.view.is_directory(directory / name)
        ]

    def profiles(self) -> list[Profile]:
        return [self.root_profile, *self.named_profiles()]

    def place_of(self, name: str) -> Profile:
        """Where the profile of this name lives, or would."""
        root = self.root_profile
        return (
            root if name in ("default", root.name) else Profile(name, self.root / "profiles" / name)
        )

    def exists(self, profile: Profile) -> bool:
        return profile.is_root or self.view.is_directory(profile.path)

    def current_name(self, name: str) -> str | None:
        """What Hermes will call the profile that it knew by this name; None if set aside."""
        if name in self.renames:
            return self.renames[name]
        if self.departed.get(self.root / "profiles" / name, name) is None:
            return None
        # The name of a profile that an earlier run promoted is still known to us.
        return "default" if name == self.root_profile.name else name

    def profile(self, name: str, named_by: str) -> Profile:
        profile = self.place_of(name)
        if not self.exists(profile):
            raise Refusal(f"{named_by} names the profile {name}, which this host lacks; declare it")
        return profile
