"""Runs on Hermes' own Python, and reads one profile's history as its gateway would."""

from __future__ import annotations

import importlib
import json
import sys
from collections.abc import Iterator
from typing import Any


def problems(question: dict[str, Any]) -> Iterator[str]:
    sys.path[:0] = question["import_directories"]

    def import_hermes(name: str) -> Any:
        return importlib.import_module(question["module_prefix"] + name)

    home = import_hermes("hermes_constants").get_hermes_home()
    database = import_hermes("hermes_state").SessionDB(home / "state.db")
    for session, count in question["messages"].items():
        if not database.get_session(session) or database.message_count(session) != count:
            yield f"does not find all of session {session}"
    config = import_hermes("gateway.config").GatewayConfig(
        multiplex_profiles=question["multiplexes"]
    )
    store = import_hermes("gateway.session").SessionStore(home / "sessions", config)
    for key, session in question["chats"].items():
        if store.peek_session_id(key) != session or not store.load_transcript(session):
            yield f"would not resume session {session} in the chat {key}"


def main() -> None:
    question = json.load(sys.stdin)
    try:
        found = list(problems(question))
    except Exception as error:
        found = [f"cannot read the history ({type(error).__name__})"]
    print("\n" + json.dumps({"problems": found}))


if __name__ == "__main__":
    main()
