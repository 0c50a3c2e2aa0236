"""Files past a limit are refused by the real commands, which get little memory and processor time."""

import os

import pytest
from support.fleets import BIN, write

CAPS = ["/usr/bin/prlimit", f"--as={512 << 20}", "--cpu=20"]

DEEP = "data: " + "[" * 100_000
MANY_ALIASES = "k0: &k0 x\n" + "".join(
    f"k{n}: &k{n} [{', '.join([f'*k{n - 1}'] * 9)}]\n" for n in range(1, 12)
)
MANY_MERGES = "k0: &k0 {x: 1}\n" + "".join(
    f"k{n}: &k{n} {{<<: [{', '.join([f'*k{n - 1}'] * 9)}]}}\n" for n in range(1, 12)
)
LONG_ALIASES = f"data: {{a: &a {'x' * 50_000}, b: [{'*a, ' * 50_000}]}}"
MANY_BLOCKS = f"a: [{'1,' * 1000}]\n" * 500
DOUBLING = "A=0123456789\n" + "A=${A}${A}\n" * 60

CODER = ".lab/lab1/home/.hermes/profiles/coder"
DECLARATION = """
    profiles: {coder: {soul: soul.j2, jobs: {j: {schedule: every 1h, prompt: p}}}}
    active_profile: coder
    desktop: {profile: coder}
"""


def huge(path):
    os.truncate(write(path, ""), 4 << 30)


def endless(path):
    write(path, "").unlink()
    path.symlink_to("/dev/zero")


def capped(host, *arguments, status):
    done = host.fleet.execute(*CAPS, BIN / "hermes-fleet", *arguments, status=status)
    return " ".join(done.output.split())


def put(host, name, content):
    host.fleet.declare(DECLARATION)
    write(host.fleet.directory / "templates/soul.j2", "Soul.")
    path = host.fleet.directory / name
    content(path) if callable(content) else write(path, content.encode())


def short(value):
    return getattr(value, "__name__", None) or value[-20:]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("inventory/hosts.yaml", huge, "over the limit of 4 MiB"),
        ("inventory/hosts.yaml", DEEP, "nest"),
        ("group_data/all.yaml", MANY_ALIASES, "more than 500000 values"),
        ("group_data/all.yaml", MANY_MERGES, "more than 500000 values"),
        ("host_data/lab1.yaml", LONG_ALIASES, "more than 8 MiB of text"),
        ("host_data/lab1.yaml", "data: &a [*a]", "nested more than 64 levels"),
        ("host_data/lab1.yaml", endless, "not a regular file"),
        ("templates/soul.j2", huge, "over the limit of 4 MiB"),
        ("templates/soul.j2", "{% for _ in range(10**12) %}{{ 'x' * 999 }}{% endfor %}", "8 MiB"),
        ("templates/soul.j2", "{% include 'soul.j2' %}", "recursion"),
    ],
    ids=short,
)
def test_a_fleets_file_past_a_limit(empty, name, content, message):
    put(empty, name, content)
    shown = capped(empty, "check", status=2)
    assert name in shown and message in shown


def test_a_store_or_a_command_past_the_limit(empty):
    empty.fleet.declare("profiles: {coder: {env: {A: !command yes }}}")
    assert "printed more than the limit of 4 MiB" in capped(empty, "plan", status=2)
    huge(empty.fleet.directory / "secrets.yaml")
    assert "secrets.yaml: is over the limit" in capped(empty, "secrets", "list", status=2)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (f"{CODER}/config.yaml", MANY_ALIASES, "more than 500000 values"),
        (f"{CODER}/config.yaml", MANY_BLOCKS, "more than 500000 values"),
        (f"{CODER}/config.yaml", f"a: 1\n{DEEP}", "line 2: nested more than 64 levels"),
        (f"{CODER}/config.yaml", LONG_ALIASES, "more than 8 MiB of text"),
        (f"{CODER}/.env", DOUBLING, "over the limit of 1 MiB"),
        (f"{CODER}/.env", 'A="' + "x" * (7 << 20), "over the limit of 1 MiB"),
        (f"{CODER}/cron/jobs.json", huge, "over the limit of 8 MiB"),
        (f"{CODER}/cron/jobs.json", "[" * 100_000, "nested more than 64 levels"),
        (f"{CODER}/cron/jobs.json", '[{"a": ' * 400 + "1" + "}]" * 400, "nested more than 64"),
        (f"{CODER}/cron/jobs.json", f"[{'{},' * 2_000_000}{{}}]", "more than 500000 values"),
        (".lab/lab1/home/.hermes/active_profile", huge, "over the limit of 8 MiB"),
        (".lab/lab1/home/.config/Hermes/active-profile.json", endless, "a regular file"),
    ],
    ids=short,
)
def test_a_hosts_file_past_a_limit(empty, name, content, message):
    put(empty, name, content)
    assert message in capped(empty, "plan", status=1)


def test_long_runs_of_blanks_take_no_longer_than_other_text(empty):
    write(empty.coder / "config.yaml", b"\n" * 200_000 + b"a: 1\n")
    write(empty.coder / ".env", b"A=x" + b" " * 500_000 + b"y\n")
    empty.fleet.declare("profiles: {coder: {config: {a: 2}, env: {A: b}}}")
    capped(empty, "apply", "--yes", status=0)
    assert (empty.config(empty.coder), empty.env(empty.coder)) == ({"a": 2}, {"A": "b"})


@pytest.mark.parametrize("content", [huge, endless])
def test_a_gateways_status_past_the_limit(empty, content):
    put(empty, f"{CODER}/gateway_state.json", content)
    assert "not a regular file within the limit of 8 MiB" in capped(empty, "plan", status=1)
