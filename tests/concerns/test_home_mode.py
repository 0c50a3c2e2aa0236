from support.fleets import write

TOOL_HOME = """
import os, yaml
from hermes_constants import get_hermes_home, get_subprocess_home
config = yaml.safe_load((get_hermes_home() / "config.yaml").read_text())
os.environ["TERMINAL_HOME_MODE"] = config["terminal"]["home_mode"]
result = get_subprocess_home() or os.environ["HOME"]
"""


def test_hermes_gives_tools_the_declared_home(empty):
    empty.converge("home_mode: profile\nprofiles: {coder: {home_mode: real}}")
    assert empty.ask_hermes(TOOL_HOME) == str(empty.root / "home")
    assert empty.ask_hermes(TOOL_HOME, home=empty.coder) == str(empty.home)


def test_the_root_gets_a_home_only_where_it_needs_one(empty):
    empty.converge("home_mode: real\nprofiles: {default: {}}")
    assert not (empty.root / "home").exists()


def test_a_synonym_is_no_drift(empty):
    write(empty.root / "config.yaml", "terminal: {home_mode: host}\n")
    assert empty.plan("home_mode: real", only="home_mode")["status"] == "converged"


def test_two_settings_of_one_key_are_refused(empty):
    declaration = "home_mode: real\nprofiles: {coder: {config: {terminal: {home_mode: profile}}}}"
    assert "coder declares terminal.home_mode" in empty.refusal(declaration)
