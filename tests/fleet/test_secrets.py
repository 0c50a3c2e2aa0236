import shutil

import pytest
import yaml
from support.fleets import REPOSITORY, write

from hermes_fleet.declaration.secrets import store
from hermes_fleet.host import disk

DECLARATION = "profiles: {default: {env: {A: !secret a, B: !secret b}}}"
VALUE = '$HOME "quoted" #1 ключ'


def stored(fleet):
    return yaml.safe_load((fleet.directory / "secrets.yaml").read_text())


@pytest.fixture
def fleet(empty):
    empty.fleet.store(a=f"\ufeff{VALUE}\r\n", b="second")
    empty.fleet.declare(DECLARATION)
    empty.before_each_call(f"touch {empty.directory}/contacted")
    return empty.fleet


def test_a_value_reaches_the_host_and_a_diff_shows_which_one_changed(empty, fleet):
    fleet.run("apply", "--yes")
    assert empty.env(empty.root) == {"A": VALUE, "B": "second"}
    assert fleet.run("secrets", "list").stdout == "a\nb\n"
    before = stored(fleet)["secrets"]
    fleet.store(a=VALUE, b="third")
    after = stored(fleet)["secrets"]
    assert after["a"] == before["a"] and after["b"] != before["b"]
    [step] = fleet.report("apply", "--yes")["steps"]
    assert step["details"] == ["~ B=(secret)"] and empty.env(empty.root)["B"] == "third"


def test_no_host_is_contacted_without_the_key_or_a_secret(empty, fleet):
    key = fleet.keys / stored(fleet)["key"]
    assert key.stat().st_mode & 0o777 == 0o600 and not key.is_relative_to(fleet.directory)
    text = key.read_text()
    key.chmod(0o644)
    assert "chmod 600" in fleet.run("plan", status=2).stderr
    key.unlink()
    fleet.run("check")
    assert fleet.run("apply", "--yes", status=2).stderr.count("its key is not here") == 1
    assert "another key" in fleet.run("plan", status=2, env={"HERMES_FLEET_KEY": "wrong"}).stderr
    assert "its key is not here" in fleet.pyinfra("deploy.py", "-y", status=1).stderr
    store = stored(fleet)
    del store["secrets"]["b"]
    (fleet.directory / "secrets.yaml").write_text(yaml.safe_dump(store))
    for command in ("check", "plan"):
        error = fleet.run(command, status=2, env={"HERMES_FLEET_KEY": text}).stderr
        assert "all.yaml:2: hermes.profiles.default.env.B: there is no secret b" in error
    assert not (empty.directory / "contacted").exists()

    fleet.run("history")
    fleet.run("secrets", "set", "b", stdin="again", env={"HERMES_FLEET_KEY": text})
    fleet.run("apply", "--yes", env={"HERMES_FLEET_KEY": f"wrong, {text}"})
    assert (empty.directory / "contacted").exists()


def test_after_rekey_the_old_and_the_new_store_both_open(fleet):
    fleet.run("apply", "--yes")
    old, old_text = stored(fleet), (fleet.directory / "secrets.yaml").read_text()
    fleet.run("secrets", "rekey")
    new = stored(fleet)
    assert new["key"] != old["key"] and not {*new["secrets"].values()} & {*old["secrets"].values()}
    fleet.run("plan")
    only_old = {"HERMES_FLEET_KEY": (fleet.keys / old["key"]).read_text(), "XDG_CONFIG_HOME": "/no"}
    fleet.run("plan", status=2, env=only_old)
    write(fleet.directory / "secrets.yaml", old_text)
    fleet.run("plan")


@pytest.mark.parametrize("failing_write", [0, 1])
def test_a_rekey_that_is_cut_loses_nothing(fleet, monkeypatch, failing_write):
    monkeypatch.setenv("XDG_CONFIG_HOME", fleet.environment["XDG_CONFIG_HOME"])
    writes = iter([disk.put] * failing_write)
    monkeypatch.setattr(disk, "put", lambda *arguments: next(writes)(*arguments))
    with pytest.raises(StopIteration):
        store.write(fleet.directory, store.read(fleet.directory).rekeyed())
    assert store.read(fleet.directory).get("a") == VALUE


def test_values_that_a_merge_has_swapped_are_refused(fleet):
    content = stored(fleet)
    content["secrets"] = dict(zip("ba", content["secrets"].values(), strict=True))
    write(fleet.directory / "secrets.yaml", content)
    assert "the secret a is damaged" in fleet.run("plan", status=2).stderr
    fleet.run("secrets", "rekey", status=2)
    assert stored(fleet) == content


def test_bad_input_leaves_the_store_as_it_is(fleet):
    before = stored(fleet)
    assert "exists" in fleet.run("secrets", "init", status=2).stderr
    assert "empty" in fleet.run("secrets", "set", "a", status=2).stderr
    assert "limit" in fleet.run("secrets", "set", "a", stdin="x" * 70_000, status=2).stderr
    assert "sk/value" not in fleet.run("secrets", "set", "sk/value", stdin="x", status=2).output
    assert stored(fleet) == before
    write(fleet.directory / "secrets.yaml", {**before, "format": 2})
    assert "upgrade hermes-fleet" in fleet.run("secrets", "set", "a", stdin="x", status=2).stderr


def test_a_command_runs_once_for_all_hosts_and_not_for_check(four):
    fleet, runs = four[0].fleet, four[0].fleet.directory / "runs"
    fleet.declare(
        "profiles:\n  default:\n    env:\n      A: !command echo >> runs; echo from-a-vault"
    )
    fleet.run("check")
    assert not runs.exists()
    fleet.run("apply", "--yes")
    assert runs.read_text() == "\n" and four[3].env(four[3].root) == {"A": "from-a-vault"}
    fleet.declare("profiles:\n  default:\n    env:\n      A: !command echo half; exit 4")
    assert "env.A: its command ended with status 4" in fleet.run("plan", status=2).stderr


def test_a_store_of_format_1_opens(empty):
    sample = REPOSITORY / "tests/stored/secrets-1"
    shutil.copy(sample / "secrets.yaml", empty.fleet.directory)
    empty.fleet.declare(DECLARATION)
    empty.fleet.run("apply", "--yes", env={"HERMES_FLEET_KEY": (sample / "key").read_text()})
    assert empty.env(empty.root) == {"A": VALUE, "B": "second"}
