import json

from support.fleets import write

EACH_ALONE = """
    hermes.promotion("assistant")
    hermes.profiles({"intern": {"config": {"a": 1}, "env": {"K": "planted-secret"}, "display_name": "I"}})
    hermes.credentials({"assistant": ["telegram"]})
    hermes.home_mode({"intern": "profile"})
    hermes.aliases({"intern": ["int"]})
    hermes.aliases({"assistant": ["juniper"]})
    hermes.active_profile("intern")
    hermes.desktop("intern")
    hermes.gateway(routes=[{"name": "r", "platform": "slack", "chat_id": "C1", "profile": "coder"}])
"""


def rows(fleet, *arguments, **options):
    results = json.loads(fleet.pyinfra(*arguments, "--json", "-y", **options).stdout)["results"]
    return {row["name"].rpartition(": ")[2]: row for row in results["operations"]}


def changed(fleet, *arguments):
    return [name for name, row in rows(fleet, *arguments).items() if row["success"]]


def test_each_concern_has_its_own_true_row(hand_built):
    fleet = hand_built.fleet
    assert len(changed(fleet, "deploy.py")) == 9
    assert changed(fleet, "deploy.py") == []
    (hand_built.bin / "juniper").unlink()
    planned = json.loads(fleet.pyinfra("deploy.py", "--json", "--dry").stdout)["plan"]
    assert [row["name"].rpartition(": ")[2] for row in planned if row["hosts_with_change"]] == [
        "transaction",
        "aliases",
    ]
    assert not (hand_built.bin / "juniper").exists()
    assert changed(fleet, "deploy.py") == ["transaction", "aliases"]


def test_each_operation_works_alone(hand_built):
    fleet = hand_built.fleet
    fleet.deploy(EACH_ALONE)
    # Asked to confirm, pyinfra plans every operation before the first one has run.
    output = fleet.pyinfra("deploy.py", stdin="\n").output
    assert "planted-secret" not in output
    intern = hand_built.root / "profiles/intern"
    assert hand_built.config(intern) == {
        "a": 1,
        "terminal": {"home_mode": "profile"},
        "platforms": {"telegram": {"enabled": False}},
    }
    assert (hand_built.bin / "int").exists() and (hand_built.bin / "juniper").exists()
    assert (hand_built.root / "active_profile").read_text() == "intern\n"
    assert changed(fleet, "deploy.py") == []


def test_the_cli_runs_a_deploy_whose_operations_depend_on_each_other(hand_built):
    hand_built.fleet.deploy(EACH_ALONE)
    assert hand_built.fleet.report("apply", "--yes")["status"] == "changed"
    assert hand_built.fleet.report("plan")["status"] == "converged"


def test_an_operation_runs_from_the_command_line(hand_built):
    assert changed(hand_built.fleet, "hermes_fleet.operations.active_profile", "coder") == [
        "active_profile"
    ]
    assert (hand_built.root / "active_profile").read_text() == "coder\n"


def test_a_hook_fires_only_after_its_concern_has_changed(empty):
    fleet = empty.fleet
    fleet.deploy("""
        from pyinfra.operations import python

        def count():
            with open("fired", "a") as file:
                file.write("x")

        python.call(function=count, _if=hermes.converge().aliases.did_change)
    """)
    fleet.run("apply", "--yes")
    fleet.run("plan")
    write(empty.root / "SOUL.md", "drift")
    fleet.run("apply", "--yes")
    assert (fleet.directory / "fired").read_text() == "x"


def test_an_exception_in_a_later_operation_does_not_hide_what_changed(empty):
    empty.fleet.deploy("""
        from pyinfra.operations import server

        hermes.converge()
        server.shell("true", _if=lambda: 1 / 0)
    """)
    report = empty.fleet.report("apply", "--yes", status=1)
    assert report["status"] == "failed" and report["receipt"]
    assert "deploy.py:6: ZeroDivisionError" in report["errors"][0]


def test_errors_fail_the_run_with_their_reason(empty):
    write(empty.root / "config.yaml", "a: [")
    assert (
        "refused: ~/.hermes/config.yaml is not valid YAML"
        in empty.fleet.pyinfra("deploy.py", "-y", status=1).output
    )
    empty.fleet.deploy('hermes.aliases({"coder": ["Bad Name"]})')
    assert "is not a valid name" in empty.fleet.pyinfra("deploy.py", "-y", status=1).output
    empty.fleet.declare("nope: 1")
    assert (
        "group_data/all.yaml:2: hermes.nope"
        in empty.fleet.pyinfra("deploy.py", "-y", status=1).output
    )
