"""Which settings Hermes 0.19's multiplexer applies for each profile, according to its source.

These are allowlists. A setting that is in none of them is process-wide: the gateway reads it from
the default profile, or caches it from the first turn. A listed key covers the keys below it.
"""

from __future__ import annotations

import ast
import re
from pathlib import Path
from typing import Any

from ..formats.trees import KeyPath
from . import platforms


def _parse_keys(text: str, **sections: str) -> frozenset[KeyPath]:
    nested = (f"{name}.{key}" for name, keys in sections.items() for key in keys.split())
    return frozenset(tuple(key.split(".")) for key in (*text.split(), *nested))


def contains_key(keys: frozenset[KeyPath], path: KeyPath) -> bool:
    return any(path[:length] in keys for length in range(1, len(path) + 1))


# Read through `load_config()` or `_load_gateway_config()` in each turn, and not cached.
PER_PROFILE_KEYS = _parse_keys(
    """model providers custom_providers credential_pool_strategies toolsets platform_toolsets
    known_plugin_toolsets context context_file_max_chars skills approvals delegation moa
    prompt_caching openrouter platform_hints tool_loop_guardrails tools tts image_gen video_gen
    x_search code_execution display""",
    agent="""reasoning_effort reasoning_overrides service_tier disabled_toolsets api_max_retries
    tool_use_enforcement intent_ack_continuation task_completion_guidance environment_probe
    parallel_tool_call_guidance environment_hint coding_context coding_instructions verify_guidance
    max_verify_nudges verify_on_stop clarify_timeout""",
    memory="""memory_enabled user_profile_enabled write_approval memory_char_limit user_char_limit
    nudge_interval flush_min_turns""",
    security="tirith_enabled tirith_timeout tirith_fail_open allow_lazy_installs",
)
# Per profile once `hooks/profile_isolation.py` is loaded.
HOOK_KEYS = _parse_keys(
    "max_turns command_allowlist compression privacy auxiliary", agent="max_turns image_input_mode"
)
# Exceptions within the two sets above, which the gateway copies into its environment or caches.
PROCESS_WIDE_KEYS = _parse_keys(
    "auxiliary.vision.model auxiliary.web_extract.model",
    display="""busy_input_mode busy_text_mode busy_ack_enabled busy_steer_ack_enabled language
    background_process_notifications""",
)
# Settings of a bot, of the gateway as a whole, or of another process such as the CLI.
NOT_FOR_TURNS_KEYS = _parse_keys(
    f"""_config_version onboarding personalities platforms dashboard desktop kanban logging update
    updates cron curator model_catalog voice paste_collapse_threshold paste_collapse_char_threshold
    paste_collapse_threshold_fallback multiplex_profiles profile_routes max_live_sessions
    {" ".join(platforms.PLATFORMS)}""",
    agent="restart_drain_timeout personalities verbose",
    security="acked_advisories",
    gateway=f"""multiplex_profiles profile_routes standalone platforms respawn_storm api_server
    restart_loop_guard systemd_watchdog_seconds scale_to_zero write_sessions_json delivery_ledger
    platform_connect_timeout {" ".join(platforms.PLATFORMS)}""",
)
# Process-wide, but a profile that does not set them may run with the default profile's value:
# that discloses no data to another party, and lifts no restriction.
INHERITABLE_KEYS = _parse_keys(
    """timezone display streaming human_delay stt stt_echo_transcripts session_reset reset_triggers
    network provider_routing tool_output file_read_max_chars web lsp checkpoints goals mcp bedrock
    vertex mcp_discovery_timeout max_concurrent_sessions computer_use auxiliary memory honcho
    unauthorized_dm_behavior require_mention always_log_local filter_silence_narration secrets""",
    agent="""gateway_timeout gateway_timeout_warning gateway_notify_interval max_turns
    gateway_auto_continue_freshness local_stream_stale_timeout image_input_mode""",
    terminal="timeout lifetime_seconds daemon_term_grace_seconds persistent_shell",
    browser="""inactivity_timeout command_timeout headed engine cloud_provider restrict_evaluate
    dialog_policy dialog_timeout_s use_gateway""",
    security="website_blocklist tirith_path",
    sessions="vacuum_after_prune min_interval_hours retention_days",
    gateway="strict message_timestamps max_inbound_media_bytes streaming",
)
# Top-level keys that Hermes reads, although its `DEFAULT_CONFIG` lacks them.
KEYS_WITHOUT_DEFAULT = frozenset(
    {"fallback_model", "plugins", "group_sessions_per_user", "thread_sessions_per_user"}
)

_SERVICE_VARIABLES = r"""
    (FIRECRAWL|EXA|PARALLEL|TAVILY|BRAVE|SEARXNG|FAL|KREA|ELEVENLABS|GROQ|MISTRAL|STT|VOICE_TOOLS
    |TOOL_GATEWAY|MODAL|DAYTONA|APPTAINER|BROWSERBASE|AGENT_BROWSER|PLAYWRIGHT|HONCHO|HINDSIGHT
    |MEM0|OPENVIKING|RETAINDB|SUPERMEMORY|BRV|LANGFUSE|BWS|OP|CUA|OSV|NOUS|AUXILIARY|DELEGATION
    |SESSION_IDLE|SESSION_RESET|XDG|LC)_.+
    |PYTHON.+|.+_(PROXY|proxy|TOOLS_DEBUG|CA_BUNDLE)|SSL_CERT_FILE|VIRTUAL_ENV
    |PATH|HOME|USER|LOGNAME|LANG|TZ|PWD|SHELL|TMPDIR|DISPLAY"""
# Hermes reads these at start, caches a client for them, or passes them to a library that does.
# The hook gives each profile its own value of every other variable.
PROCESS_WIDE_VARIABLES = re.compile(
    rf"""(?x)({_SERVICE_VARIABLES}
    |(_?HERMES|TERMINAL|GATEWAY|MESSAGING|SUDO|TIRITH|SECURITY_GUIDANCE|BROWSER|CAMOFOX|AWS|MSGRAPH
    |AZURE_CLIENT|AZURE_TENANT|AZURE_FEDERATED|GITHUB_APP|SPOTIFY|CODEX)_.+
    |GOOGLE_APPLICATION_CREDENTIALS)$"""
)
INHERITABLE_VARIABLES = re.compile(
    rf"""(?x)({_SERVICE_VARIABLES}|.+_(TIMEOUT|DEBUG)(_.+)?|BROWSER_USE_API_KEY
    |HERMES_(MAX_ITERATIONS|MAX_TOKENS|TOOL_PROGRESS|HUMAN_DELAY|TIMEZONE|LANGUAGE|STREAM|LANGFUSE
    |LOCAL_STT|BACKGROUND_NOTIFICATIONS|WRITE_SAFE_ROOT).*)$"""
)
NOT_FOR_TURNS_VARIABLES = re.compile(
    rf"""(?x)GATEWAY_(ALLOW|MULTIPLEX|HEALTH)
    |HERMES_(GATEWAY|DASHBOARD|DESKTOP|TUI|KANBAN|PEER|CRON|{"|".join(platforms.PLATFORMS).upper()})_
    |HERMES_(SKIP_CHMOD|HOME_MODE|RESTART_DRAIN_TIMEOUT|DISABLE_LAZY_INSTALLS)$"""
)
# Adapters read these from the process, so the default profile's stay visible in every turn.
BOT_VARIABLES = re.compile(
    "|".join(
        prefix
        for platform in platforms.PLATFORMS.values()
        if not platform.shared_with_tools
        for prefix in platforms.prefixes(platform)
    )
)

# What the isolation hook replaces.
_PATCHED_NAMES = {
    "gateway/run.py": (
        b"def _current_max_iterations(",
        b"def _profile_runtime_scope(",
        b"def _resolve_profile_home_for_source(",
        b"def _handle_message_with_agent(",
    ),
    "agent/auxiliary_client.py": (b"\n_client_cache:",),
    "agent/title_generator.py": (b'name="auto-title"',),
    "tools/approval.py": (b"\n_permanent_approved:",),
    "tools/registry.py": (b"\n_check_fn_cache:", b"\n_check_fn_last_good:"),
    "tools/terminal_tool.py": (b"\ndef _resolve_container_task_id(",),
}


def supports_isolation_hook(code_directory: Path | None) -> bool:
    return code_directory is not None and all(
        (code_directory / file).is_file()
        and all(map((code_directory / file).read_bytes().__contains__, names))
        for file, names in _PATCHED_NAMES.items()
    )


def read_default_config(code_directory: Path | None) -> dict[str, Any]:
    """The literal values of this Hermes' `DEFAULT_CONFIG`. No code of Hermes is executed."""
    for file in sorted(code_directory.glob("hermes_cli/config*.py")) if code_directory else ():
        _, marker, source = file.read_bytes().partition(b"\nDEFAULT_CONFIG = {")
        if marker:
            literal = b"{" + source.partition(b"\n}\n")[0] + b"\n}"
            try:
                return dict(_evaluate_literal(ast.parse(literal, mode="eval").body))
            except SyntaxError:
                continue
    return {}


def _evaluate_literal(node: ast.expr) -> Any:
    if isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        return {_evaluate_literal(key): _evaluate_literal(value) for key, value in pairs if key}
    try:
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
            return _evaluate_literal(node.left) * _evaluate_literal(node.right)
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        return None
