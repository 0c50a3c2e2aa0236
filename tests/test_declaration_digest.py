"""Rollback holds store the declaration's digest, so a declaration keeps its digest for good.

The expected values were computed by release 0.3.0. Never change one.
"""

import pytest
from support.fleets import Fleet, write

from hermes_fleet.declaration import fleet

EVERY_KEY = """\
user: ada
home: /srv/hermes
command: /opt/hermes/bin/hermes
install: {package: hermes-agent==0.19.0, wheels: /srv/wheels, python: python3.12}
default_profile: assistant
old_default: earlier
active_profile: coder
home_mode: real
desktop: {profile: coder}
backups: {keep: 3, restic: {repository: /srv/restic, password: !env RESTIC}}
profile_defaults: {config: {agent: {max_turns: 9}}}
gateway:
  state: stopped
  drain_timeout: 5
  start_timeout: 7.5
  environment: {HTTPS_PROXY: !secret proxy}
  routes:
    - {name: dev, platform: discord, profile: coder, guild_id: 1, chat_id: "2", thread_id: "3", enabled: false}
profiles:
  assistant:
    renamed_from: helper
    display_name: Žofia
    aliases: [june]
    bots: [telegram]
    home_mode: auto
    soul: soul.j2
    config: {a: {b: !absent , c: [1, 2.5, true, null, !secret item], d: {}}}
    env: {A: !secret stored, B: !env VARIABLE, C: !command "echo value", D: !absent , E: text}
    initial: {config: {x: 1}, files: {memories/USER.md: note.txt}}
    files: {scripts/run.sh: {source: note.txt, mode: "0755", templated: true}}
    skills: {tool: }
    mcp_servers:
      local: {command: npx, args: [a], env: {K: !env KEY}, enabled: true, timeout: 1, connect_timeout: 2, tools: {include: [i], exclude: [e]}}
      remote: {url: "https://mcp.example", headers: {X: y}, bearer_token: !secret token, transport: sse}
    jobs:
      digest: {schedule: every 1h, prompt: Write., script: run.sh, deliver: telegram, paused: true}
  coder: {clone_from: assistant}
  old: {state: absent}
"""
EVERY_DEFAULT = """\
home: ~/.hermes
install: {package: hermes-agent, python: python3}
gateway:
  mode: multiplex
  state: running
  drain_timeout: 60
  start_timeout: 90
  environment: {}
  routes: [{name: dev, platform: telegram, profile: coder, enabled: true}]
profiles:
  coder:
    state: present
    aliases: []
    bots: []
    files: {note.txt: {templated: false}}
    mcp_servers: {local: {command: npx, args: [], env: {}, tools: {}}}
    jobs: {digest: {schedule: every 1h, prompt: Write., deliver: local, paused: false}}
"""
BY_COMMIT = f"""\
install: {{commit: {"a" * 40}, repository: /srv/hermes.git}}
gateway: {{mode: standalone}}
"""


def load_desired(directory, declaration):
    Fleet(directory).declare(declaration)
    write(directory / "inventory/hosts.yaml", "hosts: {alpha: }")
    write(directory / "templates/soul.j2", "You are {{ display_name }}.\n")
    write(directory / "files/note.txt", "A note.\n", 0o644)
    write(directory / "skills/tool/SKILL.md", "A skill.\n", 0o644)
    return fleet.load.__wrapped__(directory, "hosts").hosts["alpha"].desired


@pytest.mark.parametrize(
    ("declaration", "expected"),
    [
        pytest.param("profiles: {}", "dee36ace772e1ed7", id="empty"),
        pytest.param(EVERY_KEY, "0cd51a00147f0f45", id="every-key"),
        pytest.param(EVERY_DEFAULT, "8d04ca347a1a8637", id="every-default"),
        pytest.param(BY_COMMIT, "4438ed6b8eb7702d", id="by-commit"),
    ],
)
def test_a_declaration_has_its_released_digest(tmp_path, declaration, expected):
    assert load_desired(tmp_path, declaration).digest == expected


def test_a_pin_has_its_released_keys(tmp_path):
    """`applied.json` has a digest of the pin, which another key would change."""
    assert load_desired(tmp_path, BY_COMMIT).concerns["install"]["pin"] == {
        "package": None,
        "wheels": None,
        "python": "python3",
        "commit": "a" * 40,
        "repository": "/srv/hermes.git",
    }
