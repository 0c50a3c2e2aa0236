"""Nothing that is kept to save time may hide drift."""

import os

import pytest
from support.fleets import write

DECLARED = """
    profiles:
      default:
        config: {agent: {max_turns: 11}}
        env: {NOTE: text-11}
        display_name: Name 11
        soul: soul.j2
        files: {notes.md: {source: notes.md}}
"""


@pytest.fixture
def converged(empty):
    for source in ("templates/soul.j2", "files/notes.md"):
        write(empty.fleet.directory / source, "text 11\n")
    empty.fleet.declare(DECLARED)
    empty.fleet.run("apply", "--yes")
    empty.fleet.run("plan")
    return empty


def test_an_edit_that_keeps_the_size_and_the_time_is_drift(converged):
    names = ["config.yaml", ".env", "profile.yaml", "SOUL.md", "notes.md"]
    for path in (converged.root / name for name in names):
        before = path.stat()
        with path.open("r+b") as file:
            content = file.read().replace(b"11", b"12")
            file.seek(0)
            file.write(content)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert (path.stat().st_size, path.stat().st_ino) == (before.st_size, before.st_ino)
    steps = converged.fleet.report("plan", status=3)["steps"]
    assert sorted(os.path.basename(step["subject"]) for step in steps) == sorted(names)


def test_a_converged_host_loads_no_parser_and_a_damaged_cache_counts_as_none(converged):
    [program] = converged.directory.glob("cache/hermes-fleet/*/")
    (program / "yaml").rename(program / "hidden")
    converged.fleet.run("plan")
    cache = converged.root / ".hermes-fleet/parsed"
    cache.write_bytes(cache.read_bytes()[:-9])
    converged.fleet.run("plan", status=1)
    (program / "hidden").rename(program / "yaml")
    converged.fleet.run("plan")
