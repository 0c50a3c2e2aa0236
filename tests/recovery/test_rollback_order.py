"""Which runs a rollback undoes, with wrong clocks and with damaged journals."""

import time

import click
import pytest
from support.fleets import write
from support.hosts import describe

from hermes_fleet.cli import targets
from hermes_fleet.host import runs
from hermes_fleet.host.main import answer
from hermes_fleet.operations.report import Entry, Report

PAST, PRESENT, FUTURE = (f"{year}0101T000000Z-abcd" for year in (2001, 2002, 2099))


def apply_value(host, value, run):
    host.overrides["run"] = run
    host.converge(f"profiles: {{default: {{config: {{a: {value}}}}}}}")
    del host.overrides["run"]
    return host.root / ".hermes-fleet/transactions" / run


def list_history(host):
    return [(entry["id"], entry["outcome"]) for entry in answer(host.task("history"))["entries"]]


def build_history(*runs):
    """Each run is its id, and the year by the host's clock."""
    details = {"kind": "apply", "operator": "test", "changes": "", "size": 0, "outcome": "changed"}
    entries = [Entry(id=run, time=f"{year}-01-01T00:00:00Z", **details) for run, year in runs]
    return Report(status="converged", entries=entries)


def test_the_hosts_sequences_order_the_runs_whatever_the_timestamps():
    histories = {
        "a": build_history((FUTURE, 2099), (PRESENT, 2002)),
        "b": build_history((PRESENT, 2002), (PAST, 2001)),
        "c": build_history((FUTURE, 2099)),
    }
    assert targets.of_rollback(histories, None) == (PAST, [])
    assert targets.of_rollback(histories, PRESENT) == (PRESENT, [PAST])
    assert targets.of_rollback(histories, FUTURE) == (FUTURE, [PAST, PRESENT])


def test_runs_without_a_common_host_are_ordered_only_if_both_clocks_agree():
    histories = {"a": build_history((PRESENT, 2002)), "b": build_history((PAST, 2001))}
    assert targets.of_rollback(histories, None) == (PRESENT, [])
    assert targets.of_rollback(histories, PAST) == (PAST, [PRESENT])
    with pytest.raises(click.ClickException, match="select the hosts with --limit"):
        targets.of_rollback({**histories, "b": build_history((FUTURE, 2001))}, None)


def test_a_host_that_the_run_did_not_change_undoes_only_the_later_runs(empty):
    apply_value(empty, 1, FUTURE)
    apply_value(empty, 2, PAST)
    assert empty.run_task("rollback", to=PRESENT, later_runs=[])["status"] == "converged"
    # Plain pyinfra sends no list. This host's clock says that FUTURE ran before that id.
    assert empty.run_task("rollback", to="20980101T000000Z-abcd")["status"] == "converged"
    assert empty.run_task("rollback", to=PRESENT, later_runs=[PAST])["status"] == "changed"
    assert empty.config(empty.root)["a"] == 1


def test_runs_and_backups_keep_their_order_when_the_hosts_clock_is_set_back(empty, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(runs, "now", lambda: "2099-01-01T00:00:00Z")
        patch.setattr(time, "time_ns", lambda: 4 * 10**18)
        apply_value(empty, 1, "first")
        empty.back_up("older")
    apply_value(empty, 2, "second")
    empty.back_up("newer")
    apply_value(empty, 3, "third")
    assert [run for run, _ in list_history(empty)] == ["first", "older", "second", "newer", "third"]
    empty.roll_back(None, "default")
    assert empty.config(empty.root)["a"] == 2


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: bytes(4) + content[4:],
        lambda content: content.replace(b'"undo"', b"\0", 1),
        lambda content: content[: len(content) // 2],
        lambda content: b"",
    ],
    ids=["header", "entry", "truncated", "emptied"],
)
def test_a_damaged_journal_blocks_only_the_undo_of_its_own_run(empty, damage):
    journal = apply_value(empty, 1, "damaged") / "journal.jsonl"
    apply_value(empty, 2, "second")
    write(journal, damage(journal.read_bytes()))
    empty.back_up("good")
    apply_value(empty, 3, "third")
    assert [run for run, _ in list_history(empty)] == ["damaged", "second", "good", "third"]

    report = empty.run_task("rollback", to="damaged")

    assert report["status"] == "refused" and f"{journal} is damaged" in describe(report)
    empty.roll_back("good")
    empty.roll_back("second")
    assert empty.config(empty.root)["a"] == 1


def test_a_run_with_a_damaged_receipt_is_undone_from_its_journal(empty):
    apply_value(empty, 1, "first")
    write(apply_value(empty, 2, "second") / "receipt.json", bytes(4))
    assert list_history(empty) == [("first", "changed"), ("second", "changed")]
    empty.roll_back("second")
    assert empty.config(empty.root)["a"] == 1


def test_no_run_is_undone_past_one_whose_position_is_unknown(empty):
    apply_value(empty, 1, "first")
    directory = apply_value(empty, 2, "unknown")
    for name in ("journal.jsonl", "receipt.json"):
        write(directory / name, b"\0\n")
    empty.back_up("good")
    apply_value(empty, 3, "third")
    assert ("unknown", "damaged") in list_history(empty)
    assert f"in {directory} are damaged" in describe(empty.run_task("rollback", to="first"))
    empty.roll_back("good")
    assert empty.config(empty.root)["a"] == 2


def test_a_file_is_not_deleted_because_its_saved_copy_is_missing(empty):
    apply_value(empty, 1, "first")
    for saved in apply_value(empty, 2, "second").glob("0???"):
        saved.unlink()
    assert "so run second cannot be undone" in describe(empty.run_task("rollback", to="second"))
    assert empty.config(empty.root)["a"] == 2
