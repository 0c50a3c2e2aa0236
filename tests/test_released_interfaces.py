"""Names that a release has stored or published stay valid. New ones may be added."""

import json

import pytest
from support import samples
from support.hosts import PROMOTE

from hermes_fleet.verify.suite import CHECKS

each_release = pytest.mark.parametrize("release", samples.RELEASES, ids=lambda path: path.name)

# The keys of each object in the output of --json, by the object's path. A list adds no level.
RELEASED_JSON_KEYS = {
    "": "hosts errors notes",
    "hosts.lab1": "status steps deferred gateway notes errors findings version receipt history checks entries held",
    "hosts.lab1.steps": "concern action subject details disruption cause",
    "hosts.lab1.deferred": "concern action subject details disruption cause",
    "hosts.lab1.findings": "kind text",
    "hosts.lab1.history.assistant": "sessions messages routes files",
    "hosts.lab1.history.assistant.messages": "count sha256",
    "hosts.lab1.checks": "name passed problem",
    "hosts.lab1.entries": "id kind time operator changes size outcome undone_by",
}


def list_key_paths(value, parent=()):
    if isinstance(value, list):
        for item in value:
            yield from list_key_paths(item, parent)
    elif isinstance(value, dict):
        for key, child in value.items():
            yield ".".join((*parent, key))
            yield from list_key_paths(child, (*parent, key))


def test_the_first_release_has_samples():
    assert "release-0.3.0" in [release.name for release in samples.RELEASES]


@each_release
def test_each_released_undo_kind_is_in_an_interrupted_sample(release, tmp_path):
    """tests/containers/test_release_samples.py recovers these, which runs each of their undos."""
    sampled_kinds = set()
    for name in (*samples.INTERRUPTED_FILE_SAMPLES, "interrupted-services", "interrupted-rollback"):
        home = samples.extract_sample(release, name, tmp_path / name) / "stored/home/agent"
        lines = (home / ".hermes/.hermes-fleet/unfinished/journal.jsonl").read_text().splitlines()
        sampled_kinds |= {json.loads(line).get("undo") for line in lines}
    assert sampled_kinds - {None} == set(samples.read_interface(release)["undo_kinds"])


@each_release
def test_each_released_check_of_verify_keeps_its_name(release):
    names = {check.__name__.removeprefix("check_").replace("_", " ") for check, _ in CHECKS}
    assert set(samples.read_interface(release)["check_names"]) <= names


def test_the_json_output_keeps_its_keys_and_the_form_of_check_names(hand_built):
    fleet = hand_built.fleet
    fleet.declare(PROMOTE + "install: {require_version: '0.1'}")
    documents = {
        command[0]: json.loads(fleet.run(*command, "--json", status=status).stdout)
        for command, status in ((["apply", "--yes"], 3), (["verify"], 1), (["history"], 0))
    }
    expected = {
        f"{path}.{key}".lstrip(".")
        for path, keys in RELEASED_JSON_KEYS.items()
        for key in keys.split()
    }
    assert expected - set(list_key_paths(list(documents.values()))) == set()
    checks = documents["verify"]["hosts"]["lab1"]["checks"]
    assert "profile lives at the root (assistant)" in [check["name"] for check in checks]
