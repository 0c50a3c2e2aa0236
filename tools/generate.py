"""Writes fleet.schema.json, and what stands between the markers in the docs."""

from __future__ import annotations

import re
from pathlib import Path

from . import editor_schema, reference

_REPOSITORY = Path(__file__).parent.parent
# The name is that of a function in reference.py.
_PART = re.compile(r"(<!-- make docs: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def _filled(part: re.Match[str]) -> str:
    return f"{part[1]}\n{getattr(reference, part[2])()}\n\n{part[3]}"


def files() -> dict[Path, str]:
    """What each file should hold."""
    pages = {path: path.read_text("utf-8") for path in _REPOSITORY.glob("docs/*.md")}
    return {
        _REPOSITORY / "fleet.schema.json": editor_schema.text(),
        **{path: _PART.sub(_filled, text) for path, text in pages.items() if _PART.search(text)},
    }


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text, "utf-8")
