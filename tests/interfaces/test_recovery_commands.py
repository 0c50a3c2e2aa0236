import json

from support.fleets import new_fleet, write

DECLARATION = "profiles: {default: {config: {a: %d}, env: {KEY: !env SECRET}}}\nbackups: {keep: 1}"
SECRET = {"SECRET": "hunter2-hunter2"}


def statuses(done):
    return {host: report["status"] for host, report in json.loads(done.stdout)["hosts"].items()}


def test_a_rollback_undoes_the_latest_run_on_the_hosts_that_it_changed(tmp_path):
    fleet = new_fleet(tmp_path)
    fleet.run("lab", "up", "--hosts", "2")
    assert "no run has changed these hosts" in fleet.run("rollback", "--yes", status=2).stderr
    fleet.declare(DECLARATION % 1)
    fleet.run("apply", "--yes", env=SECRET)
    fleet.declare(DECLARATION % 2)
    fleet.run("apply", "--yes", "--limit", "lab2", env=SECRET)

    # None of these needs the secret.
    declined = fleet.run("rollback", stdin="n\n", status=1)
    assert (
        "~ update ~/.hermes/config.yaml" in declined.stdout
        and "The declaration is not changed" in declined.stdout
    )
    assert statuses(fleet.run("rollback", "--yes", "--json")) == {
        "lab1": "converged",
        "lab2": "changed",
    }
    assert statuses(fleet.run("rollback", "--yes", "--json")) == {
        "lab1": "converged",
        "lab2": "converged",
    }
    assert "a: 1" in (tmp_path / ".lab/lab2/home/.hermes/config.yaml").read_text()
    listed = json.loads(fleet.run("history", "--json").stdout)["hosts"]
    first, second, rollback = listed["lab2"]["entries"]
    assert (
        first["id"] == listed["lab1"]["entries"][0]["id"] and second["undone_by"] == rollback["id"]
    )
    assert second["changes"] == "profiles (1)" and second["size"] > 0
    assert f"undone by {rollback['id']}" in fleet.run("history").stdout
    assert (
        "no host has a run or backup typo" in fleet.run("rollback", "--to", "typo", status=2).stderr
    )

    # A rotated secret is no new declaration.
    rotated = {"SECRET": "hunter3-hunter3"}
    assert "was rolled back by run" in fleet.run("plan", env=rotated, status=3).stdout
    assert statuses(fleet.run("apply", "--yes", "--json", env=rotated, status=1)) == {
        "lab1": "changed",
        "lab2": "skipped",
    }
    assert "was rolled back by run" in fleet.pyinfra("deploy.py", "-y", env=rotated).output
    assert "a: 1" in (tmp_path / ".lab/lab2/home/.hermes/config.yaml").read_text()
    fleet.run("apply", stdin="y\n", env=rotated)
    fleet.run("plan", env=rotated)

    assert statuses(fleet.run("rollback", "--yes", "--json", "--to", second["id"])) == {
        "lab1": "changed",
        "lab2": "changed",
    }


def test_a_backup_asks_only_before_it_prunes(hand_built):
    fleet = hand_built.fleet
    fleet.declare(DECLARATION % 1)
    assert "The backup is verified" in fleet.run("backup", "--label", "a").stdout
    assert fleet.report("backup", "--label", "a")["status"] == "converged"
    fleet.run("backup")
    assert "delete backup backup-" in fleet.run("backup", status=2).stdout
    fleet.run("backup", "--yes")
    [labelled, entry] = fleet.report("history")["entries"]
    assert labelled["id"] == "a"
    assert (entry["kind"], entry["changes"]) == ("backup", "profiles default, assistant, coder")
    assert "start with a letter or digit" in fleet.run("backup", "--label", "../x", status=2).stderr


def test_both_are_idempotent_operations(hand_built):
    fleet = hand_built.fleet

    def changes(deploy):
        fleet.deploy(deploy)
        return json.loads(fleet.pyinfra("deploy.py", "-y", "--json").stdout)["results"]["totals"][
            "success"
        ]

    assert [changes("hermes.backup('before')") for _ in range(2)] == [1, 0]
    assert changes("hermes.promotion('assistant')") == 1
    write(hand_built.root / "memories/MEMORY.md", "newer")
    assert [changes("hermes.rollback('before')") for _ in range(2)] == [1, 0]
    assert (hand_built.assistant / "memories/MEMORY.md").read_text() == "newer"
    assert changes("hermes.promotion('assistant')") == 0
    fleet.pyinfra("deploy.py", "-y", "--data", "hermes_release=true")
    assert not hand_built.assistant.exists()
