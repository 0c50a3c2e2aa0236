"""Where a declared file lands in a profile, and the effects that put it there."""

from __future__ import annotations

import base64
from pathlib import Path

from ..effects.effect import Effect
from ..effects.files import Put
from ..errors import Refusal
from ..hermes import protected
from ..hermes.layout import Profile
from . import edits
from .draft import Draft

# A gateway lists the skills, and loads hooks and plugins, only once.
_LOADED_AT_START = ("hooks/", "plugins/")


def is_read_at_start(path: str) -> bool:
    is_listed = path.startswith("skills/") and path.endswith(("/SKILL.md", "/DESCRIPTION.md"))
    return is_listed or path.startswith(_LOADED_AT_START)


def profiles_to_restart(draft: Draft) -> set[Path]:
    """For a rollback, whose steps do not say that they take back such a file."""
    written = [e.path for step in draft.plan.steps for e in step.effects if isinstance(e, Put)]
    homes = {profile.path: f"{draft.view.resolve(profile.path)}/" for profile in draft.profiles()}
    return {
        profile
        for profile, home in homes.items()
        if any(is_read_at_start(str(path).removeprefix(home)) for path in written)
    }


def describe_set_aside(draft: Draft, directory: Path) -> str:
    return f"what was written on the host is set aside in {draft.account.show(directory)}"


class Places:
    def __init__(self, draft: Draft, profile: Profile) -> None:
        self._draft = draft
        self._profile = profile
        self.home = draft.view.resolve(profile.path)
        self._installed = draft.hermes.entries_in(self.home)

    def of(self, path: str) -> str:
        """The path within the profile, once links are followed."""
        draft = self._draft
        target, depth = draft.view.resolve(self.home / path), len(self.home.parts)
        if target.parts[:depth] != self.home.parts or not (within := target.parts[depth:]):
            problem: str | None = "it leaves the profile; replace the link, or choose another path"
        elif within[0] in self._installed:
            problem = "Hermes is installed there; choose another path"
        else:
            problem = protected.objection(within, draft.concern)
        if problem:
            raise Refusal(
                f"{draft.concern} of profile {self._profile.name}: {path} leads to "
                f"{draft.account.show(target)}, but {problem}"
            )
        return "/".join(within)

    def writing(self, path: str, digest: str, mode: int) -> list[Effect]:
        """The effects are previewed, so that the next file finds their directories."""
        request = self._draft.request
        encoded = request["contents"].get(digest, request["previews"].get(digest))
        if encoded is None and request["approved"]:
            raise Refusal(f"the content of {path} was not sent; please report this as a bug")
        # A plan needs only the digest.
        content = base64.b64decode(encoded or "")
        return self._draft.preview(edits.writing(self._draft, self.home / path, content, mode))

    def keeping(self, path: str, content: bytes) -> tuple[Path, list[Effect]]:
        """Where a copy of this file is set aside, and the previewed effects that make it."""
        draft = self._draft
        directory = draft.set_aside(f"{self._profile.name}.edited")
        while draft.view.exists(directory / path):
            directory = directory.with_name(f"{directory.name}.again")
        return directory, draft.preview(edits.writing(draft, directory / path, content))
