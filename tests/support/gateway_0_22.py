"""Runs on Hermes 0.22's Python, and finds each message's session with Hermes' own code.

It runs in a container that shares no directory with the test, so each request brings the files that
Hermes reads, and the response returns those that it has changed.
"""

import json
import os
import shutil
import sys
from base64 import b64decode, b64encode
from pathlib import Path

from gateway.config import GatewayConfig, Platform
from gateway.profile_routing import match_profile_route, parse_profile_routes
from gateway.session import SessionSource, SessionStore


def run_turn(gateway, multiplexes, routes, owner, platform, chat, text):
    os.environ["HERMES_HOME"] = gateway
    bot_profile = owner if multiplexes and owner != "default" else None
    route = multiplexes and match_profile_route(
        parse_profile_routes(routes), platform, chat_id=chat, adapter_profile=bot_profile
    )
    profile = route.profile if route else bot_profile
    store = SessionStore(Path(gateway, "sessions"), GatewayConfig(multiplex_profiles=multiplexes))
    source = SessionSource(Platform(platform), chat, chat_type="dm", user_id=chat, profile=profile)
    entry = store.get_or_create_session(source)
    if text == "/new":
        entry = store.reset_session(entry.session_key)
    else:
        store.append_to_transcript(entry.session_id, {"role": "user", "content": text})
        store.append_to_transcript(entry.session_id, {"role": "assistant", "content": "ok"})
    store.update_session(entry.session_key)
    messages = store.load_transcript(entry.session_id)
    store.close_all_db_handles()
    return profile or owner, [item["content"] for item in messages if item["role"] == "user"]


def handle_request(root, files, message):
    """`files` has each file's content in Base64, or None if it is missing."""
    paths = {name: Path(root, name) for name in files}
    for name, path in paths.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        if files[name] is not None:
            path.write_bytes(b64decode(files[name]))
    result = run_turn(**message)
    contents = {
        name: b64encode(path.read_bytes()).decode() if path.exists() else None
        for name, path in paths.items()
    }
    shutil.rmtree(root)
    return result, {name: content for name, content in contents.items() if content != files[name]}


# Hermes prints its warnings.
responses, sys.stdout = sys.stdout, sys.stderr
for line in sys.stdin:
    print(json.dumps(handle_request(**json.loads(line))), file=responses, flush=True)
