"""Hermes homes in odd places, where a directory host is enough."""

import pytest
from support.fleets import write
from support.hosts import describe


@pytest.mark.parametrize(
    "service",
    [
        'Environment="HERMES_HOME=%h/my agents é"\nExecStart=/x/hermes -p coder gateway run',
        'ExecStart=/usr/bin/env "HERMES_HOME=%h/my agents é" /x/hermes -p coder gateway run',
        """ExecStart=/bin/sh -c 'export HERMES_HOME="%h/my agents é"; hermes -p coder gateway run'""",
        "ExecStart=%h/.local/bin/hack gateway run",
    ],
)
def test_a_gateway_is_found_in_a_home_with_spaces(empty, service):
    empty.overrides["home"] = "~/my agents é"
    empty.converge("profiles: {coder: {aliases: [hack]}}")
    write(empty.units / "bot.service", f"[Service]\n{service}\n")
    assert "delete bot.service\nthe gateway of coder" in describe(empty.converge())


@pytest.mark.parametrize(("name", "odd"), [("50%zoo", "%z"), ("back\\slash", "\\")])
def test_a_path_that_would_break_hermes_own_unit_is_refused(empty, name, odd):
    empty.overrides["home"] = f"~/{name}"
    assert f"has `{odd}` in it" in describe(empty.plan("profiles: {}"))


def test_a_file_whose_name_is_not_utf_8_goes_through_a_promotion_and_back(hand_built):
    fleet, name = hand_built.fleet, "workspace/caf\udce9"
    write(hand_built.assistant / name, "kept")
    (hand_built.assistant / "workspace/link-\udce9").symlink_to(hand_built.assistant / name)
    write(hand_built.assistant / "top-\udce9", "kept")
    write(hand_built.bin / "tool-\udce9", "#!/bin/sh\nexec hermes -p assistant\n")
    fleet.run("backup", "--label", "first")
    fleet.run("apply", "--yes", "--report", "page.html")
    assert (hand_built.root / "workspace/link-\udce9").read_text() == "kept"
    fleet.run("rollback", "--yes")
    assert (hand_built.assistant / "workspace/link-\udce9").read_text() == "kept"
