import pytest
from support.fleets import Fleet, write

from hermes_fleet.adoption import writing
from hermes_fleet.declaration import connection, fleet
from hermes_fleet.declaration.problems import DeclarationError


@pytest.fixture
def load(tmp_path):
    def load(hermes="profiles: {}", hosts="hosts: {alpha: }", **groups):
        Fleet(tmp_path).declare(hermes)
        write(tmp_path / "inventory/hosts.yaml", hosts)
        for name, text in groups.items():
            write(tmp_path / f"group_data/{name}.yaml", text)
        return fleet.load.__wrapped__(tmp_path).hosts["alpha"]

    return load


def errors(load, *arguments, **groups):
    with pytest.raises(DeclarationError) as raised:
        load(*arguments, **groups)
    return str(raised.value)


def test_maps_merge_and_lists_replace_from_all_to_group_to_host(load):
    host = load(
        "home_mode: real\nprofiles: {coder: {aliases: [a, b], config: {x: 1, y: 1, z: 1}}}",
        "hosts: {alpha: {groups: [web], ssh_port: 2222, hermes: {profiles: {coder: {config: {z: 3}}}}}}",
        web="ssh_user: ops\nhermes: {profiles: {coder: {aliases: [c], config: {y: 2, z: 2}}}}",
    )
    coder = host.desired.declaration.profiles["coder"]
    assert (coder.aliases, coder.config) == (["c"], {"x": 1, "y": 2, "z": 3})
    assert host.desired.concerns["home_mode"] == {"coder": "real", "default": "real"}
    assert host.data == {"ssh_user": "ops", "ssh_port": 2222}


def test_sibling_groups_that_disagree_are_an_error(load):
    message = errors(
        load,
        "",
        "hosts: {alpha: {groups: [a, b]}}",
        a="hermes: {home_mode: real}",
        b="\nhermes: {home_mode: auto}",
    )
    assert message.startswith(
        "group_data/b.yaml:2: hermes.home_mode: disagrees with group_data/a.yaml:1"
    )


def test_all_errors_are_reported_once_with_file_and_line(load):
    declaration = """\
        default_profil: a
        profiles:
          Bad Name: {}
          coder:
            aliases: [chat]
            bots: [telegraph]
    """
    lines = errors(load, declaration, "hosts:\n  alpha:\n  beta: {ssh_prot: 22}").splitlines()
    assert [line.split(": ")[0] for line in lines] == [
        *(f"group_data/all.yaml:{number}" for number in (2, 4, 6, 7)),
        "inventory/hosts.yaml:3",
    ]
    assert "did you mean default_profile?" in lines[0] and "did you mean ssh_port?" in lines[4]


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        ("profiles: {main: {}}", "reserves the name main"),
        ("profiles: {../up: {}}", "is not a valid name"),
        ("profiles: {a: {aliases: [x]}, b: {aliases: [x]}}", "x is an alias of a already"),
        ("profiles: {a: {aliases: x}}", "must be a list"),
        ("profiles: {a: {clone_from: b}, b: {clone_from: a}}", "leads in a circle"),
        ("profiles: {a: {soul: nope.j2}}", "there is no templates/nope.j2"),
        ("profiles: {a: {env: {K: '${X}'}}}", "env.K: cannot be written"),
        ("profiles: {a: {env: {K: }}}", "must be text"),
        ("profiles: {a: {env: {K: !env HERMES_FLEET_UNSET }}}", "needs the environment variable"),
        ("profiles: {a: {env: {K: !vault x }}}", "has an unknown tag"),
        ("profiles: {a: {config: {l: [!absent ]}}}", "`!absent` in a list"),
        ("default_profile: a", "the profile a is not declared"),
        ("default_profile: a\nprofiles: {a: {state: absent}}", "cannot be absent"),
        ("default_profile: a\nprofiles: {a: {}, default: {}}", "the root that a displaces"),
        (
            "gateway: {routes: [{name: r, platform: slack, profile: b}]}",
            "routes.0.profile: the profile b is not",
        ),
        ("gateway: {routes: [{name: r, platform: slack}]}", "routes.0.profile: is required"),
        ("gateway: {state: on}", "must be 'running', 'stopped' or 'installed'"),
        ("home: relative", "starts with / or ~/"),
        ("home_mode: real\nhome_mode: auto", "all.yaml:3: hermes.home_mode: is given twice"),
        ("profiles:\n\ta: {}", "indented with a tab"),
        ("profiles:\xa0x\n  a: {}", "no-break space"),
        (
            "profiles:\n  a:\xa0{}",
            "all.yaml:3: hermes.profiles: has an invisible character (no-break",
        ),
        ("profiles:\n  a:\n    config:\n      agent:\n        max_turns:\xa06", "no-break space"),
        ("profiles: {a: {config: {x: 1,\u202fy: 2}}}", "narrow no-break space"),
        ("profiles: {a: {env: {K: v\u200b}}}", "zero width space"),
        ("profiles: {a: {env: {K: \u201cv\u201d}}}", "typographic quotes"),
        ("profiles: {a: {config: {max_turns:6}}}", "put a space after its `:`"),
        ("profiles: {a: {config: {chat: 0123}}}", "config.chat: would be read as another number"),
        ("profiles: {a: {config: {wallet: 0xAB}}}", "as it starts with 0"),
        ("profiles: {a: {config: {quiet: 22:30}}}", "base 60"),
        ("profiles: {a: {config: {allow_from: [+15550100]}}}", "without its +"),
        ("profiles: {a: {config: {x: !!bool maybe}}}", "a malformed value"),
        ("a: 1\n b: [", "all.yaml:3: is not valid YAML"),
        ("a: " + "[" * 70 + "]" * 70, "nested more than 64"),
        ("a: " + "[" * 100_000, "nest"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_is_explained(load, declaration, message):
    assert message in errors(load, declaration)


def test_an_undefined_name_in_a_template_is_an_error(load, tmp_path):
    write(tmp_path / "templates/t.j2", "{{ data.nme }}")
    assert "templates/t.j2: 'dict object' has no attribute 'nme'" in errors(
        load, "profiles: {a: {soul: t.j2}}"
    )


def test_names_ids_and_variables_stay_as_written(load):
    concerns = load(
        """
        profiles: {no: {aliases: [007], env: {A: 1.10, B: off}, config: {on: off, n: 1}}}
        gateway: {routes: [{name: 1, platform: slack, chat_id: 0123, profile: no, enabled: false}]}
        """
    ).desired.concerns
    assert concerns["profiles"]["no"]["env"] == {"A": "1.10", "B": "off"}
    assert concerns["profiles"]["no"]["config"] == [(["on"], False), (["n"], 1)]
    assert concerns["aliases"]["names"] == {"no": ["007"]}
    assert concerns["gateway"]["routes"] == [
        {"name": "1", "platform": "slack", "profile": "no", "chat_id": "0123", "enabled": False}
    ]


def test_plain_numbers_and_quoted_or_spaced_text_are_no_slips(load):
    config = (
        load(
            "profiles: {a: {config: {x: [0, -100200, 0.50, .5, 1_000, 1.0e+3, '0123', ':\xa0', 9\xa0km]}}}"
        )
        .desired.declaration.profiles["a"]
        .config
    )
    assert config == {"x": [0, -100200, 0.5, 0.5, 1000, 1000.0, "0123", ":\xa0", "9\xa0km"]}


def test_what_adopt_writes_is_read_back_as_it_was(load, tmp_path):
    values = ["0123", "22:30", "+15550100", "\u201cv\u201d", "a:\xa0b", "off", 1e20, -7]
    leaves = {("profiles", "a", "config", "x"): values}
    for path, text in writing.files(tmp_path, {"alpha": leaves}).items():
        write(path, text.encode())
    assert load().desired.declaration.profiles["a"].config == {"x": values}


IN_WEB = "hosts: {alpha: {groups: [web]}}"


@pytest.mark.parametrize(
    "name", ["group_data/web.yml", "group_data/web.YAML", "host_data/alpha.Yml"]
)
def test_a_layer_may_have_either_ending_in_any_case(load, tmp_path, name):
    write(tmp_path / name, "ssh_user: ops")
    assert load("", IN_WEB).data == {"ssh_user": "ops"}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("host_data/Alpha.yaml", "matches no host of the inventory; did you mean alpha?"),
        ("host_data/gone.yaml", "matches no host of the inventory; name it after one"),
        ("host_data/alpha", "is not read; make it the file host_data/alpha.yaml"),
        ("group_data/web.yaml.txt", "is not read; make it the file group_data/web.yaml"),
        ("group_data/webs.yaml", "is used by no host, and the group web has no file"),
        ("group_data/all.yml", "is all's second file"),
        ("inventory/hosts.yml", "is not read; the hosts go in inventory/hosts.yaml"),
    ],
)
def test_a_file_that_would_not_reach_its_host_is_an_error(load, tmp_path, name, message):
    write(tmp_path / name, "ssh_user: ops")
    assert errors(load, "", IN_WEB).startswith(f"{name}: {message}")


def test_a_link_that_leads_nowhere_is_not_an_empty_layer(load, tmp_path):
    (tmp_path / "host_data").mkdir()
    (tmp_path / "host_data/alpha.yaml").symlink_to("moved.yaml")
    assert "host_data/alpha.yaml: cannot be read" in errors(load)


def test_a_stray_file_holds_up_no_rollback_and_a_labs_may_stay(load, tmp_path):
    write(tmp_path / "host_data/lab1.yaml", "ssh_user: ops")
    load()
    write(tmp_path / "host_data/gone.yaml", "ssh_user: ops")
    assert list(fleet.load(tmp_path, "hosts").hosts) == ["alpha"]


def test_an_unused_group_file_and_a_near_miss_are_pointed_out(load, tmp_path):
    load("", "hosts: {alpha: {groups: [web]}, beta: {groups: [webb, eu]}}", web="", spare="")
    assert Fleet(tmp_path).run("check").stderr.splitlines() == [
        "group_data/spare.yaml is not used: no host has spare in its `groups`.",
        "The group webb has no file; did you mean web? If not, add an empty one.",
    ]


def test_a_host_may_be_called_hermes(tmp_path):
    write(tmp_path / "inventory/hosts.yaml", "hosts: {hermes: {ssh_port: 22, hermes: {user: 007}}}")
    host = fleet.load(tmp_path).hosts["hermes"]
    assert (host.data, host.desired.declaration.user) == ({"ssh_port": 22}, "007")


def test_anchors_and_a_file_saved_on_windows_work(load):
    text = (
        "\ufeffhermes:\r\n  profiles:\r\n    a: &p {display_name: Zoë}\r\n\r\n    b: {<<: *p}\r\n"
    )
    host = load("", "hosts: {alpha: {groups: [g]}}", g=text.encode())
    assert host.desired.declaration.profiles["b"].display_name == "Zoë"


def test_our_list_of_connection_data_is_pyinfras():
    from pyinfra.connectors.ssh import connector_data_meta

    assert {key for key in connection.KEYS if key.startswith("ssh_")} == (
        connector_data_meta.keys() - connection.REMOVED_KEYS.keys()
    )
