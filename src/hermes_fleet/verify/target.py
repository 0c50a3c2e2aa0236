"""A host under verification, and where its declaration says that things are."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from gevent.lock import RLock
from pydantic import BaseModel

from ..declaration.desired import Desired
from ..operations.report import Report, Version
from .probes import NotChecked

UNIT = "hermes-gateway.service"
SELECTOR = "active-profile.json"


class Installation(BaseModel):
    """The host's Hermes, as the host program identifies it."""

    command: str
    program: str
    code: str
    python: str | None
    import_directories: list[str]
    module_prefix: str
    version: Version | None
    isolates_profiles: bool


@dataclass(repr=False)
class Target:
    # testinfra's Host, whose modules are made at run time.
    host: Any
    desired: Desired
    is_directory_host: bool
    identify_hermes: Callable[[], Report]
    # Checks run side by side, and several may want the same answer.
    _asking: RLock = field(default_factory=RLock)
    _outcomes: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def account_home(self) -> str:
        # The backend has set it to the account's.
        return str(self.host.check_output('echo "$HOME"'))

    def expand(self, path: str) -> str:
        return self.account_home + path[1:] if path.startswith("~/") else path

    @cached_property
    def root(self) -> str:
        home = self.expand(self.desired.declaration.home)
        if not self.is_directory_host:
            # The checks run what they find there.
            listed = self.host.run('[ "$(id -u)" != 0 ] || namei --owners %s', home).stdout
            for owner in re.findall(r"(?m)^ *[dl] +([^\d\s]\S*)", listed):
                assert owner == "root", (
                    f"{home} is in the hands of {owner}; declare `user: {owner}`"
                )
        return str(self.host.check_output("realpath -m %s", home))

    @cached_property
    def root_name(self) -> str:
        recorded = self.json(f"{self.root}/.hermes-fleet/host.json").get("root_name")
        return str(self.desired.declaration.default_profile or recorded or "default")

    def hermes_name(self, profile: str) -> str:
        return "default" if profile == self.root_name else profile

    def home(self, profile: str) -> str:
        return (
            self.root
            if self.hermes_name(profile) == "default"
            else f"{self.root}/profiles/{profile}"
        )

    def text(self, path: str) -> str:
        result = self.host.run("test ! -e %s || cat %s", path, path)
        assert result.succeeded, f"{path} cannot be read"
        return str(result.stdout)

    def json(self, path: str) -> Any:
        try:
            return json.loads(self.text(path).lstrip("\ufeff") or "{}")
        except ValueError:
            raise AssertionError(f"{path} is not valid JSON") from None

    @cached_property
    def desktop_selector(self) -> str:
        config = self.host.check_output('echo "$XDG_CONFIG_HOME"') or f"{self.account_home}/.config"
        return f"{config}/Hermes/{SELECTOR}"

    @property
    def desktop_choices(self) -> list[Any]:
        """The local profiles that the selector names, an explicit default before the last used."""
        selector = self.json(self.desktop_selector)
        route = selector.get("defaultRoute") or {}
        others = [route.get("profile")] if route.get("connectionId") in (None, "local") else []
        others += [(selector.get("connectionProfiles") or {}).get("local")]
        return [*filter(None, others), selector.get("profile")]

    @property
    def unit_directory(self) -> str:
        return f"{self.account_home}/.config/systemd/user"

    def systemctl(self, arguments: str) -> str:
        command = f"XDG_RUNTIME_DIR=/run/user/$(id -u) systemctl --user {arguments}"
        return str(self.host.check_output(command))

    @cached_property
    def _identification(self) -> Report:
        return self.identify_hermes()

    @property
    def hermes(self) -> Installation:
        with self._asking:
            report = self._identification
        assert not report.is_error, "; ".join(report.errors)
        return Installation.model_validate(report.found)

    @cached_property
    def probed(self) -> Any:
        concerns = self.desired.concerns
        profiles = {
            name: {**concerns["profiles"][name], "home": self.home(name), "bots": profile.bots}
            for name, profile in self.desired.declaration.present.items()
        }
        nothing: dict[str, Any] = {"config": [], "absent_config": [], "env": {}, "bots": []}
        profiles.setdefault("default", {**nothing, "home": self.root})
        return self.ask("settings", root=self.root, profiles=profiles)

    @cached_property
    def alias_problems(self) -> Any:
        present = self.desired.declaration.present
        homes = {alias: self.home(name) for name in present for alias in present[name].aliases}
        return self.ask("aliases", directory=f"{self.account_home}/.local/bin", homes=homes)

    def ask(self, probe: str, **request: Any) -> Any:
        """Runs a module of `probes` on the host. The request travels on standard input."""
        question = json.dumps([probe, request])
        with self._asking:
            if question not in self._outcomes:
                self._outcomes[question] = self._probe(probe, request)
        outcome = self._outcomes[question]
        if "not_checked" in outcome:
            raise NotChecked(*outcome["not_checked"])
        assert "answer" in outcome, outcome["problem"]
        return outcome["answer"]

    def _probe(self, probe: str, request: Any) -> Any:
        files = Path(__file__).with_name("probes").glob("*.py")
        sources = {file.stem: file.read_text(encoding="utf-8") for file in files}
        hermes = self.hermes
        assert hermes.python, (
            f"no Python with the libraries of the Hermes in {hermes.code} was found"
        )
        message = [sources, hermes.import_directories, hermes.module_prefix, probe, request]
        lines = [json.dumps(sources.pop("main")), json.dumps(message)]
        bootstrap = "import sys,json;exec(json.loads(sys.stdin.readline()))"
        result = self.host.run("%s -I -B -X utf8 -c %s", hermes.python, bootstrap, stdin=lines)
        assert result.succeeded, f"the probe ended with status {result.rc}"
        return json.loads(result.stdout)
