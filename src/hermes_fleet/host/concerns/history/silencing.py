"""Chats that nothing answers once their profile has joined the multiplexer."""

from __future__ import annotations

from ...hermes import keys
from ...hermes.keys import MAIN
from ...planning import settings
from ...planning.answering import bots_of
from ...planning.draft import Draft
from .placement import Placement


def note(draft: Draft, placement: Placement) -> None:
    were_served = settings.secondaries(draft.before)
    for home in placement.homes:
        if (
            home.after
            and placement.place(home).namespace != MAIN
            and home.before not in were_served
        ):
            own_bots = bots_of(draft, home.after)
            newest = {session.key: session for session in placement.sessions(home, MAIN)}
            if any(
                keys.platform(key) not in (*own_bots, "local", "api_server")
                and placement.answerer(key, session.origin) != home
                for key, session in newest.items()
            ):
                draft.note(
                    f"Some chats of {home.name} have no bot or route any more. They stay in its "
                    "database, and go on once they have one again."
                )
