import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from hermes_fleet.host.formats import yaml_editing, yaml_reading
from hermes_fleet.host.formats.trees import ABSENT, same

TRAPS = [
    "on",
    "No",
    "y",
    "010",
    "0o7",
    "1e3",
    "1:30",
    "~",
    "",
    "null",
    "2027-01-02",
    "=",
    "<<",
    "${A}",
]
TEXT = st.sampled_from(TRAPS) | st.text(max_size=12)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)


@given(TEXT, VALUES, st.sampled_from(["a:\n  b: 1  # kept\n", "a: {b: 1}  # kept\n"]))
def test_both_versions_of_yaml_read_back_what_we_write(key, value, text):
    edited = yaml_editing.edit(text, {("a", key): value})
    expected = {"a": {"b": 1, key: value}}
    assert yaml.safe_load(edited) == expected
    assert YAML(typ="safe", pure=True).load(edited) == expected
    assert "# kept" in edited


# The gateway has a loader of its own, without libyaml.
ALL_READINGS = """
import yaml
from hermes_cli.config import get_config_path, load_config, read_raw_config
path, result = get_config_path(), []
for text in data:
    path.write_bytes(text.encode())
    with open(path, encoding="utf-8") as file:
        result.append([tree["a"] for tree in (read_raw_config(), load_config(), yaml.safe_load(file))])
"""
FILES = [
    "a:\n  b: 1\n",
    "a: {b: 1}",
    "# c\r\na:\r\n    b: 1 # d\r\n",
    "---\na:\r  b: 1\r",
    "z: &z 1\na:\n  b: *z\nlast: |\n  no line end",
]


def test_all_of_hermes_reads_back_exactly_what_we_write(empty):
    texts, expected = [], []

    @settings(max_examples=250)
    @given(st.sampled_from(FILES), TEXT, VALUES)
    def collect(text, key, value):
        texts.append(yaml_editing.edit(text, {("a", key): value}))
        expected.append([{"b": 1, key: value}] * 3)

    collect()
    empty.root.mkdir(exist_ok=True)
    assert same(empty.ask_hermes(ALL_READINGS, texts), expected)


@pytest.mark.parametrize(
    ("text", "changes", "expected"),
    [
        ("# only a comment\n", {("a",): 1}, "# only a comment\na: 1\n"),
        ("a:\n  b: 1\n# on c\nc: 2\n", {("a",): ABSENT}, "# on c\nc: 2\n"),
        ("a: |\n  # not a comment\n  x\n# on c\nc: 2\n", {("a",): 1}, "a: 1\n# on c\nc: 2\n"),
        ("a:\n- 1\n# on c\nc: 2\n", {("a",): [2]}, "a:\n- 2\n# on c\nc: 2\n"),
        (
            "a: &n 0.1234567890123456789\nb: *n\nc: [True, ~, +1]\nd: # e\n",
            {("f",): 1},
            "a: &n 0.1234567890123456789\nb: *n\nc: [True, ~, +1]\nd: # e\nf: 1\n",
        ),
        ("model: plain\n", {("model", "default"): "m"}, "model:\n  default: m\n"),
        ("ids:\n  123: a\n", {("ids", "123"): "b"}, "ids:\n  123: b\n"),
        ("a: 'x'\n", {("a",): "two\nlines"}, 'a: "two\\nlines"\n'),
        ("a:\n    b: 1\nl:\n    - 1\n", {("a", "c"): 2}, "a:\n    b: 1\n    c: 2\nl:\n    - 1\n"),
    ],
)
def test_comments_and_layout_survive(text, changes, expected):
    assert yaml_editing.edit(text, changes) == expected


LINES = [
    "a: 1",
    "a: 2",
    "b:",
    "  c: |",
    "    x",
    "- 1",
    "d: 'open",
    "e: close'",
    "f: [",
    "g: 1]",
    "# h",
    "",
    "i: &j {k: 1}",
    "l: *j",
    "<<: {a: 3}",
    "---",
    "m: plain",
    "  more",
    '"n": 1',
    "? o",
    "{p: 1}",
]


@settings(max_examples=1500)
@given(st.lists(st.sampled_from(LINES), max_size=5).map("\n".join))
def test_reading_block_by_block_is_reading_the_whole(text):
    try:
        expected = yaml.safe_load(text)
    except yaml.YAMLError:
        expected = "an error"
    if isinstance(expected, dict | None):
        assert yaml_reading.parse(text) == (expected or {})
    else:
        with pytest.raises(ValueError):
            yaml_reading.parse(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("model:\xa0plain\n", "does not hold a map of settings; the file has a no-break space"),
        ("```yaml\na: 1\n```\n", "Markdown code fence"),
        ("<<<<<<< ours\na: 1\n=======\na: 2\n>>>>>>> theirs\n", "merge conflict"),
        *((f"a: !!{tag} ''", "a malformed value") for tag in ("bool", "int", "timestamp")),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        yaml_reading.parse(text)


def test_aliases_that_expand_without_bound_are_refused():
    levels = [f"k{n}: &k{n} [{', '.join([f'*k{n - 1}'] * 9)}]" for n in range(1, 12)]
    with pytest.raises(ValueError, match="more than 500000 values"):
        yaml_reading.parse("\n".join(["k0: &k0 x", *levels]))
    with pytest.raises(ValueError, match="nested more than"):
        yaml_reading.parse("a: &a [*a]")


@pytest.mark.parametrize(
    "text",
    [
        "",
        "gateway:\n    port: 1  # kept\n    other:\n      - a\n",
        "gateway:\n  routes: 'none'  # kept\n  port: 1\n",
        "gateway:\n  routes:\n  - old\n  # kept\n  port: 1\n",
        "gateway: {port: 1}  # kept\n",
    ],
)
def test_a_long_list_is_written_like_a_short_one(text):
    routes = [{"name": f"r{n}", "chat": f"0{n}\n\u2028#", "more": [n]} for n in range(60)]
    edited = yaml_editing.edit(text, {("gateway", "routes"): routes})
    assert yaml.safe_load(edited)["gateway"]["routes"] == routes
    assert edited.count("# kept") == text.count("# kept")
