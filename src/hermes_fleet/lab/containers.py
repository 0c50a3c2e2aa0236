"""Container hosts: systemd-nspawn with real sshd and systemd, and no network."""

from __future__ import annotations

import contextlib
import os
import secrets
import shutil
import socket
import subprocess
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from .commands import GUEST, LabError, progress, run

_PACKAGES = {
    "systemd-nspawn": "systemd-container",
    "mmdebstrap": "mmdebstrap",
    "ssh": "openssh-client",
}
_CGROUP_PREFIX = "hermes-fleet-lab-"
_BOOT_SECONDS = 90


def require_tools() -> None:
    if os.geteuid() != 0:
        raise LabError("containers need root; use sudo, or leave out --containers")
    if missing := [package for tool, package in _PACKAGES.items() if not shutil.which(tool)]:
        raise LabError(f"containers need more programs: apt-get install {' '.join(missing)}")


def start(
    lab: Path, names: Sequence[str], hand_built: bool, root: Path, hermes_command: str | None
) -> dict[str, dict[str, Any]]:
    """Boots the image in `root`, and returns the hosts' entries in the lab's inventory."""
    ports = dict(zip(names, _free_ports(len(names)), strict=True))
    _write_ssh_files(lab, ports)
    cgroup = _cgroup_mount() / f"{_CGROUP_PREFIX}{secrets.token_hex(4)}"
    (lab / "cgroup").write_text(cgroup.name)
    progress("Booting...")
    for name, port in ports.items():
        (cgroup / name).mkdir(parents=True)
        with (lab / f"{name}.log").open("w") as log:
            command = [
                "setsid",
                "--fork",
                "sh",
                GUEST / "boot.sh",
                cgroup / name,
                root,
                lab,
                name,
                port,
            ]
            subprocess.run(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                check=True,
            )
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda name: _prepare(lab, name, hand_built), names))
    return {
        name: {
            "ssh_config_file": str(lab / "ssh_config"),
            "ssh_hostname": name,
            "ssh_user": "agent",
            "ssh_allow_agent": False,
            "ssh_strict_host_key_checking": "yes",
            "hermes": {"user": None, "home": "~/.hermes", "command": hermes_command},
        }
        for name in names
    }


def _cgroup_mount() -> Path:
    return Path(
        run(
            ["findmnt", "--first-only", "--noheadings", "--types", "cgroup2", "-o", "TARGET"]
        ).strip()
    )


def _free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


def _write_ssh_files(lab: Path, ports: dict[str, int]) -> None:
    if any(character.isspace() for character in str(lab)):
        raise LabError(
            f"the SSH config of a lab cannot name {lab}, which has spaces; move the fleet"
        )
    for key in ("key", "host_key"):
        run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f", lab / key])
    host_key = (lab / "host_key.pub").read_text()
    (lab / "known_hosts").write_text(
        "".join(f"[127.0.0.1]:{port} {host_key}" for port in ports.values())
    )
    hosts = "".join(f"Host {name}\n  Port {port}\n" for name, port in ports.items())
    (lab / "ssh_config").write_text(
        f"{hosts}Host *\n  HostName 127.0.0.1\n  User agent\n"
        # OpenSSH's default, sntrup761, takes 0.1 s of CPU time for each login.
        "  KexAlgorithms curve25519-sha256\n"
        "  BatchMode yes\n  IdentitiesOnly yes\n"
        f"  IdentityFile {lab / 'key'}\n  UserKnownHostsFile {lab / 'known_hosts'}\n"
    )


def _prepare(lab: Path, name: str, hand_built: bool) -> None:
    ssh: list[str | Path] = [
        "ssh",
        "-F",
        lab / "ssh_config",
        "-o",
        f"ConnectTimeout={_BOOT_SECONDS}",
    ]
    deadline = time.monotonic() + _BOOT_SECONDS
    while True:
        try:
            # The first connection is what starts the container.
            run([*ssh, f"root@{name}", "systemctl is-system-running --wait || true"])
            break
        except LabError:
            if time.monotonic() > deadline:
                log = (lab / f"{name}.log").read_text(errors="replace")[-2000:]
                raise LabError(f"{name} did not boot:\n{log}") from None
            time.sleep(0.1)
    if hand_built:
        run(
            [*ssh, name, "lab-python", "-", name],
            (GUEST / "hand_built.py").read_text(),
        )


def stop(lab: Path) -> None:
    if not (lab / "cgroup").exists():
        return
    name = (lab / "cgroup").read_text()
    cgroup = _cgroup_mount() / name
    if not (name.startswith(_CGROUP_PREFIX) and cgroup.name == name and cgroup.exists()):
        return
    (cgroup / "cgroup.kill").write_text("1")
    deadline = time.monotonic() + _BOOT_SECONDS
    while "populated 1" in (cgroup / "cgroup.events").read_text():
        if time.monotonic() > deadline:
            raise LabError(f"the lab's processes in {cgroup} did not end")
        time.sleep(0.02)
    for directory, _, _ in os.walk(cgroup, topdown=False):
        os.rmdir(directory)
