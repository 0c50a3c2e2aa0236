"""What each release has stored on hosts opens in this one. The samples must never change."""

import json
import shutil

import pytest
from support.fleets import REPOSITORY, write
from support.hosts import describe, query

from hermes_fleet.host.main import answer

SAMPLES = REPOSITORY / "tests/stored"


def put_in_place(host, sample):
    shutil.copytree(SAMPLES / sample, host.root / ".hermes-fleet")
    for path in host.root.glob(".hermes-fleet/transactions/*/*.json*"):
        write(path, path.read_text().replace("@ROOT@", str(host.root)))


def test_a_stored_version_1_journal_is_recovered(empty):
    put_in_place(empty, "version-1")
    (empty.root / ".hermes-fleet/unfinished").symlink_to("transactions/sample")
    write(empty.root / "SOUL.md", "half-way")
    write(empty.root / "moved/MEMORY.md", "mine")
    empty.converge("profiles: {assistant: {config: {a: 1}}}")
    assert (empty.root / "SOUL.md").read_text() == "before\n"
    assert (empty.root / "memories/MEMORY.md").read_text() == "mine"
    assert empty.config(empty.root)["a"] == 1


def test_a_record_from_a_later_version_is_refused(empty):
    write(empty.root / ".hermes-fleet/host.json", {"format": 2})
    assert "unknown format; upgrade" in empty.refusal("profiles: {}")


@pytest.mark.parametrize(("sample", "run"), [("version-1", "finished"), ("version-2", "sample")])
def test_a_stored_run_is_listed_and_rolled_back(empty, sample, run):
    write(empty.root / "config.yaml", "a: 2\n")
    put_in_place(empty, sample)
    [entry] = [found for found in answer(empty.task("history"))["entries"] if found["id"] == run]
    assert (entry["operator"], entry["outcome"]) == (
        "ops@laptop",
        "changed",
    ) and "profiles" in entry["changes"]
    empty.roll_back(run)
    assert empty.config(empty.root) == {"a": 1}


def test_a_stored_hold_holds(empty):
    put_in_place(empty, "version-2")
    [empty.overrides["declaration"], *_] = json.loads(
        (SAMPLES / "version-2/hold.json").read_text()
    )["declarations"]
    assert "was rolled back by run back" in describe(empty.plan("profiles: {}"))


def test_a_stored_backup_is_restored(empty):
    shutil.copytree(SAMPLES / "backup-1", empty.backups)
    empty.roll_back("sample")
    assert query(empty.root / "state.db", "SELECT content FROM messages") == [("kept",)]
    assert (empty.root / "memories/link").read_text() == "mine\n"
    assert (empty.root / "memories/MEMORY.md").stat().st_mode & 0o777 == 0o640


def test_a_stored_record_of_a_profile_still_says_what_is_ours(empty):
    write(empty.root / ".hermes-fleet.json", (SAMPLES / "ownership-1/record.json").read_bytes())
    write(empty.root / "skills/n/SKILL.md", "hi\n")
    write(empty.root / "skills/own/SKILL.md", "hi\n")
    jobs = [{"id": "b0f08c844d1c", "name": "j"}, {"id": "own", "name": "own"}]
    write(empty.root / "cron/jobs.json", {"jobs": jobs})
    empty.converge("profiles: {default: {}}")
    assert [path.name for path in (empty.root / "skills").iterdir()] == ["own"]
    assert json.loads((empty.root / "cron/jobs.json").read_text())["jobs"] == jobs[1:]
