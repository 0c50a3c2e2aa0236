"""Pins by commit, from a local repository. tests/containers/test_install.py has real wheels."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support.fleets import write
from support.hosts import describe, query, snapshot

from hermes_fleet.host.main import answer

# It speaks the protocol of upstream's installer, and does what STAGE.sh says.
INSTALLER = """\
    while [ $# -gt 0 ]; do
        case $1 in
            --manifest) echo '{"stages": [{"name": "repository"}, {"name": "python-deps"},
                {"name": "products"}, {"name": "setup", "needs_user_input": true}]}'; exit ;;
            --non-interactive) shift ;;
            --stage | --dir | --commit) declare "${1#--}=$2"; shift 2 ;;
            --hermes-home) root=$2; shift 2 ;;
            *) exit 1 ;;
        esac
    done
    echo "$stage" >> ~/stages
    cd "$dir" && . "./$stage.sh"
"""
PUBLISH = """\
    mkdir -p .hermes/bin && echo '#!/bin/sh' > .hermes/bin/hermes && chmod +x .hermes/bin/hermes
    echo "exec python3 -c \\"sys.path.insert(0, '$dir'); import hermes_cli\\" \\"\\$@\\"" >> .hermes/bin/hermes
    echo forwarder > ~/.local/bin/hermes
"""
MIGRATE = """python3 - "$root/state.db" <<'END'
import sqlite3, sys
with sqlite3.connect(sys.argv[1]) as database:
    database.executescript('''
        UPDATE schema_version SET version = 30;
        ALTER TABLE sessions DROP COLUMN billing_mode;
        ALTER TABLE messages ADD COLUMN mood;
        INSERT INTO messages (session_id, role, content, timestamp, mood)
        SELECT id, 'user', 'said to the new one', 1, 'glad' FROM sessions;
        %s''')
END
"""
SEEN = (".hermes", ".local/bin", ".config")
DECLARATION = """
    default_profile: assistant
    profiles: {assistant: {bots: [telegram], aliases: [juniper]}}
    install: %s
"""


@pytest.fixture
def host(hand_built):
    hand_built.converge(DECLARATION % "{}")
    return hand_built


@pytest.fixture
def release(tmp_path):
    def git(*arguments):
        command = ["git", "-C", tmp_path, "-c", "user.name=a", "-c", "user.email=a@b.example"]
        return subprocess.check_output([*command, *arguments], text=True).strip()

    def commit(version, schema=30, prunes=False, early="", late=""):
        defaults = f'D = {{\n    "sessions": {{\n        "auto_prune": {prunes},\n    }},\n}}\n'
        files = {
            "scripts/install.sh": INSTALLER,
            "python-deps.sh": early,
            "products.sh": PUBLISH,
            "pm/lock.json": "",
            "install-stamp.json": {"baseVersion": version},
            "hermes_cli/config_defaults.py": defaults,
            "hermes_state.py": f"SCHEMA_VERSION = {schema}\n",
        }
        for name, content in files.items():
            write(tmp_path / name, content)
        with (tmp_path / "products.sh").open("a") as script:
            script.write(late)
        git("add", ".")
        git("commit", "-qm", version)
        git("tag", f"v{version}")
        return DECLARATION % f"{{commit: '{git('rev-parse', 'HEAD')}', repository: '{tmp_path}'}}"

    git("init", "-q")
    return commit


def texts(host):
    return [text for (text,) in query(host.root / "state.db", "SELECT content FROM messages")]


def read_by_0_19(host):
    code = """
from hermes_state import SessionDB
db = SessionDB()
result = [hit["session_id"] for hit in db.search_messages("said")]
"""
    return host.ask_hermes(code)


def get_checkout(host):
    return Path(answer(host.task("identify"))["found"]["code"])


def hermes_home(host):
    return {path: its for path, its in snapshot(host.home).items() if path.startswith(SEEN)}


def test_a_commit_is_installed_beside_and_every_alias_follows(host, release):
    first, second = release("0.22.0"), release("0.22.1")
    before = snapshot(host.home)
    assert "~ 0.19.0 -> commit" in describe(host.plan(first)) and snapshot(host.home) == before
    host.converge(first)
    assert (host.home / "stages").read_text() == "python-deps\nproducts\n"
    assert host.plan()["version"] == "0.22.0"
    assert str(host.bin / "hermes") in (host.bin / "juniper").read_text()
    checkout = get_checkout(host)

    host.converge(second)
    assert host.plan()["version"] == "0.22.1" and (checkout / ".hermes/bin/hermes").exists()
    (host.bin / "hermes").unlink()
    host.converge()
    # What `hermes update` would do.
    write(get_checkout(host) / ".git/HEAD", "ref: refs/heads/main\n")
    assert "built first" in describe(host.plan())
    host.converge()


def test_adopt_declares_the_pin(host, release):
    host.converge(release("0.22.0"))
    write(host.fleet.directory / "group_data/all.yaml", "")
    inventory = host.fleet.directory / ".lab/hosts.yaml"
    inventory.write_text(inventory.read_text().replace(str(host.command), "null"))
    host.fleet.run("adopt")
    assert "commit: " in (host.fleet.directory / "host_data/lab1.yaml").read_text()
    host.fleet.run("plan")


def test_a_hermes_that_prunes_by_default_is_told_not_to(host, release):
    host.converge(release("0.21.0"))
    assert "sessions" not in host.config(host.root)
    host.back_up("before")
    host.converge(release("0.22.0", prunes=True))
    assert host.config(host.root)["sessions"] == {"auto_prune": False}
    write(host.root / "SOUL.md", "Edited.\n")
    host.roll_back("before", "assistant")
    assert host.config(host.root)["sessions"] == {"auto_prune": False}
    assert "sessions" not in host.config(host.coder)


def test_a_failed_upgrade_returns_to_the_old_data_with_what_was_said_meanwhile(host, release):
    said, tables = texts(host), query(host.root / "state.db", "PRAGMA table_info(sessions)")
    config = host.config(host.root)
    harm = "DELETE FROM messages WHERE id = 1; UPDATE messages SET content = NULL WHERE id = 2;"
    late = MIGRATE % harm + 'echo "a: 1" > "$root/config.yaml"; exit 1'
    report = answer(host.approved(release("0.22.0", late=late)))
    assert host.config(host.root) == config
    assert report["status"] == "rolled_back" and "stage products" in report["errors"][0]
    assert not (host.bin / "hermes").exists()
    assert texts(host) == [*said, "said to the new one"]
    assert query(host.root / "state.db", "PRAGMA table_info(sessions)") == tables
    assert len(read_by_0_19(host)) == 1
    assert host.plan(DECLARATION % "{}")["status"] == "converged"


def test_a_database_that_the_new_hermes_destroys_comes_back(host, release):
    said = texts(host)
    report = answer(host.approved(release("0.22.0", late='echo x > "$root/state.db"; exit 1')))
    assert report["status"] == "rolled_back" and texts(host) == said


def test_a_downgrade_is_refused_and_a_rollback_keeps_the_chat(host, release):
    said, older = texts(host), release("0.20.0", schema=22)
    host.converge(release("0.22.0", late=MIGRATE % "" + 'echo "new: 1" >> "$root/config.yaml"'))
    assert "has schema 30" in describe(host.plan(DECLARATION % "{}"))
    shutil.copy(host.root / "state.db", host.coder)
    query(host.coder / "state.db", "UPDATE sessions SET id = 'own', session_key = NULL")
    upgrade = host.latest_run
    query(host.root / "state.db", "DELETE FROM messages WHERE content = ?", said.pop())
    before = hermes_home(host)
    report = answer(host.approved(older))
    assert "has schema 30, and Hermes 0.20.0 knows only 22" in report["errors"][0]
    assert report["status"] == host.plan()["status"] == "refused"
    assert hermes_home(host) == before

    host.roll_back(upgrade)
    assert texts(host) == [*said, "said to the new one"] and len(read_by_0_19(host)) == 1
    for home in (host.root, host.coder):
        assert query(home / "state.db", "SELECT version FROM schema_version") == [(22,)]
    assert "new" not in host.config(host.root)
    assert host.plan(DECLARATION % "{}")["status"] == "converged"


def test_a_rollback_to_a_hermes_that_was_deleted_is_refused(host, release):
    host.converge(release("0.22.0"))
    first = get_checkout(host).parent
    host.converge(release("0.22.1"))
    shutil.rmtree(first)
    assert "is gone" in describe(host.run_task("rollback", to=host.latest_run))


def test_a_pin_is_planned_by_its_version_until_it_is_built(host, release):
    two_bots = "}, coder: {env: {TELEGRAM_BOT_TOKEN: '700000002:own'}}}"
    current = release("0.22.0").replace("]}}", f"]{two_bots}")
    assert "+ TELEGRAM_BOT_TOKEN" in describe(host.plan(current))
    host.converge()
    upgrade = host.latest_run

    # This host multiplexes two Telegram bots already, which 0.19 cannot do.
    old = re.sub("install: .*", "install: {package: hermes-agent==0.19.0}", current)
    assert "Unless the new Hermes changes that" in describe(host.plan(old))
    assert host.plan()["status"] == "drifted"

    older = release("0.20.0").replace("]}}", f"]{two_bots}")
    report = answer(host.approved(older))
    assert report["status"] == "refused" and "upgrade Hermes" in report["errors"][0]
    assert host.plan(current)["status"] == "converged" and host.latest_run == upgrade


def test_a_tag_is_resolved_once_and_its_rollback_restores_every_command(host, release, tmp_path):
    first = release("0.22.0")
    release("0.22.1")
    by_tag = DECLARATION % f"{{tag: v0.22.1, repository: '{tmp_path}'}}"
    write(host.bin / "hermes-agent", "#!/bin/sh\necho the user's own\n", 0o755)
    host.converge(first)
    commands = snapshot(host.bin)
    assert "~ 0.22.0 -> tag v0.22.1" in describe(host.plan(by_tag))
    host.converge()
    assert host.plan()["version"] == "0.22.1"
    assert str(get_checkout(host)) in (host.bin / "hermes-acp").read_text()
    assert "the user's own" in (host.bin / "hermes-agent").read_text()
    subprocess.run(["git", "-C", tmp_path, "tag", "--force", "v0.22.1", "v0.22.0"], check=True)
    assert host.plan()["status"] == "converged"
    host.roll_back(host.latest_run)
    assert snapshot(host.bin) == commands

    missing = by_tag.replace("v0.22.1", "v9.9.9")
    assert "correct `install.tag`" in answer(host.approved(missing))["errors"][0]


@pytest.mark.parametrize(
    ("install", "message"),
    [
        ("{package: hermes-agent==9, wheels: /nowhere}", "No matching distribution found"),
        ("{package: hermes-agent, python: python9}", "python9: No such file"),
        (f"{{commit: {'a' * 40}, repository: /nowhere}}", "correct `install.repository`"),
    ],
)
def test_a_build_that_fails_leaves_all_as_it_was(host, install, message):
    before = hermes_home(host)
    report = answer(host.approved(DECLARATION % install))
    assert report["status"] == "refused" and message in report["errors"][0]
    assert hermes_home(host) == before
    assert not any(host.home.glob(".local/share/hermes-fleet/installations/*"))


def test_another_version_than_the_required_one_is_drift_that_stays(host):
    fleet = host.fleet
    fleet.declare(DECLARATION % "{require_version: '0.19'}")
    fleet.run("plan")
    fleet.run("verify")
    fleet.declare(DECLARATION % "{require_version: '0.1'}")
    (host.bin / "juniper").unlink()
    report = fleet.report("apply", "--yes", status=3)
    assert report["deferred"][0]["details"][0] == "~ 0.19.0 -> 0.1"
    assert (host.bin / "juniper").exists() and "it has 0.19.0" in fleet.run(
        "verify", status=1
    ).stdout


@pytest.mark.parametrize(
    ("install", "message"),
    [
        ("{require_version: '>=0.20'}", "must be a version"),
        ("{package: --editable=x}", "must be one pip requirement"),
        ("{package: 'a @ https://me:word@example.net/a.whl'}", "has a login"),
        ("{tag: --upload-pack=x}", "must be the name of a git tag"),
        ("{commit: main}", "full commit id"),
        ("{package: a, require_version: '1'}", "keep one"),
        ("{wheels: /srv}", "means nothing without `package`"),
    ],
)
def test_a_mistake_is_explained(empty, install, message):
    empty.fleet.declare(f"install: {install}")
    error = empty.fleet.run("check", status=2).stderr
    assert "all.yaml:2: hermes.install" in error and message in error
