"""The manual's examples, links and generated parts. test_guides.py runs its shell commands."""

import doctest
import json
import re
import shlex

import jsonschema
import pytest
import yaml
from markdown_it import MarkdownIt
from support.fleets import REPOSITORY, write
from support.manual import PAGES, blocks

from hermes_fleet.cli.main import cli
from hermes_fleet.declaration.document import Document
from hermes_fleet.declaration.problems import DeclarationError
from hermes_fleet.declaration.validation import validate
from tools import generate, reference

SOURCES = ["skills/notes/SKILL.md", "files/disk.sh", "files/user.md", "files/agents.md.j2"]


def examples(language, start=""):
    return [
        pytest.param(block, id=page)
        for page in sorted(PAGES)
        for block in blocks(page, language)
        if block.startswith(start)
    ]


# A directory host refuses the example with a role; containers/test_guides.py has that.
@pytest.mark.parametrize(
    "example", examples("yaml") + examples("python", ("from hermes_fleet", "from pyinfra"))
)
def test_an_example_converges_the_hand_built_host(hand_built, example):
    fleet = hand_built.fleet
    # A declaration that names no default profile is an addition to the starter's.
    layer = "group_data/all.yaml" if "default_profile" in example else "host_data/lab1.yaml"
    files = {
        "hosts:": "inventory/hosts.yaml",
        "hermes:": layer,
        "from": "deploy.py",
        "on:": "ci.yml",
    }
    write(fleet.directory / files[example.split()[0]], example)
    for source in SOURCES:
        write(fleet.directory / source, "example\n")
    env = dict.fromkeys(re.findall(r"!env (\w+)", example), "example")
    if names := re.findall(r"!secret (\w+)", example):
        fleet.store(**dict.fromkeys(names, "example"))

    if "package:" in example:
        # containers/test_install.py builds this package.
        assert fleet.report("plan", status=3)["steps"]
        return
    command = "apply --yes"
    if example.startswith("on:"):
        steps = yaml.safe_load(example)["jobs"]["drift"]["steps"]
        [command] = re.findall(
            r"^hermes-fleet (.*)", "\n".join(s.get("run", "") for s in steps), re.M
        )
    assert fleet.report(*shlex.split(command), env=env)["status"] == "changed"
    fleet.run("plan", env=env)


def test_the_readme_shows_a_real_plan(hand_built):
    [shown], [declaration] = blocks("README", "text"), blocks("README", "yaml")
    shown = re.sub(r"(?m)^ *\.\.\.\n", "...", shown)
    of_the_starter = hand_built.fleet.run("plan", status=3).stdout
    write(hand_built.fleet.directory / "group_data/all.yaml", declaration)
    for plan in (of_the_starter, hand_built.fleet.run("plan", status=3).stdout):
        assert doctest.OutputChecker().check_output(shown, plan, doctest.ELLIPSIS), plan


def test_the_generated_files_are_up_to_date():
    files = generate.files()
    assert PAGES["keys"] in files
    stale = [path.name for path, text in files.items() if path.read_text() != text]
    assert stale == [], "run `make docs`"


def tokens(path):
    return MarkdownIt().enable("table").parse(path.read_text())


def spans(path, kind):
    return [span for token in tokens(path) for span in token.children or () if span.type == kind]


def anchors(path):
    found = tokens(path)
    titles = [found[n + 1].content for n, token in enumerate(found) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def test_each_link_leads_somewhere_and_the_readme_leads_to_each_page():
    broken, from_the_readme = [], {PAGES["README"]}
    for page in (*PAGES.values(), REPOSITORY / "CHANGELOG.md"):
        for link in (span.attrs["href"] for span in spans(page, "link_open")):
            if link.startswith("https://"):
                continue
            file, _, anchor = link.partition("#")
            target = (page.parent / file).resolve() if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page.name, link))
            if page == PAGES["README"]:
                from_the_readme.add(target)
    assert broken == []
    assert set(PAGES.values()) - from_the_readme == set()


def test_each_option_in_the_prose_exists():
    commands = [cli, *(command for _, command in reference.commands_by_name())]
    known = {name for command in commands for option in command.params for name in option.opts}
    of_other_programs = {"--data", "--debug", "--help", "--no-fork-server", "--upgrade", "--user"}
    quoted = " ".join(
        span.content for page in PAGES.values() for span in spans(page, "code_inline")
    )
    assert set(re.findall(r"--[a-z][a-z-]+", quoted)) - known == of_other_programs


class AsAnEditorReads(yaml.SafeLoader):
    """It does not know what our tags mean."""


AsAnEditorReads.add_multi_constructor("!", lambda loader, tag, node: node.value)


def marks(text):
    schema = json.loads((REPOSITORY / "fleet.schema.json").read_text())
    jsonschema.Draft7Validator.check_schema(schema)
    errors = jsonschema.Draft7Validator(schema).iter_errors(yaml.load(text, AsAnEditorReads))
    return [error.json_path for error in errors]


@pytest.mark.parametrize("example", examples("yaml", ("hermes:", "hosts:")))
def test_an_editor_accepts_an_example(example):
    assert marks(example) == []


@pytest.mark.parametrize("name", ["group_data/all.yaml", "inventory/hosts.yaml"])
def test_the_starter_points_editors_at_a_schema_that_accepts_it(empty, name):
    path = empty.fleet.directory / name
    [schema] = re.findall(r"^# yaml-language-server: \$schema=(.*)", path.read_text())
    assert (path.parent / schema).read_text() == (REPOSITORY / "fleet.schema.json").read_text()
    assert marks(path.read_text()) == []


@pytest.mark.parametrize(
    "layer",
    [
        "profiles: {a: {jobs: {j: {paused: true}, k: !absent }, mcp_servers: {m: !absent }}}",
        "profiles: {a: {env: {PORT: 80, DEBUG: on, GONE: !absent }, files: {x: {mode: 0700}}}}",
        "{install: {require_version: 0.19}, gateway: , desktop: {}, home_mode: }",
        "gateway: {routes: [{name: n, platform: slack, profile: a, chat_id: -7}]}",
    ],
)
def test_an_editor_accepts_part_of_a_declaration_and_unquoted_text(layer):
    assert marks(f"hermes:\n  {layer}") == []


@pytest.mark.parametrize(
    ("mistake", "place"),
    [
        ("profles: {}", ""),
        ("home_mode: own", ".home_mode"),
        ("profiles: {a: {aliases: b}}", ".profiles.a.aliases"),
        ("profiles: {a: {jobs: {j: {schedle: x}}}}", ".profiles.a.jobs.j"),
        ("gateway: {routes: [{name: n, platform: slack}]}", ".gateway.routes[0]"),
        ("backups: {keep: 0}", ".backups.keep"),
    ],
)
def test_an_editor_marks_what_check_refuses(mistake, place):
    assert marks(f"hermes: {{{mistake}}}") == [f"$.hermes{place}"]
    assert marks(f"hosts: {{a: {{hermes: {{{mistake}}}}}}}") == [f"$.hosts.a.hermes{place}"]
    with pytest.raises(DeclarationError):
        validate(Document({"hermes": yaml.safe_load(mistake)}))
