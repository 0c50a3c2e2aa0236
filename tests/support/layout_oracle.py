"""Compares a host's files and databases with the model. It imports nothing from the product."""

import json
import os
import sqlite3
from collections import Counter
from contextlib import closing

import yaml

_MESSAGES = """SELECT content, session_key, session_id FROM messages
               JOIN sessions ON sessions.id = session_id WHERE role = 'user' ORDER BY messages.id"""
# Derived from the databases, or created empty whenever a chat passes through a profile.
_HISTORY_FILES = ("state.db", "sessions.json", ".clean_shutdown")


def list_live_directories(root):
    return [root, *sorted(root.glob("profiles/*"))]


def list_set_aside_directories(root):
    return sorted(root.glob(".hermes-fleet/set-aside/*/*"))


def read_agent(directory):
    return int((directory / "SOUL.md").read_text())


def read_gateway_settings(directory):
    config = yaml.load(_read(directory / "config.yaml"), yaml.CSafeLoader) or {}
    return config.get("gateway") or {}


def is_multiplexed(root, directory):
    """A later Hermes leaves the root's switch on, and has a key by which a profile opts out."""
    is_standalone = directory != root and read_gateway_settings(directory).get("standalone")
    return bool(read_gateway_settings(root).get("multiplex_profiles") and not is_standalone)


def read_logins(directory):
    providers = json.loads(_read(directory / "auth.json") or "{}").get("providers", {})
    return {provider: login["refresh_token"] for provider, login in providers.items()}


def _read(path):
    return path.read_text() if path.exists() else ""


def _read_messages(directory):
    if not (directory / "state.db").exists():
        return []
    with closing(sqlite3.connect(directory / "state.db")) as connection:
        return connection.execute(_MESSAGES).fetchall()


def check_layout(root, layout):
    expected = {layout.get_directory(root, agent): agent for agent in layout.names}
    assert {path: read_agent(path) for path in list_live_directories(root)} == expected
    for directory in expected.keys() - {root}:
        assert is_multiplexed(root, directory) == (layout.mode == "multiplex")


def check_memories(root, data):
    directories = {
        read_agent(path): path
        for path in (*list_set_aside_directories(root), *list_live_directories(root))
        if (path / "SOUL.md").exists()
    }
    for agent, memory in data.memories.items():
        assert (directories[agent] / "memories/MEMORY.md").read_text() == memory


def check_messages(root, layout, data):
    """Each message is stored once, and is live exactly if its recipient is."""
    stored = Counter(
        (text, is_live)
        for is_live, directories in (
            (True, list_live_directories(root)),
            (False, list_set_aside_directories(root)),
        )
        for directory in directories
        for text, _, _ in _read_messages(directory)
    )
    assert stored == {(text, agent in layout.names): 1 for text, agent in data.recipients.items()}


def check_logins(root, layout, data):
    """Hermes uses a profile's own login for a provider, and otherwise the root's."""
    directories = (*list_live_directories(root), *list_set_aside_directories(root))
    copy_counts = Counter(token for path in directories for token in read_logins(path).values())
    for (agent, provider), token in data.logins.items():
        assert copy_counts[token] == 1, f"{token} is stored {copy_counts[token]} times"
        if agent in layout.names:
            usable = read_logins(root) | read_logins(layout.get_directory(root, agent))
            assert usable.get(provider) == token


def get_link_path(root, layout, link):
    if link.holder is None:
        return root.parent / link.name
    return layout.get_directory(root, link.holder) / "workspace" / link.name


def check_links(root, layout, data):
    for link in data.links:
        if link.holder is None or link.holder in layout.names:
            path = get_link_path(root, layout, link)
            assert path.is_symlink() and path.exists(), f"{path} dangles"
            assert path.read_text() == data.memories[link.target]


def read_live_state(home):
    """All that Hermes and the user see, without the names of runs and the formatting of YAML."""
    state = {}
    for parent, directory_names, file_names in os.walk(home):
        directory_names[:] = set(directory_names) - {".hermes-fleet"}
        for path in (home / parent / name for name in directory_names + file_names):
            if path.is_symlink():
                target = os.readlink(path)
                state[path] = path.read_text() if "set-aside" in target else target
            elif path.name == "config.yaml":
                state[path] = yaml.load(path.read_text(), yaml.CSafeLoader)
            elif path.is_file() and not path.name.startswith(_HISTORY_FILES):
                state[path] = path.stat().st_mode, path.read_bytes()
    for directory in list_live_directories(home / ".hermes"):
        state[directory] = sorted(_read_messages(directory))
    return state
