"""The home of a `--hand-built` container, built once and then unpacked into empty containers."""

import hashlib
import subprocess
import time

from support.containers import Container
from support.fleets import lock_file

from hermes_fleet.lab.commands import GUEST, cache_directory

# In the order in which `hand_built.py` starts them: `assistant` gets the bot that `coder` shares.
ALL_GATEWAYS = ("default", "assistant", "coder")
# The home has a job that is due after 24 hours.
_MAX_AGE_SECONDS = 6 * 3600
# `boot.sh` writes /etc/hosts, so every newer file is the result of `hand_built.py`.
_PACK_SCRIPT = """set -e
systemctl --user stop 'hermes-gateway*'
find .hermes -maxdepth 3 -name gateway_state.json -delete
find ~ /var/lib/systemd/linger -cnewer /etc/hosts -print0 | sudo tar -cP --no-recursion --null -T -
"""
# Hermes' user is logged in before the units exist, so that its systemd starts none by itself.
# The default profile's unit would start as `active_profile`, which `hand_built.py` writes last.
_UNPACK_SCRIPT = """set -e
sudo tar -xP
sed -i 's/^TELEGRAM_BOT_TOKEN=.*/&{token_suffix}/' .hermes/profiles/*/.env
systemctl --user daemon-reload
mv .hermes/active_profile .
"""
_START_SCRIPT = """
systemctl --user start {unit}
timeout 120 sh -c 'until grep -qsP "\\"gateway_state\\": *+\\"(?!starting)" {home}/gateway_state.json; do sleep 0.1; done'
"""


def get_home_archive(fleet, options):
    """The path of the archive for `lab up --containers OPTIONS`. `fleet` must have no lab."""
    variables = sorted(
        item for item in fleet.environment.items() if item[0].startswith("HERMES_FLEET_LAB_")
    )
    key = hashlib.sha256(repr((options, variables, _PACK_SCRIPT)).encode())
    for path in sorted([*GUEST.parent.glob("*.py"), *GUEST.glob("*.*")]):
        key.update(path.read_bytes())
    archive = cache_directory() / f"home-{key.hexdigest()[:12]}.tar"
    with lock_file(archive.with_suffix(".lock")):
        if not archive.exists() or archive.stat().st_mtime < time.time() - _MAX_AGE_SECONDS:
            _build_archive(fleet, options, archive)
    return archive


def _build_archive(fleet, options, archive):
    staged = archive.with_suffix(".staged")
    fleet.run("lab", "up", "--containers", *options)
    try:
        with staged.open("wb") as file:
            subprocess.run(Container(fleet).command(_PACK_SCRIPT), stdout=file, check=True)
    finally:
        fleet.run("lab", "down")
    staged.rename(archive)


def unpack_home(container, archive, gateways):
    """Starts the gateways of the profiles in `gateways`. The other units are only enabled."""
    assert set(gateways) <= set(ALL_GATEWAYS), f"unknown profile in {gateways}"
    # No two hosts may have the same bot.
    token_suffix = "" if container.name == "lab1" else f"-{container.name}"
    script = _UNPACK_SCRIPT.format(token_suffix=token_suffix)
    for name in sorted(gateways, key=ALL_GATEWAYS.index):
        script += _START_SCRIPT.format(
            unit="hermes-gateway" if name == "default" else f"hermes-gateway-{name}",
            home=".hermes" if name == "default" else f".hermes/profiles/{name}",
        )
    script += "mv active_profile .hermes"
    with archive.open("rb") as file:
        subprocess.run(container.command(script), stdin=file, check=True)
