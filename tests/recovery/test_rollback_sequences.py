"""Random sequences of layout changes, backups, restores and rollbacks, with user activity between.

SEQUENCE_COUNT sets the number of sequences for each Hermes generation, and SEQUENCE_SEED the seed.
If SEQUENCE_LOG names a file, each sequence that passes appends one line to it.
"""

import itertools
import json
import os
import shutil
import sys
from contextlib import contextmanager
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, Phase, note, seed, settings
from hypothesis import strategies as st
from hypothesis.internal.conjecture.engine import ConjectureRunner
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)
from support import layout_model as model
from support import layout_oracle as oracle
from support.fleets import write
from support.hosts import describe

from hermes_fleet.host import disk, journal
from hermes_fleet.host.main import answer
from hermes_fleet.host.system import open_files, processes

OPERATION_COUNT = 8
CHANGES = ("add", "remove", "rename", "promote", "change_mode", "route")
PROVIDERS = ("nous", "xai")

indexes = st.sampled_from(range(12))
changes = st.tuples(st.sampled_from(CHANGES), indexes, indexes)
activities = st.lists(
    st.tuples(
        st.sampled_from(["chat", "routed_chat", "new_session", "memory", "login", "login", "link"]),
        indexes,
        indexes,
    ),
    min_size=1,
    max_size=4,
)


def select(options, index):
    options = list(options)
    return options[index % len(options)]


class LayoutMachine(RuleBasedStateMachine):
    def __init__(self, host, turn, generation):
        super().__init__()
        self.host, self.root, self.turn, self.generation = host, host.root, turn, generation
        self.data, self.runs, self.backups = model.UserData(), [], []
        self.serials, self.agents = itertools.count(), itertools.count(3)
        self.operations = []
        host.overrides["release"] = True

    @initialize(
        mode=st.sampled_from(["multiplex", "standalone"]),
        has_login=st.tuples(*[st.booleans()] * 3),
    )
    def create_host(self, mode, has_login):
        shutil.rmtree(self.host.home)
        self.layout = model.Layout({0: "default", 1: "assistant", 2: "coder"}, 0, "standalone")
        for agent in self.layout.names:
            self.personalise(agent)
            if has_login[agent]:
                self.log_in(agent, PROVIDERS[0])
            if bot := model.get_bot(agent):
                write(self.get_directory(agent) / ".env", f"{bot[1]}={bot[2]}\n")
        self.chat(1, "chat-1")
        if mode == "multiplex":
            self.apply(replace(self.layout, mode=mode))

    # Hypothesis disables a random subset of the rules in each sequence, so three rules for
    # layout changes keep them frequent.
    @rule(activities=activities, change=changes)
    def apply_one_change(self, activities, change):
        self.apply_changes(activities, [change])

    @rule(activities=activities, agent=indexes, name=indexes)
    def apply_promotion(self, activities, agent, name):
        self.apply_changes(activities, [("promote", agent, name)])

    @rule(activities=activities, changes=st.lists(changes, min_size=2, max_size=3))
    def apply_several_changes(self, activities, changes):
        self.apply_changes(activities, changes)

    @precondition(lambda self: len(self.backups) < 2)
    @rule(activities=activities)
    def back_up(self, activities):
        self.perform_activities(activities)
        label = f"backup{next(self.serials)}"
        self.record_operation("backup", label)
        self.host.back_up(label)
        memories = dict(self.data.memories)
        self.backups.append(model.Backup(label, self.layout, len(self.runs), memories))

    @precondition(lambda self: any(not run.is_undone for run in self.runs))
    @rule(activities=activities, index=indexes)
    def roll_back(self, activities, index):
        self.perform_activities(activities)
        start = index % len(self.runs)
        undone = [run for run in self.runs[start:] if not run.is_undone]
        self.record_operation("rollback" if len(undone) < 2 else "rollback_many", undone)
        expected_state = None
        if len(undone) > 1:
            with self.use_copy_of_home():
                for run in reversed(undone):
                    self.run_rollback(run.id, "changed")
                expected_state = oracle.read_live_state(self.host.home)
        self.run_rollback(self.runs[start].id, "changed" if undone else "converged")
        self.run_rollback(self.runs[start].id, "converged")
        self.mark_undone(undone)
        self.check_user_data()
        if expected_state:
            assert oracle.read_live_state(self.host.home) == expected_state

    @precondition(lambda self: self.backups)
    @rule(activities=activities, index=indexes, emptied_index=st.none() | indexes)
    def restore(self, activities, index, emptied_index):
        self.perform_activities(activities)
        backup = select(self.backups, index)
        undone = [run for run in self.runs[backup.run_count :] if not run.is_undone]
        remaining = undone[0].layout_before if undone else self.layout
        expected = model.get_layout_after_restore(remaining, backup)
        self.record_operation("restore" if expected else "restore_refused", backup.label)
        if expected is None:
            self.run_rollback(backup.label, "refused")
            return
        if emptied_index is not None:
            agent = select(self.layout.names, emptied_index)
            if agent in backup.layout.names:
                write(self.get_directory(agent) / "memories/MEMORY.md", "")
                self.data.memories[agent] = backup.memories[agent]
        self.run_rollback(backup.label, "changed", "converged")
        self.run_rollback(backup.label, "converged")
        self.mark_undone(undone)
        self.layout = expected
        if expected != remaining:
            # The restore has redone undone runs. The model has no layout from before them.
            self.runs, self.backups = [], [replace(backup, run_count=0)]
        self.check_user_data()

    def check_user_data(self):
        oracle.check_layout(self.root, self.layout)
        oracle.check_memories(self.root, self.data)
        oracle.check_messages(self.root, self.layout, self.data)
        oracle.check_logins(self.root, self.layout, self.data)
        oracle.check_links(self.root, self.layout, self.data)

    def teardown(self):
        # Hypothesis also calls this while a failure propagates.
        if sys.exception():
            return
        for agent in filter(model.get_bot, self.layout.names):
            self.chat(agent, f"chat-{agent}")
        self.chat(1, "77")
        if path := os.environ.get("SEQUENCE_LOG"):
            with open(path, "a") as log:
                print(self.generation, *self.operations, file=log)

    def record_operation(self, name, subject):
        note(f"# {name}: {subject}")
        self.operations.append(name)

    def get_directory(self, agent):
        return self.layout.get_directory(self.root, agent)

    def mark_undone(self, runs):
        for run in reversed(runs):
            run.is_undone, self.layout = True, run.layout_before

    def run_rollback(self, target, *statuses):
        report = self.host.run_task("rollback", to=target)
        assert report["status"] in statuses, describe(report)

    @contextmanager
    def use_copy_of_home(self):
        original = self.host.home.rename(self.host.home.with_name("original"))
        try:
            shutil.copytree(original, self.host.home, symlinks=True)
            yield
        finally:
            shutil.rmtree(self.host.home)
            original.rename(self.host.home)

    def apply_changes(self, activities, changes):
        self.perform_activities(activities)
        desired = self.layout
        for kind, agent_index, name_index in changes:
            desired = self.change_layout(desired, kind, agent_index, name_index)
        self.apply(desired)

    def change_layout(self, layout, kind, agent_index, name_index):
        """Returns `layout` itself for a change that one run cannot make."""
        current = self.layout
        free_names = [name for name in layout.free_names if name in current.free_names]
        name = select(free_names, name_index) if free_names else None
        existing = [agent for agent in layout.named_agents if agent in current.named_agents]
        if kind == "add" and name:
            return layout.with_name(next(self.agents), name)
        if kind == "rename" and name:
            agent = select([*existing, layout.root_agent], agent_index)
            return layout.with_name(agent, name)
        if kind == "remove" and existing:
            return layout.without_agent(select(existing, agent_index))
        if kind == "promote" and existing and layout.root_agent == current.root_agent:
            promoted = replace(layout, root_agent=select(existing, agent_index))
            if layout.names[layout.root_agent] != "default":
                return promoted
            is_kept = name and name_index % 3
            return promoted.with_name(0, name) if is_kept else promoted.without_agent(0)
        if kind == "change_mode":
            mode = "standalone" if layout.mode == "multiplex" else "multiplex"
            return replace(layout, mode=mode, routed_agent=None)
        if kind == "route":
            return replace(layout, mode="multiplex", routed_agent=select(layout.names, agent_index))
        return layout

    def apply(self, desired):
        declaration = json.dumps(model.build_declaration(self.layout, desired))
        self.record_operation("apply", declaration)
        request = self.host.request(declaration)
        report = answer(request)
        if report["status"] == "drifted":
            report = answer({**request, "approved": report["digest"]})
            assert report["status"] == "changed", describe(report)
            self.runs.append(model.Run(request["run"], self.layout))
            report = answer(request)
        assert report["status"] == "converged", describe(report)
        added, self.layout = desired.names.keys() - self.layout.names.keys(), desired
        for agent in added:
            self.personalise(agent)
        self.check_user_data()

    def personalise(self, agent):
        write(self.get_directory(agent) / "SOUL.md", str(agent))
        self.write_memory(agent)

    def perform_activities(self, activities):
        for kind, index, other_index in activities:
            agent = select(self.layout.names, index)
            note(f"# {kind}: agent {agent}, {other_index}")
            if kind == "chat":
                self.chat(agent, f"chat-{agent}")
            elif kind == "new_session":
                self.chat(agent, f"chat-{agent}", "/new")
            elif kind == "routed_chat":
                self.chat(1, "77")
            elif kind == "memory":
                self.write_memory(agent)
            elif kind == "login":
                self.log_in(agent, select(PROVIDERS, other_index))
            else:
                self.create_link(agent, other_index)

    def chat(self, bot_agent, chat, text=None):
        """Sends a message to the agent's bot, through the gateway that the host's files select."""
        if bot_agent not in self.layout.names or not model.get_bot(bot_agent):
            return
        platform, _, token = model.get_bot(bot_agent)
        directories = {
            "default" if path == self.root else path.name: path
            for path in oracle.list_live_directories(self.root)
        }
        [owner] = [
            name
            for name, path in directories.items()
            if (path / ".env").exists() and token in self.host.env(path).values()
        ]
        gateway = oracle.read_gateway_settings(self.root)
        multiplexes = oracle.is_multiplexed(self.root, directories[owner])
        text = text or f"message {next(self.serials)}"
        profile, transcript = self.turn(
            gateway=str(self.root if multiplexes else directories[owner]),
            multiplexes=multiplexes,
            routes=gateway.get("profile_routes") or [],
            owner=owner,
            platform=platform,
            chat=chat,
            text=text,
        )
        is_routed = chat == "77" and self.layout.routed_agent is not None
        agent = self.layout.routed_agent if is_routed else bot_agent
        expected = self.data.transcripts.setdefault((agent, chat), [])
        if text == "/new":
            expected.clear()
        else:
            expected.append(text)
            self.data.recipients[text] = agent
        assert (oracle.read_agent(directories[profile]), transcript) == (agent, expected)

    def write_memory(self, agent):
        self.data.memories[agent] = f"memory {next(self.serials)} of agent {agent}"
        write(self.get_directory(agent) / "memories/MEMORY.md", self.data.memories[agent])

    def log_in(self, agent, provider):
        directory = self.get_directory(agent)
        tokens = oracle.read_logins(directory)
        # The root's file may hold another agent's login. To write there is to refresh that one.
        owners = {token: key for key, token in self.data.logins.items()}
        owner = owners.get(tokens.get(provider), (agent, provider))
        tokens[provider] = f"login {next(self.serials)} by agent {agent}"
        self.data.logins[owner] = tokens[provider]
        providers = {name: {"refresh_token": token} for name, token in tokens.items()}
        write(directory / "auth.json", {"version": 1, "providers": providers}, 0o600)

    def create_link(self, target, index):
        holder = select([None, *self.layout.names], index // 2)
        link = model.Link(holder, f"link{next(self.serials)}", target)
        path = oracle.get_link_path(self.root, self.layout, link)
        destination = self.get_directory(target) / "memories/MEMORY.md"
        path.parent.mkdir(exist_ok=True)
        path.symlink_to(os.path.relpath(destination, path.parent) if index % 2 else destination)
        self.data.links.append(link)


@pytest.mark.parametrize("generation", ["0.19", "later"])
def test_no_sequence_loses_or_misplaces_user_data(empty, request, monkeypatch, generation):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    monkeypatch.setattr(disk, "sync_file_system", lambda path: None)
    monkeypatch.setattr(journal, "_RESERVE_BYTES", 1)
    # No process runs on this host, and to search the machine for one takes a third of the time.
    monkeypatch.setattr(open_files, "find_holders", lambda is_match, files: {})
    monkeypatch.setattr(processes, "with_argument", lambda is_expected: ())
    # Hypothesis would spend most examples on near-duplicates of the previous one.
    monkeypatch.setattr(ConjectureRunner, "generate_mutations_from", lambda runner, data: None)
    if generation == "later":
        empty.pretend_later_hermes()
    turn = request.getfixturevalue("turn_on_0_22" if generation == "later" else "turn_on_0_19")

    @seed(f"{generation} {os.environ.get('SEQUENCE_SEED', '0')}")
    def create_machine():
        return LayoutMachine(empty, turn, generation)

    run_state_machine_as_test(
        create_machine,
        settings=settings(
            max_examples=int(os.environ.get("SEQUENCE_COUNT", 8)),
            # The initialisation counts as a step.
            stateful_step_count=OPERATION_COUNT + 1,
            suppress_health_check=list(HealthCheck),
            # Shrinking would rerun hundreds of sequences. The report lists every operation.
            phases=[Phase.generate],
            report_multiple_bugs=False,
        ),
    )
