"""An edit changes what was declared: as Hermes parses the file, and line for line."""

import difflib

import pytest
import yaml
from support import edit_cases
from support.fleets import write
from support.hosts import describe

from hermes_fleet.host.formats import dotenv_file, yaml_editing
from hermes_fleet.host.formats.trees import ABSENT
from hermes_fleet.host.hermes import env_splitting


def get_code_directory(host):
    [directory] = host.command.parent.parent.glob("lib/*/site-packages")
    return directory


def test_yaml_edits_against_hermes_0_19(empty):
    empty.root.mkdir(exist_ok=True)
    edit_cases.check_yaml_edits(empty.ask_hermes, 300, parser="pyyaml")


def test_env_edits_against_hermes_0_19(empty):
    empty.root.mkdir(exist_ok=True)
    code = get_code_directory(empty)
    edit_cases.check_env_edits(
        empty.ask_hermes, 300, lambda text: any(env_splitting.find_concatenated_lines(code, text))
    )


def test_the_variables_that_hermes_0_19_splits_at_are_known(empty):
    empty.root.mkdir(exist_ok=True)
    expected = empty.ask_hermes(
        "from hermes_cli.config import OPTIONAL_ENV_VARS, _EXTRA_ENV_KEYS\n"
        "result = [*OPTIONAL_ENV_VARS, *_EXTRA_ENV_KEYS]"
    )
    names = env_splitting.list_split_variables(get_code_directory(empty))
    # Hermes leaves out the variables of providers that use no API key, and we do not.
    assert names >= set(expected) and len(names) < len(expected) + 10
    assert all(dotenv_file.LOOKS_LIKE_A_DEFINITION.search(f"{name}=") for name in expected)


def test_one_line_changes_beside_wrapped_text(empty):
    personalities = {f"p{n}": f"You are ({n}) \u2606 playful: and wordy. " * 9 for n in range(9)}
    text = yaml.dump({"agent": {"max_turns": 60, "personalities": personalities}})
    path = write(empty.coder / "config.yaml", text)
    empty.converge("profiles: {coder: {config: {agent: {max_turns: 90}}}}")
    diff = difflib.ndiff(text.splitlines(), path.read_text().splitlines())
    assert [line for line in diff if line[0] in "+-"] == ["-   max_turns: 60", "+   max_turns: 90"]


@pytest.mark.parametrize(
    ("text", "changes", "expected"),
    [
        ("a:   'x'   # c\n", {("a",): 1}, "a:   1   # c\n"),
        ("a:\n  b: 1\nc: 2", {("a", "b"): ABSENT}, "a: {}\nc: 2"),
        ("a:\n  - 'x' # c\n  - z\n", {("a",): ["w", "x"]}, "a:\n  - w\n  - 'x' # c\n"),
        ("a: [x]  # c\n", {("a",): ["x", "y"]}, 'a: [x, "y"]  # c\n'),
        ("a: {b: 1, c: 2}\n", {("a", "c"): ABSENT, ("a", "d"): 3}, "a: {b: 1, d: 3}\n"),
        ("a: 1\nb: |\n  end", {("c",): 2}, "a: 1\nc: 2\nb: |\n  end"),
        ("a: &x {b: 1}\nc:\n  <<: *x\n", {("c", "b"): 2}, "a: &x {b: 1}\nc:\n  <<: *x\n  b: 2\n"),
        ("a: &x [1]\nb: *x\n", {("b",): [2]}, "a: &x [1]\nb:\n- 2\n"),
        ("a: |\n  x\nb:\n  # c\n  d: 1\n", {("b",): ABSENT}, "a: |\n  x\n# c\n"),
        ("a: 1\nb: 2\na: 3\n", {("a",): ABSENT}, "b: 2\n"),
        ("---\n# c\n...\n", {("a",): 1}, "---\n# c\na: 1\n...\n"),
        ('{"a": 1}', {("b",): 2}, '{"a": 1, b: 2}'),
        (
            "a:\n  b: 1\n  # c: 2\n\nd: 3\n",
            {("a", "e"): 4},
            "a:\n  b: 1\n  e: 4\n  # c: 2\n\nd: 3\n",
        ),
    ],
)
def test_only_the_text_of_the_changed_key_is_replaced(text, changes, expected):
    assert yaml_editing.edit(text, changes) == expected


CONCATENATED = "OPENROUTER_API_KEY=old-valueANTHROPIC_API_KEY=hunter2\n"


def test_two_variables_on_one_line_are_refused_where_hermes_splits_them(empty):
    write(empty.coder / ".env", f"NOTE=a\n{CONCATENATED}")
    message = empty.refusal("profiles: {coder: {env: {OPENROUTER_API_KEY: new}}}")
    assert (
        "coder/.env defines OPENROUTER_API_KEY and ANTHROPIC_API_KEY together on line 2" in message
    )
    assert "hunter2" not in message
    assert "line 2" in empty.refusal("profiles: {default: {}}")
    empty.pretend_later_hermes()
    empty.converge("profiles: {coder: {env: {OPENROUTER_API_KEY: new}}}")
    assert empty.env(empty.coder) == {"NOTE": "a", "OPENROUTER_API_KEY": "new"}


def test_a_value_that_only_resembles_two_variables_is_accepted(empty):
    text = "OPENAI_API_KEY=abc_X9=\nOPTIONS=-DGITHUB_TOKEN=1\nOPENAI_BASE_URL=http://a?GITHUB_TOKEN=b\n"
    path = write(empty.coder / ".env", text)
    empty.converge("profiles: {coder: {env: {NOTE: a}}}")
    assert path.read_text() == f"{text}NOTE=a\n"


def test_a_variable_that_refers_to_a_changed_one_is_named(empty):
    path = write(empty.coder / ".env", "export A=1\nB=${A}\n")
    declaration = "gateway: {mode: standalone}\nprofiles: {coder: {env: {A: %s }}}"
    assert "~ B: follows ${A}" in describe(empty.converge(declaration % "2"))
    assert path.read_text() == "export A=2\nB=${A}\n"
    assert "defines B with ${A}, which is to be removed" in empty.refusal(declaration % "!absent")


def test_yaml_is_read_as_a_later_hermes_reads_it(empty):
    path = write(empty.coder / "config.yaml", "a: y\nb: 1e3\nc: n\n")
    declaration = "gateway: {mode: standalone}\nprofiles: {coder: {config: {a: 'y', b: '1e3'}}}"
    empty.converge(declaration)
    assert path.read_text() == "a: y\nb: 1e3\nc: n\n"
    empty.pretend_later_hermes()
    write(empty.directory / "later/lib/python3.14/site-packages/hermes_yaml.py", "import ruamel")
    empty.converge(declaration)
    assert path.read_text().startswith('a: "y"\nb: "1e3"\nc: n\n')
    write(path, "a: 1\nb: 2\na: 3\n")
    assert "line 3: a key is repeated" in empty.refusal()
