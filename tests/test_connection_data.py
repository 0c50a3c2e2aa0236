"""What `check` says about connection keys, and the parts of the transport that need no host."""

import os
import subprocess
import sys

import pytest
from support.fleets import write

from hermes_fleet.declaration import fleet
from hermes_fleet.declaration.problems import DeclarationError


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("ssh_paramiko_connect_kwargs: {banner_timeout: 30}", "in OpenSSH; use `ssh_user`"),
        ("ssh_strict_host_key_checking: accept_new", "must be one of ask, yes, accept-new"),
        ("python_interpreter: python3.12", "must be an absolute path"),
        (r'_sudo_password: "one\ntwo"', "must be a single line"),
    ],
)
def test_a_connection_key_that_cannot_work_is_an_error_with_its_line(tmp_path, entry, message):
    write(tmp_path / "inventory/hosts.yaml", f"hosts:\n  alpha:\n    hermes: {{}}\n    {entry}\n")
    with pytest.raises(DeclarationError, match=f"hosts.yaml:4: .*{message}"):
        fleet.load(tmp_path, "hosts")


@pytest.mark.parametrize("obstacle", [None, "open directory", "link"])
def test_control_sockets_are_only_in_a_private_directory(tmp_path_factory, obstacle):
    runtime = tmp_path_factory.mktemp("run")
    usual = runtime / f"hermes-fleet-{os.geteuid()}"
    if obstacle == "link":
        usual.symlink_to(tmp_path_factory.mktemp("elsewhere"))
    elif obstacle:
        usual.mkdir()
        usual.chmod(0o777)
    code = """if True:
        import re
        from hermes_fleet.transport import sockets
        sockets._USABLE_PARENT = re.compile(".+")  # pytest's directories have long paths
        print(sockets.get_control_path("host"))
    """
    environment = {**os.environ, "XDG_RUNTIME_DIR": str(runtime)}
    path = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    directory = os.path.dirname(path)
    assert os.path.dirname(directory) == str(runtime)
    assert (directory == str(usual)) == (obstacle is None)
    assert os.lstat(directory).st_mode == 0o40700


def test_a_finished_process_leaves_no_descriptor_for_the_event_loop_to_close():
    code = """if True:
        import os, pyinfra_cli, gevent
        from hermes_fleet.transport import process
        process.capture_output(["true"])
        gevent.sleep(0.01)
        before = os.listdir("/proc/self/fd")
        assert process.capture_output(["echo", "-n", "hello"]) == (0, "hello", "")
        assert os.listdir("/proc/self/fd") == before
    """
    subprocess.run([sys.executable, "-c", code], check=True)
