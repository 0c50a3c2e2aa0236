"""Records the samples of a release, by running that release against a lab container.

    PYTHONPATH=tests .venv/bin/python tests/stored/record_release.py RELEASE_CHECKOUT/.venv

This needs root. It writes tests/stored/release-VERSION, and never overwrites one.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from support import home_cache, samples
from support.containers import Container
from support.fleets import REPOSITORY, new_fleet, write

# Appended to the release's `host/journal.py` on the host. /tmp/interrupt names the last mark.
FAULT_INJECTION = """
_mark, _perform = Journal.mark, Journal.perform

def _is_interrupted_at(name):
    return os.path.exists("/tmp/interrupt") and Path("/tmp/interrupt").read_text().strip() == name

def _mark_or_exit(self, name):
    if name == "changed" and _is_interrupted_at(name):
        os._exit(1)
    _mark(self, name)
    if _is_interrupted_at(name):
        os._exit(1)

def _perform_or_fail(self, effect, systemd):
    _perform(self, effect, systemd)
    if isinstance(effect, services.StartGateways) and _is_interrupted_at("undoing"):
        raise Failure("the gateway is not healthy")

Journal.mark, Journal.perform = _mark_or_exit, _perform_or_fail
"""
DESCRIBE_RELEASE = """
import importlib.metadata, json
from hermes_fleet.host.journal import _UNDO
from hermes_fleet.verify.suite import CHECKS

names = [check.__name__.removeprefix("check_").replace("_", " ") for check, _ in CHECKS]
version = importlib.metadata.version("hermes-fleet")
print(json.dumps({"version": version, "undo_kinds": sorted(_UNDO), "check_names": sorted(names)}))
"""
# Hermes' bundled skills, logs and caches are no format of ours, and would take megabytes.
REMOVE_BULK = """cd .hermes; for home in . profiles/*; do
    rm -rf $home/skills/* $home/skills/.??* $home/logs/* $home/cache; touch $home/.no-bundled-skills
done"""
# Of the root's files, these belong to the host or are unknown to Hermes. The undo of an upgrade
# leaves each database with mode 0600.
ADD_FILES = """set -e; cd .hermes
touch ESTOP; echo '{}' > webhook_subscriptions.json; echo 'Not from Hermes.' > notes.txt
find . -name '*.db' -exec chmod 600 {} +
cd profiles/assistant; mkdir skills/garden; echo Ferns. > skills/garden/SKILL.md; chmod 644 .env"""
# It has the command-line protocol of upstream's installer, and migrates the root's database.
INSTALLER = """\
case "$*" in *--manifest*) echo '{"stages": [{"name": "products"}]}'; exit ;; esac
cd "$(dirname "$0")/.."
mkdir -p .hermes/bin && echo '#!/bin/sh' > .hermes/bin/hermes && chmod +x .hermes/bin/hermes
python3 -c "import sqlite3; sqlite3.connect('$HOME/.hermes/state.db').executescript(
    'UPDATE schema_version SET version = 30; ALTER TABLE sessions DROP COLUMN billing_mode')"
"""
UPSTREAM_FILES = {
    "scripts/install.sh": INSTALLER,
    "pm/lock.json": "",
    "install-stamp.json": '{"baseVersion": "0.23.0"}',
    "hermes_cli/config_defaults.py": "",
    "hermes_state.py": "SCHEMA_VERSION = 30\n",
}
PROMOTED = """
    default_profile: assistant
    profiles:
      assistant: {bots: [telegram], aliases: [juniper], config: {agent: {max_turns: 60}}}
      coder: {skills: {notes: {}}}
      intern: {clone_from: assistant}
    gateway: {state: installed}
"""
SWAPPED = """
    default_profile: coder
    profiles: {assistant: {bots: [telegram], aliases: [juniper]}, coder: {}, intern: {}}
    gateway: {state: installed}
"""
RUNNING = """
    default_profile: assistant
    home_mode: real
    profiles:
      assistant:
        display_name: Juniper
        aliases: [juniper]
        bots: [telegram]
        soul: assistant.md.j2
        config: {agent: {max_turns: 60}, curator: {interval_hours: !absent }}
        env: {EXAMPLE_KEY: !env RESTIC_PASSWORD }
        skills: {notes: {}}
        mcp_servers: {tracker: {command: /bin/true, enabled: false}}
        jobs: {report: {schedule: every 24h, prompt: Report., paused: true}}
      coder: {}
    gateway:
      routes: [{name: dev, platform: telegram, chat_id: "-10020001", profile: coder}]
    desktop: {profile: assistant}
    backups:
      restic: {repository: /home/agent/restic, password: !env RESTIC_PASSWORD, keep: {last: 2}}
"""
CODER_UNIT = """\
[Service]
User=agent
ExecStart=/opt/hermes/bin/hermes -p coder gateway run
[Install]
WantedBy=multi-user.target
"""


TURN_WORKER = (REPOSITORY / "tests/support/gateway_0_19.py").read_text()
ROOT = "/home/agent/.hermes"


class Recorder:
    def __init__(self, venv, work_directory):
        self.program = venv / "bin/hermes-fleet"
        self.samples_directory = work_directory / "samples"
        self.fleet = new_fleet(work_directory / "fleet")
        self.fleet.environment |= {**samples.ENVIRONMENT, "LOGNAME": "ops"}
        self.host = Container(self.fleet)
        write(self.fleet.directory / "skills/notes/SKILL.md", "---\nname: notes\n---\nWrite.\n")

    def run_release(self, *arguments, **options):
        # Journals name the operator's machine.
        rename_machine = ("--uts", "sh", "-c", 'hostname laptop; exec "$@"', "sh")
        command = (shutil.which("unshare"), *rename_machine, self.program, *arguments)
        return self.fleet.execute(*command, **options)

    def reset_host(self):
        self.fleet.run("lab", "down")
        archive = home_cache.get_home_archive(self.fleet, ("--hand-built",))
        self.fleet.run("lab", "up", "--containers")
        home_cache.unpack_home(self.host, archive, ())
        self.host.sh(REMOVE_BULK)
        # This sends the host program.
        self.run_release("history")
        self.host.sh(
            "cd .cache/hermes-fleet/*/hermes_fleet/host; rm -f __pycache__/journal.*; cat >> journal.py",
            stdin=FAULT_INJECTION,
        )

    def save_state(self, sample, name="stored"):
        directory = self.samples_directory / sample
        samples.download_files(self.host, directory / name)
        if name == "stored":
            for part in ("group_data", "templates", "skills"):
                shutil.copytree(self.fleet.directory / part, directory / "fleet" / part)

    def kill_release(self, *arguments, mark="changed"):
        self.host.sh(f"echo {mark} > /tmp/interrupt")
        self.run_release(*arguments, "--yes", status=1)
        self.host.sh("rm /tmp/interrupt; test -L .hermes/.hermes-fleet/unfinished")

    def record_interruption(self, sample, *arguments):
        """Leaves the host as it was before the run."""
        self.save_state(sample, "expected")
        self.kill_release(*arguments)
        self.save_state(sample)
        samples.upload_files(self.host, self.samples_directory / sample / "expected")

    def add_coder_chat(self):
        self.host.sh("echo DISCORD_BOT_TOKEN=sample > .hermes/profiles/coder/.env")
        turn = {"gateway": f"{ROOT}/profiles/coder", "multiplexes": False, "routes": []}
        turn |= {"owner": "coder", "platform": "discord", "chat": "7", "text": "fix the build"}
        self.host.sh("cat > /tmp/worker.py", stdin=TURN_WORKER)
        self.host.sh(
            f"HERMES_HOME={turn['gateway']} lab-python /tmp/worker.py", stdin=json.dumps(turn)
        )

    def record_file_samples(self):
        self.reset_host()
        self.add_coder_chat()
        self.host.sh(ADD_FILES)
        self.save_state("finished-runs", "expected")
        self.fleet.declare(PROMOTED)
        self.record_interruption("interrupted-promotion", "apply")
        self.run_release("apply", "--yes")

        self.fleet.declare(SWAPPED)
        self.record_interruption("interrupted-swap", "apply")
        self.run_release("apply", "--yes")

        for name, content in UPSTREAM_FILES.items():
            self.host.sh(f"install -D /dev/stdin /tmp/upstream/{name}", stdin=content)
        commit = self.host.sh(
            "cd /tmp/upstream; git init -q --template=; git add .; "
            "git -c user.name=lab -c user.email=lab@localhost commit -qm 0.23.0; git rev-parse HEAD"
        )
        self.fleet.declare(
            f"{SWAPPED}    install: {{commit: '{commit}', repository: /tmp/upstream}}"
        )
        self.record_interruption("interrupted-upgrade", "apply")
        self.fleet.declare(SWAPPED)
        self.save_state("finished-runs")

        # The multiplexer has moved all of this profile's sessions to the root's database.
        self.host.sh("rm .hermes/profiles/assistant/state.db*")
        self.run_release("backup", "--label", "sample")
        delete = "from hermes_state import SessionDB; db = SessionDB(); [db.delete_session(row['id']) for row in db.search_sessions('telegram')]; db.close()"
        self.host.sh(f"HERMES_HOME={ROOT} lab-python", stdin=delete)
        self.record_interruption("interrupted-session-restore", "rollback", "--to", "sample")

        self.host.sh("cd .hermes; rm -r profiles/assistant/memories; echo damaged > state.db")
        self.record_interruption("interrupted-restore", "rollback", "--to", "sample")

    def record_service_samples(self):
        self.reset_host()
        self.host.sh("""sed -i /TELEGRAM/d .hermes/profiles/coder/.env; loginctl disable-linger
            systemctl --user disable hermes-gateway-coder; rm .config/systemd/user/*-coder.service""")
        self.host.sh(
            f"cat > /etc/systemd/system/{samples.SYSTEM_UNIT}; systemctl enable --now {samples.SYSTEM_UNIT}",
            "root",
            CODER_UNIT,
        )
        # Without lingering, the user's units run only while the user is logged in.
        with subprocess.Popen(self.host.command("cat"), stdin=subprocess.PIPE):
            self.host.sh("systemctl --user start hermes-gateway-assistant")
            for name in ("assistant", "coder"):
                self.host.await_gateway(home=f".hermes/profiles/{name}")
            self.fleet.declare(RUNNING)
            self.kill_release("apply", mark="undoing")
            self.save_state("interrupted-services")
            self.run_release("apply", "--yes")
        self.host.chat("said to the release")
        self.host.sh("systemctl --user start hermes-backup.service")
        self.run_release("plan")
        self.host.sh("systemctl --user stop hermes-gateway")
        self.save_state("converged")

        self.host.sh("systemctl --user start hermes-gateway; rm -r restic")
        self.kill_release("rollback")
        self.save_state("interrupted-rollback")
        self.run_release("rollback", "--yes")
        self.host.sh(f"systemctl --user stop 'hermes*'; sudo systemctl stop {samples.SYSTEM_UNIT}")
        self.save_state("held")

    def pack_samples(self, output_directory):
        for path in self.samples_directory.glob("*/*/home/agent/.hermes/.hermes-fleet/**/*"):
            # Random padding for a full disk, and copies of the release's own code.
            if path.is_file() and (path.name == "reserve" or zipfile.is_zipfile(path)):
                path.write_bytes(b"")
        for sample in self.samples_directory.iterdir():
            archive = output_directory / f"{sample.name}.tar.xz"
            command = ["tar", "-cJf", archive, *samples.TAR_OPTIONS, "--exclude=*.log", "."]
            subprocess.run(command, cwd=sample, check=True)


def main():
    venv = Path(sys.argv[1]).absolute()
    release = json.loads(subprocess.check_output([venv / "bin/python", "-c", DESCRIBE_RELEASE]))
    output_directory = REPOSITORY / f"tests/stored/release-{release.pop('version')}"
    if output_directory.exists():
        sys.exit(f"{output_directory} exists, and a release's samples must never change")
    with tempfile.TemporaryDirectory() as work_directory:
        recorder = Recorder(venv, Path(work_directory))
        try:
            recorder.record_file_samples()
            recorder.record_service_samples()
        finally:
            recorder.fleet.run("lab", "down")
        write(output_directory / "interface.json", json.dumps(release, indent=2) + "\n")
        recorder.pack_samples(output_directory)


if __name__ == "__main__":
    main()
