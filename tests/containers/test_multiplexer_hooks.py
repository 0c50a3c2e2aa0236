"""The gateway hooks and the drain, on a real gateway under systemd."""

import json
import shlex
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.containers import UNIT, eventually

# Logs the credential that each endpoint receives, and forwards the request to the stand-in model.
RECORDING_PROXY = """
import http.server, urllib.request
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        _, endpoint, path = self.path.split("/", 2)
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if path != "v1/chat/completions":
            return self.send_error(404)
        with open("/tmp/credentials", "a") as log:
            print(endpoint, self.headers["Authorization"], file=log)
        response = urllib.request.urlopen(f"http://127.0.0.1:8099/{path}", body)
        self.send_response(200)
        self.send_header("Content-Type", response.headers["Content-Type"])
        self.end_headers()
        self.wfile.write(response.read())
http.server.ThreadingHTTPServer(("127.0.0.1", 8098), Handler).serve_forever()
"""
BOT_VARIABLES = {
    "TELEGRAM_BOT_TOKEN": "700000001:lab-token-for-the-stand-in",
    "TELEGRAM_ALLOWED_USERS": "41,42,43",
    "TELEGRAM_HOME_CHANNEL": "41",
    "HERMES_TELEGRAM_DISABLE_FALLBACK_IPS": "1",
}
CHAT_IDS = {"default": 41, "coder": 42}


def build_profile(name, port, env=None, **config):
    model = {
        "provider": "custom",
        "default": name,
        "base_url": f"http://127.0.0.1:{port}/{f'{name}/' if port == 8098 else ''}v1",
        "api_key": "${MODEL_KEY}",
        "context_length": 131072,
    }
    return {
        "env": {"MODEL_KEY": f"key-of-{name}", f"ONLY_{name.upper()}": "set", **(env or {})},
        "config": {
            "model": model,
            "platforms": {"telegram": {"extra": {"base_url": "http://127.0.0.1:8099/bot"}}},
            "model_catalog": {"enabled": False},
            "curator": {"enabled": False},
            "security": {"tirith_enabled": False, "allow_lazy_installs": False},
            **config,
        },
    }


def enqueue_message(host, text, chat_id):
    options = f"--timeout 0 --chat {chat_id} --user {chat_id}"
    host.sh(f"lab-chat {options} {shlex.quote(text)}", check=False)


def wait_for_reply(host, text, chat_id):
    def find_replies():
        texts = (message["text"] for message in host.sent() if message["chat"] == chat_id)
        return [reply for reply in texts if "was shown" in reply and text in reply]

    return eventually(find_replies)[0]


@pytest.fixture
def host(empty):
    empty.sh("mkdir -p .hermes/profiles/coder; touch .hermes/{,profiles/coder/}.no-bundled-skills")
    return empty


def test_profiles_stay_isolated_in_both_turn_orders_and_the_backlog_is_answered(host):
    host.sh("cat > proxy.py; setsid -f python3 proxy.py >/dev/null 2>&1", stdin=RECORDING_PROXY)
    profiles = {
        "default": build_profile("default", 8098, BOT_VARIABLES, agent={"max_turns": 1}),
        "coder": build_profile("coder", 8098, agent={"max_turns": 9}),
    }
    route = {"name": "dev", "platform": "telegram", "chat_id": "42", "profile": "coder"}
    host.fleet.declare(json.dumps({"profiles": profiles, "gateway": {"routes": [route]}}))

    for round_index, order in enumerate((["default", "coder"], ["coder", "default"])):
        texts = {
            name: f"run echo $ONLY_DEFAULT,$ONLY_CODER | tee /tmp/{name}{round_index}"
            for name in order
        }
        # The first turn is a message that arrives while the gateway is down.
        host.sh(f"systemctl --user stop {UNIT}", check=False)
        enqueue_message(host, texts[order[0]], CHAT_IDS[order[0]])
        host.fleet.run("apply", "--yes")
        replies = {order[0]: wait_for_reply(host, f"{order[0]}{round_index}", CHAT_IDS[order[0]])}
        enqueue_message(host, texts[order[1]], CHAT_IDS[order[1]])
        replies[order[1]] = wait_for_reply(host, f"{order[1]}{round_index}", CHAT_IDS[order[1]])

        assert host.sh(f"cat /tmp/default{round_index} /tmp/coder{round_index}") == "set,\n,set"
        # Only a profile with more than one iteration gets to quote its tool's output.
        assert replies["coder"].endswith("=> ,set") and "=>" not in replies["default"]
    assert host.sh("sort -u /tmp/credentials").splitlines() == [
        "coder Bearer key-of-coder",
        "default Bearer key-of-default",
    ]

    host.sh("rm .hermes/logs/hermes-fleet-isolation.pid")
    assert "has not loaded the hook" in host.fleet.run("plan", status=3).stdout
    host.sh("echo 'terminal: {backend: docker}' >> .hermes/profiles/coder/config.yaml")
    assert "terminal.backend" in host.fleet.report("plan", status=1)["errors"][0]
    enqueue_message(host, "run touch /tmp/escaped", 42)
    assert "cannot provide" in wait_for_reply(host, "escaped", 42)
    assert not host.sh("ls /tmp/escaped", check=False)


@pytest.mark.parametrize("layout", ["wheel", "installer"])
def test_a_named_profiles_bot_answers_after_a_drain_a_restart_storm_and_a_reboot(host):
    def declare(revision):
        profiles = {"coder": build_profile("coder", 8099, {**BOT_VARIABLES, "REVISION": revision})}
        host.fleet.declare(json.dumps({"profiles": profiles, "gateway": {"start_timeout": 60}}))

    declare("1")
    host.fleet.run("apply", "--yes")
    # With these starts on record, Hermes would sleep 300 s before the next.
    host.sh("for _ in $(seq 12); do date +%s; done > .hermes/gateway-starts.log")
    before = host.status()
    declare("2")
    enqueue_message(host, "run touch /tmp/running; until test -e /tmp/go; do sleep 1; done", 41)
    eventually(lambda: host.sh("ls /tmp/running", check=False))
    with ThreadPoolExecutor() as executor:
        apply = executor.submit(host.fleet.run, "apply", "--yes")
        eventually(lambda: host.status().get("gateway_state") == "draining")
        enqueue_message(host, "during the drain", 42)
        drain_request = host.sh("sleep 3; cat .hermes/.drain_request.json; touch /tmp/go")
    apply.result()
    assert host.status()["pid"] != before["pid"]
    wait_for_reply(host, "/tmp/go", 41)
    wait_for_reply(host, "during the drain", 42)
    assert "resend" not in json.dumps(host.sent())

    before = host.status()
    host.sh("cat > .hermes/.drain_request.json", stdin=drain_request)
    eventually(lambda: host.status()["gateway_state"] == "draining")
    host.sh("systemctl reboot", "root", check=False)
    host.await_gateway(before)
    assert host.chat("after the reboot", 43, "--user 43").endswith("after the reboot")
