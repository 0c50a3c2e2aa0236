"""Generated edits of `.env` and `config.yaml`, checked against an installed Hermes' own loaders."""

import copy
import re
from contextlib import suppress

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hermes_fleet.host.formats import dotenv_file, yaml_editing, yaml_reading
from hermes_fleet.host.formats.trees import ABSENT, same

# What follows a key's colon. Further lines are indented relative to the key.
YAML_VALUES = [
    " 1",
    "   'quoted'   # aligned comment",
    " y",
    " 1e3",
    " 010",
    " 0o7",
    " off",
    " 1:30",
    "",
    " # only a comment",
    " plain text that\n  is wrapped",
    ' "escaped \\u00e9 text that\\\n  \\ is wrapped\n  # inside quotes"',
    " 'folded\n\n  twice'  # after",
    " |  # header\n  literal\n  # inside a scalar\n\n  end",
    " >-\n  folded\n  text",
    " |+\n  keep\n",
    "\n  on its own line",
    " [one, 'two']  # flow list",
    " [\n  one,  # first\n  two\n  ]",
    " {a: 1, b: [2], c: {a: 3}}",
    " {\n  a: 1,\n  b: 2,\n  }",
    " {}",
    "\n- one\n# between items\n- 'two'  # second",
    "\n  - a: 1\n    b: |\n      x\n  -\n    two\n  - one",
    " !!str 12",
]
YAML_KEYS = ["a", "b", "c", "d"]
TRAPS = ["one", "two", "y", "N", "on", "1e3", "0o7", "1:30", "~", "", "a: b", "#", " x\n", "\u2028"]
SCALARS = st.sampled_from([*TRAPS, None, True, 7, 1e17, "\u00e9\U0001f600"]) | st.text(max_size=5)
NEW_VALUES = st.recursive(
    SCALARS,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(YAML_KEYS + TRAPS), inner, max_size=2)
    ),
    max_leaves=4,
)


@st.composite
def yaml_lines(draw, path=(), indent=""):
    """Each line with the path of the key that it belongs to; None for a comment or a blank."""
    lines = []
    for key in draw(st.lists(st.sampled_from(YAML_KEYS), min_size=1, max_size=3, unique=True)):
        own_path = (*path, key)
        if filler := draw(st.sampled_from([None, None, "# note", f"{indent}# aligned note"])):
            lines += [(None, filler)]
        written = draw(st.sampled_from([key, key, f'"{key}"']))
        if len(path) < 2 and draw(st.booleans()):
            lines += [(own_path, f"{indent}{written}:{draw(st.sampled_from(['', '  # map']))}")]
            lines += draw(yaml_lines(own_path, indent + draw(st.sampled_from(["  ", "    "]))))
        else:
            value = draw(st.sampled_from(YAML_VALUES))
            lines += [
                (own_path, line and indent + line) for line in f"{written}:{value}".split("\n")
            ]
    return lines


def apply_changes(tree, changes):
    tree = copy.deepcopy(tree)
    for path, value in changes.items():
        parent = tree
        for key in path[:-1]:
            if not isinstance(parent.get(key), dict):
                parent[key] = {}
            parent = parent[key]
        if value is ABSENT:
            del parent[path[-1]]
        else:
            parent[path[-1]] = value
    return tree


def has_path(tree, path):
    return not path or (
        isinstance(tree, dict) and path[0] in tree and has_path(tree[path[0]], path[1:])
    )


def is_subsequence(expected_lines, lines):
    remaining = iter(lines)
    return all(line in remaining for line in expected_lines)


def overlaps(path, other):
    return path[: len(other)] == other[: len(path)]


def generate_yaml_cases(count, parser):
    """(text, changes, edited text) each, after checking that all unrelated lines are unchanged."""
    cases = []
    paths = st.lists(st.sampled_from(YAML_KEYS), min_size=1, max_size=3).map(tuple)

    @settings(max_examples=count, suppress_health_check=list(HealthCheck))
    @given(
        yaml_lines(),
        st.sampled_from(["\n", "\r\n"]),
        st.sampled_from(["", "", "---\n"]),
        st.booleans(),
        st.data(),
    )
    def collect(lines, newline, header, is_terminated, data):
        text = header + "\n".join(line for _, line in lines) + "\n" * is_terminated
        text = text.replace("\n", newline)
        tree, changes = yaml_reading.parse(text, parser), {}
        existing = st.sampled_from([path for path, _ in lines if path])
        for path in data.draw(st.lists(existing | paths, min_size=1, max_size=3)):
            value = data.draw(st.just(ABSENT) | NEW_VALUES)
            is_possible = value is not ABSENT or has_path(tree, path)
            if is_possible and not any(overlaps(path, other) for other in changes):
                changes[path] = value
        edited = yaml_editing.edit(text, changes, parser)
        unrelated = [
            line
            for path, line in lines
            if line and (path is None or not any(overlaps(path, other) for other in changes))
        ]
        # Below a block scalar, a removed entry's comments may have to lose their indentation.
        has_block_scalar = "|" in text or ">" in text
        expected_lines, edited_lines = (
            [line.strip() if has_block_scalar and "note" in line else line for line in group]
            for group in (unrelated, re.split(r"\r?\n", edited))
        )
        assert is_subsequence(expected_lines, edited_lines), edited
        assert newline not in text or newline == "\n" or "\n" not in edited.replace(newline, "")
        cases.append((text, changes, edited))

    collect()
    return cases


# Runs on Hermes' Python, from `data` to `result`.
READ_YAML = """
from hermes_cli.config import get_config_path
from utils import fast_safe_load
path, result = get_config_path(), []
for text in data:
    path.write_bytes(text.encode())
    with open(path, encoding="utf-8") as file:
        try:
            result.append(fast_safe_load(file) or {})
        except Exception:
            result.append(None)
"""


def check_yaml_edits(run_in_hermes, count, parser):
    cases = generate_yaml_cases(count, parser)
    texts = [text for case in cases for text in (case[0], case[2])]
    repeated_keys = ["a: 1\nb: 2\na: 3\n", "a:\n  b: 1\n  'b': 2\n"]
    trees = run_in_hermes(READ_YAML, [*texts, *repeated_keys])
    for index, (text, changes, edited) in enumerate(cases):
        before, after = trees[2 * index : 2 * index + 2]
        assert same(yaml_reading.parse(text, parser), before), text
        assert same(after, apply_changes(before, changes)), (text, changes, edited)
    for text, expected in zip(repeated_keys, trees[len(texts) :], strict=True):
        tree = None
        with suppress(ValueError):
            tree = yaml_reading.parse(text, parser)
        assert tree == expected


ENV_NAMES = ["NOTE", "OTHER", "MY_KEY", "OPENROUTER_API_KEY", "ANTHROPIC_API_KEY"]
ENV_PIECES = [
    *"ab  ##''\"\"\\\\=\t\0\x0c\xa0\u00e9",
    "\\n",
    "\n",
    " \n ",
    "ANTHROPIC_API_KEY=",
    "://",
]
ENV_TEXT = st.lists(st.sampled_from(ENV_PIECES), max_size=5).map("".join)
ENV_LINES = st.sampled_from(["", "# NOTE=comment", "junk line", "NOTE", "export"]) | st.builds(
    "{0}{1}{2}{3}{4}{3}{5}".format,
    st.sampled_from(["", "", "", "export ", "  "]),
    st.sampled_from(ENV_NAMES),
    st.sampled_from(["=", "=", " = "]),
    st.sampled_from(["", "", "'", '"']),
    ENV_TEXT,
    st.sampled_from(["", "", " # why"]),
)

# Process start comes last, as it may rewrite the file.
READ_ENV = """
import os
from pathlib import Path
from agent.secret_scope import load_env_file
from hermes_cli.config import invalidate_env_cache, load_env
from hermes_cli.env_loader import load_hermes_dotenv
path, result, original = Path(os.environ["HERMES_HOME"], ".env"), [], dict(os.environ)
for text in data["texts"]:
    path.write_bytes(text.encode())
    invalidate_env_cache()
    readings = [load_env_file(path), load_env()]
    load_hermes_dotenv()
    readings.insert(0, {name: os.environ[name] for name in data["names"] if name in os.environ})
    for name in os.environ.keys() - original.keys():
        del os.environ[name]
    result.append(readings)
"""


def check_env_edits(run_in_hermes, count, is_refused=lambda text: False):
    """`is_refused` says whether a plan for this Hermes refuses the file before any edit."""
    cases = []

    @settings(max_examples=count)
    @given(
        st.lists(ENV_LINES, max_size=4),
        st.sampled_from(["\n", "\r\n"]),
        st.sampled_from(ENV_NAMES),
        st.none() | ENV_TEXT,
    )
    def collect(lines, newline, name, value):
        text, edited = newline.join(lines), None
        with suppress(ValueError):
            edited = dotenv_file.edit(text, {name: value})
        if not is_refused(text):
            cases.append((text, name, value, edited))

    collect()
    assert sum(case[3] is not None for case in cases) > count / 2
    texts = [text or "" for case in cases for text in (case[0], case[3])]
    readings = run_in_hermes(READ_ENV, {"texts": texts, "names": ENV_NAMES})
    for index, (text, name, value, edited) in enumerate(cases):
        before, after = readings[2 * index][0], readings[2 * index + 1]
        values = dotenv_file.values(text)
        # A name without `=` unsets it only for process start, so we still count it as defined.
        assert before.items() <= values.items(), text
        assert values.keys() & ENV_NAMES <= before.keys() | set(text.replace("#", " ").split()), (
            text
        )
        if edited is not None:
            assert [reading.get(name) for reading in after] == [value] * 3, (text, edited)
            assert {**after[0], name: None} == {**before, name: None}, (text, edited)
            unrelated = [
                line for line in text.splitlines() if line in ("# NOTE=comment", "junk line")
            ]
            is_in_value = any("\n" in entry.text.strip() for entry in dotenv_file.entries(text))
            assert is_in_value or is_subsequence(unrelated, edited.splitlines())
