import json
import shutil

import pytest
import yaml
from support.fleets import TOKEN, write
from support.hosts import snapshot

KEY = "sk-shared-model-key"


def files(fleet):
    paths = (path for path in fleet.directory.rglob("*") if path.is_file())
    return {
        str(path.relative_to(fleet.directory)): path.read_text()
        for path in paths
        if ".lab" not in path.parts
    }


def declared(fleet, name):
    return yaml.load(files(fleet)[name], yaml.BaseLoader)["hermes"]


@pytest.fixture
def fleet(four):
    write(four[0].fleet.directory / "group_data/all.yaml", "# Nothing yet.\n")
    for number, host in enumerate(four, 1):
        write(host.root / "config.yaml", f"model: {{default: model-{number}, provider: custom}}\n")
        write(host.root / ".env", f"OPENAI_API_KEY={KEY}\nTELEGRAM_BOT_TOKEN={TOKEN}{number}\n")
    return four[0].fleet


def test_what_hosts_share_is_declared_once_and_secrets_go_to_the_store(four, fleet):
    before, homes = files(fleet), [snapshot(host.home) for host in four]
    output = fleet.run("adopt", "-vvv").output
    assert [snapshot(host.home) for host in four] == homes
    assert before.items() <= files(fleet).items()
    assert not any(KEY in text or TOKEN in text for text in (output, *files(fleet).values()))
    assert declared(fleet, "group_data/adopted.yaml")["profiles"]["default"] == {
        "bots": ["telegram"],
        "config": {"model": {"provider": "custom"}},
        "env": {"OPENAI_API_KEY": "openai_api_key"},
    }
    assert declared(fleet, "host_data/lab2.yaml")["profiles"]["default"] == {
        "config": {"model": {"default": "model-2"}},
        "env": {"TELEGRAM_BOT_TOKEN": "lab2.default.telegram_bot_token"},
    }

    # The declaration is enough to build a lost host again.
    shutil.rmtree(four[1].root)
    fleet.run("apply", "--yes")
    assert four[1].env(four[1].root) == {"OPENAI_API_KEY": KEY, "TELEGRAM_BOT_TOKEN": f"{TOKEN}2"}
    assert four[1].config(four[1].root)["model"] == {"default": "model-2", "provider": "custom"}


def test_nothing_of_the_operators_is_overwritten(four, fleet):
    fleet.declare("profiles: {default: {config: {model: {provider: mine}}}}")
    fleet.declare("home_mode: real", "lab1")
    write(fleet.directory / "group_data/adopted.yaml", "# Mine.\n")
    fleet.store(openai_api_key="mine")
    before = files(fleet)
    assert fleet.statuses("adopt") == ["converged"] + ["changed"] * 3
    after = files(fleet)
    assert before.pop("secrets.yaml").splitlines()[-1] in after["secrets.yaml"]
    assert before.items() <= after.items()
    assert fleet.statuses("adopt") == ["converged"] * 4 and files(fleet) == after
    fleet.run("apply", "--yes")
    assert four[1].env(four[1].root)["OPENAI_API_KEY"] == KEY
    assert four[1].config(four[1].root)["model"]["provider"] == "mine"


def test_duplicate_bots_are_pointed_out_and_a_silent_host_stops_no_other(four, fleet):
    shutil.copy(four[0].root / ".env", four[1].root)
    four[3].before_each_call("exit 1")
    done = fleet.run("adopt", "--json", status=1)
    reports = json.loads(done.stdout)["hosts"]
    assert "is not declared, as it is also on lab2" in reports["lab1"]["notes"][0]
    assert KEY not in done.output
    assert [name for name, text in sorted(files(fleet).items()) if "BOT_TOKEN" in text] == [
        "host_data/lab3.yaml"
    ]
    assert "host_data/lab4.yaml" not in files(fleet)


def test_a_converged_host_adopted_into_an_empty_fleet_has_no_drift(hand_built):
    fleet = hand_built.fleet
    fleet.run("apply", "--yes")
    write(fleet.directory / "group_data/all.yaml", "")
    fleet.run("adopt")
    found = declared(fleet, "host_data/lab1.yaml")
    assert found["default_profile"] == "assistant" and found["gateway"]["mode"] == "multiplex"
    assert found["gateway"]["routes"][0]["profile"] == "coder"
    fleet.run("plan")
    fleet.run("verify")


def test_a_healthy_hand_built_host_gets_only_our_additions(hand_built):
    host, fleet = hand_built, hand_built.fleet
    write(fleet.directory / "group_data/all.yaml", "")
    write(host.coder / ".env", "TELEGRAM_BOT_TOKEN=700000002:its-own\n")
    fleet.run("adopt")
    before = snapshot(host.home)
    fleet.run("apply", "--yes")
    after = snapshot(host.home)
    changed = {path for path in before if before[path][1] != after.get(path, (0, "gone"))[1]}
    # The root has neither a bot nor a job.
    assert {path.rpartition("/")[2] for path in changed} == {"hermes-gateway.service"}
    added = {path.rpartition("/")[2] for path in after.keys() - before.keys() if after[path][1]}
    assert added == {"zz-hermes-fleet.conf", "HOOK.yaml", "handler.py"}


def test_only_the_known_settings_of_a_model_are_written_in_the_clear(four, fleet):
    model = f"{{default: m, api: sk-one, api_key: 918273645546, other: sk-two, provider: {KEY}}}"
    write(four[0].root / "config.yaml", f"model: {model}\n")
    fleet.run("adopt")
    written = "".join(text for name, text in files(fleet).items() if name != "secrets.yaml")
    assert "default: m\n" in written and "sk-" not in written and "918273" not in written


def test_adopting_in_parts_gives_no_bot_to_a_second_or_a_disabled_host(four, fleet):
    for host in four[:2]:
        shutil.copy(four[2].root / ".env", host.root)
    four[0].append(four[0].root / "config.yaml", "platforms: {telegram: {enabled: false}}\n")
    for name in ("lab1", "lab2"):
        fleet.run("adopt", "--limit", name)
    assert "it is also on lab2" in fleet.run("adopt", "--limit", "lab3").stdout
    assert [name for name, text in files(fleet).items() if "BOT_TOKEN" in text] == [
        "host_data/lab2.yaml"
    ]
