"""Parsing YAML as Hermes does, within limits.

Hermes 0.19 uses PyYAML. Later generations use ruamel.yaml in its YAML 1.1 mode, which rejects
repeated keys, and reads a few more unquoted values as booleans or numbers. Without its C
extension, ruamel.yaml drops that mode at a leading `---`, and reads YAML 1.2.
"""

from __future__ import annotations

import re
from typing import Any

import yaml

from .trees import MAX_DEPTH, MAX_VALUES, TOO_DEEP
from .yaml_reading import TOO_MANY, OverLimit, Parser

# An alias of a long text costs nothing until the value is compared, sent or shown.
MAX_CHARACTERS = 8 << 20
# PyYAML's constructors raise all of these for a value that does not fit its tag, as in `!!bool x`.
ERRORS = (yaml.YAMLError, ValueError, LookupError, AttributeError, TypeError, OverflowError)

# A parser's own words for these do not help, and some cannot be seen.
_LIKELY_CAUSES = {
    r"^ *```": "the file has a Markdown code fence",
    r"^<{7} ": "the file has an unresolved merge conflict",
    r"^ *\t": "the file is indented with a tab, where YAML needs spaces",
    r"\xa0": "the file has a no-break space, which YAML does not take for a space",
}

_REPEATED_KEY = "a key is repeated, so this Hermes ignores the whole file"
_RUAMEL_BOOLEANS = {"y": "true", "Y": "true", "n": "false", "N": "false"}
_STANDARD_TAG = "tag:yaml.org,2002:"


class _OverLimit(yaml.MarkedYAMLError):
    pass


class BoundedComposer(yaml.composer.Composer):
    """Refuses deep nesting, and aliases that expand without bound."""

    def __init__(self) -> None:
        yaml.composer.Composer.__init__(self)
        self._depth = 0
        self._deepest = 0
        self.values = 0
        self._characters = 0
        self._extent: dict[int, tuple[int, int, int]] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()  # type: ignore[attr-defined]
        if isinstance(event, yaml.AliasEvent):
            node = super().compose_node(parent, index)
            # A node that is not finished yet contains itself.
            values, characters, height = self._extent.get(id(node), (0, 0, MAX_DEPTH + 1))
            self._count(values, characters, self._depth + height, event)
            return node
        values, characters, deepest_before = self.values, self._characters, self._deepest
        self._depth += 1
        self._deepest = 0
        self._count(1, len(getattr(event, "value", "")), self._depth, event)
        node = super().compose_node(parent, index)
        self._depth -= 1
        if event.anchor:
            self._extent[id(node)] = (
                self.values - values,
                self._characters - characters,
                self._deepest - self._depth,
            )
        self._deepest = max(self._deepest, deepest_before)
        return node

    def _count(self, values: int, characters: int, depth: int, event: Any) -> None:
        self.values += values
        self._characters += characters
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            problem = TOO_DEEP
        elif self.values > MAX_VALUES:
            problem = TOO_MANY
        elif self._characters > MAX_CHARACTERS:
            problem = f"more than {MAX_CHARACTERS >> 20} MiB of text, with aliases expanded"
        else:
            return
        raise _OverLimit(problem=problem, problem_mark=event.start_mark)


class _Loader(BoundedComposer, yaml.SafeLoader):
    """PyYAML, with the differences of `parser`."""

    def __init__(self, text: str, parser: Parser) -> None:
        yaml.SafeLoader.__init__(self, text)
        BoundedComposer.__init__(self)
        self._parser = parser
        self._is_yaml_1_2 = False

    def compose_document(self) -> Any:
        start = self.peek_event()  # type: ignore[no-untyped-call]
        self._is_yaml_1_2 = (
            self._parser == "pure_ruamel" and start.explicit and start.version != (1, 1)
        )
        return super().compose_document()

    def compose_scalar_node(self, anchor: Any) -> Any:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        node = super().compose_scalar_node(anchor)
        if self._parser != "pyyaml" and event.implicit[0]:
            kind = node.tag.removeprefix(_STANDARD_TAG)
            kind, node.value = _resolve_as_ruamel(kind, node.value, self._is_yaml_1_2)
            node.tag = _STANDARD_TAG + kind
        return node

    def compose_mapping_node(self, anchor: Any) -> Any:
        node, keys = super().compose_mapping_node(anchor), set()
        for key_node, _ in node.value if self._parser != "pyyaml" else ():
            if (key := construct_key(key_node)) in keys:
                raise yaml.MarkedYAMLError(problem=_REPEATED_KEY, problem_mark=key_node.start_mark)
            keys.add(key)
        return node


def _resolve_as_ruamel(kind: str, text: str, is_yaml_1_2: bool) -> tuple[str, str]:
    """ruamel.yaml's type for an unquoted scalar of PyYAML's type `kind`, and PyYAML's spelling."""
    if re.fullmatch(r"[-+]?[0-9][0-9_]*(?:\.[0-9_]*)?[eE][-+]?[0-9]+", text):
        return "float", text
    if not is_yaml_1_2:
        return ("bool", _RUAMEL_BOOLEANS[text]) if text in _RUAMEL_BOOLEANS else (kind, text)
    if number := re.fullmatch(r"([-+]?)(?:0o([0-7]+)|0+([0-9]+))", text):
        return "int", number[1] + (f"0{number[2]}" if number[2] else number[3])
    is_word = kind == "bool" and text.lower() not in ("true", "false")
    is_base_60 = kind in ("int", "float") and ":" in text
    return "str" if is_word or is_base_60 else kind, text


class _PositionComposer(_Loader):
    """Gives an alias a node of its own, as its anchor's node has the position of the anchor."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        if not self.check_event(yaml.AliasEvent):
            return super().compose_node(parent, index)
        event = self.get_event()  # type: ignore[no-untyped-call]
        return yaml.ScalarNode("alias", event.anchor, event.start_mark, event.end_mark)


def compose_with_positions(text: str, parser: Parser) -> yaml.Node | None:
    return _PositionComposer(text, parser).get_single_node()


def construct_key(node: yaml.Node) -> Any:
    """The key that `node` stands for, or the node itself for an alias or a collection."""
    if not isinstance(node, yaml.ScalarNode) or node.tag == "alias":
        return node
    if node.tag in (f"{_STANDARD_TAG}str", f"{_STANDARD_TAG}value"):
        return node.value
    is_merge = node.tag == f"{_STANDARD_TAG}merge"
    return (node.tag,) if is_merge else yaml.constructor.SafeConstructor().construct_object(node)


def verdict(error: Exception) -> str:
    return "is over a limit" if isinstance(error, _OverLimit) else "is not valid YAML"


def locate(error: Exception, text: str) -> tuple[int | None, str]:
    """The line and cause of a YAML error, without the text that it quotes."""
    mark = getattr(error, "problem_mark", None)
    problem = getattr(error, "problem", None) or getattr(error, "reason", "a malformed value")
    problem = re.sub(r""" ?'(?!<)[^' ]{3,}'| with value .*""", "", problem)
    hint = "" if isinstance(error, _OverLimit) else _likely_cause(text)
    return (mark.line + 1 if mark else None), problem + hint


def _likely_cause(text: str) -> str:
    found = (why for sign, why in _LIKELY_CAUSES.items() if re.search(sign, text, re.MULTILINE))
    return next((f"; {why}" for why in found), "")


def load(text: str, parser: Parser) -> tuple[dict[Any, Any], int]:
    """The top-level map, and the number of values in it. Raises ValueError with the cause."""
    try:
        loader = _Loader(text, parser)
        tree = loader.get_single_data()
    except ERRORS as error:
        line, problem = locate(error, text)
        if isinstance(error, _OverLimit):
            raise OverLimit(problem, line) from None
        where = f"line {line}: " if line else ""
        raise ValueError(f"{verdict(error)} ({where}{problem})") from None
    if not isinstance(tree, dict | None):
        raise ValueError(f"does not hold a map of settings{_likely_cause(text)}")
    return tree or {}, max(loader.values - 1, 0)
