"""A host that an earlier release has managed is recovered, rolled back and restored by this one."""

import shutil
import subprocess

import pytest
from support import samples
from support.containers import UNIT
from support.fleets import edit
from support.hosts import query, snapshot

ASSISTANT_UNIT = "hermes-gateway-assistant.service"
TIMER = "hermes-backup.timer"
TURNS = "the shed key is under the pot / said to the release"


@pytest.fixture(params=samples.RELEASES, ids=lambda release: release.name)
def load_sample(request, empty, tmp_path):
    """Gives the container a sample's `stored` files, and its fleet the sample's declaration."""
    empty.fleet.environment |= samples.ENVIRONMENT

    def load(name):
        directory = samples.extract_sample(request.param, name, tmp_path / name)
        shutil.copytree(directory / "fleet", empty.fleet.directory, dirs_exist_ok=True)
        samples.upload_files(empty, directory / "stored")
        return directory

    return load


def download_snapshot(host, sample_directory):
    samples.download_files(host, sample_directory / "actual")
    return read_snapshot(sample_directory / "actual")


def read_snapshot(directory):
    for path in directory.rglob("*.db"):
        if not path.read_bytes().startswith(b"SQLite"):
            # `snapshot` compares the rows of each *.db file, and the bytes of any other.
            path.rename(path.with_suffix(".damaged"))
    # A pinned Hermes that was built stays in .local/share, unused.
    entries = snapshot(directory / "home/agent")
    return {path: entry for path, entry in entries.items() if not path.startswith(".local/share")}


def read_chats(directory):
    """Each message that a route leads to, with its profile."""
    sql = """SELECT scope, route.session_key, role, content FROM gateway_routing AS route
             JOIN messages ON session_id = json_extract(entry_json, '$.session_id') ORDER BY id"""
    databases = sorted(directory.glob("home/agent/.hermes/profiles/*/state.db"))
    return [(path.parent.name, *row) for path in databases for row in query(path, sql)]


def list_runs(host):
    entries = host.fleet.report("history")["entries"]
    return [entry for entry in entries if entry["kind"] != "backup"]


def recover_interrupted_run(host):
    assert list_runs(host)[-1]["outcome"] == "unfinished"
    # After the recovery, this deploy has nothing to change.
    host.fleet.deploy("hermes.home_mode({})")
    assert [step["action"] for step in host.fleet.report("apply", "--yes")["steps"]] == ["recover"]
    assert list_runs(host)[-1]["outcome"] == "rolled_back"


def get_system_unit_state(host):
    script = (
        f"systemctl is-active {samples.SYSTEM_UNIT}; systemctl is-enabled {samples.SYSTEM_UNIT}"
    )
    return host.sh(script, check=False).split()


@pytest.mark.parametrize("name", samples.INTERRUPTED_FILE_SAMPLES)
def test_an_interrupted_run_is_undone_to_the_same_files_and_rows(empty, load_sample, name):
    sample = load_sample(name)
    expected = read_snapshot(sample / "expected")
    assert read_snapshot(sample / "stored") != expected
    recover_interrupted_run(empty)
    assert download_snapshot(empty, sample) == expected


def test_finished_runs_are_rolled_back_to_the_same_files_and_chats(empty, load_sample):
    sample = load_sample("finished-runs")
    empty.fleet.run("rollback", "--yes", "--to", list_runs(empty)[0]["id"])
    actual, expected = download_snapshot(empty, sample), read_snapshot(sample / "expected")
    # A rollback moves the chats as they are now, so it renumbers messages and rewrites routes.
    for entries in (actual, expected):
        for path in list(entries):
            if path.endswith(("gateway.lock", "sessions.json", "state.db")):
                del entries[path]
    assert actual == expected
    chats = read_chats(sample / "expected")
    assert len(chats) == 4 and read_chats(sample / "actual") == chats


def test_an_interrupted_undo_restores_the_units_and_lingering(empty, load_sample):
    host = empty
    load_sample("interrupted-services")
    host.sh(f"systemctl --user start {UNIT} {TIMER}")
    # Without lingering, the user's units run only while the user is logged in.
    with subprocess.Popen(host.command("cat"), stdin=subprocess.PIPE):
        recover_interrupted_run(host)
        assert host.running_units() == [ASSISTANT_UNIT]
        assert get_system_unit_state(host) == ["active", "enabled"]
        assert host.sh("ls /var/lib/systemd/linger") == ""
        assert host.chat("recovered").endswith("the shed key is under the pot / recovered")


def test_an_interrupted_rollback_is_undone_with_its_units(empty, load_sample):
    host = empty
    load_sample("interrupted-rollback")
    assert get_system_unit_state(host) == ["inactive", "enabled"]
    recover_interrupted_run(host)
    assert get_system_unit_state(host) == ["inactive", "disabled"]
    host.await_gateway()
    assert host.running_units() == [UNIT]
    assert host.chat("recovered").endswith(f"{TURNS} / recovered")


def test_a_converged_host_has_no_drift_and_its_run_is_rolled_back(empty, load_sample):
    host, fleet = empty, empty.fleet
    load_sample("converged")
    host.sh(f"rm .hermes/gateway_state.json; systemctl --user start {UNIT} {TIMER}")
    host.await_gateway()

    # Only the code that a release installs may differ: the timer's program and the gateway's hooks.
    report = fleet.report("plan", status=3)
    changed = [step["subject"] for step in report["steps"] if step["action"] != "restart"]
    own_code = ("~/.hermes/.hermes-fleet/restic/", "~/.hermes/hooks/")
    assert [subject for subject in changed if not subject.startswith(own_code)] == []
    assert report["findings"] == []

    fleet.run("rollback", "--yes")
    assert host.running_units() == [ASSISTANT_UNIT]
    assert get_system_unit_state(host) == ["active", "enabled"]
    assert host.chat("back").endswith(f"{TURNS} / back")


def test_an_off_host_backup_is_restored_onto_an_empty_host(empty, load_sample):
    host = empty
    load_sample("converged")
    host.sh("rm -r .hermes .config .local; systemctl --user daemon-reload")
    assert host.fleet.report("restore", "--yes")["gateway"] == "start"
    assert host.chat("restored").endswith(f"{TURNS} / restored")
    assert host.sh("cat .hermes/memories/MEMORY.md") == "The shed key is under the pot."


def test_a_hold_lasts_until_the_declaration_changes(empty, load_sample):
    fleet = empty.fleet
    load_sample("held")
    report = fleet.report("apply", "--yes", status=1)
    assert report["status"] == "skipped" and "was rolled back by run" in str(report["notes"])
    edit(fleet.directory / "group_data/all.yaml", "max_turns: 60", "max_turns: 61")
    assert not fleet.report("plan", status=3)["held"]
