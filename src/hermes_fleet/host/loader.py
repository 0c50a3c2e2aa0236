"""The first code to run on a host. The controller sends this file's text on every call.

It becomes the Hermes user, finds the host program in that user's cache or unpacks it there, and
runs it. The cache is the user's to change, so nothing in it ever runs with more rights.
"""

from __future__ import annotations

import gc
import json
import os
import pwd
import sys
import time
from contextlib import suppress
from typing import Any

REPORT_MARK = "hermes-fleet-report "
_STALE_SECONDS = 7 * 24 * 3600
# A plan depends on these. A change that starts as root gets them as its plan had them.
_VARIABLES = ("PATH", "XDG_CONFIG_HOME", "XDG_CACHE_HOME")


def reply(report: dict[str, Any]) -> None:
    report = {**report, "variables": {name: os.environ.get(name) for name in _VARIABLES}}
    # The mark sets the line apart from whatever else is printed.
    sys.stdout.write(f"\n{REPORT_MARK}{json.dumps(report)}\n")
    sys.stdout.flush()


def become(user: pwd.struct_passwd, variables: dict[str, str | None]) -> None:
    os.initgroups(user.pw_name, user.pw_gid)
    os.setgid(user.pw_gid)
    os.setuid(user.pw_uid)
    os.environ.clear()
    os.environ.update(HOME=user.pw_dir, PATH=f"/usr/local/bin:{os.defpath}")
    os.environ.update({name: value for name in _VARIABLES if (value := variables.get(name))})


def other_owner(home: str) -> str | None:
    """The user, other than root, who can put links into this directory or on the way to it."""
    while home != os.path.dirname(home):
        for look in (os.lstat, os.stat):
            with suppress(OSError, KeyError):
                if uid := look(home).st_uid:
                    return pwd.getpwuid(uid).pw_name
        home = os.path.dirname(home)
    return None


def unpack(archive: str, directory: str) -> None:
    import base64
    import io
    import shutil
    import tempfile
    import zipfile

    cache = os.path.dirname(directory)
    os.makedirs(cache, 0o700, exist_ok=True)
    for old in os.scandir(cache):
        if old.stat().st_mtime < time.time() - _STALE_SECONDS:
            shutil.rmtree(old, ignore_errors=True)
    with tempfile.TemporaryDirectory(dir=cache) as staging:
        staged = os.path.join(staging, "program")
        zipfile.ZipFile(io.BytesIO(base64.b64decode(archive))).extractall(staged)
        try:
            os.rename(staged, directory)
        except OSError:
            if not os.path.isdir(directory):
                raise


def run(call: dict[str, Any]) -> None:
    os.chdir("/")
    os.umask(0o077)
    try:
        user = pwd.getpwnam(call["user"]) if call["user"] else pwd.getpwuid(os.getuid())
    except KeyError:
        return reply(
            {"status": "refused", "errors": [f"there is no user {call['user']}; create it"]}
        )
    home = call["request"]["home"]
    if user.pw_uid == 0 and not call["request"]["account_home"]:
        path = user.pw_dir + home[1:] if home.startswith("~/") else home
        if owner := other_owner(path):
            cause = f"{home} is in the hands of {owner}, not of root; declare `user: {owner}`"
            return reply({"status": "refused", "errors": [cause]})
    as_root = None
    if call["root_helper"]:
        helper: dict[str, Any] = {}
        exec(call["root_helper"], helper)
        as_root = helper["start"](user, call["needs_root"])
    if user.pw_uid != os.getuid():
        become(user, call["variables"] or {})
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.join(user.pw_dir, ".cache")
    directory = os.path.join(cache, "hermes-fleet", call["program"])
    if not os.path.isdir(directory):
        if not call["archive"]:
            from importlib.util import MAGIC_NUMBER

            return reply({"needs_program": MAGIC_NUMBER.hex()})
        try:
            unpack(call["archive"], directory)
        except OSError as error:
            cause = f"cannot store the host program in {cache}: {error.strerror}"
            return reply({"status": "failed", "errors": [cause]})
    sys.path.insert(0, directory)
    # Searching what the imports make for garbage, now and at the exit, is a tenth of a plan.
    gc.disable()
    from hermes_fleet.host.main import serve

    gc.freeze()
    gc.enable()
    return serve(call["request"], as_root, reply)


if __name__ == "__main__":
    run(json.loads(sys.stdin.read()))
