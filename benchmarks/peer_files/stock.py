"""The end state by stock pyinfra operations."""

import json
import socket
from pathlib import Path

from pyinfra import host
from pyinfra.operations import files, systemd

host.connector.client.get_transport().sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
state = json.loads(Path(f"host_vars/{host.name}.json").read_text())

for entry in state["directories"]:
    files.directory(entry["path"], mode=entry["mode"])
for entry in state["files"]:
    files.put(entry["source"], entry["path"], mode=entry["mode"], create_remote_dir=False)
for entry in state["links"]:
    files.link(entry["path"], target=entry["target"], create_remote_dir=False)
systemd.service("hermes-gateway.service", running=state["is_running"], user_mode=True)
