import json
import subprocess

import pytest
from support.containers import eventually
from support.fleets import BIN

KEY = "the-key-of-the-api-server"
API = "history api serves its sessions (assistant)"
DECLARATION = f"""
    default_profile: assistant
    profiles:
      assistant: {{bots: [telegram], aliases: [juniper], env: {{API_SERVER_KEY: {KEY}}}}}
      coder: {{}}
"""
BACKENDS = "pgrep -f '[s]erve --host'"


@pytest.mark.gateways()
def test_every_entry_point_of_a_running_host_is_tried(hand_built):
    host, fleet = hand_built, hand_built.fleet
    fleet.declare(DECLARATION)
    fleet.run("apply", "--yes")
    host.chat("my cat is Miso")
    # Nothing listens there, so a request through the proxy would fail.
    proxies = "".join(f"{kind}_proxy=http://127.0.0.1:9\n" for kind in ("http", "https", "all"))
    host.sh("cat >> /etc/environment", "root", proxies)
    assert host.sh("echo $http_proxy")

    def verify(status):
        done = fleet.run("verify", "-vvv", "--json", status=status)
        assert KEY not in done.output and "Miso" not in done.output
        return json.loads(done.stdout)["hosts"]["lab1"]

    def problem():
        [found] = [check["problem"] for check in verify(1)["checks"] if check["name"] == API]
        return found

    report = verify(0)
    assert [check["name"] for check in report["checks"][-3:]] == [
        "alias reaches its profile (juniper)",
        API,
        "desktop backend serves its profile (active-profile.json)",
    ]
    assert report["notes"] == [
        "Not checked: the round trip from a chat to a reply, as no chat message is sent."
    ]
    assert not host.sh(BACKENDS, check=False)
    fleet.run("plan")

    with subprocess.Popen([BIN / "hermes-fleet", "verify"], cwd=fleet.directory) as controller:
        eventually(lambda: host.sh(BACKENDS, check=False))
        controller.kill()
    eventually(lambda: not host.sh(BACKENDS, check=False))

    # From here on the gateway runs with other settings than its files have.
    host.sh("rm .config/Hermes/active-profile.json; sed -i /API_SERVER/d .hermes/.env")
    fleet.declare("default_profile: assistant\nprofiles: {assistant: {}}")
    report = verify(0)
    assert API not in [check["name"] for check in report["checks"]]
    assert "the history API (assistant), as the API server is not enabled" in report["notes"][1]

    def configure(**extra):
        block = json.dumps({"enabled": True, "extra": extra})
        host.sh(
            "sed -i -e '/^  api_server:/d' -e '/^platforms:/r /dev/stdin' .hermes/config.yaml",
            stdin=f"  api_server: {block}\n",
        )

    configure(key="another-key-than-it-has")
    assert "it rejects its key" in problem()
    configure(key=KEY, port=9)
    assert "nothing listens on 127.0.0.1 port 9" in problem()
    # The stand-ins ask for no key.
    configure(key=KEY, port=8099)
    assert "a request without the key is not rejected" in problem()
    configure(key=KEY, host="0.0.0.0")
    assert API in [check["name"] for check in verify(0)["checks"]]

    # The gateway keeps its old file open, as after a restore from a backup.
    host.sh("mkdir old; mv .hermes/state.db* old")
    for change, expected in (
        ("DELETE FROM sessions", "lacks 1 of the sessions that it lists"),
        ("INSERT INTO sessions (id, source, started_at) VALUES ('new', 'cli', 1)", "omits 1 of"),
        ("UPDATE messages SET role = 'other'", "a message that is not in"),
    ):
        edit = f"import sqlite3; db = sqlite3.connect('.hermes/state.db'); db.executescript({change!r}); db.close()"
        host.sh("rm -f .hermes/state.db*; cp old/* .hermes; python3", stdin=edit)
        assert expected in problem()
