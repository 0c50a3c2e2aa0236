"""The bots that a profile holds, wherever Hermes would read them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..formats.trees import ABSENT, KeyPath, lookup, section
from ..hermes import platforms
from ..hermes.layout import Profile
from ..hermes.platforms import PLATFORMS, Platform
from .draft import Draft

ENV, CONFIG, LEGACY_CONFIG, SLACK_TOKENS = (
    ".env",
    "config.yaml",
    "gateway.json",
    "slack_tokens.json",
)
TRUE_WORDS = ("true", "1", "yes", "on")


class Place(NamedTuple):
    file: str
    keys: KeyPath

    def __str__(self) -> str:
        return f"{'.'.join(self.keys)} in {self.file}"


class Holding(NamedTuple):
    """One bot's identity in one place. Equal identities on a platform are the same bot."""

    identity: tuple[str, ...]
    place: Place


class Bots:
    """A profile's platform settings, as the draft has them now."""

    def __init__(self, draft: Draft, profile: Profile) -> None:
        self._draft = draft
        self.profile = profile
        self.files: dict[str, Any] = {
            ENV: draft.env(profile),
            CONFIG: draft.config(profile),
            LEGACY_CONFIG: draft.json(profile.path / LEGACY_CONFIG),
        }
        self._present_blocks: dict[str, list[Place]] = {}
        prefixed = map(platforms.of_variable, self.files[ENV])
        names = {platform.name for platform in prefixed if platform}
        for file, keys in ((CONFIG, ()), (CONFIG, ("gateway",)), (LEGACY_CONFIG, ())):
            settings = section(self.files[file], *keys)
            names.update(settings, section(settings, "platforms"))
        if draft.view.exists(profile.path / SLACK_TOKENS):
            names.add("slack")
        self.mentioned = [platform for name, platform in PLATFORMS.items() if name in names]

    def active(self) -> list[Platform]:
        return [platform for platform in self.mentioned if self.is_active(platform)]

    def value(self, place: Place) -> Any:
        return lookup(self.files[place.file], place.keys)

    def blocks(self, platform: Platform) -> list[Place]:
        """The platform's blocks of settings, the weakest first."""
        legacy = Place(LEGACY_CONFIG, ("platforms", platform.name))
        return [legacy, *(Place(CONFIG, keys) for keys in platforms.blocks(platform))]

    def places(self, platform: Platform, written: str) -> list[Place]:
        """Where these settings are present, the weakest first."""
        if (blocks := self._present_blocks.get(platform.name)) is None:
            blocks = [block for block in self.blocks(platform) if self.value(block) is not ABSENT]
            self._present_blocks[platform.name] = blocks
        candidates = []
        for variable, keys in platforms.settings(written):
            candidates += [Place(block.file, block.keys + keys) for block in blocks if keys]
            if variable in self.files[ENV]:
                candidates.append(Place(ENV, (variable,)))
        return [place for place in candidates if self.value(place) is not ABSENT]

    def allowlists(self, platform: Platform) -> list[Place]:
        found = [
            Place(ENV, (name,))
            for name in self.files[ENV]
            if platforms.of_variable(name) is platform and platforms.is_allowlist(name)
        ]
        for block in self.blocks(platform):
            for keys in (block.keys, (*block.keys, "extra")):
                settings = section(self.files[block.file], *keys)
                found += [
                    Place(block.file, (*keys, str(key)))
                    for key, value in settings.items()
                    # Hermes writes empty defaults for some of these.
                    if platforms.is_allowlist(str(key)) and value
                ]
        return found

    def is_active(self, platform: Platform) -> bool:
        """Whether this profile's own gateway would start the adapter."""
        env = self.files[ENV]
        switch = env.get(platform.switch, "").strip().lower()
        held = [place for place in self.places(platform, platform.identities) if self._text(place)]
        if not (held or platform.switch):
            return False
        complete = all(env.get(name) for name in platform.needs.split())
        by_credential = complete and not platform.needs_switch
        by_variable = switch in TRUE_WORDS or (by_credential and any(p.file == ENV for p in held))
        if by_variable and platform.overrides_disabled and not self._draft.hermes.isolates_profiles:
            return True
        settings = self.places(platform, ":enabled")
        enabled = self._text(settings[-1]).lower() in TRUE_WORDS if settings else None
        if enabled is False or (platform.name == "whatsapp" and switch in ("false", "0", "no")):
            return False
        # A `token` in YAML needs `enabled: true`; adapters that read `extra` switch themselves on.
        by_extra = by_credential and any("extra" in place.keys for place in held)
        return by_variable or by_extra or bool(enabled)

    def portable(self, platform: Platform) -> list[Holding]:
        """The credentials that would run the same bot on another host."""
        held = [] if platform.is_local else self.holdings(platform)
        # WhatsApp without a login is known by a path, which hosts may well share.
        return [found for found in held if not found.identity[0].startswith("/")]

    def identities(self) -> set[tuple[str, tuple[str, ...]]]:
        """Each credential, with its platform."""
        return {(p.name, held.identity) for p in self.mentioned for held in self.holdings(p)}

    def holdings(self, platform: Platform) -> list[Holding]:
        if (platform.shared_with_tools or platform.needs_switch) and not self.is_active(platform):
            return []
        found = list(self._credentials(platform))
        if platform.name == "slack":
            saved = section(self._draft.json(self.profile.path / SLACK_TOKENS))
            found += [
                Holding((str(token).strip(),), Place(SLACK_TOKENS, (team,)))
                for team in saved
                if (token := section(saved, team).get("token"))
            ]
        if platform.switch and not found and self.is_active(platform):
            # WhatsApp is known by its login. A listener without a key is known by its port.
            identity = self._whatsapp_login(platform) if platform.name == "whatsapp" else "listener"
            found.append(Holding((identity,), Place(ENV, (platform.switch,))))
        return found

    def _credentials(self, platform: Platform) -> Iterator[Holding]:
        qualifiers = [self._effective(platform, setting) for setting in platform.qualifiers.split()]
        for setting in platform.identities.split():
            if setting.startswith("MATRIX_USER_ID") and not self._effective(
                platform, "MATRIX_PASSWORD:extra.password"
            ):
                continue
            for place in self.places(platform, setting):
                text = self._text(place)
                for value in text.split(",") if platform.name == "slack" else [text]:
                    if value.strip():
                        yield Holding((value.strip(), *qualifiers), place)

    def _whatsapp_login(self, platform: Platform) -> str:
        view = self._draft.view
        usual = [self.profile.path / login for login in platform.logins.split()]
        declared = self._effective(platform, ":extra.session_path")
        directory = next(filter(view.names, usual), usual[-1])
        if declared:
            directory = self.profile.path / self._draft.account.expand(declared)
        account = section(self._draft.json(directory / "creds.json"), "me").get("id")
        return str(account or view.resolve(directory))

    def _effective(self, platform: Platform, setting: str) -> str:
        values = [text for place in self.places(platform, setting) if (text := self._text(place))]
        return values[-1] if values else ""

    def _text(self, place: Place) -> str:
        value = self.value(place)
        text = "" if value is None else str(value).strip()
        return re.sub(r"\$\{(\w+)\}", lambda found: self.files[ENV].get(found[1], ""), text)
