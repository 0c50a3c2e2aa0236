"""A wrapper, directives and dependent units, under the real systemd."""

from support.containers import UNIT

SET_UP = f"""
mkdir -p .hermes .config/systemd/user; touch .hermes/.no-bundled-skills
printf '#!/bin/sh\\nFROM_WRAPPER="$1"; export FROM_WRAPPER; shift; exec "$@"\\n' > with-secrets
chmod +x with-secrets
cd .config/systemd/user
add() {{ printf '[Unit]\\n%s\\n[Service]\\nExecStart=/bin/sleep 999\\n' "$2" > "$1.service"; }}
add bridge BindsTo={UNIT}; add proxy Requires=bridge.service; add idle PartOf={UNIT}
"""
DECLARATION = """
profiles: {}
gateway:
  wrapper: [~/with-secrets, "a $b"]
  directives: {Service: {NoNewPrivileges: true, LimitNOFILE: %s}}
"""


def test_a_restart_keeps_the_wrapper_the_directives_and_the_dependent_units(empty):
    host, fleet = empty, empty.fleet

    def get_states():
        return host.sh("systemctl --user is-active bridge proxy idle", check=False).split()

    host.sh(SET_UP)
    fleet.declare(DECLARATION % 4000)
    fleet.run("apply", "--yes")
    host.sh("systemctl --user start proxy")

    fleet.declare(DECLARATION % 4001)
    assert "also restarts bridge.service, proxy.service" in fleet.run("apply", "--yes").stdout
    assert get_states() == ["active", "active", "inactive"]
    process = host.sh(f"cd /proc/{host.status()['pid']}; cat environ status limits")
    assert "FROM_WRAPPER=a $b\0" in process and "NoNewPrivs:\t1" in process and " 4001 " in process
    fleet.run("plan")

    fleet.declare(DECLARATION % 4001 + "  environment: {PYTHONHOME: /nowhere}")
    assert fleet.report("apply", "--yes", status=1)["status"] == "rolled_back"
    assert get_states() == ["active", "active", "inactive"]
