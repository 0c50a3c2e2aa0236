"""The digest of a declaration, which hosts store in rollback holds and journals.

It is a stored format: if the same declaration got another digest, its holds would lapse. So it is
computed from the declared keys and the spellings below, never from a Python name. A key that has
its default value is left out, which lets the schema grow.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from pydantic import BaseModel

from ..host.formats.trees import ABSENT
from ..host.request import FileSet
from .document import FromCommand, FromEnvironment, Secret
from .schema import Declaration

# A rollback does not undo the backups' settings, and the defaults are merged into each profile.
_IGNORED_KEYS = ("backups", "profile_defaults")
_ENCODED_ABSENT = "<Absence.ABSENT: 'absent'>"


def compute_digest(
    declaration: Declaration, souls: Mapping[str, str | None], file_sets: Iterable[FileSet]
) -> str:
    """A secret counts by its reference, not by its value."""
    parts = [_encode_section(declaration, _IGNORED_KEYS), souls, *file_sets]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def _encode_section(section: BaseModel, ignored_keys: Collection[str] = ()) -> dict[str, Any]:
    return {
        key: _encode_value(value)
        for key, field in type(section).model_fields.items()
        if key not in ignored_keys and (value := getattr(section, key)) != field.default
    }


def _encode_value(value: Any) -> Any:
    match value:
        case BaseModel():
            return _encode_section(value)
        case dict():
            return {key: _encode_value(item) for key, item in value.items()}
        case list():
            return [_encode_value(item) for item in value]
        case Secret(name):
            return {"name": name}
        case FromEnvironment(variable):
            return {"variable": variable}
        case FromCommand(command):
            return {"command": command}
    return _ENCODED_ABSENT if value is ABSENT else value
