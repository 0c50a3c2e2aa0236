"""The state of the whole home on Hermes 0.22, set and read with Hermes' own commands and code."""

import json

import pytest
from support import installer
from support.containers import eventually

HERMES = "~/.local/bin/hermes -p default"
API_KEY = "0123456789abcdef0123456789abcdef"
MULTIPLEX = "profiles: {assistant: {bots: [telegram]}, coder: {}}\n"
SET_UP = f"""set -e
{HERMES} config set dashboard.basic_auth.username ada
{HERMES} config set dashboard.basic_auth.password the-dashboard-password
{HERMES} peer add itself --url http://127.0.0.1:8700 --key {API_KEY}
printf 'API_SERVER_KEY={API_KEY}\\nAPI_SERVER_PORT=8700\\n' >> ~/.hermes/.env
"""
# The gateway's worker runs the members' turns. The last call is its check of the whole log.
ROOM = """
import json, sys, time
from gateway import hosted_room_discussion as discussion, hosted_rooms as rooms
path, authority, event = rooms.default_db_path(), rooms.local_authority_gateway_id(), sys.argv[1]
if not rooms.list_rooms(path):
    members = [
        {"member_id": name, "profile": name, "handle": name, "target": {"kind": "local", "profile": name}}
        for name in ("assistant", "coder")
    ]
    rooms.create_room(path, room_id="r", name="Room", members=members, authority_gateway_id=authority)
sent = rooms.append_event(
    path, room_id="r", event_id=event, kind="message.user", actor={"kind": "user", "id": "desktop"},
    payload={"text": "@assistant " + event, "thread_id": "t"}, authority_gateway_id=authority, authority_epoch=1,
)
while (events := rooms.read_events(path, room_id="r", limit=500)["events"])[-1]["kind"] != "room.activity":
    time.sleep(0.2)
[room] = rooms.list_rooms(path)
discussion.derive_member_watermarks(room, events, local_profiles=sys.argv[2:])
print(json.dumps(next(e for e in events if e["seq"] > sent["seq"] and e["kind"] == "message.member")))
"""
DASHBOARD = f"""
{HERMES} serve --host 0.0.0.0 --port 8701 > serve.log 2>&1 &
trap 'kill $!; wait' EXIT
python3 - <<'END'
import json, time, urllib.request
for attempt in range(300):
    try:
        status = json.load(urllib.request.urlopen("http://127.0.0.1:8701/api/status"))
        print(status["auth_required"], status["auth_providers"])
        break
    except OSError:
        time.sleep(0.2)
else:
    print(open("serve.log").read())
END
"""


def send_to_room(host, text, *profiles):
    """The first reply of a member."""
    python = "~/.hermes/installs/*/environments/*/venv/bin/python"
    command = f"cd {installer.CHECKOUT} && {python} - {text} {' '.join(profiles)}"
    event = json.loads(host.sh(command, stdin=ROOM).splitlines()[-1])
    return event["actor"]["profile"], event["payload"]["text"].partition(" ")[0]


def assert_state_is_in_effect(host, default_model):
    # `lab-chat` waits only for a reply of the model.
    sent_count = len(host.sent())
    host.sh("lab-chat --timeout 0.1 hello", check=False)
    eventually(lambda: "Hermes is paused" in str(host.sent()[sent_count:]))
    assert host.sh(DASHBOARD) == "True ['basic']"
    host.sh(f"{HERMES} resume")
    # The peer is the host's own API server, so this needs the peer, its key and the listener.
    assert f"{default_model} was shown" in host.sh(f"{HERMES} peer dm itself hello")


@pytest.mark.gateways
@pytest.mark.parametrize("layout", ["installer"])
def test_it_stays_in_effect_through_a_promotion_and_its_rollback(hand_built):
    host, fleet = hand_built, hand_built.fleet
    host.sh(SET_UP)
    fleet.declare(MULTIPLEX)
    fleet.run("apply", "--yes")
    assert send_to_room(host, "one", "assistant", "coder") == ("assistant", "assistant-model")
    install_id = host.sh("cat ~/.hermes/install_id")
    host.sh(f"{HERMES} pause --reason maintenance")

    fleet.declare(f"default_profile: assistant\n{MULTIPLEX}")
    fleet.run("apply", "--yes")

    assert_state_is_in_effect(host, "assistant-model")
    assert send_to_room(host, "two", "default", "coder") == ("default", "assistant-model")
    fleet.run("plan")
    host.sh(f"{HERMES} pause --reason maintenance")

    fleet.run("rollback", "--yes")

    assert_state_is_in_effect(host, "old-model")
    assert send_to_room(host, "three", "assistant", "coder") == ("assistant", "assistant-model")
    assert host.sh("cat ~/.hermes/install_id") == install_id
