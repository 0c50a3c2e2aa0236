"""Our edits of `.env` and `config.yaml`, read by Hermes 0.22's own loaders."""

import json
import shlex

from support import edit_cases, installer
from support.fleets import new_fleet


def test_generated_edits_change_only_what_was_declared(lab_up, tmp_path):
    fleet = new_fleet(tmp_path)
    fleet.environment |= installer.get_lab_environment()
    [host] = lab_up(*installer.LAB_OPTIONS, fleet=fleet)

    def run_in_hermes(code, data):
        program = (
            f"import json, sys\ndata = json.load(sys.stdin)\n{code}\nprint(json.dumps(result))"
        )
        command = f"HERMES_HOME=$(mktemp -d) ~/.hermes/tools/lab-python -c {shlex.quote(program)}"
        return json.loads(host.sh(command, stdin=json.dumps(data)).splitlines()[-1])

    edit_cases.check_yaml_edits(run_in_hermes, 300, parser="pure_ruamel")
    edit_cases.check_env_edits(run_in_hermes, 500)

    # Only the parser that this Hermes has reads `off` as a string there.
    host.sh("cat > .hermes/config.yaml", stdin="---\nswitch: off\n")
    fleet.declare("profiles: {default: {config: {switch: false}}}")
    assert "~ switch: (host's value) -> false" in fleet.run("plan", status=3).stdout
