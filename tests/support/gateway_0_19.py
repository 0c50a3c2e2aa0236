"""Runs on Hermes 0.19's Python, and finds each message's session with Hermes' own code."""

import json
import sys
from pathlib import Path

from gateway.config import GatewayConfig, Platform
from gateway.profile_routing import match_profile_route, parse_profile_routes
from gateway.session import SessionSource, SessionStore
from hermes_state import SessionDB


def turn(gateway, multiplexes, routes, owner, platform, chat, text):
    route = multiplexes and match_profile_route(
        parse_profile_routes(routes), platform, chat_id=chat
    )
    profile = route.profile if route else owner if multiplexes and owner != "default" else None
    store = SessionStore(Path(gateway, "sessions"), GatewayConfig(multiplex_profiles=multiplexes))
    store._db.close()
    store._db = SessionDB(Path(gateway, "state.db"))
    source = SessionSource(Platform(platform), chat, chat_type="dm", user_id=chat, profile=profile)
    entry = store.get_or_create_session(source)
    store._db.ensure_session(entry.session_id, source=platform)
    if text == "/new":
        entry = store.reset_session(entry.session_key)
    else:
        store.append_to_transcript(entry.session_id, {"role": "user", "content": text})
        store.append_to_transcript(entry.session_id, {"role": "assistant", "content": "ok"})
    store.update_session(entry.session_key)
    messages = store.load_transcript(entry.session_id)
    store._db.close()
    return profile or owner, [found["content"] for found in messages if found["role"] == "user"]


for line in sys.stdin:
    print(json.dumps(turn(**json.loads(line))), flush=True)
