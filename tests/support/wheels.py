"""Real releases of Hermes with their libraries, as a wheel directory in a container."""

import subprocess
import sys

from support.fleets import lock_file

from hermes_fleet.lab.commands import cache_directory

REQUIREMENT = "hermes-agent[messaging,web,mcp]=={}"


def download_wheels(version):
    directory = cache_directory() / f"wheels-{version}"
    with lock_file(f"{directory}.lock"):
        if not directory.exists():
            staged = directory.with_name(f"{directory.name}-staged")
            download = [sys.executable, "-m", "pip", "download", "-q", "--only-binary=:all:"]
            download += ["--python-version=3.11", f"--dest={staged}", REQUIREMENT.format(version)]
            subprocess.run(download, check=True)
            staged.rename(directory)
    return directory


def send(container, *versions):
    for version in versions:
        archive = subprocess.check_output(["tar", "-C", download_wheels(version), "-c", "."])
        unpack = "mkdir -p /srv/wheels && tar -C /srv/wheels -x && chmod -R a+rX /srv/wheels"
        subprocess.run(container.command(unpack, "root"), input=archive, check=True)
