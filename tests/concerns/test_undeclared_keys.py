"""A declaration deletes nothing that it does not name, and a likely typing error is reported."""

import os

import pytest
from support.fleets import write
from support.hosts import describe

from hermes_fleet.declaration.problems import DeclarationError

CONFIG = "model:\n  default: old\n  provider: custom\nagent:\n  max_turns: 33\ntoolsets: [web]\n"


def get_error(host, declaration):
    with pytest.raises(DeclarationError) as raised:
        host.request(declaration)
    return str(raised.value)


def test_a_model_name_keeps_the_other_keys_of_the_mapping(empty):
    path = write(empty.coder / "config.yaml", CONFIG)
    clone = "{clone_from: coder, initial: {config: {model: own, agent: {}}}}"
    empty.converge(f"profiles: {{coder: {{config: {{model: new}}}}, clone: {clone}}}")
    assert path.read_text() == CONFIG.replace("old", "new")
    assert (empty.root / "profiles/clone/config.yaml").read_text() == CONFIG.replace("old", "own")
    empty.fleet.run("verify")


@pytest.mark.parametrize("value", ["null", "5", "[a]"])
def test_a_single_value_does_not_replace_a_mapping(empty, value):
    write(empty.coder / "config.yaml", CONFIG)
    message = empty.refusal(f"profiles: {{coder: {{config: {{agent: {value}}}}}}}")
    assert "declares agent as a single value" in message


def test_a_key_with_nothing_after_it_declares_nothing(empty):
    path = write(empty.coder / "config.yaml", CONFIG)
    empty.converge("""
        profile_defaults:
          config:
            toolsets:
              # - terminal
        profiles:
          coder:
            config:
              agent:
                # max_turns: 60
              terminal:
              model:
                provider:
    """)
    assert path.read_text() == CONFIG
    empty.converge("profiles: {coder: {config: {toolsets: null}}}")
    assert empty.config(empty.coder)["toolsets"] is None


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ("agent.max_turns: 5", "`agent: {max_turns: ...}`"),
        ("'agent.max_turns': 5", "`agent: {max_turns: ...}`"),
        ("auxiliary: {vision.model: m}", "`vision: {model: ...}`"),
        ("platforms: {telegram: {extra.base_url: u}}", "`extra: {base_url: ...}`"),
    ],
)
def test_a_dotted_path_is_an_error(empty, config, expected):
    message = get_error(empty, f"profiles:\n  coder:\n    config: {{{config}}}")
    assert message.startswith("group_data/all.yaml:4: ") and expected in message


def test_a_dotted_key_can_be_removed_from_a_host(empty):
    path = write(empty.coder / "config.yaml", f"{CONFIG}agent.max_turns: 5\n")
    empty.converge("profiles: {coder: {config: {agent.max_turns: !absent }}}")
    assert path.read_text() == CONFIG


def test_a_name_with_dots_is_one_key(empty):
    names = "{gpt-4.1: 1, llama3.1: 2, api.example.net: 3, 'my_server.get_page': 4}"
    empty.converge(f"profiles: {{coder: {{config: {{model_aliases: {names}}}}}}}")
    assert [*empty.config(empty.coder)["model_aliases"]] == [
        "gpt-4.1",
        "llama3.1",
        "api.example.net",
        "my_server.get_page",
    ]


@pytest.mark.parametrize(
    "entry",
    [
        'env: {KEY: "!secret name"}',
        "env: {KEY: '!absent'}",
        'config: {KEY: ["!env NAME"]}',
        'mcp_servers: {s: {command: c, env: {KEY: "!command pass show a"}}}',
    ],
)
def test_a_quoted_tag_is_an_error(empty, entry):
    message = get_error(empty, f"profiles:\n  coder:\n    {entry}")
    assert message.startswith("group_data/all.yaml:4: ")
    assert ".KEY" in message and "has a tag inside quotes" in message


def test_text_that_resembles_a_tag_can_be_declared(empty):
    empty.converge('profiles: {coder: {env: {A: !!str "!env prod", B: "!secretive"}}}')
    assert empty.env(empty.coder) == {"A": "!env prod", "B": "!secretive"}


def test_a_secret_in_use_is_not_removed(empty):
    fleet = empty.fleet
    fleet.store(used="a", unused="b")
    fleet.declare("profiles:\n  coder: {config: {a: [!secret used ]}}", "lab1")
    assert "host_data/lab1.yaml:3" in fleet.run("secrets", "remove", "used", status=2).output
    fleet.run("secrets", "remove", "unused")
    assert fleet.run("secrets", "list").stdout == "used\n"


def test_a_soul_that_was_edited_on_the_host_is_set_aside(empty):
    template = write(empty.fleet.directory / "templates/soul.j2", "First.\n")
    empty.converge("profiles: {coder: {soul: soul.j2}}")
    template.write_text("Second.\n")
    assert "set aside" not in describe(empty.converge())
    write(empty.coder / "SOUL.md", "Edited on the host.\n")
    output = describe(empty.converge())
    copy = empty.set_aside("coder.edited/SOUL.md")
    assert copy.read_text() == "Edited on the host.\n"
    assert f"set aside in ~/{copy.parent.relative_to(empty.home)}" in output
    assert (empty.coder / "SOUL.md").read_text() == "Second.\n"
    empty.roll_back(empty.latest_run)
    assert (empty.coder / "SOUL.md").read_text() == "Edited on the host.\n"


@pytest.mark.parametrize(
    ("env_text", "gateway", "expected_mode"),
    [
        ("HERMES_SKIP_CHMOD=1\n", "{}", 0o660),
        ("", "{environment: {HERMES_CONTAINER: '1'}}", 0o660),
        ("HERMES_SKIP_CHMOD=\n", "{}", 0o600),
    ],
)
def test_modes_stay_where_hermes_is_told_to_skip_chmod(empty, env_text, gateway, expected_mode):
    paths = [
        write(empty.root / ".env", env_text, 0o660),
        write(empty.root / "config.yaml", "", 0o660),
    ]
    empty.converge(
        f"gateway: {gateway}\nprofiles: {{default: {{config: {{a: 1}}, env: {{A: b}}}}}}"
    )
    assert [path.stat().st_mode & 0o777 for path in paths] == [expected_mode] * 2
    if expected_mode == 0o660:
        empty.fleet.run("verify")


def test_a_shared_file_keeps_its_group(empty):
    path = write(empty.root / ".env", "HERMES_SKIP_CHMOD=1\n", 0o660)
    groups = [4242] if os.getuid() == 0 else [*{*os.getgroups()} - {os.getgid()}]
    if not groups:
        pytest.skip("the user has no second group")
    os.chown(path, -1, groups[0])
    empty.converge("profiles: {default: {env: {A: b}}}")
    assert path.stat().st_gid == groups[0]
