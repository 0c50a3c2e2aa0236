import configparser
import json
import re
import shlex
import shutil
from html.parser import HTMLParser

import pytest
from prometheus_client.parser import text_string_to_metric_families
from support.fleets import REPOSITORY, edit, write

DECLARATION = "profiles: {coder: {aliases: [coder], config: {a: %s, b: %s}, env: {K: %s}}}"
MARKUP = '<script src="x">&amp;</script>'


@pytest.fixture
def fleet(four):
    four[0].fleet.declare(DECLARATION % (1, 1, "v"))
    four[0].fleet.run("apply", "--yes")
    return four[0].fleet


def causes(report):
    return {step["subject"].rpartition("/")[2]: step["cause"] for step in report["steps"]}


def test_a_changed_declaration_is_told_from_a_changed_host(four, fleet):
    fleet.declare(DECLARATION % (2, 1, "v"))
    edit(four[1].coder / ".env", "K=", "K=edited")
    (four[1].bin / "coder").unlink()
    edit(four[2].coder / "config.yaml", "b: 1", "b: 7")
    (four[3].root / ".hermes-fleet/applied.json").write_text("damaged")
    assert [causes(report) for report in fleet.reports("plan", status=3).values()] == [
        {"config.yaml": "declaration"},
        {"config.yaml": "declaration", ".env": "host", "coder": "host"},
        {"config.yaml": "both"},
        {"config.yaml": "unknown"},
    ]
    assert "coder/.env  (changed on the host)" in fleet.run("plan", status=3).stdout


def test_a_host_that_already_matched_a_new_declaration_remembers_it(four, fleet):
    fleet.declare(DECLARATION % (2, 1, "v"))
    edit(four[0].coder / "config.yaml", "a: 1", "a: 2")
    assert fleet.report("apply", "--yes")["status"] == "converged"
    edit(four[0].coder / "config.yaml", "a: 2", "a: 1")
    assert causes(fleet.report("plan", status=3)) == {"config.yaml": "host"}


def test_undeclared_profiles_and_mixed_versions_are_reported_but_are_no_drift(four, fleet):
    shutil.copytree(four[0].coder, four[0].root / "profiles/stray")
    code = four[1].directory / "other/lib/python3.11/site-packages"
    write(code / "hermes_cli/__init__.py", '__version__ = "0.18.2"\n')
    write(code / "hermes_agent-0.18.2.dist-info/METADATA", "Version: 0.18.2\n")
    write(code / "gateway/session.py", "")
    script = f"#!{four[1].directory}/other/bin/python\nfrom hermes_cli.main import main\n"
    command = write(four[1].directory / "other/bin/hermes", script, 0o755)
    fleet.run("apply", "--yes")
    assert fleet.report("plan")["findings"] == [
        {"kind": "undeclared_profile", "text": "Profile stray is not declared, but is served."}
    ]
    inventory = fleet.directory / ".lab/hosts.yaml"
    before, lab2, after = inventory.read_text().partition("lab2:")
    inventory.write_text(before + lab2 + after.replace(str(four[1].command), str(command), 1))
    [note] = json.loads(fleet.run("plan", "--json", status=3).stdout)["notes"]
    assert "0.18.2 on lab2; 0.19.0 on lab1, lab3, lab4" in note


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.text, self.tags, self.attributes = "", set(), []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def gauges(path):
    return {
        (sample.name.removeprefix("hermes_fleet_"), *sorted(sample.labels.values())): sample.value
        for family in text_string_to_metric_families(path.read_text())
        for sample in family.samples
    }


def test_the_page_and_the_metrics(four, fleet):
    fleet.declare(DECLARATION % (f"'{MARKUP}'", 1, "v"), "lab1")
    (four[1].bin / "coder").unlink()
    four[2].before_each_call("exit 1")
    fleet.run("plan", "--report", "page.html", "--metrics", "fleet.prom", status=1)

    page = Page(fleet.directory / "page.html")
    assert not page.tags & {"script", "link", "img"} and json.dumps(MARKUP) in page.text
    links = {value for name, value in page.attributes if name in ("href", "src")}
    assert "#group-1-aliases" in links
    assert links <= {f"#{value}" for name, value in page.attributes if name == "id"}
    found = gauges(fleet.directory / "fleet.prom")
    assert {key[1:] for key, value in found.items() if key[0] == "host_status" and value} == {
        ("drifted", "lab1"), ("drifted", "lab2"), ("lab3", "refused"), ("converged", "lab4"),
    }  # fmt: skip
    assert found["pending_steps", "aliases", "host", "lab2"] == 1
    assert "not a directory" in fleet.run("plan", "--report", "no/page.html", status=2).stderr


def test_the_documented_service_repairs_drift(four, fleet, tmp_path):
    blocks = re.findall(r"```ini\n(.*?)```", (REPOSITORY / "docs/fleets.md").read_text(), re.DOTALL)
    units = configparser.ConfigParser(interpolation=None)
    units.read_string("".join(blocks))
    (four[2].bin / "coder").unlink()
    _, *arguments = shlex.split(units["Service"]["ExecStart"].replace("%h", str(tmp_path)))
    fleet.run(*arguments)
    assert (four[2].bin / "coder").exists() and (tmp_path / "drift.html").exists()
    assert gauges(tmp_path / "drift.prom")["host_status", "changed", "lab3"] == 1


def test_a_page_that_cannot_be_written_does_not_hide_the_results(fleet):
    done = fleet.run("plan", "--json", "--report", "/proc/page.html", status=1)
    found = json.loads(done.stdout)
    assert len(found["hosts"]) == 4 and "/proc/page.html" in found["errors"][0]
