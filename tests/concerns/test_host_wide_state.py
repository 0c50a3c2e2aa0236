"""What belongs to the whole home stays in effect when another profile becomes the default."""

import json
import subprocess

import pytest
from support.fleets import write
from support.hosts import PROMOTE, describe, snapshot
from support.interruptions import fail_after_the_changes

from hermes_fleet.host.main import answer

KEEP = PROMOTE + "old_default: former\n"
SWAP = "default_profile: coder\nprofiles: {assistant: {bots: [telegram]}, coder: {}}\n"
API_KEY = "the-api-key-of-the-host"
CONFIG = """\
dashboard:
  basic_auth: {username: ada, password: "${BOARD_PASSWORD}"}
bot_peers:
  spark: {url: "http://127.0.0.1:1"}
kanban: {default_assignee: assistant}
updates: {check: false}
my_setting: 1
"""
ENV = f"""\
BOARD_PASSWORD=the-board-password
HERMES_PEER_SPARK_KEY=the-key-of-the-peer
API_SERVER_KEY={API_KEY}
API_SERVER_PORT=8700
MY_VARIABLE=only-the-old-default-has-it
"""
HOST_FILES = ("ESTOP", "install_id", "bot_relay/roster.json", "cache/uv/wheel", "compose.yaml")


@pytest.fixture
def host(hand_built):
    hand_built.append(hand_built.root / "config.yaml", CONFIG)
    hand_built.append(hand_built.root / ".env", ENV)
    for name in HOST_FILES:
        write(hand_built.root / name, "the host's")
    return hand_built


def assert_host_state(host, password="the-board-password"):
    config, env = host.config(host.root), host.env(host.root)
    assert config["dashboard"]["basic_auth"] == {"username": "ada", "password": "${BOARD_PASSWORD}"}
    assert config["updates"] == {"check": False}
    assert "spark" in config["bot_peers"] and env["HERMES_PEER_SPARK_KEY"] == "the-key-of-the-peer"
    assert (env["API_SERVER_KEY"], env["API_SERVER_PORT"]) == (API_KEY, "8700")
    assert env["BOARD_PASSWORD"] == password
    assert [(host.root / name).read_text() for name in HOST_FILES] == ["the host's"] * 5


def test_it_stays_through_a_promotion_a_swap_and_their_rollback(host):
    host.append(host.assistant / ".env", "HERMES_DASHBOARD_BASIC_AUTH_PASSWORD=a-stale-password\n")
    write(host.assistant / "install_id", "the profile's")
    write(host.root / "notes.txt", "unknown")
    original = snapshot(host.root)

    output = describe(host.converge(PROMOTE))

    first_run = host.latest_run
    assert_host_state(host)
    assert "HERMES_DASHBOARD_BASIC_AUTH_PASSWORD" not in host.env(host.root)
    assert host.config(host.root)["kanban"] == {"default_assignee": "default"}
    for name in ("notes.txt", "my_setting", "MY_VARIABLE", "its own install_id is set aside"):
        assert name in output
    assert API_KEY not in output and "the-board-password" not in output

    host.converge(SWAP)

    assert_host_state(host)
    assert host.config(host.root)["kanban"] == {"default_assignee": "assistant"}
    assert not {"dashboard", "bot_peers"} & host.config(host.assistant).keys()
    assert not {"API_SERVER_KEY", "HERMES_PEER_SPARK_KEY"} & host.env(host.assistant).keys()

    host.roll_back(first_run)

    restored = snapshot(host.root)
    files = [path for path in original if not path.endswith((".db", "sessions.json"))]
    assert {path: restored.get(path) for path in files} == {path: original[path] for path in files}


def test_a_rollback_keeps_host_wide_changes_since_and_undoes_declared_ones(host):
    host.converge(KEEP.replace("bots:", "config: {updates: {check: true}}, bots:"))
    config = host.config(host.root)
    config["bot_peers"] = {"ember": {"url": "http://127.0.0.1:2"}}
    config["dashboard"]["basic_auth"]["username"] = "grace"
    write(host.root / "config.yaml", json.dumps(config))
    host.append(host.root / ".env", "HERMES_PEER_EMBER_KEY=the-key-of-a-new-peer\n")
    (host.root / "ESTOP").unlink()
    write(host.root / "dashboard-themes/dark.yaml", "name: dark")

    host.roll_back(host.latest_run)

    config = host.config(host.root)
    assert list(config["bot_peers"]) == ["ember"] and config["updates"] == {"check": False}
    assert config["dashboard"]["basic_auth"]["username"] == "grace"
    assert host.env(host.root)["HERMES_PEER_EMBER_KEY"] == "the-key-of-a-new-peer"
    assert "bot_peers" not in host.config(host.assistant)
    assert (host.root / "dashboard-themes/dark.yaml").exists()
    assert not (host.root / "ESTOP").exists()


def test_the_undo_of_a_failed_promotion_leaves_it_as_it_was(host, monkeypatch):
    write(host.assistant / "dashboard-themes/own.yaml", "name: own")
    write(host.root / "auth.json", {"providers": {"nous": {"t": "lent"}}})
    original, request = snapshot(host.root), host.approved(KEEP)
    fail_after_the_changes(monkeypatch)
    assert answer(request)["status"] == "rolled_back"
    assert snapshot(host.root) == original


def test_a_restored_profile_gets_no_copy_of_it(host):
    write(host.root / ".env", "")
    write(host.root / "gateway_state.json", {"desired_state": "running"})
    host.converge(PROMOTE)
    assert "desired_state" in (host.root / "gateway_state.json").read_text()
    host.back_up("before")
    host.converge(SWAP)
    (host.assistant / "memories/MEMORY.md").unlink()
    host.roll_back("before", profile="assistant")
    assert (host.assistant / "memories/MEMORY.md").exists()
    assert not any((host.assistant / name).exists() for name in ("ESTOP", "install_id"))


def test_a_listener_leaves_with_a_profile_that_gets_its_own_gateway(host):
    host.converge(KEEP + "gateway: {mode: standalone}")
    assert host.env(host.root / "profiles/former")["API_SERVER_KEY"] == API_KEY
    assert "API_SERVER_KEY" not in host.env(host.root) and "dashboard" in host.config(host.root)


def test_a_profile_keeps_its_own_key_on_a_shared_listener(host):
    host.pretend_later_hermes()
    host.append(host.root / "config.yaml", "gateway: {multiplex_profiles: true}\n")
    host.append(host.assistant / ".env", "API_SERVER_KEY=the-key-of-the-assistant\n")
    host.converge(KEEP)
    env = host.env(host.root)
    assert (env["API_SERVER_KEY"], env["API_SERVER_PORT"]) == ("the-key-of-the-assistant", "8700")
    assert host.env(host.root / "profiles/former")["API_SERVER_KEY"] == API_KEY


def test_conflicts_with_the_host_wide_state_are_refused(host):
    (host.root / "ESTOP").rename(host.assistant / "ESTOP")
    host.append(host.assistant / ".env", "BOARD_PASSWORD=another-password\n")
    refusal = host.refusal(PROMOTE)
    assert "profile assistant is paused" in refusal and "variable BOARD_PASSWORD" in refusal


def test_the_users_entries_stay_if_the_host_uses_them(hand_built):
    root = hand_built.root
    for name in ("tunnel.env", "certs/ca.pem", "unused.txt", ".gitignore"):
        write(root / name, "")
    write(hand_built.units / "tunnel.service", "[Service]\nEnvironmentFile=%h/.hermes/tunnel.env")
    hand_built.append(hand_built.coder / ".env", f"CA_FILE={root}/certs/ca.pem\n")
    write(root / "plugins/board/dashboard/manifest.json", {"name": "board"})
    hand_built.append(root / "config.yaml", "plugins: {enabled: [board]}\n")
    for arguments in (["init", "-q"], ["add", "profiles/coder/config.yaml"]):
        subprocess.run(["git", *arguments], cwd=root, check=True)

    hand_built.converge(PROMOTE)

    for name in ("tunnel.env", "certs/ca.pem", ".git", ".gitignore"):
        assert (root / name).exists()
    assert not (root / "unused.txt").exists()
    assert hand_built.env(hand_built.coder)["CA_FILE"] == f"{root}/certs/ca.pem"
    assert (root / "plugins/board/dashboard/manifest.json").exists()
    assert "board" in hand_built.config(root)["plugins"]["enabled"]


def test_a_repository_of_the_default_profile_alone_moves_with_it(hand_built):
    for arguments in (["init", "-q"], ["add", "config.yaml"]):
        subprocess.run(["git", *arguments], cwd=hand_built.root, check=True)
    write(hand_built.assistant / "distribution.yaml", "name: assistant")
    output = describe(hand_built.converge(KEEP))
    assert (hand_built.root / "profiles/former/.git").is_dir() and ".git" in output
    assert "assistant is a distribution, and `hermes profile update` refuses" in output


def test_set_aside_data_in_use_is_backed_up_and_restored(hand_built):
    root, coder = hand_built.root, hand_built.coder
    for name in ("skills/linked", "memories/named", "workspace/relative", "plans/unused"):
        write(root / name / "SKILL.md", name)
    write(root / "skins/chained.md", "chained")
    (root / "skills/linked/more.md").symlink_to("../../skins/chained.md")
    (coder / "skills/linked").symlink_to(root / "skills/linked")
    directories = ["~/.hermes/memories/named", "../../workspace/relative"]
    hand_built.append(
        coder / "config.yaml", f"skills: {{external_dirs: {json.dumps(directories)}}}\n"
    )
    hand_built.converge(PROMOTE)

    backup = hand_built.back_up("after")
    hand_built.set_aside("default").parent.rename(hand_built.home / "lost")
    hand_built.roll_back("after")

    assert (coder / "skills/linked/SKILL.md").read_text() == "skills/linked"
    assert (coder / "skills/linked/more.md").read_text() == "chained"
    code = """
from agent.skill_utils import get_external_skills_dirs
result = [(path / "SKILL.md").read_text() for path in get_external_skills_dirs()]
"""
    assert hand_built.ask_hermes(code, home=coder) == ["memories/named", "workspace/relative"]
    assert not list(backup.rglob("unused"))
