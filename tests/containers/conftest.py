from contextlib import ExitStack

import pytest
from support import home_cache, installer
from support.containers import Container
from support.fleets import new_fleet

from hermes_fleet.lab import containers
from hermes_fleet.lab.commands import LabError


@pytest.fixture(scope="session")
def containers_work():
    try:
        containers.require_tools()
    except LabError as error:
        pytest.skip(error.message)


@pytest.fixture
def layout():
    """Parametrize it with "installer" to run a test on Hermes 0.22.2."""
    return "wheel"


@pytest.fixture
def lab_up(containers_work, tmp_path, request, layout):
    """With --hand-built, the home comes from a cache, and the `gateways` marker applies."""
    marker = request.node.get_closest_marker("gateways")
    gateways = marker.args if marker else home_cache.ALL_GATEWAYS

    def up(*options, count=1, fleet=None):
        fleet = fleet or new_fleet(tmp_path)
        if layout == "installer":
            fleet.environment |= installer.get_lab_environment()
            options += installer.LAB_OPTIONS
        archive = "--hand-built" in options and home_cache.get_home_archive(fleet, options)
        boot_options = [option for option in options if option != "--hand-built"]
        fleet.run("lab", "up", "--containers", "--hosts", count, *boot_options)
        cleanup.callback(fleet.run, "lab", "down")
        hosts = [Container(fleet, f"lab{number}") for number in range(1, count + 1)]
        if archive:
            for host in hosts:
                home_cache.unpack_home(host, archive, gateways)
        return hosts

    with ExitStack() as cleanup:
        yield up


@pytest.fixture
def empty(lab_up):
    return lab_up()[0]


@pytest.fixture
def hand_built(lab_up):
    return lab_up("--hand-built")[0]
