import contextlib
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from support.containers import eventually
from support.fleets import BIN, TOKEN, write
from support.hosts import query

from hermes_fleet.verify.probes.processes import TIMED_OUT, started

DECLARATION = """
    default_profile: assistant
    profiles:
      assistant:
        bots: [telegram]
        aliases: [juniper]
        display_name: Juniper
        soul: assistant.md.j2
        home_mode: profile
        config: {agent: {max_turns: 5}}
        env: {A: b}
      coder: {}
      gone: {state: absent}
    desktop: {profile: assistant}
"""
SELECTOR = ".config/Hermes/active-profile.json"
BACKEND = "desktop backend serves its profile (active-profile.json)"


def backends(host):
    """Each process that runs `serve` on this host, and its parent."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if b"\0serve\0" not in (process / "cmdline").read_bytes():
                continue
            if f"HOME={host.home}\0".encode() in (process / "environ").read_bytes():
                fields = (process / "stat").read_text().rpartition(")")[2].split()
                found[int(process.name)] = int(fields[1])
    return found


def use_command(host, path):
    inventory = host.fleet.directory / ".lab/hosts.yaml"
    inventory.write_text(inventory.read_text().replace(str(host.command), str(path)))


def problems(host):
    report = host.fleet.report("verify", status=1)
    return {check["name"]: check["problem"] for check in report["checks"] if not check["passed"]}


def test_every_check_passes_on_a_converged_host_and_can_fail(hand_built):
    host, root = hand_built, hand_built.root
    other_unit = (host.units / "hermes-gateway-coder.service").read_text()
    host.converge(DECLARATION)
    passing = host.fleet.report("verify")
    assert len(passing["checks"]) == 18
    assert passing["notes"] == [
        "Not checked: the round trip from a chat to a reply, as no chat message is sent.",
        "Not checked: any running gateway, as `gateway.state` is installed.",
        "Not checked: the history API (assistant), as `gateway.state` is installed.",
    ]
    assert not backends(host)
    host.fleet.run("plan")

    write(root / "config.yaml", "agent: {max_turns: 6}\nterminal: {home_mode: profile}")
    write(root / ".env", f"A=c\nTELEGRAM_BOT_TOKEN={TOKEN}\n", 0o644)
    write(host.coder / "gateway.json", {"platforms": {"telegram": {"token": TOKEN}}})
    write(root / "SOUL.md", "other")
    write(root / "profile.yaml", "display_name: Other")
    write(root / "active_profile", "coder")
    write(root / "profiles/gone/SOUL.md", "back")
    write(root / ".hermes-fleet/host.json", {"format": 1})
    write(host.bin / "juniper", '#!/bin/sh\nexec hermes -p assistant "$@"\n')
    write(host.home / SELECTOR, {"profile": "assistant"})
    write(host.units / "default.target.wants/bot.service", other_unit)
    shutil.rmtree(host.units / "hermes-gateway.service.d")
    shutil.rmtree(root / "home")
    host.coder.chmod(0o755)

    failing = host.fleet.report("verify", status=1)
    assert failing["status"] == "failed"
    assert [check["name"] for check in failing["checks"] if check["passed"]] == []
    assert (
        "config has the declared keys (assistant): not as declared: agent.max_turns"
        in failing["errors"]
    )
    assert "names the profile assistant, which does not exist" in failing["errors"][-1]


def test_a_plain_alias_is_run_and_a_script_of_the_user_is_not(empty):
    host = empty
    own = write(host.bin / "own", '#!/bin/sh\ntouch ~/ran\nexec hermes -p coder "$@"\n', 0o755)
    host.converge("profiles: {coder: {aliases: [good, astray, broken, own]}}")
    other = host.home / "other"
    (other / "profiles/coder").mkdir(parents=True)
    for alias, root in (("astray", other), ("broken", host.home / "nowhere")):
        write(
            host.bin / alias, f'#!/bin/sh\nexport HERMES_HOME={root}\nexec hermes -p coder "$@"\n'
        )

    report = host.fleet.report("verify", status=1)

    assert report["errors"] == [
        f"alias reaches its profile (astray): it reaches {other}/profiles/coder, not {host.coder}",
        f"alias reaches its profile (broken): `{host.bin}/broken config path` gave no path (status 1); run it to see why",
    ]
    passed = [check["name"] for check in report["checks"] if check["passed"]]
    assert [name for name in passed if "reaches" in name or "desktop" in name] == [
        "alias reaches its profile (good)"
    ]
    assert "alias names its profile (own)" in passed
    assert own.exists() and not (host.home / "ran").exists()
    assert "running an alias (own)" in str(report["notes"])
    assert "the desktop backend" in str(report["notes"])


@pytest.fixture
def desktop(empty):
    """A host whose selector is not declared, and names a profile other than the root."""
    empty.converge("profiles: {coder: {}}")
    write(empty.home / SELECTOR, {"profile": "coder"})
    return empty


def test_the_backend_runs_as_the_profile_that_the_selector_names(desktop):
    host = desktop
    report = host.fleet.report("verify")
    assert report["checks"][-1]["name"] == BACKEND
    assert "Not checked: messages from the desktop backend" in report["notes"][-1]
    host.fleet.run("plan")

    write(host.home / SELECTOR, {"profile": "coder", "defaultRoute": {"profile": "old"}})
    assert "names the profile old, which does not exist" in problems(host)[BACKEND]


@pytest.mark.parametrize(
    ("script", "problem"),
    [
        (f"echo {TOKEN}; echo {TOKEN} >&2; exit 3", "it exited with status 3; run `"),
        (
            'HERMES_DASHBOARD_SESSION_TOKEN=other exec hermes "$@"',
            "its WebSocket sends no gateway.ready",
        ),
        # If this one passes, Hermes no longer needs --isolated.
        ("exec hermes -p coder serve --port 0", "it runs as default, not coder"),
    ],
    ids=["exits", "rejects the token", "is another profile"],
)
def test_a_backend_that_would_fail_the_app_fails_and_is_ended(desktop, script, problem):
    # The last line is never reached. It tells which Hermes this is.
    wrapper = f'#!/bin/sh\n{script}\nexec hermes "$@"\n'
    use_command(desktop, write(desktop.directory / "wrapper", wrapper, 0o755))
    found = problems(desktop)[BACKEND]
    assert found.startswith(problem) and TOKEN not in found
    assert not backends(desktop)


def remove_fastapi(host):
    original, copy = host.command.parent.parent, host.directory / "lean"
    script = host.command.read_text().replace(str(original), str(copy))
    for path in (
        *original.glob("lib/*/site-packages/*"),
        original / "pyvenv.cfg",
        original / "bin/python",
    ):
        if path.name != "fastapi":
            link = copy / path.relative_to(original)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path)
    use_command(host, write(copy / "bin/hermes", script, 0o755))


@pytest.mark.parametrize(
    ("prepare", "reason"),
    [
        (remove_fastapi, "lacks fastapi"),
        (
            lambda host: query(host.root / "state.db", "CREATE TABLE session_admissions (id)"),
            "unified runtime",
        ),
        (lambda host: host.append(host.coder / ".env", "HERMES_DESKTOP=1\n"), "cron jobs"),
    ],
    ids=["no web dependencies", "unified runtime", "cron jobs"],
)
def test_a_backend_that_cannot_be_tried_neither_passes_nor_fails(desktop, prepare, reason):
    prepare(desktop)
    report = desktop.fleet.report("verify")
    assert BACKEND not in [check["name"] for check in report["checks"]]
    assert reason in report["notes"][-1]


def test_a_probe_that_is_hung_up_on_ends_its_backend(desktop):
    with subprocess.Popen([BIN / "hermes-fleet", "verify"], cwd=desktop.fleet.directory) as verify:
        running = eventually(lambda: backends(desktop))
        [probe] = set(running.values()) - running.keys()
        os.kill(probe, signal.SIGHUP)
    assert verify.returncode == 1 and not backends(desktop)


def test_a_process_that_hangs_is_ended_without_the_probe():
    with started(["sleep", "60"], 1) as (process, _):
        assert process.wait(30) in TIMED_OUT
