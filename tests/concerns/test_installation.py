"""Identifying Hermes. Real 0.19 is behind each layout; tests/containers has the installer's."""

import sys

import pytest
from support.fleets import write
from support.hosts import PROMOTE, describe, query, snapshot

from hermes_fleet.host.hermes.installation import command_chain
from hermes_fleet.host.main import answer

PYTHON_SCRIPT = "#!/usr/bin/env python3\nfrom hermes_cli.main import main\nmain()\n"


def get_site_packages(host):
    [directory] = host.command.parent.parent.glob("lib/*/site-packages")
    return directory


def write_script(path, body):
    return write(path, f"#!/bin/sh\n{body}\n".encode(), 0o755)


def identify(host, command):
    host.overrides["command"] = command and str(command)
    return answer(host.task("identify"))


def link_entries(source, target):
    target.mkdir(parents=True)
    for entry in source.iterdir():
        (target / entry.name).symlink_to(entry)


WRAPPERS = {
    "forwarder": 'exec {hermes} "$@"',
    "comments": '# not /bin/true "$@"\nlogger hermes "$@" 2>/dev/null # it\'s logged\nexec \\\n  {hermes} "$@"',
    "variables": 'BIN="{bin}"\nexport PROGRAM=${{PROGRAM:-$BIN/hermes}}\nexec env -u X A=b "$PROGRAM" "$@"',
    "argument": 'exec /usr/bin/timeout 60 {hermes} "$@"',
    "search path": 'PATH={bin}:$PATH\nhermes "$@"',
    "activation": 'cd {bin}/.. && VIRTUAL_ENV_DISABLE_PROMPT=1 . bin/activate\nexec hermes "$@"',
    "module": 'exec {bin}/python -I -m hermes_cli.main "$@"',
    "relative": 'exec "$(dirname "$(readlink -f "$0")")/link" "$@"',
    "home": 'if true; then exec ~/"Žofia\'s bin"/link "$@"; else exec "$HOME/Žofia\'s bin/link" "$@"; fi',
}


@pytest.mark.parametrize("name", WRAPPERS)
def test_a_chain_of_links_and_wrappers_leads_to_the_hermes_that_it_runs(empty, name):
    directory = empty.home / "Žofia's bin"
    body = WRAPPERS[name].format(hermes=empty.command, bin=empty.command.parent)
    wrapper = write_script(directory / "wrapper", body)
    (directory / "link").symlink_to(empty.command)
    (empty.home / "linked").symlink_to(wrapper)
    command = write_script(empty.bin / "hermes", 'exec "$HOME/linked" "$@"')
    hermes = identify(empty, command)["found"]
    assert (hermes["version"], hermes["isolates_profiles"]) == ("0.19.0", False)
    assert hermes["python"] == str(empty.command.with_name("python"))
    assert hermes["code"] == str(get_site_packages(empty))
    assert hermes["code"] in empty.execute(command, "--version")


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("", "passes its arguments to no program"),
        ('exec docker exec agent {hermes} "$@"', "runs Hermes through docker"),
        ('exec uv run hermes "$@"', "names no Hermes program by its full path"),
        ('exec "$(pick-hermes)" "$@"', "was not found"),
        ('exec /nowhere/hermes "$@"', "/nowhere/hermes is missing"),
        ('exec "$0" "$@"', "is in a loop"),
        ('exec hermes "$@"', "is in a loop"),
        (
            'exec {python} -m hermes_cli.main "$@"',
            "neither hermes_cli/ nor hermes_agent/gateway/ is in",
        ),
        (
            '[ "$A" ] && exec {hermes} "$@"\nexec {bin}/python -m hermes_cli "$@"',
            "chooses between 2",
        ),
        ("#" * command_chain.MAX_SCRIPT_BYTES, "is not a script of at most 64 KiB"),
    ],
    ids=lambda value: value[:24],
)
def test_a_hermes_that_cannot_be_identified_is_refused(hand_built, body, reason):
    host = hand_built
    body = body.format(hermes=host.command, bin=host.command.parent, python=sys.executable)
    host.overrides["command"] = str(write_script(host.bin / "hermes", body))
    error = host.refusal(PROMOTE)
    assert "cannot be identified" in error and reason in error


def test_a_rollback_moves_no_history_for_a_hermes_that_cannot_be_identified(hand_built):
    hand_built.converge(PROMOTE)
    hand_built.overrides["command"] = str(write_script(hand_built.bin / "hermes", "exit"))
    report = answer(hand_built.task("rollback", to=hand_built.latest_run))
    assert report["status"] == "refused" and "cannot be identified" in report["errors"][0]


def test_code_without_a_version_is_not_taken_for_the_oldest_generation(hand_built):
    checkout = hand_built.home / "checkout"
    write(checkout / "hermes_cli/__init__.py", "")
    hand_built.overrides["command"] = str(write(checkout / "hermes", PYTHON_SCRIPT, 0o755))
    assert "has no version in" in hand_built.refusal(PROMOTE)
    # A current release isolates profiles, also after it has renamed the code that we look for.
    write(checkout / "install-stamp.json", b'\xef\xbb\xbf{"baseVersion": "0.24.0"}')
    assert identify(hand_built, checkout / "hermes")["found"]["isolates_profiles"]


@pytest.mark.parametrize(
    ("checkout", "command"),
    [
        (".hermes/hermes-agent", ".local/bin/hermes"),
        # As the installer does for root, below /usr/local.
        ("prefix/lib/hermes-agent", "prefix/bin/hermes"),
    ],
)
def test_the_older_installers_layout_is_rehearsed_and_verified(hand_built, checkout, command):
    host, checkout = hand_built, hand_built.home / checkout
    link_entries(get_site_packages(host), checkout)
    (checkout / "venv").symlink_to(host.command.parent.parent)
    write(checkout / "hermes", PYTHON_SCRIPT, 0o755)
    body = f'unset PYTHONPATH\nexec "{checkout}/venv/bin/python" "{checkout}/hermes" "$@"'
    write_script(host.home / command, body)
    inventory = host.fleet.directory / ".lab/hosts.yaml"
    inventory.write_text(inventory.read_text().replace(str(host.command), f"~/{command}"))
    hermes = answer(host.task("identify"))["found"]
    assert (hermes["code"], hermes["python"]) == (str(checkout), f"{checkout}/venv/bin/python")
    host.fleet.declare(PROMOTE + "install: {require_version: 0.19.0}")
    assert "chats resumed: 1" in host.fleet.run("apply", "--yes", "--rehearse").stdout
    assert (checkout / "hermes").exists()
    host.fleet.run("verify")


def test_an_editable_installation_is_found_by_its_record(empty):
    environment, checkout = empty.home / "venv", empty.home / "my checkout"
    link_entries(get_site_packages(empty), checkout)
    record = {"url": checkout.as_uri(), "dir_info": {"editable": True}}
    write(
        environment / "lib/python3.11/site-packages/hermes_agent-0.dist-info/direct_url.json",
        record,
    )
    script = PYTHON_SCRIPT.replace("/usr/bin/env python3", f"{environment}/bin/python")
    command = write(environment / "bin/hermes", script, 0o755)
    assert identify(empty, command)["found"]["code"] == str(checkout)


@pytest.fixture
def packaged(hand_built):
    """0.19 with its modules in the package `hermes_agent`, as upstream means to have them."""
    checkout = hand_built.home / "checkout"
    link_entries(get_site_packages(hand_built), checkout / "hermes_agent")
    write(checkout / "hermes_agent/__init__.py", "")
    code = f"import sys; sys.path.insert(0, {str(checkout)!r}); import hermes_agent.hermes_cli"
    python = hand_built.command.with_name("python")
    launcher = write_script(checkout / "launcher", f'exec {python} -I -c "{code}" "$@"')
    hand_built.overrides["command"] = str(launcher)
    return checkout / "hermes_agent"


def test_an_untested_hermes_must_confirm_each_move_of_history(hand_built, packaged):
    host = hand_built
    hermes = answer(host.task("identify"))["found"]
    assert (hermes["version"], hermes["module_prefix"]) == ("0.19.0", "hermes_agent.")
    assert "first rehearsed on a copy" in describe(host.plan(PROMOTE))
    assert "chats resumed: 1" in describe(host.converge())
    promotion = host.latest_run

    # Now it looks for sessions in another file.
    (packaged / "hermes_state.py").unlink()
    write(
        packaged / "hermes_state.py",
        """\
        import hermes_state
        def SessionDB(path):
            return hermes_state.SessionDB(path.with_name("other.db"))
    """,
    )
    before = snapshot(host.home)
    rollback = host.run_task("rollback", to=promotion)
    assert rollback["status"] == "rolled_back" and "does not find all of" in rollback["errors"][0]
    swap = answer(host.approved("default_profile: coder\nprofiles: {coder: {}, assistant: {}}"))
    assert swap["status"] == "refused" and "does not find all of" in swap["errors"][0]
    assert snapshot(host.home) == before

    # What moves no history needs no confirmation.
    declaration = PROMOTE.replace("]}", "], config: {agent: {max_turns: 7}}}")
    assert "ehears" not in describe(host.converge(declaration))
    host.back_up("untested")
    host.roll_back(host.latest_run)


def test_a_database_with_an_untested_schema_is_rehearsed_by_default(hand_built):
    assert "ehears" not in describe(hand_built.plan(PROMOTE))
    query(hand_built.assistant / "state.db", "UPDATE schema_version SET version = 99")
    assert "Schema 99 of ~/.hermes/profiles/assistant/state.db" in describe(hand_built.plan())
    assert "Rehearsed on a copy first" in describe(hand_built.converge())
