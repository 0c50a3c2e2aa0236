"""Prepares a bare Debian or Ubuntu host. In deploy.py, call `host("USER")` before `agent()`."""

from pyinfra.api import QuoteString, StringCommand, deploy
from pyinfra.context import host as current
from pyinfra.facts.deb import DebPackages
from pyinfra.facts.files import File
from pyinfra.operations import apt, server

PACKAGES = (
    "python3",
    "python3-venv",
    "libpam-systemd",
    "dbus-user-session",
    "git",
    "curl",
    "restic",
)


@deploy("Host")
def host(user, packages=PACKAGES):
    installed = current.get_fact(DebPackages)
    # Updating the lists counts as a change, so it is done only if something is missing.
    if missing := [name for name in packages if name not in installed]:
        apt.packages(name="Packages", packages=missing, update=True, _sudo=True)
    server.user(name="User", user=user, shell="/bin/bash", create_home=True, _sudo=True)
    if not current.get_fact(File, f"/var/lib/systemd/linger/{user}"):
        command = StringCommand("loginctl enable-linger", QuoteString(user))
        server.shell(name="Linger", commands=[command], _sudo=True)
