"""Reading a YAML file block by block.

Parsing in Python would be most of a plan's time. Profiles have most of their blocks in common, and
an edit changes few, so each distinct block is parsed once.
"""

from __future__ import annotations

import functools
import re
from typing import Any, Literal, NamedTuple, get_args

from .trees import MAX_VALUES

# The library that a Hermes reads YAML with. ruamel.yaml is pure where it lacks its C extension.
Parser = Literal["pyyaml", "ruamel", "pure_ruamel"]

TOO_MANY = f"more than {MAX_VALUES} values, with aliases expanded"
_TOP_LEVEL_KEY = re.compile(r"^(?=[A-Za-z_][\w-]*:(?:\s|$))", re.MULTILINE)
# Anchors, merges and document markers reach across top-level keys.
_SPANS_BLOCKS = re.compile(r"[\s\[{,:?]&[\w-]|<<|^(?:---|\.\.\.|%)", re.MULTILINE)


class Block(NamedTuple):
    text: str
    tree: dict[Any, Any]
    # Without the top-level map, which all blocks share.
    values: int
    parser: Parser


class OverLimit(ValueError):
    def __init__(self, problem: str, line: int | None = None) -> None:
        super().__init__(f"is over a limit ({f'line {line}: ' if line else ''}{problem})")
        self.problem, self.line = problem, line


# By their whole text, so that no edit can go unnoticed.
known = {("", parser): Block("", {}, 0, parser) for parser in get_args(Parser)}


@functools.lru_cache(maxsize=512)
def parse(text: str, parser: Parser = "pyyaml") -> dict[Any, Any]:
    """The file's top-level map. It is shared between callers, who must not change it."""
    return {key: value for block in blocks(text, parser) for key, value in block.tree.items()}


def blocks(text: str, parser: Parser = "pyyaml") -> list[Block]:
    """The text cut before each top-level key, if every piece can stand alone; otherwise whole."""
    return _separate_blocks(text, parser) or [_block(text, parser)]


def _separate_blocks(text: str, parser: Parser) -> list[Block] | None:
    pieces = _TOP_LEVEL_KEY.split(text)
    if _SPANS_BLOCKS.search(text) or re.search(r"^[^\S\n]*[^\s#]", pieces[0], re.MULTILINE):
        return None
    found: list[Block] = []
    values = 1
    for piece in pieces:
        try:
            found.append(_block(piece, parser))
        except OverLimit as error:
            above = sum(block.text.count("\n") for block in found)
            raise OverLimit(error.problem, error.line and error.line + above) from None
        except ValueError:
            # A cut inside quotes or brackets leaves a piece that does not parse.
            return None
        if (values := values + found[-1].values) > MAX_VALUES:
            raise OverLimit(TOO_MANY)
    keys = [key for block in found for key in block.tree]
    # Only the whole text shows the line of a repeated key.
    return None if parser != "pyyaml" and len(set(keys)) < len(keys) else found


def _block(text: str, parser: Parser) -> Block:
    if (text, parser) not in known:
        # Imported late, as a converged host has seen all its blocks before.
        from . import yaml_parsing

        known[text, parser] = Block(text, *yaml_parsing.load(text, parser), parser)
    return known[text, parser]
