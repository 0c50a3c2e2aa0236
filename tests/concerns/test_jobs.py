import fcntl
import json

import pytest
import yaml
from support.fleets import write
from support.hosts import describe, snapshot
from support.interruptions import fail_after_the_changes

from hermes_fleet.declaration import schedules
from hermes_fleet.declaration.problems import DeclarationError
from hermes_fleet.host import journal
from hermes_fleet.host.hermes import job_store
from hermes_fleet.host.main import answer

BARE = "profiles: {default: , coder: }"
DECLARATION = """
    profiles:
      default:
      coder:
        files: {scripts/hello.sh: hello.sh}
        jobs:
          hello: {schedule: every 1h, script: hello.sh}
          news: {schedule: "0 7 * * 1-5", prompt: Read the news., deliver: "telegram:41", paused: true}
"""
OWN = {
    "id": "0123456789ab",
    "name": "own",
    "prompt": "private",
    "enabled": False,
    "origin": {"platform": "telegram"},
}


@pytest.fixture
def host(empty):
    write(empty.fleet.directory / "files/hello.sh", "echo hello from the job\n")
    empty.converge(BARE)
    store(empty, [OWN])
    return empty


def store(host, jobs):
    write(host.coder / "cron/jobs.json", {"jobs": list(jobs)}, 0o600)


def stored(host):
    jobs = json.loads((host.coder / "cron/jobs.json").read_text())["jobs"]
    return {job.get("name"): job for job in jobs}


def edit(host, title, **fields):
    jobs = stored(host)
    jobs[title] |= fields
    store(host, jobs.values())


def tick(host):
    host.execute(host.command, "-p", "coder", "cron", "tick")


def test_hermes_runs_the_job_which_changes_no_plan_and_a_rollback_removes_it_whole(host):
    report = host.converge(DECLARATION)
    assert {step["disruption"] for step in report["steps"]} == {"none"}
    assert (host.units / "hermes-cron-coder.timer").exists()
    tick(host)
    assert stored(host)["hello"]["next_run_at"] and not stored(host)["news"]["next_run_at"]
    edit(host, "hello", next_run_at="2020-01-01T00:00:00+00:00")
    tick(host)
    [output] = host.coder.glob("cron/output/*/*.md")
    assert "hello from the job" in output.read_text()
    assert host.plan()["status"] == "converged"
    host.fleet.run("verify")
    listed = host.execute(host.command, "-p", "coder", "cron", "list", "--all")
    assert "0 7 * * 1-5" in listed and "[paused]" in listed

    host.roll_back(host.latest_run)
    assert stored(host).keys() == {"own"}
    assert not (host.units / "hermes-cron-coder.timer").exists()


def test_schedules_are_stored_as_hermes_stores_them(host):
    written = ["every 90 minutes", "every 2h", "Every 1d", "*/5 0-6 1,15 * 7", "0 0 29 2 *"]
    code = "from cron.jobs import parse_schedule\nresult = list(map(parse_schedule, data))"
    assert host.ask_hermes(code, written) == list(map(schedules.parse, written))


def test_drift_is_repaired_and_run_state_stays(host):
    host.converge(DECLARATION)
    state = {"last_run_at": "2020-01-01T00:00:00", "repeat": {"times": None, "completed": 3}}
    edit(host, "hello", enabled=False, state="paused", next_run_at="2020-01-02T00:00:00", **state)
    edit(host, "news", prompt="private words", next_run_at="2040-01-01T00:00:00")
    [error] = host.fleet.report("verify", status=1)["errors"]
    assert "hello is paused, news has another prompt" in error
    report = host.converge()
    assert [step["cause"] for step in report["steps"]] == ["host"]
    assert "private" not in describe(report)
    jobs = stored(host)
    assert {**state, "enabled": True, "state": "scheduled", "next_run_at": None}.items() <= jobs[
        "hello"
    ].items()
    assert (jobs["news"]["prompt"], jobs["news"]["next_run_at"]) == (
        "Read the news.",
        "2040-01-01T00:00:00",
    )

    before = snapshot(host.home)
    report = host.converge(DECLARATION.replace("0 7", "0 8"))
    assert report["steps"][0]["details"] == ['~ news.schedule: "0 7 * * 1-5" -> "0 8 * * 1-5"']
    assert report["steps"][0]["cause"] == "declaration"
    assert stored(host)["news"]["next_run_at"] is None
    host.roll_back(host.latest_run)
    assert snapshot(host.home) == before

    edit(host, "hello", last_status="error")
    host.fleet.declare(DECLARATION)
    assert "hello failed when it last ran" in host.fleet.report("verify", status=1)["errors"][0]


def test_only_our_jobs_are_pruned_also_after_a_promotion(host):
    store(host, [OWN, {"id": "aaaaaaaaaaaa", "name": "news", "prompt": "by hand", "skills": ["x"]}])
    host.converge(DECLARATION)
    assert (stored(host)["news"]["id"], stored(host)["news"]["skills"]) == ("aaaaaaaaaaaa", ["x"])
    edit(host, "hello", name="renamed")
    host.converge("default_profile: coder\nprofiles: {coder: }")
    jobs = json.loads((host.root / "cron/jobs.json").read_text())["jobs"]
    assert [job["name"] for job in jobs] == ["own", "news"] and jobs[0] == OWN


def test_the_agents_job_of_the_same_name_and_a_missing_script_are_refused(host):
    refusal = host.refusal("profiles: {coder: {jobs: {own: {schedule: every 1d, script: no.sh}}}}")
    assert "called own (0123456789ab)" in refusal and "runs no.sh, which is not a file" in refusal


def test_what_hermes_writes_during_the_run_is_kept(host, monkeypatch):
    request, append = host.approved(DECLARATION), journal.Journal._append

    def with_a_write(self, entry):
        append(self, entry)
        if entry.get("path", "").endswith("jobs.json"):
            store(host, [{**OWN, "last_status": "ok"}, {"id": "b" * 12, "name": "late"}])

    monkeypatch.setattr(journal.Journal, "_append", with_a_write)
    assert answer(request)["status"] == "changed"
    assert list(stored(host)) == ["own", "late", "hello", "news"]
    assert stored(host)["own"]["last_status"] == "ok"


def test_hermes_lock_is_respected(host, monkeypatch):
    code = "from cron.jobs import _jobs_lock_file\nresult = str(_jobs_lock_file())"
    monkeypatch.setattr(job_store, "LOCK_SECONDS", 0)
    with open(host.ask_hermes(code, home=host.coder), "w") as lock:
        before = snapshot(host.home)
        fcntl.flock(lock, fcntl.LOCK_EX)
        report = answer(host.approved(DECLARATION))
    assert report["status"] == "rolled_back" and "locked" in report["errors"][0]
    assert snapshot(host.home) == before


def test_a_failed_run_leaves_no_part_of_a_job_that_hermes_has_seen(host, monkeypatch):
    request = host.approved(DECLARATION)
    fail_after_the_changes(monkeypatch, lambda: edit(host, "hello", next_run_at="2040-01-01"))
    assert answer(request)["status"] == "rolled_back"
    assert stored(host) == {"own": OWN}


def test_adopt_declares_the_operators_jobs(host):
    create = """
from cron.jobs import create_job, pause_job
pause_job(create_job("Check: it", "0 9 * * *", name="named", deliver="telegram")["id"])
create_job("unnamed", "every 1h")
create_job("Ask me", "every 1h", name="chatted", origin={"platform": "telegram", "chat_id": "1"})
create_job("Use token=abc", "every 1h", name="secret")
result = create_job("Later", "30m", name="once")
"""
    host.ask_hermes(create, home=host.coder)
    host.converge(BARE)
    host.fleet.run("adopt")
    adopted = yaml.safe_load((host.fleet.directory / "host_data/lab1.yaml").read_text())
    assert adopted["hermes"]["profiles"]["coder"]["jobs"] == {
        "named": {
            "schedule": "0 9 * * *",
            "prompt": "Check: it",
            "deliver": "telegram",
            "paused": True,
        }
    }
    assert host.plan()["status"] == "converged"


def test_the_operation_adds_the_job_and_its_timer(host):
    host.fleet.deploy('hermes.jobs({"coder": {"a": {"schedule": "every 1d", "prompt": "Hi"}}})')
    host.fleet.pyinfra("deploy.py", "-y")
    assert stored(host)["a"]["prompt"] == "Hi"
    assert (host.units / "hermes-cron-coder.timer").exists()


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ("prompt: a", "j.schedule: is required"),
        ("schedule: every 1h", "j: needs a `prompt`"),
        ("schedule: 30m, prompt: a", "j.schedule: must recur"),
        ("schedule: 0 9 * * MON, prompt: a", "j.schedule: must recur"),
        ("schedule: every 0m, prompt: a", "between 1 minute"),
        ("schedule: 61 * * * *, prompt: a", "names no time that exists"),
        ("schedule: 0 0 30 2 *, prompt: a", "names no time that exists"),
        ("schedule: '*/0 * * * *', prompt: a", "names no time that exists"),
        ("schedule: every 1h, script: ../x", "j.script: leaves its directory"),
        ("schedule: every 1h, prompt: a, deliver: telegarm", "did you mean telegram?"),
    ],
)
def test_a_bad_job_is_explained(empty, job, message):
    with pytest.raises(DeclarationError) as raised:
        empty.request(f"profiles: {{coder: {{jobs: {{j: {{{job}}}}}}}}}")
    assert message in str(raised.value)
