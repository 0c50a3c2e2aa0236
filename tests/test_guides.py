"""The shell commands of each page, as far as directory hosts can run them."""

import re

import pytest
from support.fleets import REPOSITORY, Fleet, write
from support.hosts import Host
from support.manual import PAGES, Reader, blocks

from hermes_fleet.lab.commands import cache_directory


@pytest.fixture
def nothing_yet(tmp_path):
    (tmp_path / "fleet").mkdir()
    return Fleet(tmp_path / "fleet")


def test_each_page_with_commands_has_a_reader():
    tests = "".join(path.read_text() for path in REPOSITORY.glob("tests/**/test_guides.py"))
    followed = set(re.findall(r'with Reader\("([\w-]+)"', tests))
    assert followed == {page for page in PAGES if blocks(page, "sh")}


def test_the_readme(nothing_yet, tmp_path):
    nothing_yet.environment |= {
        "HOME": str(tmp_path),
        "XDG_CACHE_HOME": str(cache_directory().parent),
    }
    host = Host(nothing_yet)
    with Reader("README", nothing_yet) as reader:
        # .ci/run runs these two, and test_package.py installs it.
        reader.take("make demo")
        reader.take("make test")
        reader.take("python3 -m venv")
        reader.fleet_command("init ~/fleet")
        reader.fleet_command("lab up")
        reader.fleet_command("plan", status=3)
        reader.fleet_command("apply")
        assert not host.assistant.exists()
        reader.fleet_command("verify")
        reader.fleet_command("rollback")
        assert (host.assistant / "state.db").exists()
        reader.fleet_command("lab down")


def test_migrating(nothing_yet):
    inventory, declaration = blocks("migrating", "yaml")
    with Reader("migrating", nothing_yet) as reader:
        reader.fleet_command("init")
        nothing_yet.run("lab", "up", "--hand-built")
        write(nothing_yet.directory / "inventory/hosts.yaml", inventory)
        write(nothing_yet.directory / "group_data/all.yaml", declaration)
        reader.fleet_command("backup")
        assert "Finding" not in reader.fleet_command("plan", status=3)
        assert "chats resumed: 1" in reader.fleet_command("apply")
        reader.fleet_command("verify")
    assert (Host(nothing_yet).root / "SOUL.md").read_text().strip() == "You are Juniper."


def test_running_a_fleet(nothing_yet):
    with Reader("fleets", nothing_yet, lab2="lab1") as reader:
        reader.fleet_command("init")
        nothing_yet.run("lab", "up", "--hand-built")
        host = Host(nothing_yet)
        write(host.coder / ".env", "")
        reader.fleet_command("adopt")
        reader.fleet_command("plan", status=3)
        reader.fleet_command("apply --canary")
        reader.fleet_command("verify")
        reader.fleet_command("secrets set", stdin="700000001:rotated")
        reader.fleet_command("apply")
        assert host.env(host.assistant)["TELEGRAM_BOT_TOKEN"] == "700000001:rotated"
        (host.bin / "coder").unlink()
        reader.fleet_command("plan --report", status=3)
        reader.fleet_command("apply --no-restart")
        assert (host.bin / "coder").exists()
        # These would act on this machine, so containers/test_guides.py runs them.
        reader.take("loginctl")
        reader.take("systemctl")


def test_secrets(empty):
    write(empty.fleet.directory / "host_data/lab1.yaml", *blocks("secrets", "yaml"))
    with Reader("secrets", empty.fleet) as reader:
        reader.fleet_command("secrets init")
        reader.fleet_command("secrets set", stdin="a value\n")
        assert reader.fleet_command("secrets list") == "openrouter\n"
        reader.fleet_command("secrets rekey")
    empty.fleet.run("apply", "--yes")
    assert empty.env(empty.coder)["OPENROUTER_API_KEY"] == "a value"


def test_renewing_the_schema(empty):
    schema = write(empty.fleet.directory / "fleet.schema.json", "{}")
    with Reader("declaration", empty.fleet) as reader:
        reader.fleet_command("schema")
        reader.fleet_command("check")
    assert schema.read_text() == (REPOSITORY / schema.name).read_text()


def test_completion_in_bash(nothing_yet):
    reader = Reader("commands", nothing_yet)
    setup = reader.take("eval")

    def offered(words):
        typed = f"COMP_WORDS=(hermes-fleet {words}); COMP_CWORD={len(words.split())}"
        function = "$(complete -p hermes-fleet | sed 's/.*-F //; s/ .*//')"
        return reader.bash(
            f"{setup}\n{typed}\n{function} hermes-fleet\necho ${{COMPREPLY[*]}}"
        ).split()

    assert offered("r") == ["restore", "rollback"]
    assert offered("apply --re") == ["--report", "--rehearse", "--release"]
