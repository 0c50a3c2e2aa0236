import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.fleets import write

from hermes_fleet.host.formats import dotenv_file

PIECES = [*"ab1 #'\"\\$={}\t\n\r\0\x0c\x85\xa0é\u2028\ufeff", "${HOME}", "***", "GITHUB_TOKEN="]
VALUES = st.lists(st.sampled_from(PIECES) | st.characters(codec="utf-8"), max_size=6).map("".join)
# Hermes treats the variables that it knows, and those that look like a credential, differently.
NAMES = ["NOTE", "MY_KEY", "OPENROUTER_API_KEY", "TELEGRAM_HOME_CHANNEL"]
LINES = [
    *(f"{name}=old" for name in NAMES),
    "export NOTE = 'old' # why",
    'MY_KEY="two\nlines"',
    "OTHER=a b # c",
    "# NOTE=comment",
    "NOTE",
    "  ",
    "junk line",
]

# Process start comes first, as it may rewrite the file.
ALL_READINGS = """
import os
from pathlib import Path
from agent.secret_scope import load_env_file
from hermes_cli.config import invalidate_env_cache, load_env
from hermes_cli.env_loader import load_hermes_dotenv
path, result = Path(os.environ["HERMES_HOME"], ".env"), []
for text, name in data:
    path.write_bytes(text.encode())
    os.environ.pop(name, None)
    load_hermes_dotenv()
    invalidate_env_cache()
    result.append([found.get(name) for found in (os.environ, load_env_file(path), load_env())])
"""


def test_all_of_hermes_reads_back_exactly_what_we_write(empty):
    written = []

    @settings(max_examples=700)
    @given(
        st.lists(st.sampled_from(LINES), max_size=3),
        st.sampled_from(["\n", "\r\n", "\r"]),
        st.sampled_from(NAMES),
        VALUES | VALUES.map("a{}GITHUB_TOKEN=b".format) | st.none(),
    )
    def collect(lines, newline, name, value):
        if value is None or dotenv_file.definition(name, value):
            written.append((dotenv_file.edit(newline.join(lines), {name: value}), name, value))

    collect()
    assert len(written) > 300
    empty.root.mkdir(exist_ok=True)
    readings = empty.ask_hermes(ALL_READINGS, [case[:2] for case in written])
    assert [
        (case, read) for case, read in zip(written, readings, strict=True) if read != [case[2]] * 3
    ] == []


@pytest.mark.parametrize(
    "value", ["two\nlines", "${HOME}", "a\0b", "x" * (2 << 20)], ids=lambda value: ascii(value[:9])
)
def test_what_hermes_would_read_otherwise_is_refused(value):
    with pytest.raises(ValueError, match="cannot hold NOTE"):
        dotenv_file.edit("", {"NOTE": value})


def test_a_byte_order_mark_hides_no_variable_from_a_gateway_of_its_own(empty):
    path = write(empty.coder / ".env", "\ufeffNOTE=a\r\n".encode())
    empty.converge("profiles: {coder: {env: {NOTE: a}}}\ngateway: {mode: standalone}")
    assert empty.ask_hermes(ALL_READINGS, [(path.read_text(), "NOTE")]) == [["a"] * 3]


@given(
    st.lists(st.sampled_from(["A=1", "export A = '2' # c", "B=x # d", "", "# e", "junk line"])),
    st.booleans(),
)
def test_an_edit_leaves_one_definition_and_everything_else(lines, ends_line):
    text = "\n".join(lines) + "\n" * ends_line
    edited = dotenv_file.edit(text, {"A": "new value"})
    assert dotenv_file.values(edited) == {**dotenv_file.values(text), "A": "new value"}
    assert (edited.count("A="), edited.count("#"), edited.count("junk")) == (
        1,
        text.count("#"),
        text.count("junk"),
    )
