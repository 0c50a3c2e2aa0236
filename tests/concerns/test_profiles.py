import os
import stat
import subprocess

import pytest
from support.fleets import TOKEN, write
from support.hosts import describe, snapshot


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_hermes_takes_new_profiles_for_its_own(empty):
    empty.converge("""
        default_profile: assistant
        profiles:
          assistant: {config: {model: {default: first-model}}}
          coder: {config: {model: {default: second-model}}}
    """)
    listed = empty.execute(empty.command, "profile", "list")
    assert "first-model" in listed and "second-model" in listed and "assistant" not in listed
    empty.execute(empty.command, "profile", "create", "theirs", "--no-skills", "--no-alias")
    theirs = {path.name for path in (empty.root / "profiles/theirs").iterdir() if path.is_dir()}
    assert theirs == {path.name for path in empty.coder.iterdir() if path.is_dir()}
    assert [mode(empty.root), mode(empty.coder), mode(empty.coder / ".env")] == [
        0o700,
        0o700,
        0o600,
    ]
    assert empty.plan()["status"] == "converged"


def test_only_declared_keys_change(empty):
    config = """\
        # about the model
        model:
          api_key: ${LAB_KEY}   # stays a reference
          default: old
        mode: "off"
        switch: on
        gone: 1
        # about the unknown section
        unknown:
          - {a: 010}
    """
    write(empty.coder / "config.yaml", config)
    write(empty.coder / ".env", "# keys\nLAB_KEY=fake-key-9\nOLD=1 # why\nURL=${LAB_KEY}\n")
    report = empty.converge(
        """
        profiles:
          coder:
            config: {model: {default: new}, gone: !absent , answer: "no"}
            env: {OLD: !absent , PORT: 0080}
        """,
        only="profiles",
    )
    assert (empty.coder / "config.yaml").read_text() == (
        "# about the model\nmodel:\n  api_key: ${LAB_KEY}   # stays a reference\n  default: new\n"
        'mode: "off"\nswitch: on\n# about the unknown section\nunknown:\n  - {a: 010}\nanswer: "no"\n'
    )
    assert (
        empty.coder / ".env"
    ).read_text() == "# keys\nLAB_KEY=fake-key-9\n# why\nURL=${LAB_KEY}\nPORT=0080\n"
    assert '~ model.default: "old" -> "new"' in describe(report)
    assert "fake-key-9" not in describe(report)


def test_a_later_definition_does_not_beat_a_rotated_key(empty):
    write(empty.coder / ".env", "OPENROUTER_API_KEY=new-1\nexport OPENROUTER_API_KEY=old-0")
    empty.converge("""profiles: {coder: {env: {OPENROUTER_API_KEY: new-1, NOTE: 'a #b "c"'}}}""")
    assert empty.env(empty.coder) == {"OPENROUTER_API_KEY": "new-1", "NOTE": 'a #b "c"'}
    assert (empty.coder / ".env").read_text().count("OPENROUTER") == 1


def test_a_model_given_in_short_survives_a_declared_key_beside_it(empty):
    write(empty.coder / "config.yaml", "model: mine\nx: 1\nx: 2\nother: plain\n")
    report = empty.converge(
        "profiles: {coder: {config: {model: {provider: custom}, other: {a: 1}}}}"
    )
    assert empty.config(empty.coder)["model"] == {"default": "mine", "provider": "custom"}
    assert "- other\n" in describe(report)


def test_hermes_rewriting_its_config_is_no_drift(empty):
    empty.converge('profiles: {coder: {config: {agent: {max_turns: 7}, x: ["on", 1.5]}}}')
    before = (empty.coder / "config.yaml").read_text()
    empty.execute(empty.command, "-p", "coder", "config", "set", "display.compact", "true")
    assert (empty.coder / "config.yaml").read_text() != before
    assert empty.plan()["status"] == "converged"


def test_drift_is_repaired(hand_built):
    hand_built.converge()
    converged = snapshot(hand_built.home)
    write(hand_built.root / "SOUL.md", "Someone else.\n")
    write(hand_built.root / "profile.yaml", "display_name: Other\n")
    (hand_built.coder / ".env").chmod(0o644)
    (hand_built.coder / "plans").rmdir()
    hand_built.converge()
    repaired = snapshot(hand_built.home)
    assert {path for path in converged if repaired[path][1] != converged[path][1]} == set()
    assert mode(hand_built.coder / ".env") == 0o600


def test_soul_comes_from_the_fleets_template_before_the_built_in_one(empty):
    declaration = "profiles: {coder: {soul: SOUL.md.j2, display_name: Ada}}"
    empty.converge(declaration)
    assert (
        (empty.coder / "SOUL.md")
        .read_text()
        .startswith("You are Ada, an assistant that runs on lab1.")
    )
    write(empty.fleet.directory / "own/SOUL.md.j2", "{{ profile }} <&> {{ display_name }}\n")
    (empty.fleet.directory / "own/SOUL.md.j2").rename(
        empty.fleet.directory / "templates/SOUL.md.j2"
    )
    empty.fleet.run("apply", "--yes")
    assert (empty.coder / "SOUL.md").read_text() == "coder <&> Ada\n"


def test_an_absent_profile_is_archived_with_its_entry_points(hand_built):
    before = snapshot(hand_built.assistant)
    hand_built.converge("profiles: {assistant: {state: absent}}", only="profiles")
    assert not hand_built.assistant.exists()
    assert snapshot(hand_built.set_aside("assistant")) == before
    assert sorted(path.name for path in hand_built.bin.iterdir()) == ["coder"]
    assert not (hand_built.root / "active_profile").exists()
    assert not (hand_built.units / "hermes-gateway-assistant.service").exists()
    assert (hand_built.units / "hermes-gateway-coder.service").exists()
    assert '"default"' in (hand_built.home / ".config/Hermes/active-profile.json").read_text()


def test_a_profile_dropped_from_the_declaration_stays(empty):
    empty.converge("profiles: {coder: {}}")
    assert empty.plan("profiles: {}")["status"] == "converged"
    assert empty.coder.is_dir()


def test_a_profile_in_use_is_not_archived(hand_built):
    with (
        open(hand_built.coder / "logs/agent.log", "w") as log,
        subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=log) as user,
    ):
        assert f"process {user.pid} (cat)" in hand_built.refusal(
            "profiles: {coder: {state: absent}}", only="profiles"
        )


def test_a_clone_has_no_bots_logins_or_history(hand_built):
    source = hand_built.assistant
    write(source / "auth.json", {"providers": {"nous": {"refresh_token": "rt-1"}}})
    write(source / "skills/garden/SKILL.md", "Ferns like shade.")
    (source / "skills/notes").symlink_to("../workspace/notes.md")
    hand_built.append(
        source / ".env", "GATEWAY_ALLOW_ALL_USERS=true\nEMAIL_ADDRESS=a@example.net\n"
    )
    hand_built.converge("""
        default_profile: assistant
        profiles:
          intern: {clone_from: assistant, config: {agent: {max_turns: 3}}}
          assistant: {bots: [telegram], config: {display: {compact: true}}}
    """)
    clone = hand_built.root / "profiles/intern"
    config = hand_built.config(clone)
    assert config["model"]["default"] == "assistant-model"
    assert (config["agent"], config["display"]) == ({"max_turns": 3}, {"compact": True})
    assert config["platforms"] == {"telegram": {"enabled": False}}
    assert "gateway" not in config
    env = hand_built.env(clone)
    assert env["LAB_MODEL_KEY"] and env["EMAIL_ADDRESS"]
    assert not [name for name in env if name.startswith(("TELEGRAM", "GATEWAY"))]
    assert (clone / "skills/garden/SKILL.md").read_text() == "Ferns like shade."
    assert (clone / "skills/notes").read_text() == "Water the ferns.\n"
    assert not any((clone / name).exists() for name in ("auth.json", "state.db", "cron/jobs.json"))
    assert hand_built.env(hand_built.root)["TELEGRAM_BOT_TOKEN"] == TOKEN


def test_cloning_happens_only_at_creation(empty):
    declaration = "profiles: {coder: {config: {a: %s}}, intern: {clone_from: coder}}"
    empty.converge(declaration % 1)
    empty.converge(declaration % 2)
    assert empty.config(empty.root / "profiles/intern") == {"a": 1}


def test_a_linked_file_is_edited_through_its_link(empty):
    dotfile = write(empty.home / "dotfiles/config.yaml", "a: 1\n")
    empty.coder.mkdir(parents=True)
    (empty.coder / "config.yaml").symlink_to(dotfile)
    empty.converge("profiles: {coder: {config: {a: 2}}}")
    assert (empty.coder / "config.yaml").is_symlink() and dotfile.read_text() == "a: 2\n"


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        (
            "config.yaml",
            "model:\n  a: 1\n b: hunter2-secret\n",
            "config.yaml is not valid YAML (line 3",
        ),
        ("config.yaml", "password: *hunter2-secret\n", "found undefined alias"),
        ("config.yaml", "- a list\n", "does not hold a map"),
        ("config.yaml", "a: " + "[" * 5000, "nested more than 64 levels"),
        ("config.yaml", "model: &m {default: x}\nother: *m\n", "without changing other keys"),
        ("config.yaml", b"#" * (9 << 20), "over the limit of 8 MiB"),
        (".env", "A=\xe9".encode("utf-16"), ".env is not UTF-8 text"),
        ("gateway.json", "{hunter2-secret", "gateway.json is not valid JSON (line 1"),
        ("cron/jobs.json", '{"jobs": [],\n}', "a comma follows the last item"),
        ("cron/jobs.json", "// mine\n[]", "JSON has no comments"),
        ("cron/jobs.json", "```json\n[]\n```", "Markdown code fence"),
        ("cron/jobs.json", '{"jobs":\xa0[]}', "found a no-break space"),
        ("cron/jobs.json", '{"jobs": 3}', "does not hold a list of jobs"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_broken_file_is_named_and_left_alone(empty, file, content, message):
    write(empty.coder / file, content)
    refusal = empty.refusal("profiles: {coder: {config: {model: {default: y}}}}")
    assert message in refusal and "profiles/coder" in refusal
    assert "hunter2" not in refusal


def test_a_pipe_in_place_of_a_file_is_refused(empty):
    empty.coder.mkdir(parents=True)
    os.mkfifo(empty.coder / "config.yaml")
    assert "should be a regular file" in empty.refusal("profiles: {coder: {}}")


@pytest.mark.parametrize("start", ["", "\ufeff"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_files_saved_on_windows_give_the_same_result(empty, start, newline):
    write(
        empty.coder / "config.yaml",
        (start + newline.join(["# é", "a: 名", "", "b: 1", ""])).encode(),
    )
    write(empty.coder / ".env", (start + newline.join(["A=1", "", "B=2", ""])).encode())
    empty.converge("profiles: {coder: {config: {b: 2}, env: {B: 3}}}")
    assert empty.config(empty.coder) == {"a": "名", "b": 2}
    assert (empty.coder / ".env").read_bytes() == newline.join(["A=1", "", "B=3", ""]).encode()
