"""What is declared stays text, and what a host returns stays data."""

import html
import json

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families
from support.fleets import write
from support.hosts import describe

from hermes_fleet.host.loader import REPORT_MARK

ODD = """it's "$(touch ran)" `touch ran` %h [/bold] <b>:smile: {{ 1 }} \\n"""
STEERING = '\x1b]0;title\x07\x9b2J\r\u202e\n[/red]<script>"} 1\udc80'
STEP = {"concern": "files", "action": STEERING, "subject": STEERING, "details": [STEERING]}


def answers(host, answer):
    text = answer if isinstance(answer, str) else json.dumps(answer)
    path = write(host.directory / "answer", f"\n{REPORT_MARK}{text}\n".encode())
    host.before_each_call(f"case $request in *program*) cat {path} ;; esac; exit")


def is_plain(text):
    return text.replace("\n", "").isprintable()


def test_declared_text_arrives_and_is_shown_as_it_is(empty):
    fleet, text = empty.fleet, ODD + "\nsecond line"
    profile = {"display_name": ODD, "config": {"note": text}, "env": {"NOTE": ODD[::-1]}}
    fleet.declare(json.dumps({"profiles": {"coder": profile}}))

    shown = fleet.run("apply", "--yes", "--report", "page.html").stdout

    page = (fleet.directory / "page.html").read_text()
    assert json.dumps(text) in shown and json.dumps(text) in html.unescape(page)
    assert "<b>:smile:" not in page
    assert empty.config(empty.coder)["note"] == text and empty.env(empty.coder)["NOTE"] == ODD[::-1]
    fleet.run("plan")
    fleet.run("verify")


@pytest.mark.parametrize("separator", ["\n", "\r", "\f", "\x1c", "\x85", "\u2028"])
def test_no_part_of_a_units_variable_is_shown(empty, separator):
    declared = {"gateway": {"environment": {"KEY": f"a{separator}hunter2"}}}
    assert "hunter2" not in describe(empty.converge(json.dumps(declared)))
    assert "hunter2" not in describe(empty.converge("profiles: {}"))


def test_a_variable_that_no_process_can_have_is_refused(empty):
    assert "KEY has a NUL" in empty.refusal('gateway: {environment: {KEY: "a\\0b"}}')


def test_no_field_of_an_answer_steers_the_terminal_the_page_or_the_metrics(empty):
    fleet = empty.fleet
    entry = dict.fromkeys(("id", "kind", "time", "operator", "changes", "outcome"), STEERING)
    answer = {
        "status": "drifted",
        "steps": [STEP],
        "deferred": [STEP],
        "findings": [{"kind": "failed_bot", "text": STEERING}],
        "history": {STEERING: {STEERING: {"count": 1, "sha256": STEERING}}},
        "entries": [{**entry, "size": 1}],
        **dict.fromkeys(("notes", "errors"), (STEERING,)),
        **dict.fromkeys(("version", "receipt", "digest"), STEERING),
    }
    answers(empty, answer)
    files = ("--report", "page.html", "--metrics", "fleet.prom")

    for run in (
        fleet.run("plan", "-vvv", *files, status=3),
        fleet.run("history", status=3),
        fleet.pyinfra("deploy.py", "--dry"),
    ):
        assert is_plain(run.output) and "[/red]<script>" in run.output

    page = (fleet.directory / "page.html").read_text()
    assert is_plain(page) and "<script>" not in page
    families = text_string_to_metric_families((fleet.directory / "fleet.prom").read_text())
    [info] = [family for family in families if family.name == "hermes_fleet_hermes_info"]
    assert [sample.labels["host"] for sample in info.samples] == ["lab1"]


@pytest.mark.parametrize(
    "answer",
    [
        '{"status": "conv',
        pytest.param("[" * 100_000, id="deep"),
        ["converged"],
        {"status": "fine"},
        {"status": "drifted", "steps": [{**STEP, "concern": "x" * 99}]},
        {
            "status": "drifted",
            "steps": [{**STEP, "concern": a + b} for a in "abcdefghi" for b in "abcdefghi"],
        },
        {"status": "drifted", "steps": [STEP], "history": {"a": {"messages": {}}}},
        {"status": "drifted", "steps": [STEP], "needs_root": ["*.service"]},
    ],
)
def test_a_malformed_answer_fails_its_host_alone(four, answer):
    answers(four[0], answer)
    reports = four[0].fleet.reports("plan", "--limit", "lab[12]", status=1)
    assert [report["status"] for report in reports.values()] == ["failed", "drifted"]
    assert "clear ~/.cache/hermes-fleet" in reports["lab1"]["errors"][0]


def test_what_a_stock_operation_logs_does_not_steer_the_terminal(empty):
    empty.fleet.deploy(f"from pyinfra import host\nhost.log({STEERING!r})")
    logged = empty.fleet.run("plan", "-v").stderr
    assert is_plain(logged) and "[/red]" in logged


def test_what_adopt_writes_runs_nothing_and_changes_nothing(empty):
    fleet, texts = (
        empty.fleet,
        ["!command touch ran", "{{ 1 / 0 }}", "a: !secret 'b'\nc: !secret 'd'\n"],
    )
    servers = {"tool": {"command": texts[0], "args": texts}}
    config = {"model": {"default": texts[2], "provider": texts[1]}, "mcp_servers": servers}
    write(empty.coder / "config.yaml", yaml.safe_dump(config))
    write(empty.coder / "profile.yaml", yaml.safe_dump({"display_name": "\x1b[2J " + texts[0]}))
    fleet.declare("profiles: {}")

    assert is_plain(fleet.run("adopt").output)

    fleet.run("apply", "--yes")
    assert is_plain((fleet.directory / "host_data/lab1.yaml").read_text())
    assert empty.config(empty.coder).items() >= config.items()
    assert not list(fleet.directory.rglob("ran"))
