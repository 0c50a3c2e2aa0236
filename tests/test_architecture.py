"""`make lint` checks which way imports point. This checks which of them wait until needed."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize("module", ["hermes_fleet.cli.main", "hermes_fleet.declaration.fleet"])
def test_help_and_check_do_not_load_pyinfra(module):
    code = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert module in loaded and "pyinfra" not in loaded
