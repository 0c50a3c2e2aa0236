"""The allowlist of differences between profiles under 0.19's multiplexer, and the gateway hooks."""

import json
import re
from pathlib import Path

import pytest
from support.fleets import write
from support.hosts import describe

from hermes_fleet.host.formats import trees
from hermes_fleet.host.hermes import setting_scopes

ROUTES = "routes: [{name: r, platform: telegram, chat_id: 7, profile: coder}]"
ROUTED = f"profiles: {{coder: {{}}}}\ngateway: {{{ROUTES}}}"
ISOLATION, TELEGRAM = "hooks/hermes-fleet-isolation", "hooks/hermes-fleet-telegram"


@pytest.fixture
def host(empty):
    configure(empty, "", "")
    return empty


def configure(host, root_settings, coder_settings):
    """Lines that start with an upper-case letter go to `.env`, and the others to the config."""
    for home, text in ((host.root, root_settings), (host.coder, coder_settings)):
        lines = text.splitlines(keepends=True)
        variables = [line for line in lines if line[0].isupper()]
        token = "TELEGRAM_BOT_TOKEN=1:root\n" if home == host.root else ""
        write(home / ".env", token + "".join(variables))
        write(home / "config.yaml", "".join(line for line in lines if line not in variables))


REFUSED_DIFFERENCES = [
    ("", "terminal: {backend: docker}", "terminal.backend"),
    ("", "TERMINAL_ENV=docker", "terminal.backend"),
    ("terminal: {backend: ssh}", "", "terminal.backend"),
    ("terminal: {backend: docker}", "terminal: {backend: local}", "terminal.backend"),
    ("TERMINAL_ENV=local\nterminal: {backend: docker}", "TERMINAL_ENV=docker", "terminal.backend"),
    (
        "terminal: {backend: docker}",
        "terminal: {backend: docker, docker_network: false}",
        "terminal.docker_network",
    ),
    ("", "terminal: {timeout: 5}", "terminal.timeout"),
    ("agent: {system_prompt: hunter2}", "", "agent.system_prompt"),
    ("fallback_providers: [{provider: zai, model: m}]", "", "fallback_providers"),
    ("fallback_model: {provider: zai}", "", "fallback_model.provider"),
    ("security: {allow_private_urls: true}", "", "security.allow_private_urls"),
    ("", "security: {website_blocklist: {enabled: true}}", "security.website_blocklist.enabled"),
    ("", "plugins: {enabled: [guard]}", "plugins.enabled"),
    ("", "hooks: {pre_tool_call: [{command: guard}]}", "hooks.pre_tool_call"),
    ("sessions: {auto_prune: true}", "", "sessions.auto_prune"),
    ("", "memory: {provider: honcho}", "memory.provider"),
    ("", "display: {busy_input_mode: queue}", "display.busy_input_mode"),
    ("", "unknown_key: hunter2", "unknown_key"),
    ("ZONE=UTC\ntimezone: ${ZONE}", "ZONE=CET\ntimezone: ${ZONE}", "timezone"),
    ("TAVILY_API_KEY=hunter1", "TAVILY_API_KEY=hunter2", "TAVILY_API_KEY in .env"),
    ("", "HTTPS_PROXY=http://hunter2", "HTTPS_PROXY in .env"),
    ("HERMES_YOLO_MODE=1", "", "HERMES_YOLO_MODE in .env"),
    ("SUDO_PASSWORD=hunter2", "", "SUDO_PASSWORD in .env"),
]
ALLOWED_DIFFERENCES = [
    ("model: {default: a}", "model: {default: b, base_url: 'http://b'}"),
    ("K=1\nmodel: {api_key: '${K}'}", "K=2\nmodel: {api_key: '${K}'}"),
    ("OPENROUTER_API_KEY=1\nDB_PASSWORD=1", "OPENROUTER_API_KEY=2\nGITHUB_TOKEN=2"),
    ("agent: {max_turns: 60}\ncommand_allowlist: [x]", "agent: {max_turns: 120}"),
    ("approvals: {mode: 'off'}", "platform_toolsets: {telegram: [web]}"),
    ("terminal: {backend: local, docker_image: old, timeout: 5}\nTAVILY_API_KEY=1", ""),
    ("terminal: {timeout: 5}", "terminal: {backend: local, timeout: 180}"),
    (
        "terminal: {backend: docker, docker_network: false}",
        "TERMINAL_ENV=docker\nTERMINAL_DOCKER_NETWORK=False",
    ),
    ("fallback_model: {provider: zai, model: m}", "fallback_model: {model: m, provider: zai}"),
    (
        "_config_version: 33\nobsolete_key: 1",
        "onboarding: {seen: {tip: true}}\nfallback_providers: []",
    ),
]


def test_a_difference_that_is_not_isolated_is_refused_by_name(host):
    for root_settings, coder_settings, name in REFUSED_DIFFERENCES:
        configure(host, root_settings, coder_settings)
        output = describe(host.plan(ROUTED))
        assert f"profiles coder and default differ in {name}, which" in output, output
        assert "hunter" not in output


def test_isolated_and_inherited_differences_are_accepted(host):
    for root_settings, coder_settings in ALLOWED_DIFFERENCES:
        configure(host, root_settings, coder_settings)
        report = host.plan(ROUTED)
        assert report["status"] == "drifted", (coder_settings, describe(report))


def test_a_converged_host_is_refused_once_it_differs_and_each_remedy_works(host):
    host.converge(ROUTED)
    host.append(host.coder / "config.yaml", "terminal: {backend: docker}\n")
    assert "differ in terminal.backend" in host.refusal()
    [error] = host.fleet.report("verify", status=1)["errors"]
    assert "coder has terminal.backend docker, but gets local" in error
    for remedy in (
        "profiles: {coder: {}}\ngateway: {routes: []}",
        "profiles: {coder: {}}\ngateway: {mode: standalone}",
        f"profiles: {{coder: , default: {{config: {{terminal: {{backend: docker}}}}}}}}\ngateway: {{{ROUTES}}}",
    ):
        assert host.plan(remedy)["status"] == "drifted"
    host.pretend_later_hermes()
    assert host.plan(ROUTED)["status"] == "drifted"


def test_a_config_that_hermes_wrote_with_all_defaults_equals_an_empty_one(host):
    defaults = host.ask_hermes("from hermes_cli.config import DEFAULT_CONFIG as result")
    for settings in ((json.dumps(defaults), ""), ("", json.dumps(defaults))):
        configure(host, *settings)
        report = host.plan(ROUTED)
        assert report["status"] == "drifted", describe(report)


def test_a_reference_to_the_default_profiles_variable_is_refused(host):
    configure(host, "MODEL_KEY=hunter2", "model: {api_key: '${MODEL_KEY}'}")
    assert "coder refers to MODEL_KEY, which only the .env of default sets" in host.refusal(ROUTED)


def test_gateway_hooks_and_undeclared_mcp_servers_of_one_profile_are_refused(host):
    write(host.root / "hooks/boot/HOOK.yaml", "events: ['gateway:startup']")
    write(host.root / "hooks/audit/HOOK.yaml", "events: ['agent:start']")
    write(host.coder / "config.yaml", "mcp_servers: {tracker: {command: a}}")
    refusal = host.refusal(ROUTED)
    assert "differ in hooks/audit, which" in refusal and "servers of its own (tracker)" in refusal


def test_a_hermes_that_the_hook_does_not_fit_gets_the_shorter_allowlist(host, monkeypatch):
    monkeypatch.setitem(setting_scopes._PATCHED_NAMES, "gateway/run.py", [b"def renamed_since("])
    configure(host, "K=1\nmodel: {api_key: '${K}'}", "K=2\nagent: {max_turns: 120}\nmodel: b")
    assert "differ in agent.max_turns, K in .env, which" in host.refusal(ROUTED)


def test_the_hooks_are_installed_where_a_gateway_needs_them(host):
    def list_hooks():
        return sorted(str(f.parent.relative_to(host.root)) for f in host.root.rglob("HOOK.yaml"))

    host.converge("profiles: {coder: {}}")
    assert list_hooks() == [TELEGRAM]
    # A host that an earlier release converged gets this one without a restart.
    (host.root / TELEGRAM / "HOOK.yaml").unlink()
    assert [step["disruption"] for step in host.converge()["steps"]] == ["none"]
    host.converge(ROUTED)
    assert list_hooks() == [ISOLATION, TELEGRAM]
    write(host.root / ISOLATION / "handler.py", "")
    assert [step["disruption"] for step in host.converge()["steps"]] == ["restart"]

    host.converge(
        "default_profile: coder\nold_default: old\nprofiles: {coder: {}}\ngateway: {mode: standalone}"
    )
    assert list_hooks() == [f"profiles/old/{TELEGRAM}"]
    host.roll_back(host.latest_run)
    assert list_hooks() == [ISOLATION, TELEGRAM]
    opt_out = "{platforms: {telegram: {extra: {drop_pending_on_cold_boot: true}}}}"
    host.converge(f"profiles: {{default: {{config: {opt_out}}}}}\ngateway: {{routes: []}}")
    assert list_hooks() == []


OBSERVE_TURNS = """
import asyncio, os, threading, types
from pathlib import Path
from agent.secret_scope import set_multiplex_active
from gateway import run
from gateway.hooks import HookRegistry

async def observe_turn(runner, event, source):
    import run_agent
    from agent import auxiliary_client
    from hermes_cli.config import load_config
    from tools import approval, registry
    title_models = []
    thread = threading.Thread(
        name="auto-title", target=lambda: title_models.append(load_config()["model"]["default"])
    )
    thread.start()
    thread.join()
    client, _ = auxiliary_client._get_cached_client("openrouter", "some-model")
    return [
        *title_models,
        client.api_key,
        approval.is_approved("session", "recursive delete"),
        registry._check_fn_cached(has_tool_key),
    ]

def has_tool_key():
    return "TOOL_KEY" in os.environ

run.GatewayRunner._handle_message_with_agent = observe_turn
set_multiplex_active(True)
HookRegistry().discover_and_load()
runner = object.__new__(run.GatewayRunner)
sources = [types.SimpleNamespace(profile=name) for name in data]
result = [asyncio.run(runner._handle_message_with_agent(None, source)) for source in sources]
result.append(os.environ["OPENROUTER_API_KEY"])
"""


@pytest.mark.parametrize("order", [["default", "coder"], ["coder", "default"]])
def test_the_isolation_hook_separates_hermes_caches_in_either_turn_order(host, order):
    configure(
        host,
        "OPENROUTER_API_KEY=root-key\nTOOL_KEY=1\nmodel: {default: a}\ncommand_allowlist: [recursive delete]",
        "OPENROUTER_API_KEY=coder-key\nmodel: {default: b}",
    )
    host.converge(ROUTED)
    expected = {"default": ["a", "root-key", True, True], "coder": ["b", "coder-key", False, False]}
    assert host.ask_hermes(OBSERVE_TURNS, order) == [*map(expected.get, order), "root-key"]


# Hermes reads these on each use, only for a model provider or a skill, or not in a gateway.
UNCACHED_VARIABLE = re.compile(
    r"""(?x)(AIRTABLE|LINEAR|NOTION|TENOR|CLAUDE_CODE|COPILOT|CUSTOM|VERTEX|AZURE_ANTHROPIC|MINIMAX
    |GOOGLE_CLOUD|HASS|EMAIL|TWILIO|SMS|OPENROUTER|PSES)_.+|.+_(IMAGE_MODEL|STT_BASE_URL)
    |(IDENTITY|MSI)_ENDPOINT|SOME_CONFIG"""
)
ENVIRONMENT_READ = re.compile(r"""(?:getenv\(|environ\.get\(|get_env_value\()\s*["']([A-Z]\w+)""")
# These describe the machine or a terminal, and no `.env` sets them.
PLATFORM_VARIABLE = re.compile(
    r"""(?x)(SSH|WSL|PULSE|PIPEWIRE|WAYLAND|TERMUX|KUBERNETES|PYTEST|PROCESSOR|NOTIFY|WATCHDOG|XPC
    |INVOCATION|KITTY|GHOSTTY|WEZTERM|ITERM|WT|NO|DBUS|JOURNAL|OAUTHLIB|NODE)_.+|TERM(_PROGRAM)?|PREFIX
    |(LOCAL)?APPDATA|USER(NAME|PROFILE)|HOME(DRIVE|PATH)|Program.+|GOBIN"""
)


def test_the_allowlists_match_hermes_source(host):
    code_directory, provider_variables, defaults = host.ask_hermes("""
import hermes_constants, os
from hermes_cli.auth import PROVIDER_REGISTRY as registry
from hermes_cli.config import DEFAULT_CONFIG
names = [n for p in registry.values() for n in (*p.api_key_env_vars, p.base_url_env_var)]
result = os.path.dirname(hermes_constants.__file__), names, DEFAULT_CONFIG""")
    code_directory = Path(code_directory)
    packages = ("agent", "gateway", "tools", "cron", "plugins", "providers")
    files = [file for package in packages for file in (code_directory / package).rglob("*.py")]
    variables = {name for file in files for name in ENVIRONMENT_READ.findall(file.read_text())}
    assert {"TERMINAL_ENV", "OPENROUTER_API_KEY"} <= variables
    unclassified = {
        name
        for name in variables.difference(provider_variables)
        if not setting_scopes.PROCESS_WIDE_VARIABLES.match(name)
        and not setting_scopes.BOT_VARIABLES.match(name)
        and not (UNCACHED_VARIABLE.fullmatch(name) or PLATFORM_VARIABLE.fullmatch(name))
    }
    assert not unclassified

    # No key that the gateway copies into its environment at start counts as isolated.
    source = (code_directory / "gateway/run.py").read_text()
    bridge = source[source.index("_config_path = _hermes_home") : source.index("_bridge_err")]
    bridged = re.findall(r'"(\w+)" in _(agent|display|gateway)_cfg', bridge)
    bridged += [(key, "terminal") for key in re.findall(r'"(\w+)": "TERMINAL_', bridge)]
    assert len(bridged) > 30
    for key, section in bridged:
        assert (section, key) in setting_scopes.PROCESS_WIDE_KEYS or not (
            setting_scopes.contains_key(setting_scopes.PER_PROFILE_KEYS, (section, key))
        )

    parsed = dict(trees.leaves(setting_scopes.read_default_config(code_directory)))
    assert parsed == dict(trees.leaves(defaults))


RESOLVE_MODEL_KEY = """
from agent.secret_scope import set_multiplex_active
from gateway import run
from gateway.hooks import HookRegistry
set_multiplex_active(True)
HookRegistry().discover_and_load()
with run._profile_runtime_scope(run._hermes_home):
    print(run._resolve_runtime_agent_kwargs()["api_key"])
"""


def test_a_model_key_that_a_wrapper_supplies_reaches_a_multiplexed_turn(empty):
    write(empty.root / "config.yaml", "model: {provider: openrouter, default: a}")
    empty.converge("profiles: {}\ngateway: {wrapper: [with-secrets]}")
    python = empty.command.with_name("python")
    output = empty.execute(python, "-c", RESOLVE_MODEL_KEY, OPENROUTER_API_KEY="from-the-wrapper")
    assert output.splitlines()[-1] == "from-the-wrapper"
