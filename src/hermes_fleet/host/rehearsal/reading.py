"""Having Hermes itself look up every chat in a rehearsed home."""

from __future__ import annotations

import json
import os
import subprocess
from pathlib import Path
from typing import Any

from .. import disk
from ..errors import Refusal
from ..hermes import history, keys
from ..hermes.installation import Installation
from ..hermes.keys import MAIN
from ..hermes.layout import Profile
from ..planner import Host
from ..planning import settings
from ..planning.draft import Draft

_TIMEOUT = 1800
# Nothing listens on the discard port, so any attempt to reach the internet ends there.
_NOWHERE = "http://127.0.0.1:9"


def read_with_hermes(copy: Host) -> str:
    """Returns a sentence that says what was read."""
    draft = copy.draft(copy.observe_gateways(), "rehearsal")
    questions = _questions(draft)
    for profile in draft.profiles():
        # Hermes gets no bot, login or job that it could use.
        for path in (profile.env_file, profile.jobs_file, profile.path / "auth.json"):
            disk.put(path, None)
    for profile, question in questions.items():
        if problems := _ask(draft.hermes, copy.account.home, profile.path, question)["problems"]:
            raise Refusal(
                f"the rehearsal failed, and the host is left as it was: in {profile.name}, "
                f"Hermes {problems[0]}"
            )
    sessions, chats = (
        sum(len(question[kind]) for question in questions.values())
        for kind in ("messages", "chats")
    )
    return (
        f"Rehearsed on a copy first. Sessions that Hermes read: {sessions}; chats resumed: {chats}."
    )


def _questions(draft: Draft) -> dict[Profile, dict[str, Any]]:
    """For each profile, the size of each session, and the chats that its gateway must resume."""
    databases = {profile: draft.view.on_disk(profile.database) for profile in draft.profiles()}
    # Wherever a session is, its chat must go on. That it is in the wrong place is what we look for.
    in_progress = {session for path in databases.values() for session in history.in_progress(path)}
    served, questions = settings.secondaries(draft), {}
    for profile, path in databases.items():
        mirror = keys.loaded(
            draft.view.read(profile.path / history.MIRROR, history.MAX_MIRROR_BYTES)
        )
        routes = (
            {} if profile in served else history.routes(path, draft.scope(profile.path), mirror)
        )
        names = {MAIN, *(guest.name for guest in served if profile.is_root)}
        chats = {
            key: route.session
            for key, route in routes.items()
            if route.session in in_progress and keys.split(key)[0] in names
        }
        if (messages := history.message_counts(path)) or chats:
            multiplexes = profile.is_root and settings.is_multiplexed(draft)
            questions[profile] = {"messages": messages, "chats": chats, "multiplexes": multiplexes}
    return questions


def _ask(hermes: Installation, account_home: Path, home: Path, question: dict[str, Any]) -> Any:
    environment = {
        "HOME": str(account_home),
        "HERMES_HOME": str(home),
        "PATH": os.defpath,
        "HERMES_DISABLE_LAZY_INSTALLS": "1",
        "HTTP_PROXY": _NOWHERE,
        "HTTPS_PROXY": _NOWHERE,
    }
    imports = {
        "import_directories": list(map(str, hermes.import_directories)),
        "module_prefix": hermes.module_prefix,
    }
    reader = Path(__file__).with_name("reader.py")
    try:
        done = subprocess.run(
            [str(hermes.python), "-I", "-B", "-X", "utf8", reader],
            input=json.dumps({**question, **imports}).encode(),
            env=environment,
            cwd=account_home,
            capture_output=True,
            timeout=_TIMEOUT,
        )
    except subprocess.TimeoutExpired:
        return {"problems": [f"gave no answer in {_TIMEOUT} s"]}
    # Its messages may quote a chat, so they stay on the host.
    answer = keys.loaded(done.stdout.rstrip().rpartition(b"\n")[2])
    return answer or {"problems": [f"ended with status {done.returncode}"]}
