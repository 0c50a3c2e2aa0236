"""What follows a profile when its name or its place changes. Chats are in tests/history."""

import json

import pytest
from support.fleets import write
from support.hosts import describe, query

LAYOUT = "default_profile: %s\nprofiles: {assistant: {bots: [telegram]}, coder: {}}\n"
RENAME = "profiles: {juniper: {renamed_from: assistant, bots: [telegram]}}\n"

HONCHO = """
from plugins.memory.honcho.client import HonchoClientConfig
found = HonchoClientConfig.from_global_config()
result = [found.workspace_id, found.ai_peer, found.api_key, found.peer_name]
"""
CHECKPOINTS = """
import subprocess
from tools.checkpoint_manager import CheckpointManager, _store_path
manager = CheckpointManager(enabled=True)
if data["new"]:
    manager.ensure_checkpoint(data["directory"], data["new"])
    if data["pack"]:
        subprocess.run(["git", "--git-dir", _store_path(), "pack-refs", "--all"], check=True)
result = [found["reason"] for found in manager.list_checkpoints(data["directory"])]
"""


def selections(host):
    desktop = json.loads((host.home / ".config/Hermes/active-profile.json").read_text())["profile"]
    selector = host.root / "active_profile"
    return desktop, selector.read_text().strip() if selector.exists() else "default"


def reaches(host, alias):
    return host.execute(host.bin / alias, "config", "path").strip().removesuffix("/config.yaml")


def test_a_swap_and_back_keeps_both_profiles_and_their_entry_points(hand_built):
    host, root = hand_built, hand_built.root
    overrides = write(
        host.home / ".config/Hermes/connection.json", {"profiles": {"assistant": "a", "coder": "c"}}
    )
    host.converge(
        LAYOUT % "assistant"
        + "gateway: {routes: [{name: r, platform: telegram, chat_id: 7, profile: coder}]}"
    )
    write(root / "auth.json", {"providers": {"nous": {"t": "assistant's"}}})
    write(host.coder / "auth.json", {"providers": {"xai": {"t": "coder's"}}})
    settled = {path: (root / path).read_text() for path in ("cron/jobs.json", "memories/MEMORY.md")}

    host.converge(LAYOUT % "coder")

    assert host.config(root)["model"]["default"] == "coder-model"
    assert host.config(root)["gateway"]["profile_routes"][0]["profile"] == "default"
    assert not host.config(host.assistant)["gateway"]
    assert (reaches(host, "june"), reaches(host, "coder")) == (str(host.assistant), str(root))
    assert json.loads(overrides.read_text())["profiles"] == {"assistant": "a", "default": "c"}
    assert (root / "workspace/notes.md").resolve() == host.assistant / "workspace/notes.md"
    assert str(host.assistant / "scripts") in (host.assistant / "cron/jobs.json").read_text()
    assert (host.units / "hermes-cron-assistant.timer").exists()

    host.converge(LAYOUT % "assistant")

    assert {path: (root / path).read_text() for path in settled} == settled
    assert host.config(root)["gateway"]["profile_routes"][0]["profile"] == "coder"
    assert (reaches(host, "june"), reaches(host, "coder")) == (str(root), str(host.coder))
    assert not list(host.units.rglob("hermes-cron*"))
    logins = "".join(path.read_text() for path in (root / "auth.json", host.coder / "auth.json"))
    assert logins.count("assistant's") == logins.count("coder's") == 1


def test_a_kept_old_default_can_come_back(hand_built):
    declaration = "default_profile: %s\nold_default: former\nprofiles: {assistant: {bots: [telegram]}, former: {}}"
    hand_built.converge(declaration % "assistant")
    # Its working directory is not the old default's, which 0.19's multiplexer would give it.
    hand_built.converge(declaration % "former" + "\ngateway: {mode: standalone}")
    assert hand_built.config(hand_built.root)["terminal"]["cwd"] == str(
        hand_built.root / "workspace"
    )
    assert hand_built.config(hand_built.root)["model"]["default"] == "old-model"


def test_a_swap_can_set_the_former_default_aside(hand_built):
    hand_built.converge(LAYOUT % "assistant")
    hand_built.converge("default_profile: coder\nprofiles: {coder: {}, assistant: {state: absent}}")
    assert (hand_built.set_aside("assistant") / "SOUL.md").read_text() == "You are Juniper.\n"


def test_a_swap_onto_a_leftover_is_refused(hand_built):
    hand_built.converge(LAYOUT % "assistant")
    write(hand_built.assistant / "SOUL.md", "stock")
    assert "is to become ~/.hermes/profiles/assistant, which exists" in hand_built.refusal(
        LAYOUT % "coder"
    )


def test_everything_that_names_a_renamed_profile_follows(hand_built):
    host, new = hand_built, hand_built.root / "profiles/juniper"
    jobs = [
        {
            "id": "j",
            "enabled": False,
            "deliver": "telegram, bot-chat:assistant",
            "failure_deliver": "bot-chat:assistant2",
        }
    ]
    write(host.coder / "cron/jobs.json", {"jobs": jobs})
    host.append(
        host.root / "config.yaml",
        "kanban: {default_assignee: assistant}\nprofile_routes: [{name: r, platform: telegram, chat_id: '7', profile: assistant}]\n",
    )
    query(host.root / "kanban.db", "CREATE TABLE tasks AS SELECT 'assistant' AS assignee")
    query(
        host.assistant / "projects.db",
        "CREATE TABLE projects AS SELECT ? AS primary_path",
        str(host.assistant / "p"),
    )
    write(host.root / "profiles/.deleted/juniper", "")
    write(host.coder / "SOUL.md", "Ask `hermes -p assistant`.")

    report = host.converge(RENAME + "gateway: {mode: standalone}")

    assert not host.assistant.exists() and not (host.root / "profiles/.deleted/juniper").exists()
    assert reaches(host, "june") == str(new) and selections(host) == ("juniper", "juniper")
    assert json.loads((host.coder / "cron/jobs.json").read_text())["jobs"] == [
        {**jobs[0], "deliver": "telegram, bot-chat:juniper"}
    ]
    config = host.config(host.root)
    assert (
        config["kanban"]["default_assignee"] == config["profile_routes"][0]["profile"] == "juniper"
    )
    assert query(host.root / "kanban.db", "SELECT * FROM tasks") == [("juniper",)]
    assert query(new / "projects.db", "SELECT * FROM projects") == [(str(new / "p"),)]
    assert (host.coder / "workspace/notes.md").read_text() == "Water the ferns.\n"
    assert [unit.name for unit in host.units.glob("*.service")] == [
        "hermes-gateway-juniper.service"
    ]
    assert "profiles/coder/SOUL.md" in describe(report)


def test_alone_a_rename_takes_the_unit_along_and_leaves_the_others(hand_built):
    hand_built.converge(RENAME, only="profiles")
    assert sorted(link.name for link in hand_built.units.glob("*.wants/*")) == [
        "hermes-gateway-coder.service",
        "hermes-gateway-juniper.service",
        "hermes-gateway.service",
    ]


def test_the_default_is_renamed_in_place_or_on_its_way_to_the_root(hand_built):
    hand_built.converge(RENAME + "default_profile: juniper")
    assert hand_built.config(hand_built.root)["model"]["default"] == "assistant-model"
    report = hand_built.converge("default_profile: fern\nprofiles: {fern: {renamed_from: juniper}}")
    assert [step["subject"] for step in report["steps"]] == ["~/.hermes/.hermes-fleet/host.json"]


def test_a_new_name_that_is_taken_is_refused_and_an_empty_old_one_is_a_leftover(hand_built):
    assert "coder is to be renamed from assistant, but both exist" in hand_built.refusal(
        "profiles: {coder: {renamed_from: assistant}}"
    )
    hand_built.converge(RENAME + "gateway: {mode: standalone}")
    write(hand_built.assistant / "SOUL.md", "stock")
    assert "profiles/assistant is a leftover" in describe(hand_built.plan())


def test_a_fresh_host_gets_the_profile_under_its_new_name(empty):
    empty.converge(RENAME)
    assert [path.name for path in empty.root.glob("profiles/*")] == ["juniper"]


@pytest.mark.parametrize(
    "file",
    [None, ".honcho/config.json", ".hermes/honcho.json", ".hermes/profiles/assistant/honcho.json"],
)
def test_honcho_knows_every_profile_as_before(hand_built, file):
    host = hand_built
    for home in (host.root, host.assistant, host.coder):
        host.append(home / "config.yaml", "memory: {provider: honcho}\n")
    hosts = {
        "hermes": {"peerName": "old"},
        "hermes.assistant": {"peerName": "a"},
        "hermes_coder": {"workspace": "w"},
    }
    if file:
        write(host.home / file, {"apiKey": "key", "hosts": hosts})
    if file and "profiles" in file:
        write(host.root / "honcho.json", {"apiKey": "the root's"})
    before = [
        host.ask_hermes(HONCHO, home=home) for home in (host.root, host.assistant, host.coder)
    ]
    host.converge(LAYOUT % "assistant" + "old_default: former")
    assert [
        host.ask_hermes(HONCHO, home=home)
        for home in (host.root / "profiles/former", host.root, host.coder)
    ] == before


def test_name_templates_of_memory_providers_are_pinned(hand_built):
    host = hand_built
    host.append(host.assistant / "config.yaml", "memory: {provider: hindsight}\n")
    write(
        host.home / ".hindsight/config.json",
        {"mode": "cloud", "bank_id_template": "{profile}-{user}"},
    )
    host.append(host.coder / "config.yaml", "memory: {provider: supermemory}\n")
    write(host.coder / "supermemory.json", {"container_tag": "h-{identity}"})
    host.append(host.coder / ".env", "SUPERMEMORY_CONTAINER_TAG=e-{identity}\n")
    host.converge(
        "default_profile: assistant\nprofiles: {assistant: {bots: [telegram]}, dev: {renamed_from: coder}}"
    )
    assert json.loads((host.root / "hindsight/config.json").read_text()) == {
        "mode": "cloud",
        "bank_id_template": "assistant-{user}",
    }
    assert json.loads((host.root / "profiles/dev/supermemory.json").read_text()) == {
        "container_tag": "h-coder"
    }
    assert host.env(host.root / "profiles/dev")["SUPERMEMORY_CONTAINER_TAG"] == "e-coder"


@pytest.mark.parametrize("pack", [False, True])
def test_checkpoints_follow_their_directories(hand_built, pack):
    host = hand_built
    write(host.root / "workspace/old.md", "old")
    for directory, reason in ((host.assistant, "its own"), (host.root, "the root's")):
        data = {"directory": str(directory / "workspace"), "new": reason, "pack": pack}
        assert host.ask_hermes(CHECKPOINTS, data, home=host.assistant) == [reason]
    host.converge(LAYOUT % "assistant" + "old_default: former")
    for directory, reason in (
        (host.root, "its own"),
        (host.root / "profiles/former", "the root's"),
    ):
        assert host.ask_hermes(
            CHECKPOINTS, {"directory": str(directory / "workspace"), "new": None}
        ) == [reason]
