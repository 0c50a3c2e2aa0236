import pytest
from support.fleets import write

ALIASES = "profiles: {coder: {aliases: [%s]}}"


def test_hermes_recognises_an_alias_and_it_runs_its_profile(empty):
    empty.converge(ALIASES % "hack")
    assert "hack" in empty.execute(empty.command, "profile", "list")
    assert empty.execute(empty.bin / "hack", "config", "path").strip() == str(
        empty.coder / "config.yaml"
    )


def test_an_alias_works_with_a_custom_home_and_an_awkward_command(empty):
    command = empty.home / "it's $here/hermes"
    command.parent.mkdir()
    command.symlink_to(empty.command)
    empty.overrides.update(home="~/my agents", command=str(command))
    empty.converge(ALIASES % "hack")
    root = empty.home / "my agents"
    assert empty.execute(empty.bin / "hack", "config", "path").strip() == str(
        root / "profiles/coder/config.yaml"
    )
    assert "hack" in empty.execute(empty.command, "profile", "list", HERMES_HOME=str(root))


def test_only_aliases_that_we_wrote_are_pruned(empty):
    empty.converge(ALIASES % "one, two, three")
    empty.execute(empty.command, "profile", "alias", "coder", "--name", "theirs")
    write(empty.bin / "three", "#!/bin/sh\necho mine now\n")
    empty.converge(ALIASES % "one")
    assert sorted(path.name for path in empty.bin.iterdir()) == ["one", "theirs", "three"]
    empty.converge("profiles: {}")
    assert sorted(path.name for path in empty.bin.iterdir()) == ["theirs", "three"]


def test_an_alias_can_change_profile(empty):
    empty.converge(ALIASES % "hack")
    empty.converge("profiles: {default: {aliases: [hack]}, coder: {}}")
    assert '-p default "$@"' in (empty.bin / "hack").read_text()


def test_a_broken_alias_is_repaired(empty):
    empty.converge(ALIASES % "one, two")
    (empty.bin / "one").chmod(0o644)
    write(empty.bin / "two", '#!/bin/sh\nexec /gone/hermes -p other "$@"\n')
    empty.converge()
    assert empty.execute(empty.bin / "one", "config", "path") == empty.execute(
        empty.bin / "two", "config", "path"
    )


@pytest.mark.parametrize(
    "content",
    [
        "#!/bin/sh\necho mine\n",
        "#!/bin/sh\nbackup\nhermes -p other chat\n",
        b"\x7fELF hermes -p coder",
    ],
)
def test_a_file_that_is_not_an_alias_is_never_replaced(empty, content):
    write(empty.bin / "hack", content, 0o755)
    assert "~/.local/bin/hack is not a Hermes alias" in empty.refusal(ALIASES % "hack")


def test_an_alias_does_not_hide_a_command(empty):
    assert "would hide the command" in empty.refusal(ALIASES % "ls")


def test_a_promotion_repairs_every_alias_that_names_the_profile(hand_built):
    script = (
        '#!/bin/bash\nset -e\nhermes --profile=assistant chat -q "$1"\nhermes -p assistant2 chat\n'
    )
    write(hand_built.bin / "ask", script, 0o700)
    (hand_built.bin / "j").symlink_to("june")
    hand_built.converge()
    assert (hand_built.bin / "ask").read_text() == script.replace("=assistant", "=default")
    for alias in ("assistant", "june", "j"):
        assert hand_built.execute(hand_built.bin / alias, "config", "path").strip() == str(
            hand_built.root / "config.yaml"
        )


@pytest.mark.parametrize(
    "line",
    [
        "hermes sessions list -p assistant",
        'HERMES_HOME="$HOME/.hermes" python -m hermes_cli.main -p assistant',
    ],
)
def test_other_ways_to_name_the_profile_are_repaired(hand_built, line):
    script = write(hand_built.bin / "mine", f"#!/bin/sh\n{line}\n")
    hand_built.converge()
    assert script.read_text().endswith(" -p default\n")


@pytest.mark.parametrize(
    "line",
    [
        "exec ssh other hermes -p assistant",
        "docker exec box hermes -p assistant",
        "HERMES_HOME=/srv/other hermes -p assistant",
        "HERMES_HOME=$HOME/.hermes/profiles/assistant hermes",
    ],
)
def test_a_script_that_may_mean_another_hermes_is_only_pointed_out(hand_built, line):
    script = write(hand_built.bin / "mine", f"#!/bin/sh\n{line}\n")
    assert any("bin/mine names assistant" in note for note in hand_built.converge()["notes"])
    assert line in script.read_text()
