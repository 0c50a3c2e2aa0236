"""Hermes 0.22 as its installer lays it out: a checkout, a launcher, forwarders and its own Python."""

import json

import pytest
from support import installer
from support.containers import UNIT
from support.fleets import TOKEN

# It speaks the protocol of upstream's installer. In place of a download, it reuses the lab's
# libraries. Hermes' own code writes the stamp and the launchers.
INSTALLER = """\
set -e
while [ $# -gt 0 ]; do
    case $1 in
        --manifest) echo '{"stages": [{"name": "python-deps"}, {"name": "products"}]}'; exit ;;
        --non-interactive) shift ;;
        *) declare "$(tr - _ <<< "${1#--}")=$2"; shift 2 ;;
    esac
done
cd "$dir"
python=$hermes_home/tools/python/bin/python3
if [ "$stage" = python-deps ]; then
    state=$($python -c 'from pm.environments import *; print(install_state_dir(Path.cwd()))')
    libraries=$(echo "$hermes_home"/installs/*/environments/lab/venv/lib)
    venv=$state/environments/linked/venv
    $python -m venv --without-pip "$venv"
    rm -r "$venv/lib"; ln -s "$libraries" "$venv/lib"
    echo '{"schema": 1, "packages": {"venv": {"environment": "'$venv'"}}}' > "$state/facts.json"
else
    $python -c 'from hermes_cli.source_stamp import *; write_source_stamp(Path.cwd())'
    $python hermes_cli/_launchers.py ~/.local/bin
fi
"""
PUBLISH_RELEASE = f"""set -e
git clone --quiet --no-checkout {installer.CHECKOUT} upstream && cd upstream
git read-tree HEAD && mkdir scripts && cat > scripts/install.sh && git add scripts
git -c user.name=a -c user.email=a@b.example commit --quiet --message installer
git tag --force v{installer.VERSION}
"""
MODEL = {
    "provider": "custom",
    "base_url": "http://127.0.0.1:8099/v1",
    "api_key": "key",
    "context_length": 131072,
}


@pytest.fixture
def layout():
    return "installer"


def restart_gateway(host):
    status = host.status()
    host.sh(f"systemctl --user restart {UNIT}")
    host.await_gateway(other_than=status)


def test_a_hand_built_host_is_rehearsed_promoted_verified_and_rolled_back(hand_built):
    host, fleet = hand_built, hand_built.fleet
    assert host.chat("one") == "assistant-model was shown: the shed key is under the pot / one"

    report = fleet.report("apply", "--yes", "--rehearse")
    assert "chats resumed: 1" in " ".join(report["notes"])
    assert host.chat("two").endswith("under the pot / one / two")
    assert host.chat("routed", chat=-10020001) == "coder-model was shown: routed"
    checks = fleet.report("verify")["checks"]
    assert "desktop backend serves its profile (active-profile.json)" in str(checks)
    assert fleet.report("plan")["version"] == installer.VERSION
    restart_gateway(host)
    fleet.run("plan")

    fleet.run("rollback", "--yes")
    assert host.chat("three") == (
        "assistant-model was shown: the shed key is under the pot / one / two / three"
    )


def test_a_pinned_tag_outside_the_home_is_reached_through_the_forwarder(empty):
    host, fleet = empty, empty.fleet
    host.sh(PUBLISH_RELEASE, stdin=INSTALLER)
    profiles = {
        name: {
            "aliases": [name],
            "config": {
                "model": {**MODEL, "default": name},
                "platforms": {"telegram": {"extra": {"base_url": "http://127.0.0.1:8099/bot"}}},
                "model_catalog": {"enabled": False},
                "security": {"tirith_enabled": False, "allow_lazy_installs": False},
            },
            "env": {
                "TELEGRAM_BOT_TOKEN": TOKEN.replace("1:", f"{bot}:"),
                "TELEGRAM_ALLOWED_USERS": "41",
                "TELEGRAM_HOME_CHANNEL": "41",
                "HERMES_TELEGRAM_DISABLE_FALLBACK_IPS": "1",
            },
        }
        for bot, name in enumerate(("assistant", "coder"), 1)
    }
    declaration = {"default_profile": "assistant", "profiles": profiles}
    pin = {"tag": f"v{installer.VERSION}", "repository": "/home/agent/upstream"}
    fleet.declare(json.dumps({**declaration, "install": pin}))

    # Only this generation can multiplex two Telegram bots, and it is not built yet.
    assert "refused" not in fleet.run("plan", status=3).stdout
    fleet.run("apply", "--yes")
    assert host.chat("one", options="--bot 2") == "coder was shown: one"
    pid = host.status()["pid"]
    assert "/hermes-fleet/installations/" in host.sh(f"cat /proc/{pid}/cmdline")
    # Its first start has published its commands by now.
    fleet.run("plan")
    assert f"hermes is the tag (v{installer.VERSION})" in str(fleet.report("verify")["checks"])

    # The same checkout, as an installation of the user's: outside the home, behind a forwarder.
    host.sh(f"rm -rf {installer.CHECKOUT}")
    host.log_in_as("agent", hermes={"command": "~/.local/bin/hermes"})
    fleet.declare(json.dumps({**declaration, "install": {"require_version": "0.22"}}))
    fleet.run("plan")
    fleet.declare(json.dumps({**declaration, "default_profile": "coder"}))
    fleet.run("apply", "--yes", "--rehearse")
    assert host.chat("two", options="--bot 2") == "coder was shown: one / two"
