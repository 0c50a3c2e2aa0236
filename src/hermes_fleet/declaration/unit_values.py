"""The value types of `gateway.wrapper` and `gateway.directives`."""

from __future__ import annotations

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, PlainValidator

from ..host.formats.trees import ABSENT
from .values import Argument

# The keys of the declaration that set these directives.
_RESERVED_DIRECTIVES = {
    "ExecStart": "`gateway.wrapper`",
    "Environment": "`gateway.environment`",
    "WorkingDirectory": "`terminal.cwd` in a profile's `config`",
    "User": "`user`",
    "Group": "`user`",
}


def _validate_wrapper(words: list[str]) -> list[str]:
    if not all(word and word.isprintable() for word in words):
        raise ValueError("must have no empty item, line break or control character")
    if words and not re.fullmatch(r"\w[\w.-]*|~?/.+", words[0]):
        raise ValueError(
            "must start with a program's name, or a path that starts with / or ~/; "
            "give each argument as an item of its own"
        )
    return words


def _validate_directive_name(name: str) -> str:
    if not re.fullmatch("[A-Z][A-Za-z0-9]*", name):
        raise ValueError("is not the name of a systemd directive, such as MemoryMax")
    if name in _RESERVED_DIRECTIVES:
        raise ValueError(f"is set by hermes-fleet; declare {_RESERVED_DIRECTIVES[name]} instead")
    return name


def _parse_directive_values(value: Any) -> list[str]:
    """A list repeats the directive."""
    items = [] if value is ABSENT else value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(item, str | int | float) for item in items):
        raise ValueError("must be text, a number, a boolean or a list of those, and no secret")
    texts = [str(item).lower() if isinstance(item, bool) else str(item).strip() for item in items]
    if not all(text.isprintable() and not text.endswith("\\") for text in texts):
        raise ValueError("must be one line that does not end in \\; a list repeats the directive")
    if "..." in texts:
        raise ValueError("has the placeholder `...`; copy the value from the host's unit")
    return texts


Wrapper = Annotated[
    list[Annotated[Argument, Field(coerce_numbers_to_str=True)]], AfterValidator(_validate_wrapper)
]
Directives = dict[
    Literal["Unit", "Service"],
    dict[
        Annotated[str, AfterValidator(_validate_directive_name)],
        Annotated[Any, PlainValidator(_parse_directive_values)],
    ],
]
