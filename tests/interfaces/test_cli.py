import json
import socket

from support.fleets import TOKEN, Fleet, write
from support.hosts import snapshot

MARKER = "planted-marker-8f3a"


def test_plan_apply_verify_and_a_clean_second_plan(hand_built):
    fleet = hand_built.fleet
    fleet.run("check")
    before = snapshot(hand_built.home)
    plan = fleet.run("plan", status=3).stdout
    assert snapshot(hand_built.home) == before
    assert plan.startswith("lab1: drifted\n  promotion\n    > move ")
    assert (
        "  credentials\n    ~ update ~/.hermes/profiles/coder/.env\n        - TELEGRAM_BOT_TOKEN\n"
        in plan
    )
    assert "No gateway will restart." in plan and TOKEN not in plan
    fleet.run("verify", status=1)

    planned, applied = fleet.report("plan", status=3), fleet.report("apply", "--yes")
    assert (planned["status"], applied["status"]) == ("drifted", "changed")
    assert [step["concern"] for step in applied["steps"]] == [
        step["concern"] for step in planned["steps"]
    ]

    assert fleet.report("verify")["status"] == "converged"
    converged = snapshot(hand_built.home)
    for command in (["plan"], ["apply"], ["apply", "--yes"]):
        report = fleet.report(*command)
        assert (report["status"], report["steps"]) == ("converged", [])
    assert snapshot(hand_built.home) == converged


def test_apply_changes_nothing_without_a_yes(empty):
    assert "pass --yes" in empty.fleet.run("apply", status=2).stderr
    assert empty.fleet.report("apply", stdin="n\n", status=1)["status"] == "skipped"
    assert not empty.root.exists()
    assert "lab1: changed" in empty.fleet.run("apply", stdin="y\n").stdout


def test_bad_usage_and_bad_declarations_exit_2_with_one_json_document(empty):
    fleet = empty.fleet

    def errors(*arguments):
        document = json.loads(fleet.run(*arguments, "--json", status=2).stdout)
        assert document["hosts"] == {}
        return "\n".join(document["errors"])

    assert "matches no host" in errors("plan", "--limit", "nobody")
    assert "No such option" in errors("plan", "--nope")
    assert "is missing; pass --fleet" in errors("--fleet", "roles", "plan")
    fleet.deploy("\nhermes.converge()\nundefined_name")
    assert "deploy.py:4: NameError" in errors("plan")
    fleet.deploy("def (")
    assert "deploy.py:2: SyntaxError" in errors("plan")
    fleet.declare("profles: {}")
    for command in ("check", "plan", "apply", "verify"):
        assert "group_data/all.yaml:2: hermes.profles" in errors(command)


def test_one_refused_host_does_not_hold_up_the_others(empty):
    fleet = empty.fleet
    fleet.run("lab", "down")
    fleet.run("lab", "up", "--hosts", "3", "--group", "web")
    write(fleet.directory / ".lab/lab2/home/.hermes/config.yaml", "a: [")
    hosts = json.loads(
        fleet.run("apply", "--yes", "--json", "--limit", "lab[12]", status=1).stdout
    )["hosts"]
    assert {name: host["status"] for name, host in hosts.items()} == {
        "lab1": "changed",
        "lab2": "refused",
    }
    assert (
        "Plan: 1 host converged, 1 host refused, 1 host drifted."
        in fleet.run("plan", "--limit", "web", status=1).stdout
    )


def test_an_unreachable_host_is_reported(empty):
    fleet = empty.fleet
    fleet.run("lab", "down")
    assert "has no hosts" in fleet.run("plan", status=2).stderr
    assert "has no hosts" in fleet.pyinfra("deploy.py", "-y", status=1).stderr
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"ssh_hostname: 127.0.0.1, ssh_port: {closed.getsockname()[1]}, ssh_config_file: /dev/null"
        write(fleet.directory / "inventory/hosts.yaml", f"hosts: {{lab1: {{{address}}}}}")
        for command in (["plan"], ["apply", "--yes"], ["verify"]):
            report = fleet.report(*command, status=1)
            assert report["status"] == "unreachable" and "Could not connect" in report["errors"][0]


def test_a_secret_is_in_no_output_of_either_interface(hand_built):
    fleet, env = hand_built.fleet, {"THE_SECRET": MARKER}
    hand_built.append(hand_built.coder / "config.yaml", f"plain: old-{MARKER}\n")
    fleet.declare("""
        default_profile: assistant
        profiles:
          assistant: {bots: [telegram], env: {A: !env THE_SECRET }}
          coder: {config: {plain: !env THE_SECRET , x: {api_key: !env THE_SECRET }}}
    """)
    fleet.run("check")
    assert "needs the environment variable THE_SECRET" in fleet.run("plan", status=2).stderr
    runs = [
        fleet.run("plan", "-vvv", status=3, env=env),
        fleet.run("verify", "-vvv", status=1, env=env),
        fleet.pyinfra("debug-inventory", env=env),
        fleet.pyinfra("deploy.py", "-vvv", "--debug", "--debug-operations", "--diff", env=env),
        fleet.pyinfra("deploy.py", "-vvv", "--debug", "--json", "-y", env=env),
        fleet.run("verify", "-vvv", "--json", env=env),
    ]
    assert hand_built.env(hand_built.root)["A"] == MARKER
    hand_built.append(hand_built.coder / "config.yaml", f"broken: [{MARKER}\n")
    runs += [
        fleet.run("apply", "-vvv", "--yes", status=1, env=env),
        fleet.run("verify", "-vvv", status=1, env=env),
        fleet.pyinfra("deploy.py", "-vvv", "--debug", "-y", status=1, env=env),
    ]
    for run in runs:
        assert MARKER not in run.output and TOKEN not in run.output, run.args


def test_what_a_host_returns_cannot_steer_the_terminal(empty):
    write(empty.root / "SOUL.md", "Old.\n")
    write(empty.fleet.directory / "templates/assistant.md.j2", "\x1b[2J [bold]x[/bold]\n")
    assert "+ \\x1b[2J [bold]x[/bold]" in empty.fleet.run("plan", status=3).stdout


def test_init_overwrites_nothing(tmp_path):
    write(tmp_path / "deploy.py", "mine")
    assert "already has deploy.py" in Fleet(tmp_path).run("init", ".", status=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["deploy.py"]
