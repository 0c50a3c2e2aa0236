"""`terminal.home_mode`: which HOME a profile's tools get."""

from __future__ import annotations

from ..formats.trees import section
from ..hermes.layout import Profile
from ..planning import edits
from ..planning.draft import Draft

_SYNONYMS = {
    **dict.fromkeys(("real", "host", "user", "real_home", "real-home"), "real"),
    **dict.fromkeys(("profile", "isolated", "profile_home", "profile-home"), "profile"),
}


def effective(draft: Draft, profile: Profile) -> str:
    setting = section(draft.config(profile), "terminal").get("home_mode")
    setting = setting or draft.env(profile).get("TERMINAL_HOME_MODE")
    return _SYNONYMS.get(str(setting).strip().lower(), "auto")


def plan(draft: Draft) -> None:
    for name, mode in draft.declared.get("home_mode", {}).items():
        profile = draft.profile(name, "home_mode")
        if effective(draft, profile) != mode:
            edits.config(draft, profile, {("terminal", "home_mode"): mode})
        home = profile.path / "home"
        # Without the directory, Hermes silently keeps the real HOME.
        if mode == "profile" and (effects := edits.directories(draft, home)):
            draft.add("create", home, effects=effects, disruption="restart", home=profile.path)
