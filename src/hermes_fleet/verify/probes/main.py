"""Loads the probes from standard input, runs one, and prints its outcome as JSON."""

from __future__ import annotations

import importlib
import importlib.abc
import json
import signal
import sys
import traceback
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

PACKAGE = "hermes_fleet_probes"


class Sources(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, sources: dict[str, str]) -> None:
        self._sources = {f"{PACKAGE}.{name}": text for name, text in sources.items()}
        self._sources[PACKAGE] = sources["__init__"]

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        is_ours = name in self._sources
        return ModuleSpec(name, self, is_package=name == PACKAGE) if is_ours else None

    def exec_module(self, module: ModuleType) -> None:
        exec(compile(self._sources[module.__name__], module.__name__, "exec"), vars(module))


def outcome(probe: str, request: Any) -> dict[str, Any]:
    package = importlib.import_module(PACKAGE)
    try:
        return {"answer": importlib.import_module(f"{PACKAGE}.{probe}").answer(request)}
    except package.NotChecked as skipped:
        return {"not_checked": skipped.args}
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if frame.filename.startswith(PACKAGE)][-1]
        if isinstance(error, AssertionError) and own is frames[-1]:
            return {"problem": str(error)}
        # Any other message may quote the data that caused it.
        return {"problem": f"unexpected {type(error).__name__} at {own.filename}:{own.lineno}"}


if __name__ == "__main__":
    # By default these would end us without ending what we started.
    for number in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit("the check was interrupted"))
    sources, import_directories, module_prefix, probe, request = json.load(sys.stdin)
    sys.path[:0] = import_directories
    sys.meta_path.insert(0, Sources(sources))
    vars(importlib.import_module(PACKAGE))["MODULE_PREFIX"] = module_prefix
    print(json.dumps(outcome(probe, request), default=str))
