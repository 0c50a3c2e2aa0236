"""Secrets are recognised by value, and text that only a host has stays on it."""

import base64
import json
import os
import pty
import subprocess

import pytest
import yaml
from support.fleets import BIN, write
from support.hosts import describe

from hermes_fleet.host import findings, transaction
from hermes_fleet.host.errors import Failure
from hermes_fleet.host.main import answer

# No pattern matches it.
SECRET = "plum otter/fig"
SOURCES = {
    "env": (".hermes/.env", f"ANYTHING='{SECRET}'\n"),
    "overridden": (".hermes/.env", f"DB_PASSWORD='{SECRET}'\nDB_PASSWORD=new\n"),
    "commented": (".hermes/.env", f"# OLD_KEY={SECRET}\n"),
    "list": (".hermes/.env", f"SLACK_BOT_TOKEN='first,{SECRET}'\n"),
    "url": (".hermes/.env", "DATABASE=postgres://ada:plum%20otter%2Ffig@db/x\n"),
    "other_profile": (".hermes/profiles/other/.env", f"ANYTHING='{SECRET}'\n"),
    "config": (".hermes/profiles/other/config.yaml", f"providers: [{{api_key: {SECRET}}}]\n"),
    "header": (".hermes/config.yaml", f"x: {{Authorization: Bearer {SECRET}}}\n"),
    "login": (".hermes/auth.json", {"providers": {"nous": {"refresh_token": SECRET}}}),
    "mcp_login": (".hermes/mcp-tokens/wiki.json", {"access_token": SECRET}),
    "unit": (".config/systemd/user/hermes-x.service.d/a.conf", f'Environment="A_KEY={SECRET}"\n'),
}


def make_job(name, prompt):
    schedule = {"kind": "cron", "expr": "0 7 * * *", "display": "0 7 * * *"}
    return {"id": name, "name": name, "prompt": prompt, "schedule": schedule, "deliver": "local"}


@pytest.mark.parametrize("source", SOURCES)
def test_a_plan_masks_a_secret_from_any_file_of_the_host(empty, source):
    path, content = SOURCES[source]
    write(empty.home / path, content)
    encoded = base64.b64encode(SECRET.encode()).decode()
    config = {"plain": f"use {SECRET} here", "encoded": encoded}
    output = describe(empty.plan(json.dumps({"profiles": {"coder": {"config": config}}})))
    assert '+ plain: "use (secret) here"' in output
    assert encoded[:12] not in output


def test_messages_and_receipts_mask_the_replaced_and_the_new_credential(empty, monkeypatch):
    write(empty.root / ".env", "A_TOKEN=old-plum-otter\nWORK=/srv/workspace\n")
    request = empty.approved("profiles: {default: {env: {A_TOKEN: new-plum-otter}}}")
    message = "old-plum-otter and new-plum-otter were rejected in /srv/workspace"
    expected = "(secret) and (secret) were rejected in /srv/workspace"

    def fail(*arguments):
        raise Failure(message)

    monkeypatch.setattr(findings, "of", lambda draft: [{"kind": "failed_bot", "text": message}])
    assert empty.plan()["findings"] == [{"kind": "failed_bot", "text": expected}]
    monkeypatch.setattr(transaction, "_take_steps", fail)
    assert answer(request)["errors"] == [expected]
    [receipt] = empty.root.glob(".hermes-fleet/transactions/*/receipt.json")
    assert json.loads(receipt.read_text())["errors"] == [expected]


def run_on_terminal(fleet, *arguments):
    reader, writer = pty.openpty()
    command = [BIN / "hermes-fleet", *arguments]
    chunks = []
    with subprocess.Popen(command, cwd=fleet.directory, env=fleet.environment, stdout=writer):
        os.close(writer)
        # Linux ends a terminal's output with EIO.
        with pytest.raises(OSError), open(reader, "rb", buffering=0) as terminal:
            while chunk := terminal.read(4096):
                chunks.append(chunk)
    return b"".join(chunks).decode()


def test_replaced_text_is_shown_only_on_request_on_a_terminal(empty):
    fleet = empty.fleet
    write(empty.coder / ".env", "KNOWN=known-value\n")
    write(empty.coder / "SOUL.md", "Shared.\nThe login is hunter2-soul\nand known-value\n")
    write(empty.coder / "scripts/a.sh", "connect hunter2-script\n")
    write(empty.coder / "config.yaml", "agent: {prompt: use hunter2-config, max_turns: 3}\n")
    write(fleet.directory / "templates/soul.j2", "Shared.\nDeclared.\n")
    write(fleet.directory / "files/a.sh", "connect\n")
    config = "{agent: {prompt: new, max_turns: 4}}"
    fleet.declare(
        f"profiles: {{coder: {{soul: soul.j2, files: {{scripts/a.sh: a.sh}}, config: {config}}}}}"
    )

    output = run_on_terminal(fleet, "plan", "--show-host-text")
    assert output.count("hunter2") == 3 and "known-value" not in output
    assert "needs a terminal" in fleet.run("plan", "--show-host-text", status=2).output

    output = fleet.run("apply", "--yes", "--report", "page.html").output
    assert "- (host's lines 2 to 3)\n        + Declared." in output
    assert '~ agent.prompt: (host\'s value) -> "new"' in output
    assert "~ agent.max_turns: 3 -> 4" in output
    [receipt] = empty.root.glob(".hermes-fleet/transactions/*/receipt.json")
    page = fleet.directory / "page.html"
    assert "hunter2" not in output + receipt.read_text() + page.read_text()


def test_a_line_that_was_added_to_the_drop_in_is_not_shown(empty):
    empty.converge("profiles: {default: {}}")
    drop_in = empty.units / "hermes-gateway.service.d/zz-hermes-fleet.conf"
    empty.append(drop_in, "ExecStartPre=/bin/unlock hunter2\nhunter2\n")
    output = describe(empty.plan())
    assert "- ExecStartPre=(host's value)" in output and "hunter2" not in output


def test_adopt_writes_no_secret_of_any_host_in_plain_text(four):
    first, second = four[:2]
    fleet = first.fleet
    write(fleet.directory / "group_data/all.yaml", "")
    write(first.root / ".env", "DB=hunter-env\nDOOR_PIN=h4nt\n")
    write(first.root / "auth.json", {"providers": {"nous": {"access_token": "hunter-login"}}})
    write(second.root / ".env", "SHOP=hunter-other-host\n")
    values = ["hunter-env", "h4nt", "hunter-login", "hunter-other-host"]
    servers = {f"s{n}": {"command": "db", "args": [value]} for n, value in enumerate(values)}
    servers |= {
        "only_in_env": {"command": "db", "env": {"PG": "hunter-unknown"}},
        "only_in_args": {"command": "db", "args": ["-p", "hunter-unknown"]},
        "public": {"command": "db", "args": ["-p", "5432"], "env": {"LEVEL": "debug"}},
    }
    config = {"model": {"default": "m", "provider": "hunter-login"}, "mcp_servers": servers}
    write(first.coder / "config.yaml", yaml.safe_dump(config))
    write(first.coder / "profile.yaml", "display_name: hunter-env\n")
    jobs = [make_job(f"j{n}", f"Log in with {value}.") for n, value in enumerate(values)]
    jobs += [make_job("hunter-env", "Report."), make_job("public", "Report.")]
    write(first.coder / "cron/jobs.json", {"jobs": jobs})

    output = fleet.run("adopt", "--limit", "lab[12]").output

    written = "".join(path.read_text() for path in fleet.directory.glob("*_data/*.yaml"))
    assert "hunter" not in written + output and "h4nt" not in written + output
    adopted = yaml.load((fleet.directory / "host_data/lab1.yaml").read_text(), yaml.BaseLoader)
    coder = adopted["hermes"]["profiles"]["coder"]
    assert [*coder["mcp_servers"]] == [*coder["jobs"]] == ["public"]
    assert coder["config"]["model"] == {"default": "m", "provider": "lab1.coder.model_provider"}
    assert "keeps 6 undeclared MCP servers" in output and "5 undeclared cron jobs" in output


def test_git_stages_no_copy_of_a_secret(empty):
    write(empty.root / ".env", "A_KEY=hunter2-old\n")
    write(empty.root / ".gitignore", ".env\n")
    empty.execute("git", "init", "--quiet", empty.root)
    empty.converge("profiles: {default: {config: {a: 1}, env: {A_KEY: hunter2-new}}}")
    empty.back_up("copy")
    empty.execute("git", "-C", empty.root, "add", "--all")
    staged = empty.execute("git", "-C", empty.root, "ls-files").splitlines()
    assert "config.yaml" in staged
    assert [name for name in staged if b"hunter2" in (empty.root / name).read_bytes()] == []


def test_an_ascii_locale_escapes_other_characters(empty):
    empty.fleet.declare("profiles: {coder: {display_name: Zo\u00eb}}")
    ascii_locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    output = empty.fleet.run("apply", "--yes", "--report", "page.html", env=ascii_locale).stdout
    assert '"Zo\\xeb"' in output
    assert "Zo\u00eb" in (empty.fleet.directory / "page.html").read_text()
    empty.fleet.run("verify", env=ascii_locale)
