"""No default, example or moved block replaces an agent, or starts an empty one in its stead."""

import shutil

import pytest
import yaml
from support.fleets import TOKEN, edit, write
from support.hosts import PROMOTE, describe, query, snapshot

from hermes_fleet.host.main import answer

BLOCK = "profiles: {%s: {env: {TELEGRAM_BOT_TOKEN: !env BOT}}}\ngateway: {mode: standalone}"
RESTIC = "backups: {restic: {repository: '%s', password: !env PASSWORD }}"


def test_the_example_reaches_only_labs(hand_built):
    host, fleet = hand_built, hand_built.fleet
    # The directory host stands for a real one: it is in the inventory, and no lab is up.
    lab_inventory = fleet.directory / ".lab/hosts.yaml"
    declaration = yaml.safe_load(lab_inventory.read_text())["hosts"]["lab1"]["hermes"]
    entry = {"hermes": declaration, "data": {"hermes_lab_directory": str(host.directory)}}
    write(fleet.directory / "inventory/hosts.yaml", {"hosts": {"@hermes-lab/alpha": entry}})
    lab_inventory.unlink()
    before = snapshot(host.home)

    message = "group_data/all.yaml is the example"
    assert message in fleet.run("apply", "--yes", status=1).stdout
    assert message in fleet.run("adopt", status=1).stdout
    assert message in fleet.pyinfra("deploy.py", "-y", status=1).output
    assert snapshot(host.home) == before
    edit(fleet.directory / "group_data/all.yaml", "data: {hermes_lab_only: true}", "")
    fleet.run("plan", status=3)


def test_a_host_for_which_no_layout_is_declared_is_left_alone(hand_built):
    host = hand_built
    shutil.rmtree(host.coder)
    host.fleet.declare("{}")
    before = snapshot(host.home)
    [error] = host.fleet.report("apply", "--yes", status=1)["errors"][-1:]
    assert "one multiplexer; run `hermes-fleet adopt`" in error and snapshot(host.home) == before
    host.fleet.declare("gateway: {mode: standalone}")
    host.fleet.run("plan", status=3)

    host.overrides["requires_adoption"] = True
    assert "one multiplexer" in host.refusal("home_mode: real")
    shutil.rmtree(host.assistant)
    (host.root / "active_profile").unlink()
    for path in host.units.rglob("hermes-gateway-*"):
        path.unlink()
    assert "take over its gateway" in host.refusal("{}")
    host.converge("gateway: {environment: {A: b}}")
    host.converge("{}")


def test_an_empty_host_needs_no_declared_layout(empty):
    empty.overrides["requires_adoption"] = True
    empty.converge("{}")


def test_a_block_that_moves_to_another_host_does_not_abandon_its_history(four, monkeypatch):
    new, old, fleet = four[0], four[1], four[0].fleet
    monkeypatch.setitem(fleet.environment, "BOT", TOKEN)
    fleet.declare("gateway: {mode: standalone}")
    fleet.declare(BLOCK % "coder", "lab2")
    fleet.run("apply", "--yes", "--limit", "lab2")
    write(old.coder / "memories/MEMORY.md", "The shed key is under the pot.")
    (fleet.directory / "host_data/lab2.yaml").rename(fleet.directory / "host_data/lab1.yaml")
    command = ("apply", "--yes", "--limit", "lab[12]")

    reports = fleet.reports(*command, status=1)
    assert "its chats and memories are on lab2" in reports["lab1"]["errors"][0]
    assert old.env(old.coder) == {"TELEGRAM_BOT_TOKEN": TOKEN} and not new.coder.exists()
    assert fleet.statuses(*command, "--start-empty") == ["changed"] * 2
    assert new.env(new.coder) == {"TELEGRAM_BOT_TOKEN": TOKEN}


def test_chats_count_as_a_bots_history(hand_built):
    (hand_built.assistant / "memories/MEMORY.md").unlink()
    (hand_built.coder / ".env").unlink()
    bots = answer(hand_built.task("survey"))["bots"]
    assert bots["with_history"] == list(bots["present"]) != []
    query(hand_built.assistant / "state.db", "DELETE FROM sessions")
    assert answer(hand_built.task("survey"))["bots"]["with_history"] == []


def test_a_wiped_host_with_snapshots_is_not_started_empty(hand_built, tmp_path, monkeypatch):
    if not shutil.which("restic"):
        pytest.skip("restic is not installed")
    host = hand_built
    monkeypatch.setenv("PASSWORD", "a password")
    restic = {"RESTIC_REPOSITORY": str(tmp_path / "lab1"), "RESTIC_PASSWORD": "a password"}
    host.execute("restic", "init", **restic)
    host.execute("restic", "backup", "--tag=another-origin", host.assistant / "SOUL.md", **restic)
    # A home that was copied here by hand has its history.
    host.converge(PROMOTE + RESTIC % tmp_path)
    write(host.root / ".hermes-fleet/restic/status.json", {"format": 1, "last_good": 1})

    host.overrides["no_restart"] = True
    host.execute("sh", "-c", "rm -r .hermes/*")
    assert "the data of profile assistant is gone" in host.refusal()
    shutil.rmtree(host.root)
    report = host.plan()
    assert report["status"] == "refused" and "run `hermes-fleet restore`" in describe(report)
    host.overrides["start_empty"] = True
    assert host.plan()["status"] == "drifted"
