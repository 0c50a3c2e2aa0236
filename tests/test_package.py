import subprocess
import sys
import sysconfig
import tomllib
import venv

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from support.fleets import REPOSITORY, Fleet, write


def test_the_wheel_works_outside_the_checkout(tmp_path):
    environment = tmp_path / "venv"
    venv.create(environment, symlinks=True)
    python, program = environment / "bin/python", environment / "bin/hermes-fleet"
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=REPOSITORY, check=True)
    install = [
        sys.executable,
        "-m",
        "pip",
        "--python",
        python,
        "install",
        "--no-deps",
        "--no-index",
    ]
    subprocess.run([*install, "--no-compile", *tmp_path.glob("*.whl")], check=True)
    # This lends it our libraries, but not the editable install, which is itself a .pth file.
    [packages] = environment.glob("lib/*/site-packages")
    write(packages / "libraries.pth", sysconfig.get_path("purelib"))
    where = [python, "-c", "import hermes_fleet; print(hermes_fleet.__file__)"]
    assert subprocess.check_output(where, text=True).startswith(str(packages))
    assert list(packages.glob("hermes_fleet-*.dist-info/licenses/LICENSE"))

    (tmp_path / "fleet").mkdir()
    for command in ("init .", "lab up", "apply --yes", "verify", "plan --report page.html"):
        Fleet(tmp_path / "fleet").execute(program, *command.split())


def test_the_lock_pins_each_requirement_and_names_no_index_or_path():
    lines = (REPOSITORY / "requirements.lock").read_text().splitlines()
    pins = {}
    for pin in (Requirement(line) for line in lines if not line.startswith("#")):
        [exact] = pin.specifier
        assert exact.operator == "=="
        pins[pin.name] = exact.version
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    for group in (project["dependencies"], *project["optional-dependencies"].values()):
        for wanted in map(Requirement, group):
            pinned = pins.get(canonicalize_name(wanted.name))
            assert pinned and pinned in wanted.specifier, f"{wanted}: run `make lock`"
