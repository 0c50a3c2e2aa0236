"""The host program as an archive, with the libraries that it needs from our own installation."""

from __future__ import annotations

import base64
import functools
import hashlib
import importlib.util
import io
import marshal
import sys
import zipfile
from collections.abc import Iterator
from importlib.machinery import SourceFileLoader
from pathlib import Path, PurePosixPath

_HOST = Path(__file__).parent.parent / "host"
# The flags of an unchecked `.pyc` (PEP 552). The host's directory is named for its content.
_NEVER_STALE = (1).to_bytes(4, "little")


def source(name: str) -> str:
    return (_HOST / name).read_text(encoding="utf-8")


def _directory(package: str) -> Path:
    spec = importlib.util.find_spec(package)
    assert spec and spec.origin
    return Path(spec.origin).parent


@functools.cache
def _paths() -> dict[str, Path]:
    """Where each module is here, by its name in the archive."""
    return {
        f"{prefix}/{path.relative_to(directory).as_posix()}": path
        for prefix, directory, patterns in (
            ("hermes_fleet/host", _HOST, ["**/*.py"]),
            ("yaml", _directory("yaml"), ["*.py"]),
            ("dotenv", _directory("dotenv"), ["variables.py"]),
        )
        for path in sorted(path for pattern in patterns for path in directory.glob(pattern))
    }


@functools.cache
def _files() -> dict[str, bytes]:
    # python-dotenv's own `__init__` would load much that we do not use.
    files = dict.fromkeys(("hermes_fleet/__init__.py", "dotenv/__init__.py"), b"")
    # The timer for off-host backups runs the archive itself.
    files["__main__.py"] = b"from hermes_fleet.host.backup_timer import main\n\nmain()\n"
    return files | {name: path.read_bytes() for name, path in _paths().items()}


def _bytecode() -> Iterator[tuple[str, bytes]]:
    for name, path in _paths().items():
        code = SourceFileLoader(name, str(path)).get_code(name)
        header = importlib.util.MAGIC_NUMBER + _NEVER_STALE + bytes(8)
        module = PurePosixPath(name)
        cached = f"{module.parent}/__pycache__/{module.stem}.{sys.implementation.cache_tag}.pyc"
        yield cached, header + marshal.dumps(code)


@functools.cache
def digest() -> str:
    content = hashlib.sha256()
    for name, data in _files().items():
        content.update(f"{name} {len(data)}\n".encode() + data)
    return content.hexdigest()[:24]


@functools.cache
def archive(compiled: bool = False) -> str:
    """A host with our version of Python saves a second if it is sent `compiled`."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as zipped:
        for name, data in (*_files().items(), *(_bytecode() if compiled else ())):
            zipped.writestr(name, data)
    return base64.b64encode(buffer.getvalue()).decode()
