import os
import subprocess

import pytest
from support.fleets import BIN, REPOSITORY


def test_molecules_idempotence_step_fails_on_a_deploy_that_always_changes(
    containers_work, tmp_path
):
    if not (BIN / "molecule").exists():
        pytest.skip("Molecule is not installed; `make molecule` installs it")

    def molecule(step):
        env = {
            **os.environ,
            "PATH": f"{BIN}:{os.environ['PATH']}",
            "MOLECULE_EPHEMERAL_DIRECTORY": str(tmp_path),
        }
        command = ["molecule", step, "--scenario-name", "fresh"]
        return subprocess.run(
            command, cwd=REPOSITORY / "tests", env=env, capture_output=True, text=True
        )

    try:
        assert molecule("converge").returncode == 0
        with (tmp_path / "fleet/deploy.py").open("a") as deploy:
            deploy.write(
                "from hermes_fleet.operations import profiles\nprofiles({'coder': {'config': {'agent': {'max_turns': 1}}}})\n"
            )
        failed = molecule("idempotence")
        assert failed.returncode != 0 and "Idempotence test failed" in failed.stdout + failed.stderr
    finally:
        molecule("destroy")
