import json

from support.fleets import new_fleet, write


def test_a_directory_host_keeps_to_its_directory(tmp_path):
    fleet = new_fleet(tmp_path / "fleet")
    outside = tmp_path / "outside"
    outside.mkdir()
    fleet.declare(
        f"user: someone\nhome: {outside}/hermes\ngateway: {{state: running}}\nprofiles: {{coder: {{aliases: [hack]}}}}"
    )
    write(
        fleet.directory / "inventory/hosts.yaml",
        "hosts: {real: {ssh_hostname: 127.0.0.1, ssh_port: 9}}",
    )
    fleet.run("lab", "up")
    env = {"HOME": str(outside), "HERMES_HOME": str(outside), "XDG_CONFIG_HOME": str(outside)}
    assert list(json.loads(fleet.run("apply", "--yes", "--json", env=env).stdout)["hosts"]) == [
        "lab1"
    ]
    fleet.run("verify", env=env)
    assert list(outside.iterdir()) == []
    assert (fleet.directory / ".lab/lab1/home/.hermes/profiles/coder").is_dir()
    assert "up already" in fleet.run("lab", "up", status=2).stderr
    fleet.run("lab", "down")
    assert not (fleet.directory / ".lab").exists()


def test_a_directory_host_starts_no_program_so_no_systemctl(hand_built, monkeypatch):
    def forbidden(command, **options):
        raise AssertionError(command)

    monkeypatch.setattr("subprocess.Popen", forbidden)
    assert hand_built.converge()["gateway"] == "none"


def test_a_stock_operation_never_runs_on_this_machine(empty, tmp_path):
    empty.fleet.deploy(
        f"from pyinfra.operations import server\nserver.shell('touch {tmp_path}/ran')"
    )
    report = empty.fleet.report("apply", "--yes", status=1)
    assert report["status"] == "failed" and "lab up --containers" in "".join(report["errors"])
    assert not (tmp_path / "ran").exists()
