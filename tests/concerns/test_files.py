import json
import os
import stat

import pytest
from support.fleets import write
from support.hosts import describe, snapshot
from support.interruptions import fail_after_the_changes

from hermes_fleet.declaration import shipping
from hermes_fleet.declaration.problems import DeclarationError
from hermes_fleet.host.main import answer

SKILL = "---\nname: notes\ndescription: Keeps notes for {{ profile }}\n---\nWrite it down.\n"
BARE = "profiles: {default: , coder: }"
DECLARATION = """
    profiles:
      default:
      coder:
        skills: {notes: {templated: true}}
        files: {scripts/run.sh: {source: run.sh, mode: "0750"}}
"""


@pytest.fixture
def host(empty):
    directory = empty.fleet.directory
    write(directory / "skills/notes/SKILL.md.j2", SKILL)
    write(directory / "skills/notes/scripts/add.py", "print('{{ kept }}')\n", 0o755)
    write(directory / "skills/notes/__pycache__/add.pyc", "litter")
    write(directory / "files/run.sh", "echo one\n")
    write(directory / "files/user.md", "Likes tea.\n")
    empty.converge(BARE)
    return empty


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_hermes_lists_the_skill_and_a_rollback_restores_what_was_there(host):
    write(host.coder / "scripts/run.sh", "the user's own\n", 0o640)
    before = snapshot(host.home)
    host.converge(DECLARATION)
    skill = host.coder / "skills/notes"
    assert sorted(os.listdir(skill)) == ["SKILL.md", "scripts"]
    assert (skill / "scripts/add.py").read_text() == "print('{{ kept }}')\n"
    files = (skill / "SKILL.md", skill / "scripts/add.py", host.coder / "scripts/run.sh")
    assert list(map(mode, files)) == [0o600, 0o700, 0o750]
    assert (host.set_aside("coder.edited") / "scripts/run.sh").read_text() == "the user's own\n"
    host.roll_back(host.latest_run)
    assert snapshot(host.home) == before

    host.converge(DECLARATION + "        env: {A: b}")
    code = "from tools.skills_tool import skills_list\nresult = skills_list()"
    assert "Keeps notes for coder" in host.ask_hermes(code, home=host.coder)


def test_drift_is_repaired_told_apart_and_the_agents_edit_is_kept(host):
    host.converge(DECLARATION)
    host.append(host.coder / "skills/notes/SKILL.md", "Learned: password=hunter2\n")
    (host.coder / "skills/notes/scripts/add.py").chmod(0o600)
    write(host.fleet.directory / "files/run.sh", "echo two\n")
    errors = host.fleet.report("verify", status=1)["errors"]
    assert "scripts/run.sh differs" in errors[0]
    assert "SKILL.md differs, skills/notes/scripts/add.py has mode 0600" in errors[1]

    report = host.converge()
    assert [(step["concern"], step["cause"], step["disruption"]) for step in report["steps"]] == [
        ("files", "declaration", "none"),
        ("skills", "host", "restart"),
    ]
    assert "+ echo two" in describe(report) and "hunter2" not in describe(report)
    kept = [path for path in host.set_aside("coder.edited").rglob("*") if path.is_file()]
    assert [path.name for path in kept] == ["SKILL.md"] and "hunter2" in kept[0].read_text()
    host.fleet.run("verify")


def test_only_what_we_wrote_is_pruned(host):
    write(host.coder / "scripts/run.sh", "echo one\n", 0o750)
    host.converge(DECLARATION)
    write(host.coder / "skills/notes/learned.md", "the agent's")
    write(host.coder / "skills/notes/SKILL.md", "edited")
    before = snapshot(host.home)
    host.converge(BARE)
    assert os.listdir(host.coder / "skills/notes") == ["learned.md"]
    assert (host.coder / "scripts/run.sh").exists()
    assert (host.set_aside("coder.edited") / "skills/notes/SKILL.md").read_text() == "edited"
    host.roll_back(host.latest_run)
    assert snapshot(host.home) == before


def test_a_directory_can_become_a_file_and_back(host):
    write(host.fleet.directory / "files/many/a.md", "a")
    for source, is_directory in (("many", True), ("user.md", False), ("many", True)):
        host.converge(f"profiles: {{coder: {{files: {{workspace/x.md: {source}}}}}}}")
        assert (host.coder / "workspace/x.md").is_dir() == is_directory


def test_a_failed_run_leaves_nothing_changed(host, monkeypatch):
    host.converge(DECLARATION)
    write(host.coder / "skills/notes/SKILL.md", "edited")
    before = snapshot(host.home)
    request = host.approved("profiles: {coder: {files: {workspace/a/b.md: user.md}}}")
    fail_after_the_changes(monkeypatch)
    assert answer(request)["status"] == "rolled_back"
    assert snapshot(host.home) == before


def test_ownership_follows_a_promotion_a_swap_and_a_rename(host):
    skills = "skills: {notes: {templated: true}}"
    host.converge(f"profiles: {{coder: {{{skills}, env: {{A: b}}}}, other: {{env: {{A: b}}}}}}")
    write(host.root / "profiles/other/skills/notes/SKILL.md", "other's own")
    for default in ("coder", "other"):
        report = host.converge(
            f"default_profile: {default}\nprofiles: {{coder: {{{skills}}}, other: }}"
        )
        assert "skills" not in [step["concern"] for step in report["steps"]]
    host.converge("default_profile: other\nprofiles: {dev: {renamed_from: coder}, other: }")
    assert os.listdir(host.root / "profiles/dev/skills") == []
    assert (host.root / "skills/notes/SKILL.md").read_text() == "other's own"
    assert not list(host.root.glob(".hermes-fleet/set-aside/*/*.edited"))


def test_a_new_clone_takes_declared_skills_and_initial_files_over_its_copies(host):
    host.converge(DECLARATION)
    write(host.coder / "memories/USER.md", "Likes coffee.\n")
    host.converge("""
        profile_defaults: {skills: {notes: {templated: true}}, initial: {files: {memories/USER.md: user.md}}}
        profiles: {coder: , twin: {clone_from: coder}, plain: {skills: {notes: !absent }}}
    """)
    twin = host.root / "profiles/twin"
    assert "for twin" in (twin / "skills/notes/SKILL.md").read_text()
    assert "for coder" in (host.coder / "skills/notes/SKILL.md").read_text()
    assert (twin / "memories/USER.md").read_text() == "Likes tea.\n"
    assert (host.coder / "memories/USER.md").read_text() == "Likes coffee.\n"
    assert os.listdir(host.root / "profiles/plain/skills") == []


@pytest.mark.parametrize(
    ("profile", "link", "target", "message"),
    [
        ("coder", "scripts", "../../..", "leaves the profile"),
        ("coder", "scripts/run.sh", "../state.db", "part of Hermes' state"),
        ("default", "scripts", "profiles/coder/workspace", "the whole installation"),
    ],
)
def test_a_link_does_not_lead_a_file_astray(host, profile, link, target, message):
    path = (host.root if profile == "default" else host.coder) / link
    path.parent.mkdir(exist_ok=True)
    path.symlink_to(target)
    assert message in host.refusal(
        f"profiles: {{{profile}: {{files: {{scripts/run.sh: run.sh}}}}}}"
    )


def test_pruning_follows_no_link_and_no_odd_record(host):
    host.converge(DECLARATION)
    outside = host.home / "outside"
    (host.coder / "scripts").rename(outside)
    (host.coder / "scripts").symlink_to(outside)
    record = json.loads((host.coder / ".hermes-fleet.json").read_text())
    record["files"] |= {".env": "x", "../../config.yaml": "x"}
    write(host.coder / ".hermes-fleet.json", record)
    host.converge(BARE)
    assert all(
        p.exists() for p in (outside / "run.sh", host.coder / ".env", host.root / "config.yaml")
    )
    write(host.coder / ".hermes-fleet.json", {"format": 2})
    assert "unknown format" in host.refusal(BARE)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("files: {../x: run.sh}", "files.../x: leaves its directory"),
        ("files: {x: /etc/passwd}", "files.x.source: leaves its directory"),
        ("files: {state.db: run.sh}", "state.db is part of Hermes' state"),
        ("initial: {files: {auth.json: run.sh}}", "auth.json is part of Hermes' state"),
        ("files: {.env: run.sh}", "use `env`"),
        ("files: {memories/USER.md: user.md}", "use `initial.files`"),
        ("files: {skills/a/SKILL.md: user.md}", "use `skills`"),
        ("files: {x: }", "there is no files/x"),
        ("files: {x: {source: run.sh, mode: 4755}}", "mode: must be octal"),
        ("files: {x: {sorce: run.sh}}", "did you mean source?"),
        ("files: {x: run.sh, x/y: run.sh}", "x/y collides with files.x"),
        ("files: {x: outside}", "files/outside is a link that leaves the fleet"),
        ("files: {x: large}", "files/large is over the limit of 8 MiB"),
        ("files: {x: {source: bad.j2, templated: true}}", "files/bad.j2: 'nothing' is undefined"),
        ("skills: [notes]", "skills: must be a map by name"),
        ("skills: {notes: }", "skills/notes has no SKILL.md"),
    ],
)
def test_a_bad_entry_is_explained(empty, entry, message):
    files = empty.fleet.directory / "files"
    for name in ("run.sh", "user.md", "bad.j2", "../skills/notes/README.md"):
        write(files / name, "{{ nothing }}")
    (files / "outside").symlink_to(empty.fleet.directory.parent)
    os.truncate(write(files / "large", ""), (8 << 20) + 1)
    with pytest.raises(DeclarationError, match=r"all\.yaml:2: hermes\.profiles\.coder") as raised:
        empty.request(f"profiles: {{coder: {{{entry}}}}}")
    assert message in str(raised.value)


def test_the_limit_counts_all_of_a_profiles_entries(host, monkeypatch):
    monkeypatch.setattr(shipping, "MAX_FILES", 2)
    with pytest.raises(DeclarationError, match="over the limit of 2 files"):
        host.request(DECLARATION)


def test_a_plan_carries_digests_and_only_the_apply_carries_content(host):
    blob = os.urandom(1 << 20)
    write(host.fleet.directory / "skills/notes/assets/blob.bin", blob)
    assert len(json.dumps(host.request(DECLARATION))) < 20_000
    assert host.fleet.report("apply", "--yes", "--rehearse")["status"] == "changed"
    assert (host.coder / "skills/notes/assets/blob.bin").read_bytes() == blob
    assert host.plan()["status"] == "converged"


def test_initial_values_are_written_once_and_only_where_missing(host):
    declaration = """
        profile_defaults:
          initial: {config: {model: {default: first}, agent: {max_turns: 5}}, files: {memories/USER.md: user.md}}
        profiles: {default: {config: {agent: {max_turns: 9}}}, coder: }
    """
    write(host.coder / "config.yaml", "model: chosen\n", 0o600)
    before = snapshot(host.home)
    host.fleet.declare(declaration)
    assert "memories/USER.md was not" in str(host.fleet.report("verify", status=1)["errors"])
    host.converge()
    run = host.latest_run
    assert host.config(host.coder) == {"model": "chosen", "agent": {"max_turns": 5}}
    assert host.config(host.root)["model"] == {"default": "first"}
    assert host.config(host.root)["agent"] == {"max_turns": 9}
    assert (host.coder / "memories/USER.md").read_text() == "Likes tea.\n"

    (host.coder / "memories/USER.md").unlink()
    write(host.coder / "config.yaml", "model: chosen\n", 0o600)
    write(host.fleet.directory / "files/user.md", "Likes water.\n")
    assert host.plan()["status"] == "converged"
    host.fleet.run("verify")
    host.roll_back(run)
    assert snapshot(host.home) == before


def test_a_file_that_becomes_initial_is_handed_over(host):
    host.converge("profiles: {coder: {files: {workspace/a.md: user.md}}}")
    write(host.coder / "workspace/a.md", "edited")
    host.converge("profiles: {coder: {initial: {files: {workspace/a.md: user.md}}}}")
    assert host.plan(BARE)["status"] == "converged"
    assert (host.coder / "workspace/a.md").read_text() == "edited"


def test_the_operations_leave_each_others_files_alone(host):
    host.fleet.deploy("""
        hermes.files({"coder": {"scripts/run.sh": "run.sh"}})
        hermes.skills({"coder": {"notes": {"templated": True}}})
        hermes.initial({"coder": {"files": {"memories/USER.md": "user.md"}}})
    """)
    host.fleet.pyinfra("deploy.py", "-y")
    for path in ("scripts/run.sh", "skills/notes/SKILL.md", "memories/USER.md"):
        assert (host.coder / path).exists()
    host.fleet.run("plan")


def test_a_rollback_keeps_an_initial_memory_that_the_agent_has_added_to(host):
    host.converge("profiles: {coder: {initial: {files: {memories/USER.md: user.md}}}}")
    host.append(host.coder / "memories/USER.md", "Has a cat.\n")
    host.roll_back(host.latest_run)
    assert "Has a cat." in (host.coder / "memories/USER.md").read_text()
