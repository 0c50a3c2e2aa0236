import compileall
import os
import shutil
import subprocess
from contextlib import closing

import pytest
from hypothesis import settings
from support import installer
from support.chats import Chats, hermes_0_19
from support.fleets import REPOSITORY, Fleet, new_fleet
from support.fork_server import ForkServerPool
from support.hosts import Host

from hermes_fleet.host.system import processes

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--no-fork-server",
        action="store_true",
        help="start a new interpreter for every hermes-fleet command",
    )


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "gateways(*profiles): start only these gateways in a hand-built container"
    )
    if not hasattr(config, "workerinput"):
        # Commands that reach hosts write no bytecode, so each would compile the changed modules.
        compileall.compile_dir(REPOSITORY / "src", quiet=2)


def pytest_xdist_auto_num_workers():
    # Container tests spend part of their time waiting. Each worker needs about 1 GB of memory.
    return min(len(os.sched_getaffinity(0)) + 1, 8)


def pytest_collection_modifyitems(items):
    # Containers and crash sweeps take longest. Starting them first lets all workers finish together.
    items.sort(
        key=lambda item: (item.path.parent.name != "containers", "_at_any_" not in item.name)
    )
    for item in items:
        # One worker runs all the tests that share a class- or module-scoped fixture.
        for name, (*_, definition) in item._fixtureinfo.name2fixturedefs.items():
            if definition.scope in ("class", "module"):
                item.add_marker(pytest.mark.xdist_group(f"{item.path.stem}.{name}"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"CI is set, so no test may be skipped: {report.longrepr}"
    return report


@pytest.fixture(scope="session", autouse=True)
def fork_servers(pytestconfig):
    with closing(ForkServerPool()) as pool, pytest.MonkeyPatch.context() as patch:
        if not pytestconfig.getoption("no_fork_server"):
            patch.setattr(Fleet, "fork_servers", pool)
        yield


@pytest.fixture(autouse=True)
def hide_older_processes():
    """Where the host program runs in this process, it skips the processes that predate the test.

    None of them can use the test's files, and scanning them took most of a plan's CPU time.
    """
    list_pids = processes.list_pids
    older_pids = set(list_pids()) - {os.getpid()}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            processes, "list_pids", lambda: [pid for pid in list_pids() if pid not in older_pids]
        )
        yield


def reusable_lab(tmp_path_factory, *options):
    """Builds a lab once. Its paths are absolute, so each test gets a fresh copy in the same place."""
    base = tmp_path_factory.mktemp("lab")
    fleet = new_fleet(base / "fleet")
    fleet.run("lab", "up", *options)
    fleet.directory.rename(base / "pristine")

    def restore():
        shutil.rmtree(fleet.directory, ignore_errors=True)
        subprocess.run(["cp", "-a", base / "pristine", fleet.directory], check=True)
        return Host(fleet)

    return restore


@pytest.fixture(scope="session")
def restore_empty(tmp_path_factory):
    return reusable_lab(tmp_path_factory)


@pytest.fixture(scope="session")
def restore_hand_built(tmp_path_factory):
    return reusable_lab(tmp_path_factory, "--hand-built")


@pytest.fixture(scope="session")
def restore_four(tmp_path_factory):
    return reusable_lab(tmp_path_factory, "--hosts", "4")


@pytest.fixture
def four(restore_four):
    fleet = restore_four().fleet
    return [Host(fleet, f"lab{number}") for number in range(1, 5)]


@pytest.fixture
def empty(restore_empty):
    return restore_empty()


@pytest.fixture
def hand_built(restore_hand_built):
    return restore_hand_built()


@pytest.fixture(scope="session")
def turn_on_0_19(tmp_path_factory):
    with hermes_0_19(tmp_path_factory.mktemp("hermes")) as turn:
        yield turn


@pytest.fixture(scope="session")
def turn_on_0_22():
    with installer.start_session_worker() as turn:
        yield turn


@pytest.fixture
def chats(empty, turn_on_0_19, request):
    return Chats(empty, turn_on_0_19, lambda: request.getfixturevalue("turn_on_0_22"))
