import pytest
from support.containers import eventually
from support.fleets import write

DECLARATION = """
    default_profile: assistant
    profile_defaults:
      skills: {notes: {templated: true}}
      files: {scripts/mark.sh: mark.sh}
    profiles:
      assistant:
        bots: [telegram]
        mcp_servers: {tracker: {command: /bin/true, env: {TOKEN: !env TRACKER_TOKEN}}}
        jobs: {greeting: {schedule: "* * * * *", prompt: Good morning, deliver: "telegram:41"}}
      coder:
        jobs: {mark: {schedule: "* * * * *", script: mark.sh}}
    gateway:
      routes: []
"""
ENV = {"TRACKER_TOKEN": "planted-secret"}


def skill(description):
    return f"---\nname: notes\ndescription: {description} for {{{{ profile }}}}\n---\nWrite.\n"


@pytest.mark.gateways("assistant")
def test_a_declared_agent_answers_has_its_skill_and_server_and_runs_its_jobs(hand_built):
    host, fleet = hand_built, hand_built.fleet
    write(fleet.directory / "skills/notes/SKILL.md.j2", skill("Keeps notes"))
    write(fleet.directory / "files/mark.sh", "touch ~agent/marked\n")
    fleet.declare(DECLARATION)
    assert "planted-secret" not in fleet.run("apply", "--yes", env=ENV).output

    assert "assistant-model was shown: hello" in host.chat("hello", chat=-7)
    assert "notes: Keeps notes for assistant" in str(host.prompts())
    assert "notes" in host.sh("hermes -p coder skills list")
    assert "tracker" in host.sh("hermes mcp list")

    # Without a restart, a skill waits, and a script and a job do not.
    pid = host.status()["pid"]
    write(fleet.directory / "skills/notes/SKILL.md.j2", skill("Files notes"))
    write(fleet.directory / "files/mark.sh", "touch ~agent/marked-anew\n")
    fleet.declare(DECLARATION.replace("morning", "evening"))
    report = fleet.report("apply", "--yes", "--no-restart", env=ENV, status=(0, 3))
    assert {step["concern"] for step in report["steps"]} == {"files", "jobs"}
    assert {step["concern"] for step in report["deferred"]} == {"skills", "gateway"}
    assert host.status()["pid"] == pid

    # Both schedulers tick soon after a start, so jobs that are due need no minute's wait.
    for home, job in ((".hermes", "greeting"), (".hermes/profiles/coder", "mark")):
        make_due = f"from cron.jobs import trigger_job; assert trigger_job('{job}')"
        host.sh(f"HERMES_HOME=$PWD/{home} lab-python", stdin=make_due)
    fleet.run("apply", "--yes", env=ENV)
    eventually(lambda: "Good evening" in str(host.sent()), 200)
    eventually(lambda: host.sh("ls marked-anew", check=False), 200)
    assert host.commands_during(lambda: fleet.run("plan", env=ENV)) == 1
    fleet.run("verify", env=ENV)

    assert fleet.report("rollback", "--yes")["gateway"] == "restart"
    assert "Keeps notes" in host.sh("cat .hermes/skills/notes/SKILL.md")
