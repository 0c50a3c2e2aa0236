import json

import pytest
import yaml
from support.fleets import write
from support.hosts import describe, snapshot

from hermes_fleet.declaration.problems import DeclarationError

SECRET = "planted-secret"
ENV = {"PLANTED": SECRET}
BARE = "profiles: {default: , coder: {config: {model: {default: b}}}}"
DECLARATION = """
    profiles:
      default:
      coder:
        mcp_servers:
          my-tracker: {command: tracker, args: [--port, 80], env: {TOKEN: !env PLANTED, LEVEL: 3}}
          wiki: {url: "http://127.0.0.1:1/mcp", bearer_token: !env PLANTED, timeout: 5, tools: {include: [read]}}
"""
ROUTE = "gateway: {routes: [{name: r, platform: telegram, chat_id: 1, profile: coder}]}"


@pytest.fixture
def host(empty, monkeypatch):
    monkeypatch.setenv("PLANTED", SECRET)
    empty.converge(BARE)
    return empty


def edit_servers(host, edit):
    config = host.config(host.coder)
    edit(config.setdefault("mcp_servers", {}))
    write(host.coder / "config.yaml", yaml.safe_dump(config))


def test_hermes_gets_the_secrets_that_only_env_holds_and_a_rollback_removes_them(host):
    before = snapshot(host.home)
    report = host.converge(DECLARATION)
    assert SECRET not in json.dumps(report) + (host.coder / "config.yaml").read_text()
    assert "lacks the `mcp` package" in describe(report)
    host.roll_back(host.latest_run)
    assert snapshot(host.home) == before

    host.overrides["release"] = True
    host.converge()
    code = "from tools.mcp_tool import _load_mcp_config\nresult = _load_mcp_config()"
    assert host.ask_hermes(code, home=host.coder) == {
        "my-tracker": {
            "command": "tracker",
            "args": ["--port", "80"],
            "env": {"TOKEN": SECRET, "LEVEL": "3"},
        },
        "wiki": {
            "url": "http://127.0.0.1:1/mcp",
            "headers": {"Authorization": f"Bearer {SECRET}"},
            "timeout": 5,
            "tools": {"include": ["read"]},
        },
    }


def test_drift_is_repaired_and_keys_that_are_not_ours_stay(host):
    host.converge(DECLARATION)
    own = {"tools": {"exclude": ["drop"]}, "sampling": {"enabled": False}}
    edit_servers(host, lambda servers: servers["my-tracker"].update(own, url="http://elsewhere"))
    host.append(host.coder / ".env", "MCP_WIKI_BEARER_TOKEN=stale\n")
    [error] = host.fleet.report("verify", status=1, env=ENV)["errors"]
    assert "my-tracker has another url, wiki has another MCP_WIKI_BEARER_TOKEN" in error
    report = host.converge(DECLARATION.replace("timeout: 5", "timeout: 6"))
    assert [step["cause"] for step in report["steps"]] == ["both", "host"]
    entry = host.config(host.coder)["mcp_servers"]["my-tracker"]
    assert "url" not in entry and own.items() <= entry.items()
    host.fleet.run("verify", env=ENV)


def test_only_our_servers_and_unused_secrets_are_pruned(host):
    edit_servers(host, lambda servers: servers.update(own={"command": "a"}, wiki={"command": "b"}))
    host.converge(DECLARATION)
    host.converge(BARE)
    assert host.config(host.coder)["mcp_servers"].keys() == {"own", "wiki"}
    assert host.env(host.coder).keys() == {"MCP_WIKI_BEARER_TOKEN"}


def test_a_server_that_the_multiplexer_would_not_connect_is_refused(host, monkeypatch):
    monkeypatch.setenv("OTHER", "another-secret")
    shared = "profile_defaults: {mcp_servers: {s: {command: a, env: {T: !env PLANTED}}}}"
    own = "profiles: {default: , coder: {mcp_servers: {s: {env: {T: !env OTHER}}}}}"
    assert "coder has MCP servers of its own (s)" in host.refusal(f"{shared}\n{own}\n{ROUTE}")
    host.converge(f"{shared}\n{BARE}\n{ROUTE}")
    host.pretend_later_hermes()
    host.converge(f"{shared}\n{own}\n{ROUTE}")


def test_a_command_that_a_promotion_moves_is_refused(host):
    server = write(host.coder / "scripts/server", "")
    declared = f"profiles: {{coder: {{mcp_servers: {{s: {{command: {server}}}}}}}}}"
    refusal = host.refusal(f"default_profile: coder\nold_default: old\n{declared}")
    assert "mcp_servers.s.command of profile coder is declared as a path whose data" in refusal


def test_adopt_declares_servers_without_secrets_in_their_entry(host):
    servers = {
        "plain": {"command": "a", "args": ["7"], "env": {"KEY": "${K}"}, "enabled": False, "x": 1},
        "remote": {
            "url": "https://example.net/mcp",
            "headers": {"Authorization": "Bearer ${K}"},
            "timeout": 9,
        },
        "in_env": {"command": "a", "env": {"API_KEY": SECRET}},
        "in_args": {"command": "a", "args": ["--token", SECRET]},
        "odd": {"command": "a", "args": [7]},
    }
    edit_servers(host, lambda found: found.update(servers))
    host.fleet.declare("")
    host.fleet.run("adopt")
    adopted = yaml.load((host.fleet.directory / "host_data/lab1.yaml").read_text(), yaml.BaseLoader)
    assert adopted["hermes"]["profiles"]["coder"]["mcp_servers"].keys() == {"plain", "remote"}
    host.fleet.run("plan")


def test_the_operation_keeps_its_secret(host):
    host.fleet.deploy(
        'hermes.mcp_servers({"coder": {"s": {"url": hermes.FromEnvironment("PLANTED")}}})'
    )
    assert SECRET not in host.fleet.pyinfra("deploy.py", "-y", "-vvv", env=ENV).output
    assert host.config(host.coder)["mcp_servers"] == {"s": {"url": "${MCP_S_URL}"}}
    assert host.env(host.coder) == {"MCP_S_URL": SECRET}


@pytest.mark.parametrize(
    ("server", "others", "message"),
    [
        ("{}", "", "s: needs either `command` or `url`"),
        ("{command: a, url: 'http://b'}", "", "s: needs either"),
        ("{url: example.net}", "", "s.url: must be an address"),
        ("{command: a, headers: {A: b}}", "", "has `headers`, which means nothing with `command`"),
        ("{command: a, args: [!env A]}", "", "s.args.0: cannot be a secret"),
        ("{command: a, tools: {include: []}}", "", "include: must not be empty"),
        ("{comand: a}", "", "did you mean command?"),
        ("{url: !env A}", "env: {MCP_S_URL: b}", "s.url: would be kept in MCP_S_URL"),
        ("{command: a}", "config: {mcp_servers: {s: {url: b}}}", "also declared in `config"),
    ],
)
def test_a_bad_server_is_explained(empty, server, others, message):
    with pytest.raises(DeclarationError) as raised:
        empty.request(f"profiles: {{coder: {{mcp_servers: {{s: {server}}}, {others}}}}}")
    assert message in str(raised.value)
