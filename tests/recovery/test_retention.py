"""Which backups are pruned."""

import shutil

import pytest
from support.fleets import write
from support.hosts import describe

from hermes_fleet.host.backups import lineage

CODER = "profiles: {coder: {}}"


def back_up(host, **arguments):
    """Without a label. Returns the directory, and what the report says."""
    before = set(host.backups.glob("*"))
    report = host.run_task("backup", **arguments)
    [new] = set(host.backups.glob("*")) - before
    return new, describe(report)


@pytest.fixture(params=["known", "unknown"])
def host(request, chats, monkeypatch):
    """Not every file system tells whether a file is still the same."""
    if request.param == "unknown":
        monkeypatch.setattr(lineage, "identity", lambda path: None)
    return chats.host


def test_the_newest_stay_while_a_profile_goes_on_and_moves(host, chats):
    made = []
    for number, declaration in enumerate(
        [
            CODER,
            "profiles: {coder: {config: {agent: {max_turns: 7}}}}",
            f"default_profile: coder\n{CODER}",
        ]
    ):
        chats.say("discord", "1", "word")
        write(host.coder / "memories/MEMORY.md", f"lasting\nedit {number}\n")
        host.converge(declaration)
        made.append(back_up(host, keep=2)[0])
    assert set(host.backups.iterdir()) == set(made[1:])


def test_a_labelled_backup_is_never_pruned_so_its_label_stays_a_no_op(empty):
    empty.converge("profiles: {}")
    empty.back_up("first", keep=1)
    back_up(empty, keep=1)
    newest, _ = back_up(empty, keep=1)
    assert empty.run_task("backup", label="first", keep=1)["status"] == "converged"
    assert set(empty.backups.iterdir()) == {empty.backups / "first", newest}


@pytest.mark.parametrize("part", ["sessions", "memories", "workspace"])
def test_the_last_copy_stays_when_a_profile_is_created_again_under_its_name(host, chats, part):
    if part == "sessions":
        chats.say("discord", "1", "precious")
    else:
        write(host.coder / part / "precious.md", "precious")
    back_up(host)
    last, _ = back_up(host)
    shutil.rmtree(host.coder)
    host.converge(CODER)
    newest, shown = back_up(host, keep=1)
    assert f"{last.name} stays, as no other place has the {part} that coder had then" in shown
    assert set(host.backups.iterdir()) == {last, newest}


@pytest.mark.parametrize("pattern", ["profiles/coder", "profiles/coder/*"])
def test_a_backup_that_excludes_a_profile_is_no_copy_of_it(hand_built, pattern):
    host = hand_built
    whole, _ = back_up(host)
    back_up(host, exclude=[pattern])
    shutil.rmtree(host.coder)
    _, shown = back_up(host, keep=2)
    assert f"{whole.name} stays, as no other place has a profile called coder" in shown
    host.run_task("rollback", to=None, profile="coder")
    assert (host.coder / "SOUL.md").exists()
