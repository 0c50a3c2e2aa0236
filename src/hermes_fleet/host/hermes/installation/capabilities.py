"""One installation of Hermes: its version, and what it can do.

Capabilities are read from the installed code, as version numbers do not map to them, and a
database only shows who opened it last.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from .environments import PACKAGE, list_library_directories

# The newest Hermes that the tests run, and the schema of its `state.db`.
NEWEST_TESTED_VERSION, NEWEST_TESTED_SCHEMA = (0, 22, 2), 31
# Each release from this one on isolates profiles and prunes sessions, however its code says so.
_ISOLATING_VERSION, _ISOLATING_SCHEMA = (0, 22), 31


@dataclass(frozen=True)
class Installation:
    # What units and aliases run.
    command: Path
    # The last file in the chain of links and scripts that starts there.
    program: Path
    # The directory from which Python imports Hermes. None for a pin that is not built yet.
    code: Path | None
    # The interpreter that has Hermes' libraries.
    python: Path | None = None
    # What a pin says of its version, until it is built.
    expected_version: str | None = None

    @cached_property
    def isolates_profiles(self) -> bool:
        """Whether the multiplexer keeps allowlists, platforms and cron jobs apart by profile."""
        return (
            self._contains("gateway/session_persistence.py", b"def _db_for_key")
            or self._is_isolating_release
        )

    @cached_property
    def has_standalone_key(self) -> bool:
        """Whether a profile can stay out of the multiplexer by a key of its own config."""
        return self._contains("hermes_cli/profiles.py", b"def profile_is_standalone")

    @cached_property
    def always_multiplexes(self) -> bool:
        return self._contains("hermes_cli/gateway_multiplex_mode.py", b"RETIRED_OPT_OUT")

    @cached_property
    def keeps_pending_messages(self) -> bool:
        return self._contains("plugins/platforms/telegram/*.py", b"drop_pending_on_cold_boot")

    @cached_property
    def yaml_parser(self) -> Literal["pyyaml", "ruamel", "pure_ruamel"]:
        if not self._contains("hermes_yaml.py", b"ruamel"):
            return "pyyaml"
        extensions = (path.glob("_ruamel_yaml*.so") for path in self.import_directories)
        return "ruamel" if any(map(any, extensions)) else "pure_ruamel"

    @cached_property
    def shows_display_names(self) -> bool:
        return self._contains("hermes_cli/profiles.py", b'"display_name"')

    @cached_property
    def prunes_sessions(self) -> bool:
        """Whether it deletes old sessions unless it is told not to."""
        setting = r'^    "sessions": \{(?s:.*?)^ +"auto_prune": (\w+)'
        default = self._search_code("hermes_cli/config*.py", setting)
        return default == "True" if default else self._is_isolating_release

    @cached_property
    def schema_version(self) -> int:
        """Of `state.db`; 0 if it is not known."""
        return int(self._search_code("hermes_state*.py", r"^SCHEMA_VERSION = (\d+)") or 0)

    @cached_property
    def version(self) -> str | None:
        # Later generations leave it to their installer's stamp, or to the package's metadata.
        if self.code is None:
            return self.expected_version
        stamp = self.code / "install-stamp.json"
        stamp_text = stamp.read_text("utf-8-sig", "replace") if stamp.is_file() else ""
        packages = self.code.glob("hermes_agent*.dist-info")
        versions = [
            self._search_code("hermes_cli/__init__.py", r"""^__version__ = ["'](\d[\w.+!-]*)"""),
            *re.findall(r'"baseVersion": *"(\d[\w.+!-]*)', stamp_text),
            *(path.stem.split("-")[-1] for path in packages),
        ]
        return next((version for version in versions if version not in (None, "0.0.0")), None)

    @property
    def is_newer_than_tested(self) -> bool:
        return (
            self._release > NEWEST_TESTED_VERSION
            or self.schema_version > NEWEST_TESTED_SCHEMA
            or bool(self.module_prefix)
        )

    @cached_property
    def module_prefix(self) -> str:
        """What precedes a module's name, such as `gateway.session`, in an import."""
        return f"{PACKAGE}." if self.code and (self.code / PACKAGE / "gateway").is_dir() else ""

    @cached_property
    def import_directories(self) -> list[Path]:
        """With these on its path, `python -I` imports Hermes and its libraries."""
        libraries = list_library_directories(self.python, self.program)
        return list(dict.fromkeys([self.code, *libraries])) if self.code else []

    def describe(self) -> dict[str, object]:
        """For `verify`, which runs its probes on this installation."""
        return {
            "command": str(self.command),
            "program": str(self.program),
            "code": str(self.code),
            "python": self.python and str(self.python),
            "import_directories": list(map(str, self.import_directories)),
            "module_prefix": self.module_prefix,
            "version": self.version,
            "isolates_profiles": self.isolates_profiles,
        }

    def lacks_package(self, name: str) -> bool:
        """False where its libraries were not found."""
        return bool(self.python) and not any(
            (directory / name).exists() for directory in self.import_directories
        )

    def session_label(self, hermes_name: str) -> str | None:
        """What it writes into `sessions.profile_name` for a profile."""
        return None if hermes_name == "default" and not self.isolates_profiles else hermes_name

    def is_inside(self, directory: Path) -> bool:
        return any(directory in path.parents for path in self._paths)

    def entries_in(self, directory: Path) -> frozenset[str]:
        """The entries of this directory that hold a part of Hermes, whatever they are called."""
        paths = [*self._paths, *directory.glob("*/bin/hermes")]
        return frozenset(
            path.relative_to(directory).parts[0] for path in paths if directory in path.parents
        )

    @cached_property
    def _paths(self) -> list[Path]:
        """Each part's own path, and its target if it is a link."""
        parts = filter(None, [self.command, self.program, self.code, self.python])
        return [path for p in parts for path in (p.parent.resolve() / p.name, p.resolve())]

    @property
    def _release(self) -> tuple[int, ...]:
        """The version's first three numbers. Empty if it is not known."""
        match = re.match(r"\d+(\.\d+){0,2}", self.version or "")
        return tuple(map(int, match[0].split("."))) if match else ()

    @property
    def _is_isolating_release(self) -> bool:
        if self._release:
            return self._release >= _ISOLATING_VERSION
        # A pin that names no version is expected to be a current one.
        return self.code is None or self.schema_version >= _ISOLATING_SCHEMA

    def _contains(self, pattern: str, text: bytes) -> bool:
        if self.code is None:
            return self._is_isolating_release
        return any(text in file.read_bytes() for file in self._list_files(pattern))

    def _search_code(self, pattern: str, expression: str) -> str | None:
        for file in self._list_files(pattern):
            if match := re.search(expression, file.read_text("utf-8", "replace"), re.MULTILINE):
                return match[1]
        return None

    def _list_files(self, pattern: str) -> Iterator[Path]:
        if self.code:
            yield from sorted((self.code / PACKAGE).glob(pattern))
            yield from sorted(self.code.glob(pattern))
