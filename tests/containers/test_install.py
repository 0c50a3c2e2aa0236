import subprocess

from support import wheels
from support.containers import UNIT, eventually
from support.fleets import write

BUILD_A_PACKAGE = """mkdir -p /srv/debs/p/DEBIAN && cd /srv/debs
printf 'Package: extra\\nVersion: 1\\nArchitecture: all\\nMaintainer: -\\nDescription: -\\n' > p/DEBIAN/control
dpkg-deb -b p extra.deb && { cat p/DEBIAN/control; echo "Filename: ./extra.deb"; echo "Size: $(stat -c %s extra.deb)"; echo "SHA256: $(sha256sum < extra.deb | cut -c-64)"; } > Packages
echo 'deb [trusted=yes] file:/srv/debs ./' > /etc/apt/sources.list"""
MCP_SERVER = """\
    import os
    from mcp.server.fastmcp import FastMCP

    server = FastMCP("tracker")
    server.tool(name="count_issues", description=f"Knows {len(os.environ['TOKEN'])}")(lambda: 3)
    server.run()
"""
DECLARATION = """
    install: {package: "%(package)s", wheels: /srv/wheels}
    default_profile: assistant
    profiles:
      assistant:
        aliases: [juniper]
        config:
          model: {provider: custom, default: m, base_url: "http://127.0.0.1:8099/v1", api_key: key, context_length: 131072}
          platforms: {telegram: {extra: {base_url: "http://127.0.0.1:8099/bot"}}}
          model_catalog: {enabled: false}
          security: {tirith_enabled: false, allow_lazy_installs: false}
        env:
          TELEGRAM_BOT_TOKEN: "%(token)s"
          TELEGRAM_ALLOWED_USERS: "41"
          TELEGRAM_HOME_CHANNEL: "41"
          HERMES_TELEGRAM_DISABLE_FALLBACK_IPS: "1"
          HERMES_GATEWAY_MAX_STARTS: "0"
        %(agent)s
    gateway: {start_timeout: 60}
    %(backups)s
"""
AGENT = """skills: {notes: {}}
        files: {scripts/tracker.py: tracker.py}
        initial: {files: {memories/USER.md: user.md}}
        jobs: {greeting: {schedule: "* * * * *", prompt: Good morning, deliver: "telegram:-7"}}
        mcp_servers:
          tracker:
            command: /bin/sh
            args: [-c, 'exec $(dirname $(realpath /home/ada/.local/bin/hermes))/python /home/ada/.hermes/scripts/tracker.py']
            env: {TOKEN: !secret password }"""
RESTIC = 'backups: {restic: {repository: "%s", password: !secret password, keep: {last: 3}}}'
SCHEMA = "import sqlite3; print(*sqlite3.connect('/home/ada/.hermes/state.db').execute('SELECT version FROM schema_version').fetchone())"


def make_bare(host, *versions):
    host.sh(f"rm -r /opt/hermes /usr/local/bin/hermes; {BUILD_A_PACKAGE}", "root")
    wheels.send(host, *versions)
    host.log_in_as("deploy", hermes_user="ada")
    host.fleet.deploy("""
        from roles.agent import agent
        from roles.host import host

        host("ada", packages=["python3-venv", "extra"])
        agent()
    """)


def declare(host, version, token="700000001:token", agent="", backups=""):
    package = wheels.REQUIREMENT.format(version)
    host.fleet.declare(
        DECLARATION % {"package": package, "token": token, "agent": agent, "backups": backups}
    )


def test_an_upgrade_and_its_rollback_keep_the_chat(empty):
    host, fleet = empty, empty.fleet
    make_bare(host, "0.18.2", "0.19.0")

    def running():
        pid = host.sh(f"systemctl --user -M ada@ show -P MainPID {UNIT}", "root")
        python = f"$(cut -d '' -f1 /proc/{pid}/cmdline) -I -B"
        version = host.sh(python, "root", "import hermes_cli; print(hermes_cli.__version__)")
        return pid, version, host.sh("runuser -u ada python3", "root", SCHEMA)

    declare(host, "0.18.2")
    fleet.run("apply", "--yes")
    assert host.chat("one") == "m was shown: one"
    old = running()
    assert old[1:] == ("0.18.2", "19")

    declare(host, "0.0.1")
    assert "No matching distribution" in fleet.report("apply", "--yes", status=1)["errors"][0]
    assert running() == old

    # The new Hermes starts and migrates the database, but its bot is rejected.
    declare(host, "0.19.0", token="999999:revoked")
    assert fleet.report("apply", "--yes", status=1)["status"] == "rolled_back"
    assert running()[1:] == old[1:]
    assert host.chat("two") == "m was shown: one / two"

    declare(host, "0.19.0")
    assert "built first" not in fleet.run("apply", "--yes", "--rehearse").stdout
    assert host.chat("three") == "m was shown: one / two / three"
    assert running()[1:] == ("0.19.0", "22")
    fleet.run("plan")
    fleet.run("verify")

    declare(host, "0.18.2")
    assert "has schema 22" in fleet.report("plan", status=1)["errors"][0]
    fleet.run("rollback", "--yes")
    assert running()[1:] == old[1:]
    assert host.chat("four") == "m was shown: one / two / three / four"
    fleet.run("plan")
    fleet.run("verify")


def test_a_bare_host_becomes_an_agent_and_another_takes_its_place_from_restic(lab_up):
    [host] = lab_up()
    fleet = host.fleet
    make_bare(host, "0.19.0")
    host.sh("install -d -m 777 /srv/restic", "root")
    fleet.store(password="pl4nted")
    write(
        fleet.directory / "skills/notes/SKILL.md",
        "---\nname: notes\ndescription: Keeps notes\n---\nWrite.\n",
    )
    write(fleet.directory / "files/tracker.py", MCP_SERVER)
    write(fleet.directory / "files/user.md", "A stranger.\n")
    declare(host, "0.19.0", agent=AGENT, backups=RESTIC % "/srv/restic")
    fleet.run("apply", "--yes")
    fleet.run("plan")
    host.sh("dpkg -s extra")
    assert host.chat("my cat is Miso") == "m was shown: my cat is Miso"
    assert "notes: Keeps notes" in str(host.prompts())
    assert "count_issues" in host.sh("sudo -iu ada .local/bin/juniper mcp test tracker")
    eventually(lambda: "Good morning" in str(host.sent()), 200)

    user_manager = "systemctl --user -M ada@"
    pid = host.sh(f"{user_manager} show -P MainPID {UNIT}", "root")
    declare(host, "0.19.0", token="700000002:other", agent=AGENT, backups=RESTIC % "/proc/none")
    assert "`restic init` failed" in fleet.report("apply", "--yes", status=1)["errors"][0]
    assert host.sh(f"{user_manager} show -P MainPID {UNIT}", "root") == pid
    declare(host, "0.19.0", agent=AGENT, backups=RESTIC % "/srv/restic")
    host.sh(f"{user_manager} stop hermes-backup.timer", "root")
    assert fleet.report("apply", "--yes")["gateway"] == "none"

    # The timer itself fires, a second after it is told to.
    soon = "[Timer]\nOnActiveSec=1\nRandomizedDelaySec=0\nAccuracySec=1\n"
    drop_in = "~ada/.config/systemd/user/hermes-backup.timer.d"
    host.sh("echo Has a cat. > ~ada/.hermes/memories/USER.md", "root")
    host.sh(f"mkdir {drop_in}; cat > {drop_in}/soon.conf", "root", soon)
    host.sh(f"{user_manager} daemon-reload; {user_manager} restart hermes-backup.timer", "root")
    eventually(
        lambda: host.sh("cat ~ada/.hermes/.hermes-fleet/restic/status.json", "root", check=False),
        120,
    )
    assert "The last good off-host backup is 0:0" in fleet.run("verify").stdout
    repository = subprocess.check_output(host.command("tar -C /srv -c restic", "root"))

    fleet.run("lab", "down")
    [host] = lab_up(fleet=fleet)
    make_bare(host, "0.19.0")
    subprocess.run(host.command("tar -C /srv -x", "root"), input=repository, check=True)
    fleet.pyinfra("roles.host.host", "user=ada", 'packages=["restic"]', "-y")
    assert fleet.report("restore", "--yes")["gateway"] == "start"
    assert host.chat("who is my cat") == "m was shown: my cat is Miso / who is my cat"
    fleet.run("apply", "--yes", "--release")
    assert host.sh("cat ~ada/.hermes/memories/USER.md", "root") == "Has a cat."
    fleet.run("plan")
    fleet.run("verify")
