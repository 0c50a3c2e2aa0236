"""A marker is planted in every kind of secret, and looked for wherever it must not be."""

from support.fleets import write

MARKER = "pl4nted"
DECLARATION = """
    default_profile: assistant
    profiles:
      assistant:
        bots: [telegram]
        env:
          STORED: !secret stored
          TELEGRAM_BOT_TOKEN: !secret token
          PRINTED: !command cat ../vault
        config:
          plain_name: !secret in_config
          list: [!env GIVEN ]
      coder: {}
    gateway:
      environment: {IN_UNIT: !secret stored}
"""
# The host program's ancestors are all the processes that the run has started for this call.
RECORD_PROCESSES = """pid=$$; while [ $pid -gt 1 ]; do cat /proc/$pid/cmdline; pid=$(awk '/^PPid/ {print $2}' /proc/$pid/status); done >> %(log)s; env >> %(log)s; cat "$TMPDIR"/* %(temporary)s/* >> %(log)s 2>&1"""


def holding_the_marker(*directories):
    files = (path for directory in directories for path in directory.rglob("*") if path.is_file())
    return [path for path in files if MARKER.encode() in path.read_bytes()]


def test_no_secret_shows_anywhere(hand_built, tmp_path):
    host, fleet, log = hand_built, hand_built.fleet, tmp_path / "processes"
    (temporary := tmp_path / "tmp").mkdir()
    fleet.environment |= {"GIVEN": f"{MARKER}-given", "TMPDIR": str(temporary)}
    write(fleet.directory.parent / "vault", f"{MARKER}-printed")
    fleet.store(stored=f"{MARKER}-stored", token=f"700000002:{MARKER}", in_config=f"{MARKER}-c")
    fleet.declare(DECLARATION)
    host.append(host.assistant / ".env", f"STORED={MARKER}-old\nUNDECLARED={MARKER}-own\n")
    host.append(host.assistant / "config.yaml", f"plain_name: {MARKER}-old-config\n")
    record = RECORD_PROCESSES % {"log": log, "temporary": temporary}
    files = ["--report", temporary / "report.html", "--metrics", temporary / "metrics"]
    outputs = []

    def run(*arguments, status=0):
        outputs.append(fleet.run(*arguments, status=status).output)
        assert holding_the_marker(temporary) == []

    def pyinfra(*arguments, status=0):
        outputs.append(fleet.pyinfra(*arguments, status=status).output)

    # A host that dies in the middle, and repeats its whole input as it does.
    host.before_each_call(
        f'{record}; [ $task = plan ] || {{ echo "$request" | tee /dev/stderr; exit 1; }}'
    )
    run("apply", "--yes", "-vvv", *files, status=1)
    pyinfra("deploy.py", "-y", "-vvv", "--debug", status=1)
    host.before_each_call(record)
    for verbosity in ([], ["-v"], ["-vv"], ["-vvvv"], ["--json"]):
        run("plan", *verbosity, *files, status=3)
    run("verify", "-vvv", status=1)
    pyinfra("deploy.py", "--dry", "-vvv", "--debug", "--debug-facts", "--debug-operations")
    pyinfra("deploy.py", "--dry", "--json")
    pyinfra("debug-inventory")
    run("apply", "--yes", "-vvv", *files)
    run("verify", "-vvv")
    run("history", "-vvv")
    run("rollback", "--yes", "-vvv")
    pyinfra("deploy.py", "-y", "-vvv", "--debug", "--data", "hermes_release=true")
    # A host that is refused, for a file whose broken line is a secret.
    host.append(host.root / "config.yaml", f"key: '{MARKER}-unclosed\n\t{MARKER}: [")
    run("plan", "-vvv", *files, status=1)
    pyinfra("deploy.py", "-y", "-vvv", "--debug", status=1)

    assert [line for output in outputs for line in output.splitlines() if MARKER in line] == []
    assert "STORED" in outputs[2] and "python3" in log.read_text()
    assert MARKER not in log.read_text()
    holders = holding_the_marker(fleet.directory, temporary)
    assert host.root / ".env" in holders
    for path in holders:
        assert path.is_relative_to(host.home) and path.name not in ("receipt.json", "applied.json")
        above = [path, *(found for found in path.parents if found.is_relative_to(host.home))]
        assert any(not found.stat().st_mode & 0o077 for found in above), path


def test_a_secret_that_a_plain_value_replaces_is_not_shown(empty):
    fleet = empty.fleet
    fleet.store(phrase=f"{MARKER} horse", digit="1")
    fleet.declare(
        "profiles: {default: {env: {D: !secret digit }, config: {x: !secret phrase , y: a1}}}"
    )
    assert '+ y: "a1"' in fleet.run("apply", "--yes").stdout
    fleet.declare("profiles: {default: {config: {x: none}}}")
    assert '~ x: (secret) -> "none"' in fleet.run("apply", "--yes").stdout
    assert MARKER not in fleet.run("secrets", "set", "a", MARKER, status=2).output
