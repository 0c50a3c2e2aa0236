"""pyinfra gives the same answers with our shortcuts as without."""

import subprocess
import sys

PROGRAM = """
import sys, types
from pyinfra.api import arguments, connectors, util

def answers():
    state = types.SimpleNamespace(current_deploy_filename=__file__, current_op_file_number=0)
    order, place = util.get_operation_order_from_stack(state), util.get_call_location(0)
    return order, place, arguments.all_global_arguments(), connectors.get_all_connectors()

found, replaced = [], [(util, "stack"), (arguments, "get_type_hints"), (connectors, "entry_points")]
for _ in range(2):
    found.append((answers(), [getattr(*name) for name in replaced]))
    import hermes_fleet.operations
assert found[0][0] == found[1][0], found
assert not set(found[0][1]) & set(found[1][1])
"""


def test_the_order_of_operations_their_arguments_and_the_connectors_stay(tmp_path):
    (tmp_path / "deploy.py").write_text(PROGRAM)
    subprocess.run([sys.executable, tmp_path / "deploy.py"], check=True)
