"""Compares files with the digests and modes that they should have."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import Any


def fault(path: Path, digest: str, mode: int) -> str | None:
    try:
        if not path.is_file():
            return "is missing"
        if hashlib.sha256(path.read_bytes()).hexdigest() != digest:
            return "differs"
    except OSError:
        return "cannot be read"
    found = path.stat().st_mode & 0o7777
    return None if found == mode else f"has mode {found:04o}"


def answer(request: dict[str, Any]) -> list[str]:
    faults = {name: fault(Path(request["home"], name), *its) for name, its in request["files"]}
    return [f"{name} {found}" for name, found in faults.items() if found]
