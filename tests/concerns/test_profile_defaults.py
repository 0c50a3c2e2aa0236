import pytest
import yaml
from support.hosts import snapshot

DECLARATION = """
    profile_defaults:
      soul: SOUL.md.j2
      config: {model: {default: shared}, agent: {max_turns: 7}}
      env: {SHARED: value}
    profiles:
      default:
      coder: {config: {agent: {max_turns: 9}}, env: {SHARED: !absent }}
      gone: {state: absent}
"""


def test_defaults_reach_each_profile_are_repaired_and_roll_back(empty):
    empty.converge("profiles: {default: {config: {a: b}}, coder: {config: {a: b}}}")
    before = snapshot(empty.home)
    empty.converge(DECLARATION)
    run = empty.latest_run
    for home, turns, shared in ((empty.root, 7, "value"), (empty.coder, 9, None)):
        config = empty.config(home)
        assert (config["model"]["default"], config["agent"]["max_turns"]) == ("shared", turns)
        assert empty.env(home).get("SHARED") == shared
    assert "coder" in (empty.coder / "SOUL.md").read_text()
    assert not (empty.root / "profiles/gone").exists()

    (empty.coder / "SOUL.md").unlink()
    report = empty.converge(DECLARATION.replace("shared", "newer"))
    assert [step["cause"] for step in report["steps"]] == ["declaration", "declaration", "host"]
    empty.roll_back(run)
    assert snapshot(empty.home) == before


@pytest.mark.parametrize(
    ("default", "message"),
    [
        ("aliases: [a]", "aliases: cannot be a default"),
        ("confg: {}", "confg: is not a known key; did you mean config?"),
        ("env: {A: [b]}", "env.A: must be text"),
        ("soul: missing.j2", "soul: there is no templates/missing.j2"),
    ],
)
def test_a_mistake_in_the_defaults_is_reported_once_where_it_stands(empty, default, message):
    empty.fleet.declare(f"profiles: {{a: , b: {{env: {{B: c}}}}}}\nprofile_defaults:\n  {default}")
    output = empty.fleet.run("check", status=2).output
    assert f"all.yaml:4: hermes.profile_defaults.{message}" in output
    assert output.count("all.yaml") == 1


def test_a_bot_in_the_defaults_is_not_given_to_two_profiles(empty):
    declaration = "profile_defaults: {env: {TELEGRAM_BOT_TOKEN: '1:abcd'}}\nprofiles: {a: , b: }"
    assert "telegram" in empty.refusal(declaration)


def test_defaults_without_a_profile_are_an_error(empty):
    empty.fleet.declare("profile_defaults: {config: {a: 1}}")
    assert "applies to no profile" in empty.fleet.run("check", status=2).stderr


def test_adopt_does_not_override_the_defaults(hand_built):
    hand_built.fleet.declare("profile_defaults: {config: {model: {default: shared}}}")
    hand_built.fleet.run("adopt")
    text = (hand_built.fleet.directory / "host_data/lab1.yaml").read_text()
    model = yaml.load(text, yaml.BaseLoader)["hermes"]["profiles"]["coder"]["config"]["model"]
    assert "provider" in model and "default" not in model


def test_the_operation_takes_defaults(empty):
    empty.fleet.deploy('hermes.profiles({"coder": {}}, profile_defaults={"env": {"A": "b"}})')
    empty.fleet.pyinfra("deploy.py", "-y")
    assert empty.env(empty.coder) == {"A": "b"}
