"""The pages of the manual, and a reader who types their commands into bash."""

import os
import re
import subprocess
import textwrap

from support.fleets import BIN, REPOSITORY

PAGES = {path.stem: path for path in (REPOSITORY / "README.md", *REPOSITORY.glob("docs/*.md"))}


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", PAGES[page].read_text(), re.DOTALL)
    return [textwrap.dedent(block) for block in found]


class Reader:
    """Takes a page's shell commands in order, and answers yes to each question.

    `names` gives the lab's host for each that the page names.
    """

    def __init__(self, page, fleet, **names):
        self.fleet = fleet
        text = "".join(blocks(page, "sh"))
        for theirs, ours in names.items():
            text = re.sub(rf"\b{theirs}\b", ours, text)
        self.left = [re.sub(r"\s+# .*", "", line) for line in text.splitlines()]

    def take(self, start):
        line = self.left.pop(0)
        assert line.startswith(start), line
        return line

    def bash(self, script, status=0, stdin="y\n"):
        only_the_lab = 'ssh() { command ssh -F .lab/ssh_config "$@"; }'
        done = subprocess.run(
            ["bash", "--norc", "-e", "-c", f"{only_the_lab}\n{script}"],
            cwd=self.fleet.directory,
            env={**self.fleet.environment, "PATH": f"{BIN}:{os.environ['PATH']}"},
            input=stdin,
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, f"{script}\n{done.stdout}{done.stderr}"
        return done.stdout

    def run(self, start, **options):
        return self.bash(self.take(start), **options)

    def fleet_command(self, start, **options):
        return self.run(f"hermes-fleet {start}", **options)

    def __enter__(self):
        return self

    def __exit__(self, error, *_):
        assert error or self.left == [], "these commands were not run"
