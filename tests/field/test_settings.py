"""Settings and credentials that users have lost, or found doubled."""

import json
import os

import pytest
from support.fleets import BIN, write
from support.hosts import describe, providers, snapshot


def test_copies_of_a_bot_go_in_every_spelling_and_the_model_key_stays(empty):
    ledger, intern = empty.root / "profiles/ledger", empty.root / "profiles/intern"
    shared = "OPENROUTER_API_KEY=model-key\n"
    write(empty.root / ".env", shared + "TELEGRAM_BOT_TOKEN=700:fake\n")
    write(ledger / ".env", shared + 'export TELEGRAM_BOT_TOKEN="700:fake"\n')
    write(intern / ".env", shared)
    write(intern / "config.yaml", "platforms:\n  telegram:\n    token: 700:fake\n")
    refusal = empty.refusal("profiles: {}")
    assert all(name in refusal for name in ("default (", "intern (", "ledger ("))

    report = empty.converge("profiles: {default: {bots: [telegram]}}")

    assert empty.env(empty.root)["TELEGRAM_BOT_TOKEN"] == "700:fake"
    for profile in (ledger, intern):
        assert "700:fake" not in repr(snapshot(profile))
        assert empty.env(profile)["OPENROUTER_API_KEY"] == "model-key"
    printed = refusal + json.dumps(report)
    assert "700:fake" not in printed and "model-key" not in printed


@pytest.mark.parametrize("clone_from", ["", "clone_from: default"])
@pytest.mark.parametrize("to", ["the run", "the backup"])
def test_a_login_is_not_copied_and_going_back_keeps_it_as_refreshed(empty, to, clone_from):
    empty.converge("profiles: {default: {}}")
    write(empty.root / "auth.json", {"providers": {"nous": {"refresh_token": "rt-1"}}})
    empty.back_up("first")
    write(empty.root / "auth.json", {"providers": {"nous": {"refresh_token": "rt-2"}}})
    empty.converge(f"profiles: {{default: {{}}, intern: {{{clone_from}}}}}")
    assert "rt-" not in repr(snapshot(empty.root / "profiles/intern"))

    empty.roll_back(empty.latest_run if to == "the run" else "first")

    assert providers(empty.root) == {"nous": {"refresh_token": "rt-2"}}


def test_setting_the_home_mode_expands_no_reference_and_adds_no_default(empty):
    config = '# mine\nmodel:\n  api_key: ${LAB_KEY}\nmode: "off"\nunknown:\n  a: 1\n'
    write(empty.coder / "config.yaml", config)
    write(empty.coder / ".env", "LAB_KEY=fake-9\n")
    empty.fleet.declare("profiles: {coder: {config: {terminal: {home_mode: real}}}}")
    done = empty.fleet.run("apply", "--yes", "-v", env={"LAB_KEY": "fake-9"})
    assert (empty.coder / "config.yaml").read_text() == config + "terminal:\n  home_mode: real\n"
    assert "fake-9" not in done.output
    assert empty.plan()["status"] == "converged"


@pytest.mark.parametrize(
    "name", ["config.yaml", "profiles/coder/.env", "profiles/assistant/cron", "profiles"]
)
def test_what_may_not_be_read_is_never_taken_for_empty(hand_built, name):
    host = hand_built
    host.fleet.declare("profiles: {assistant: {bots: [telegram]}}")
    before, mode = snapshot(host.home), (host.root / name).stat().st_mode
    # Root reads whatever the mode says, unless it gives up that right.
    as_a_user = ["/usr/bin/setpriv", "--bounding-set", "-dac_override,-dac_read_search"]
    command = [*(as_a_user if os.geteuid() == 0 else []), BIN / "hermes-fleet"]

    (host.root / name).chmod(0)
    done = host.fleet.execute(*command, "apply", "--yes", "--json", status=1)
    (host.root / name).chmod(mode)

    report = json.loads(done.stdout)["hosts"]["lab1"]
    assert report["status"] == "refused"
    assert f".hermes/{name}" in describe(report) and "Permission denied" in describe(report)
    assert snapshot(host.home) == before


def test_a_root_config_with_a_broken_indent_is_not_replaced_by_the_multiplex_switch(hand_built):
    write(hand_built.root / "config.yaml", "model:\n    default: a\n  provider: b\n")
    refusal = hand_built.refusal("profiles: {assistant: {bots: [telegram]}}")
    assert "~/.hermes/config.yaml is not valid YAML (line 3" in refusal
