"""Ten containers, converged to one end state by us, by stock pyinfra and by Ansible."""

import importlib.util
import re
import shutil
from collections.abc import Callable
from pathlib import Path

from . import delay, end_state, labs
from .labs import Lab
from .timing import Run, against, heading, in_turns, row, run

_RESET = "rm -rf .hermes .config .local .cache .ansible; systemctl --user daemon-reload"


class Peers:
    def __init__(self, lab: Lab, directory: Path) -> None:
        self._lab, self.directory = lab, directory
        shutil.copytree(Path(__file__).parent / "peer_files", directory)
        (directory / "inventory.ini").write_text("\n".join(lab.hosts))
        mitogen = Path(importlib.util.find_spec("ansible_mitogen").origin).parent
        (directory / "ansible.cfg").write_text(
            f"[defaults]\nforks = 20\nstrategy = mitogen_linear\ninventory = inventory.ini\n"
            f"strategy_plugins = {mitogen}/plugins/strategy\n"
            "interpreter_python = /usr/bin/python3\n"
            f"[ssh_connection]\npipelining = true\nssh_args = -F {lab.ssh_config}"
            # The fastest key exchange, which pyinfra's own connector picks. We keep the default.
            " -o KexAlgorithms=curve25519-sha256\n"
        )

    def pyinfra(
        self,
    ) -> Run:
        return run(self.directory, "pyinfra", "-y", self._lab.bare_inventory(), "stock.py")

    def ansible(self) -> Run:
        return run(self.directory, "ansible-playbook", "playbook.yaml")


def compare(directory: Path) -> None:
    with labs.lab(directory, "--containers", "--hosts", "10") as lab:
        peers = Peers(lab, directory / "peers")
        heading("10 hosts", "hermes-fleet", "Tuned pyinfra", "Mitogen", "Empty deploy")
        paths = _first_apply(lab, peers)
        lab.declare(labs.agents(state="running"))
        lab.run("apply", "--yes", "--canary", "1", "--batch", "2")
        # Hermes has rewritten some of them.
        end_state.write(end_state.read(lab, paths), peers.directory, is_running=True)
        _no_op(lab, peers, "")
        with delay.round_trip(lab, 0.04):
            _no_op(lab, peers, ", 40 ms round trip")
        print(f"\nThe end state has {len(paths)} paths a host.")


def _first_apply(lab: Lab, peers: Peers) -> list[str]:
    lab.declare(labs.agents())
    labs.write_configs(lab)
    lab.on_all("tar -cf /tmp/start.tar .hermes")
    lab.run("apply", "--yes")
    wanted = end_state.read(lab)
    end_state.write(wanted, peers.directory, is_running=False)

    def from_the_start(converge: Callable[[], Run]) -> Callable[[], float]:
        def measure() -> float:
            lab.on_all(f"{_RESET}; tar -xf /tmp/start.tar")
            seconds = converge().seconds
            assert end_state.read(lab) == wanted
            return seconds

        return measure

    times = in_turns(
        {
            "pyinfra": from_the_start(peers.pyinfra),
            "ansible": from_the_start(peers.ansible),
            "ours": from_the_start(lambda: lab.run("apply", "--yes")),
        }
    )
    ours = times.pop("ours")
    row("First `apply`, gateway stopped", f"{ours:.2f} s", *against(ours, times.values()), "")
    return list(wanted[lab.hosts[0]])


def _no_op(lab: Lab, peers: Peers, remark: str) -> None:
    def unchanged(done: Run, sign_of_change: str) -> float:
        assert not re.search(sign_of_change, done.output), done.output
        return done.seconds

    others = {
        "pyinfra": lambda: unchanged(peers.pyinfra(), r"\] Success"),
        "ansible": lambda: unchanged(peers.ansible(), r"changed=[1-9]"),
        "empty": lambda: lab.empty_deploy().seconds,
    }
    ours = {
        "No-op `plan`": lambda: lab.run("plan").seconds,
        "No-op `plan`, reused connections": lambda: lab.run_on_open_connections("plan").seconds,
        "No-op `apply`": lambda: lab.run("apply", "--yes").seconds,
        "No-op, plain `pyinfra`": lambda: lab.pyinfra().seconds,
    }
    times = in_turns(ours | others)
    for name in ours:
        ratios = against(times[name], (times[other] for other in others))
        row(f"{name}{remark}", f"{times[name]:.2f} s", *ratios)
