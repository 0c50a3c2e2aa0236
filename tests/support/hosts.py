"""A directory host, with the host program called in this process."""

import dataclasses
import itertools
import json
import os
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing

import yaml
from dotenv import dotenv_values
from support.fleets import write

from hermes_fleet.declaration import fleet as fleets
from hermes_fleet.host.main import answer
from hermes_fleet.lab import directories

# For the hand-built host.
PROMOTE = "default_profile: assistant\nprofiles: {assistant: {bots: [telegram]}}\n"

# How a search index lays out its data, and the next free id, depend on what was there before.
TABLES = """SELECT name FROM sqlite_master WHERE type = 'table'
            AND name NOT GLOB 'messages_fts*_[cdi]*' AND name != 'sqlite_sequence'"""


def query(path, sql, *parameters):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(sql, parameters).fetchall()


def snapshot(directory):
    """Everything that the user can see: each path's mode and content, target or rows."""
    found = {}
    for parent, names, files in os.walk(directory):
        names[:] = [name for name in names if name != ".hermes-fleet"]
        for path in (os.path.join(parent, name) for name in names + files):
            mode = os.lstat(path).st_mode
            content = None
            if stat.S_ISLNK(mode):
                content = os.readlink(path)
            elif path.endswith((".db-wal", ".db-shm")):
                continue
            elif path.endswith(".db"):
                tables = [name for (name,) in query(path, TABLES)]
                rows = {t: sorted(query(path, f"SELECT * FROM `{t}`"), key=repr) for t in tables}
                content = {table: found for table, found in rows.items() if found}
            elif stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    content = file.read()
            found[os.path.relpath(path, directory)] = (mode, content)
    return found


def describe(report):
    steps = report.get("steps", [])
    lines = [
        line for step in steps for line in (f"{step['action']} {step['subject']}", *step["details"])
    ]
    return "\n".join([*lines, *report.get("notes", []), *report.get("errors", [])])


def providers(home):
    return json.loads((home / "auth.json").read_text())["providers"]


class Host:
    def __init__(self, fleet, name="lab1"):
        self.fleet, self.name = fleet, name
        self.directory = fleet.directory / ".lab" / name
        self.home = self.directory / "home"
        self.root = self.home / ".hermes"
        self.assistant = self.root / "profiles/assistant"
        self.coder = self.root / "profiles/coder"
        self.backups = self.root / ".hermes-fleet/backups"
        self.bin = self.home / ".local/bin"
        self.units = self.home / ".config/systemd/user"
        self.command = directories.hermes_command()
        self.overrides = {}
        self._runs = itertools.count(1)

    def request(self, declaration=None, only=None):
        if declaration is not None:
            self.fleet.declare(declaration)
        desired = fleets.load.__wrapped__(self.fleet.directory).hosts[self.name].desired
        if only:
            desired = dataclasses.replace(desired, concerns={only: desired.concerns[only]})
        request = desired.request(f"run{next(self._runs)}", "test", None, str(self.home))
        return json.loads(json.dumps({**request, **self.overrides}))

    def plan(self, declaration=None, only=None):
        return answer(self.request(declaration, only))

    def approved(self, declaration=None, only=None):
        request = self.request(declaration, only)
        planned = answer(request)
        assert planned["status"] == "drifted", planned
        return {**request, "approved": planned["digest"]}

    def converge(self, declaration=None, only=None):
        """Applies, and checks that a second run would change nothing."""
        report = answer(self.approved(declaration, only))
        assert report["status"] == "changed", describe(report)
        again = self.plan(only=only)
        assert again["status"] == "converged", describe(again)
        return report

    def task(self, kind, **arguments):
        defaults = {
            "backup": {"label": None, "keep": None, "exclude": []},
            "rollback": {"profile": None},
        }
        return {**self.request(), "task": {"kind": kind, **defaults.get(kind, {}), **arguments}}

    def run_task(self, kind, **arguments):
        request = self.task(kind, **arguments)
        planned = answer(request)
        return (
            answer({**request, "approved": planned["digest"]})
            if planned["status"] == "drifted"
            else planned
        )

    def back_up(self, label, **arguments):
        report = self.run_task("backup", label=label, **arguments)
        assert report["status"] == "changed", describe(report)
        return self.backups / label

    def roll_back(self, to, profile=None):
        """Goes back, and checks that doing so again would change nothing."""
        report = self.run_task("rollback", to=to, profile=profile)
        assert report["status"] == "changed", describe(report)
        again = answer(self.task("rollback", to=to, profile=profile))
        assert again["status"] == "converged", describe(again)
        return report

    @property
    def latest_run(self):
        return [
            entry["id"]
            for entry in answer(self.task("history"))["entries"]
            if entry["kind"] == "apply"
        ][-1]

    def refusal(self, declaration=None, only=None):
        """The reasons for a refusal, which must leave everything as it was."""
        before = snapshot(self.home)
        request = self.request(declaration, only)
        planned = answer(request)
        assert planned["status"] == "refused", describe(planned)
        assert answer({**request, "approved": "anything"})["status"] == "refused"
        after = snapshot(self.home)
        assert after == before or after.keys() - before.keys() == {".hermes"}
        return "\n".join(planned["errors"])

    def config(self, profile):
        return yaml.safe_load((profile / "config.yaml").read_bytes())

    def env(self, profile):
        return dotenv_values(profile / ".env")

    def append(self, path, text):
        write(path, (path.read_bytes() if path.exists() else b"") + text.encode())

    def set_aside(self, name):
        [path] = self.root.glob(f".hermes-fleet/set-aside/*/{name}")
        return path

    def execute(self, *command, stdin="", **variables):
        environment = {**directories.environment(self.directory), **variables}
        done = subprocess.run(
            command, input=stdin, cwd=self.home, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def ask_hermes(self, code, data=None, home=None):
        """Runs code on Hermes' own Python, from `data` to `result`."""
        program = (
            f"import json, sys\ndata = json.load(sys.stdin)\n{code}\nprint(json.dumps(result))"
        )
        python = self.command.with_name("python")
        output = self.execute(
            python, "-c", program, stdin=json.dumps(data), HERMES_HOME=str(home or self.root)
        )
        return json.loads(output.splitlines()[-1])

    def before_each_call(self, script):
        """Runs a script when a command reaches the host. $task is `plan` or `change`."""
        python = self.directory / "bin/python3"
        python.unlink()
        wrapper = f"""\
            #!/bin/sh
            request=$(cat)
            case $request in *'"approved": "'*) task=change ;; *) task=plan ;; esac
            {script}
            printf '%s\\n' "$request" | {os.path.realpath(sys.executable)} "$@"
        """
        write(python, wrapper, 0o755)

    def pretend_later_hermes(self):
        """Points at an installation with the files by which a later generation is recognised."""
        environment = self.directory / "later"
        code = environment / "lib/python3.14/site-packages"
        write(code / "gateway/session_persistence.py", "def _db_for_key(): ...")
        profiles = 'KEY = "display_name"\ndef profile_is_standalone(): ...'
        write(code / "hermes_cli/profiles.py", profiles)
        write(code / "plugins/platforms/telegram/adapter.py", "drop_pending_on_cold_boot = True")
        script = f"#!{environment}/bin/python\nfrom hermes_cli.main import main\n"
        self.overrides["command"] = str(write(environment / "bin/hermes", script, 0o755))
