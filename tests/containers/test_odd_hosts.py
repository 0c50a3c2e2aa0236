"""Hosts that differ from the lab's. Each oddity works, or the run says what to do."""

import shlex

import pytest
from support.containers import UNIT, Container
from support.fleets import new_fleet

from hermes_fleet.lab.commands import GUEST

SIMPLE = "profiles: {coder: {aliases: [coder]}}\ngateway: {state: installed}"
PASSWORD = "it's $a \\sesame!"
# In Latin-1, on both streams, with no last newline, and again when the shell ends.
NOISE = r"""printf 'caf\351'; printf '\377\033[2J' >&2; trap 'printf bye' EXIT"""
OLD_PYTHON = 'exec /opt/newer -c "import sys; sys.version_info = (3, 9, 2); $6"'
NO_POLKIT = "rm /usr/bin/pkcheck; systemctl mask --now polkit"
NOEXEC = "for place in /tmp /var/tmp; do mount -t tmpfs -o noexec none $place; done"


def on_login(host, user, line):
    host.sh(f"cat > ~{user}/.bashrc", "root", stdin=line)


def install_program(host, path, script):
    host.sh(f"cat > {path}; chmod +x {path}", "root", stdin=f"#!/bin/sh\n{script}\n")


def require_password(host, user):
    host.sh("chpasswd", "root", stdin=f"{user}:{PASSWORD}")
    host.sh(f"echo '{user} ALL=(ALL) ALL' > /etc/sudoers.d/{user}", "root")


def build_by_hand(host, variables=""):
    script = (GUEST / "hand_built.py").read_text()
    host.sh(f"{variables} /opt/hermes/bin/python -I - lab1", stdin=script)


def goes_through_everything(host):
    fleet = host.fleet
    fleet.run("plan", status=3)
    fleet.run("backup", "--label", "first")
    fleet.run("apply", "--yes", "--rehearse")
    assert host.running_units() == [UNIT]
    assert host.chat("promoted").endswith("under the pot / promoted")
    fleet.run("plan")
    fleet.run("verify")
    fleet.run("rollback", "--yes")
    assert "hermes-gateway-assistant.service" in host.running_units()
    assert host.chat("back").endswith("under the pot / promoted / back")


def test_an_odd_home_on_another_disk_is_reached_by_a_password_past_a_banner_and_noexec(empty):
    host, home = empty, shlex.quote("/home/Zoë O'Brien 100%")
    host.sh(
        f"""{NOEXEC}; mv ~agent {home}; sed -i "s|:/home/agent:|:"{home}":|" /etc/passwd
        mkdir /disk; mount -t tmpfs -o mode=700,uid=agent none /disk; ln -s /disk {home}/.hermes
        printf 'caf\\351\\n' > /etc/banner; echo Banner /etc/banner >> /etc/ssh/sshd_config
        systemctl restart ssh""",
        "root",
    )
    build_by_hand(host)
    require_password(host, "deploy")
    on_login(host, "deploy", f"cat /proc/$$/cmdline >> ~/commands; {NOISE}")
    host.log_in_as("deploy", _sudo_password=PASSWORD)

    goes_through_everything(host)

    commands = host.sh("cat ~deploy/commands; journalctl", "root")
    assert "hermes-fleet-script" in commands and "USER=agent" in commands
    assert "sesame" not in commands


def test_a_custom_home_that_is_a_mount_is_promoted_under_tcsh_and_fish(empty):
    host, root = empty, "/srv/my agents $x!y"
    quoted = shlex.quote(root)
    host.sh(f"mkdir {quoted}; mount -t tmpfs -o mode=700,uid=agent none {quoted}", "root")
    build_by_hand(host, f"HERMES_HOME={quoted}")
    host.sh("usermod -s /usr/bin/tcsh deploy; echo 'echo -n hello' > ~deploy/.cshrc", "root")
    host.log_in_as("deploy", hermes={"home": root})

    goes_through_everything(host)

    host.sh("usermod -s /usr/bin/fish deploy; pkill -u deploy sshd", "root")
    host.fleet.run("apply", "--yes", "--release")
    host.fleet.run("verify")
    assert host.sh("ls -d .hermes", check=False) == ""


def test_the_variables_of_a_login_neither_misplace_files_nor_get_lost_on_the_way_to_root(empty):
    host, fleet, private = empty, empty.fleet, "/home/agent/.hermes/profiles/scribe/home"
    host.sh(f"hermes profile create scribe --no-skills --no-alias; mkdir -p {private}")
    host.sh("""mkdir -p xdg/Hermes; echo '{"profile": "gone"}' > xdg/Hermes/active-profile.json""")
    host.sh(NO_POLKIT, "root")
    variables = f"export HOME={private} XDG_CONFIG_HOME=/home/agent/xdg; unset XDG_RUNTIME_DIR"
    on_login(host, "agent", f"{variables}; {NOISE}")
    fleet.declare("""
        home_mode: profile
        profiles: {scribe: {aliases: [scribe]}}
        desktop: {profile: scribe}
    """)

    fleet.run("apply", "--yes")

    fleet.run("plan")
    fleet.run("verify")
    on_login(host, "agent", "")
    assert "scribe" in host.sh("cat xdg/Hermes/active-profile.json")
    host.sh(f"ls .local/bin/scribe .config/systemd/user/{UNIT} /var/lib/systemd/linger/agent")
    assert host.sh(f"find {private} -name .hermes -o -name systemd -o -name bin") == ""


def test_a_user_manager_that_looks_elsewhere_for_units_is_explained(empty):
    host, fleet = empty, empty.fleet
    host.sh(
        "mkdir /etc/systemd/system/user@.service.d; cat > /etc/systemd/system/user@.service.d/xdg.conf;"
        "systemctl daemon-reload; systemctl stop user@$(id -u agent)",
        "root",
        stdin="[Service]\nEnvironment='XDG_CONFIG_HOME=/home/agent/my xdg'\n",
    )
    fleet.declare("profiles: {}")
    report = fleet.report("apply", "--yes", status=1)
    assert report["status"] == "refused"
    assert "in /home/agent/my xdg/systemd/user, and Hermes keeps" in report["errors"][0]

    host.sh(
        "mkdir -p 'my xdg/systemd' .config/systemd/user; ln -s ~/.config/systemd/user 'my xdg/systemd'"
    )
    fleet.run("apply", "--yes")
    fleet.run("plan")


@pytest.fixture(scope="module")
def shared(containers_work, tmp_path_factory):
    fleet = new_fleet(tmp_path_factory.mktemp("shared") / "fleet")
    fleet.run("lab", "up", "--containers")
    try:
        host = Container(fleet)
        require_password(host, "deploy")
        host.sh(NOEXEC, "root")
        yield host
    finally:
        fleet.run("lab", "down")


@pytest.fixture
def host(shared):
    """No test changes its Hermes home."""
    inventory, deploy = shared.lab / "hosts.yaml", shared.fleet.directory / "deploy.py"
    originals = {path: path.read_text() for path in (inventory, deploy)}
    shared.fleet.declare(SIMPLE)
    yield shared
    shared.sh("rm -rf ~agent/.bashrc /usr/local/bin/python3* /home/agent/elsewhere", "root")
    for path, text in originals.items():
        path.write_text(text)


def error_of(host, *command):
    [error] = host.fleet.report(*(command or ["plan"]), status=1)["errors"]
    return error


def test_no_password_of_a_connection_is_logged(host):
    host.log_in_as("deploy", _sudo_password=PASSWORD, ssh_password="open sesame")
    for command in ("plan", "verify"):
        assert "sesame" not in host.fleet.run(command, "-vvv", status=(1, 3)).output


def test_a_password_that_sudo_does_not_need_does_no_harm(host):
    host.log_in_as("agent", "deploy", _sudo_password="unused")
    host.fleet.run("plan", status=3)


def test_a_python_that_does_not_start_is_explained(host):
    install_program(host, "/usr/local/bin/python3", "echo 'libz.so.1: cannot open' >&2; exit 1")
    assert "does not start (libz.so.1: cannot open)" in error_of(host)


def test_a_python3_that_is_too_old_gives_way_to_a_newer_or_a_declared_one(empty):
    host, fleet = empty, empty.fleet
    host.sh("mv /usr/bin/python3.11 /opt/newer; rm /usr/bin/python3", "root")
    install_program(host, "/usr/bin/python3", OLD_PYTHON)
    # As on RHEL 9.
    host.sh("echo 'Defaults secure_path=/usr/sbin:/usr/bin' > /etc/sudoers.d/path", "root")
    restic = "backups: {restic: {repository: /home/agent/repository, password: !env PASSWORD }}"
    fleet.declare(f"profiles: {{coder: {{}}}}\ngateway: {{state: installed}}\n{restic}")
    fleet.environment["PASSWORD"] = "for restic"
    host.log_in_as("deploy")
    assert "python3 is older than 3.10; install python3.10 or later, or set" in error_of(host)

    host.sh("ln -s /opt/newer /usr/local/bin/python3.11", "root")
    fleet.run("apply", "--yes")
    fleet.run("plan")
    read_service = "cat .config/systemd/user/*backup*.service"
    assert '/usr/bin/env "/usr/local/bin/python3.11" -I' in host.sh(read_service)

    host.sh("rm /usr/local/bin/python3.11; ln -s /opt/newer ~agent/python", "root")
    host.log_in_as("deploy", python_interpreter="/home/agent/python")
    fleet.run("apply", "--yes")
    assert '/usr/bin/env "/home/agent/python" -I' in host.sh(read_service)
    host.log_in_as("root")
    assert "would run as root, but another user can replace it" in error_of(host)
    host.log_in_as("root", python_interpreter="/opt/newer")
    fleet.run("plan", status=3)
    host.log_in_as("root", python_interpreter="/opt/missing")
    assert "/opt/missing is not installed; correct `python_interpreter`" in error_of(host)


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("exec yes", "printed more than 64 MiB; look at its login scripts"),
        ("exec yes >&2", "printed more than 64 MiB; look at its login scripts"),
        ("exit", "look at its shell and login scripts"),
        # It takes what is meant for Python as commands, and repeats them in its errors.
        ("exec cat >&2", "look at its shell and login scripts"),
    ],
)
def test_a_login_that_never_gets_to_the_command_is_explained(host, line, advice):
    host.fleet.declare("profiles: {default: {env: {KEY: hunter2}}}")
    on_login(host, "agent", line)
    assert advice in (error := error_of(host)) and "hunter2" not in error


def test_root_does_not_work_in_a_home_where_the_agent_can_put_links(host):
    host.sh("ln -s /etc elsewhere")
    host.log_in_as("root", None, hermes={"home": "/home/agent/elsewhere"})
    assert "declare `user: agent`" in error_of(host, "apply", "--yes")
    assert "declare `user: agent`" in host.fleet.run("verify", status=1).stdout


def test_a_link_in_the_agents_home_is_followed_with_the_agents_rights(host):
    host.sh("install -m 600 /dev/stdin /etc/roots-own", "root", stdin="KEY=roots-own\n")
    host.sh("mkdir elsewhere; ln -s /etc/roots-own elsewhere/.env")
    host.log_in_as("root", hermes={"home": "~/elsewhere"})
    host.fleet.declare("profiles: {default: {env: {KEY: other}}}")
    for command in (["apply", "--yes"], ["adopt"]):
        assert "Permission denied" in error_of(host, *command)
    assert host.sh("cat /etc/roots-own", "root") == "KEY=roots-own"


def test_the_root_helper_takes_no_pattern_for_a_unit(host):
    for name, user in (("pair-ours", "User=agent"), ("pair-roots", "")):
        host.sh(f"systemd-run --unit {name} {user and '-p'} {user} sleep 600", "root")
    helper = (GUEST.parent.parent / "host/root_helper.py").read_text()
    needs = ["pair-*.service", "pair-ours.service", "pair-roots.service"]
    ask = f"print(*{{line[-1] for line in allowed_commands(pwd.getpwnam('agent'), {needs})}})"
    allowed = host.sh("python3", "root", stdin=f"{helper}\n{ask}")
    assert set(allowed.split()) == {"agent", "pair-ours.service"}
