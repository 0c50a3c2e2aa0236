"""Writing values as YAML that PyYAML and ruamel.yaml, in YAML 1.1 and 1.2, all read alike."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import yaml

_NO_WRAPPING = 1 << 30
# Any other string is quoted: some parser reads `y`, `on` or `1e3` as another type.
_PLAIN_STRING = re.compile(r"(?!(?i:y|n|yes|no|on|off|true|false|null)$)[A-Za-z/][\w./@+-]*")


class Style(NamedTuple):
    """The file's own indentation and line ending, which new lines follow."""

    mapping_indent: int
    # From a key to the dashes of its list.
    dash_offset: int
    newline: str


def detect_style(text: str) -> Style:
    nested_key = re.search(r"^[^\s#].*:\r?\n( +)[^\s#-]", text, re.MULTILINE)
    list_item = re.search(r"^( *)[^\s#-].*:\r?\n\1( *)- ", text, re.MULTILINE)
    newline = re.search(r"\r\n?|\n", text)
    return Style(
        len(nested_key[1]) if nested_key else 2,
        len(list_item[2]) if list_item else 0,
        newline[0] if newline else "\n",
    )


def is_block(value: Any) -> bool:
    """Whether `value` is written on lines of its own, below its key."""
    return isinstance(value, dict | list) and bool(value)


def render_inline(value: Any, quote: str | None = None) -> str:
    """`value` on one line, valid in block and in flow context. A string gets `quote` if it can."""
    if isinstance(value, dict):
        return "{" + ", ".join(render_flow_entry(*entry) for entry in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(render_inline, value)) + "]"
    if isinstance(value, str) and quote == "'" and value.isprintable():
        return "'" + value.replace("'", "''") + "'"
    if isinstance(value, str) and not quote and _PLAIN_STRING.fullmatch(value):
        return value
    style = '"' if isinstance(value, str | bytes) else None
    text = yaml.safe_dump(value, default_style=style, allow_unicode=True, width=_NO_WRAPPING)
    return text.removesuffix("...\n").removesuffix("\n")


def render_flow_entry(key: Any, value: Any) -> str:
    return f"{render_inline(key)}: {render_inline(value)}"


def render_entry(key: Any, value: Any, indent: int, style: Style) -> str:
    """The lines of one entry of a block mapping whose keys are in column `indent`."""
    start = f"{' ' * indent}{render_inline(key)}:"
    if is_block(value):
        return start + style.newline + render_block(value, indent, style)
    return f"{start} {render_inline(value)}{style.newline}"


def render_block(value: dict[Any, Any] | list[Any], key_indent: int, style: Style) -> str:
    """The lines of a non-empty collection, below a key in column `key_indent`."""
    if isinstance(value, list):
        return "".join(render_item(item, key_indent + style.dash_offset, style) for item in value)
    indent = key_indent + style.mapping_indent
    return "".join(render_entry(key, item, indent, style) for key, item in value.items())


def render_item(item: Any, indent: int, style: Style) -> str:
    """The lines of one item of a block sequence whose dashes are in column `indent`."""
    if isinstance(item, dict) and item:
        lines = "".join(render_entry(key, value, indent + 2, style) for key, value in item.items())
        return f"{' ' * indent}- {lines[indent + 2 :]}"
    return f"{' ' * indent}- {render_inline(item)}{style.newline}"
