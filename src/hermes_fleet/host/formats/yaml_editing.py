"""Changing keys of a YAML file by replacing only their own text. Every other byte stays."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from . import trees, yaml_parsing, yaml_reading
from . import yaml_rendering as rendering
from .yaml_reading import Parser

_BREAKS = "\r\n\x85\u2028\u2029"
_LINE = re.compile(f"[^{_BREAKS}]*(?:\r\n|[{_BREAKS}])?")
_UP_TO_COLON = re.compile(rf"(?:\s|#[^{_BREAKS}]*[{_BREAKS}])*:")
_UP_TO_DASH = re.compile(rf"(?:\s|#[^{_BREAKS}]*[{_BREAKS}])*-")
_UP_TO_COMMA = re.compile(rf"(?:\s|#[^{_BREAKS}]*[{_BREAKS}])*,[ \t]*")

# Profiles often get the same edit, and the plan during the outage repeats those of the one before.
_edited_blocks: dict[tuple[str, str], str] = {}


class _Splice(NamedTuple):
    start: int
    end: int
    text: str
    # Whether a line ending goes before it, if the text so far lacks one.
    starts_line: bool = False


def edit(text: str, changes: trees.Changes, parser: Parser = "pyyaml") -> str:
    """The text with the changes made. Raises ValueError unless it means exactly that."""
    current = yaml_reading.parse(text, parser)
    intended = trees.changed(current, trees.pending(current, changes))
    # A removed entry's comments stay as they are, unless a block scalar above would take them in.
    for dedents_comments in (False, True):
        try:
            edited = _edit_blocks(text, intended, parser, dedents_comments)
            if trees.same(yaml_reading.parse(edited, parser), intended):
                return edited
        except yaml_reading.OverLimit:
            raise
        except (ValueError, yaml.YAMLError):
            continue
    keys = ", ".join(".".join(path) for path in changes)
    raise ValueError(
        f"cannot have {keys} changed without changing other keys; "
        "write out the YAML anchors, merges and repeated keys there"
    )


def _edit_blocks(
    text: str, intended: dict[Any, Any], parser: Parser, dedents_comments: bool
) -> str:
    """Parses only the top-level blocks that change."""
    style, blocks = rendering.detect_style(text), yaml_reading.blocks(text, parser)
    # Of a repeated key, the last one counts.
    indexes = {key: index for index, block in enumerate(blocks) for key in block.tree}
    added = {key: value for key, value in intended.items() if key not in indexes}
    parts = []
    for index, block in enumerate(blocks):
        desired = {
            key: intended[key] if indexes[key] == index else value
            for key, value in block.tree.items()
            if key in intended
        }
        desired |= added if index == len(blocks) - 1 else {}
        if trees.same(block.tree, desired):
            parts.append(block.text)
            continue
        cache_key = block.text, repr((style, desired, parser, dedents_comments))
        if cache_key not in _edited_blocks:
            root = yaml_parsing.compose_with_positions(block.text, parser)
            editor = _Editor(block.text, style, dedents_comments)
            _edited_blocks[cache_key] = editor.edit(root, block.tree, desired)
        parts.append(_edited_blocks[cache_key])
    return "".join(parts)


def _is_block_collection(node: Node) -> bool:
    return isinstance(node, MappingNode | SequenceNode) and not node.flow_style


def _get_last_leaf(node: Node) -> Node:
    while _is_block_collection(node):
        node = node.value[-1][1] if isinstance(node, MappingNode) else node.value[-1]
    return node


def _is_block_scalar(node: Node) -> bool:
    return isinstance(node, ScalarNode) and node.style in ("|", ">")


class _Editor:
    """Compares the current and the desired tree, and splices the text of what differs."""

    def __init__(self, text: str, style: rendering.Style, dedents_comments: bool) -> None:
        self._text = text
        self._style = style
        self._dedents_comments = dedents_comments

    def edit(self, root: Node | None, current: dict[Any, Any], desired: dict[Any, Any]) -> str:
        text = self._text
        if isinstance(root, MappingNode):
            splices = [*self._edit_mapping(root, current, desired)]
        else:
            # Only comments, or a document that is null.
            start, end = (root.start_mark.index, root.end_mark.index) if root else (len(text),) * 2
            lines = self._render_entries(desired, 0)
            splices = [_Splice(start, end, ""), _Splice(end, end, lines, starts_line=True)]
        parts, position = [""], 0
        for splice in sorted(splices, key=lambda splice: splice[:2]):
            parts += filter(None, [text[position : splice.start]])
            if splice.starts_line and parts[-1][-1:] not in _BREAKS:
                parts.append(self._style.newline)
            parts += filter(None, [splice.text])
            position = max(position, splice.end)
        return "".join([*parts, text[position:]])

    def _edit_mapping(
        self, node: MappingNode, current: dict[Any, Any], desired: dict[Any, Any]
    ) -> Iterator[_Splice]:
        keys = [yaml_parsing.construct_key(key) for key, _ in node.value]
        entries = dict(zip(keys, node.value, strict=True))
        removed = [index for index, key in enumerate(keys) if key in current and key not in desired]
        added = {}
        for key, value in desired.items():
            if key in current and trees.same(current[key], value):
                continue
            if key in entries:
                key_node, value_node = entries[key]
                yield from self._edit_value(node, key_node, value_node, current[key], value)
            else:
                # It may override a key from a `<<` merge.
                added[key] = value
        if node.flow_style:
            yield from self._edit_flow_entries(node, removed, added)
            return
        indent = self._get_indent(node.value[0][0].start_mark.index)
        for index in removed:
            key_node, value_node = node.value[index]
            start = self._find_line_start(key_node.start_mark.index)
            yield self._remove_lines(start, value_node, indent)
        if added:
            key_node, value_node = node.value[-1]
            position = self._find_entry_end(value_node, indent)
            # A line ending after it would become part of the last value.
            if self._is_unterminated(position) and _is_block_scalar(_get_last_leaf(value_node)):
                position = self._find_line_start(key_node.start_mark.index)
            yield _Splice(position, position, self._render_entries(added, indent), starts_line=True)

    def _edit_flow_entries(
        self, node: MappingNode, removed: list[int], added: dict[Any, Any]
    ) -> Iterator[_Splice]:
        kept = [entry for index, entry in enumerate(node.value) if index not in removed]
        last_end = kept[-1][1].end_mark.index if kept else None
        for index in removed:
            start, end = node.value[index][0].start_mark.index, node.value[index][1].end_mark.index
            yield _Splice(start, end, "")
            if comma := _UP_TO_COMMA.match(self._text, end):
                yield _Splice(self._text.rindex(",", end, comma.end()), comma.end(), "")
            elif last_end and (comma := _UP_TO_COMMA.match(self._text, last_end)):
                yield _Splice(self._text.rindex(",", last_end, comma.end()), comma.end(), "")
        if added:
            text = ", ".join(rendering.render_flow_entry(*entry) for entry in added.items())
            position = last_end or node.end_mark.index - 1
            yield _Splice(position, position, f", {text}" if kept else text)

    def _edit_value(
        self, parent: MappingNode, key: Node, node: Node, current: Any, desired: Any
    ) -> Iterator[_Splice]:
        if isinstance(node, MappingNode) and isinstance(desired, dict) and desired:
            yield from self._edit_mapping(node, current, desired)
            return
        is_sequence = isinstance(node, SequenceNode) and isinstance(desired, list)
        if is_sequence and desired and _is_block_collection(node):
            yield from self._edit_sequence(node, current, desired)
            return
        if not (colon := _UP_TO_COLON.match(self._text, key.end_mark.index)):
            raise ValueError("the key has no value")
        start, end = node.start_mark.index, self._find_content_end(node)
        line_end = self._find_line_end(colon.end())
        is_one_line = end <= line_end and not _is_block_scalar(node)
        keeps_flow_style = is_sequence and bool(current)
        is_inline = parent.flow_style or keeps_flow_style or not rendering.is_block(desired)
        if parent.flow_style or (is_one_line and is_inline):
            text = rendering.render_inline(desired, getattr(node, "style", None))
            yield _Splice(start, end, f" {text}" if start == colon.end() else text)
            return
        # The comment on the key's line stays there, and the old value's comment lines go below.
        indent = self._get_indent(key.start_mark.index)
        header = self._text[end if is_one_line else colon.end() : line_end]
        is_in_scalar = isinstance(node, ScalarNode) and start < line_end and not is_one_line
        comment = re.search(rf"(?<![ \t])[ \t]+#[^{_BREAKS}]*", header)
        text = f" {rendering.render_inline(desired)}" if is_inline else ""
        if comment and (_is_block_scalar(node) or not is_in_scalar):
            text += comment[0]
        text += self._style.newline
        text += "" if is_inline else rendering.render_block(desired, indent, self._style)
        removal = self._remove_lines(line_end, node, indent)
        yield _Splice(colon.end(), removal.end, text + removal.text)

    def _edit_sequence(
        self, node: Node, current: list[Any], desired: list[Any]
    ) -> Iterator[_Splice]:
        """Items that are in both lists keep their text."""
        first_dash = self._find_first_dash(node)
        indent, starts = self._get_indent(first_dash), [self._find_line_start(first_dash)]
        for item in node.value[:-1]:
            if not (dash := _UP_TO_DASH.match(self._text, self._find_content_end(item))):
                raise ValueError("the next item has no dash")
            starts.append(self._find_line_start(dash.end()))
        matcher = difflib.SequenceMatcher(None, [*map(repr, current)], [*map(repr, desired)])
        for operation, start, end, new_start, new_end in matcher.get_opcodes():
            if operation == "equal":
                continue
            items = desired[new_start:new_end]
            if lines := "".join(rendering.render_item(i, indent, self._style) for i in items):
                position = starts[min(start, len(starts) - 1)]
                if start == end > 0:
                    position = self._find_entry_end(node.value[start - 1], indent)
                yield _Splice(position, position, lines, starts_line=True)
            for index in range(start, end):
                yield self._remove_lines(starts[index], node.value[index], indent)

    def _find_first_dash(self, node: Node) -> int:
        """A list with an anchor or a tag starts on its key's line."""
        position = self._find_line_start(node.start_mark.index)
        while position < len(self._text):
            end = self._find_line_end(position)
            if dash := re.match(r" *-(?!\S)", self._text[position:end]):
                return position + dash.end() - 1
            position = end
        raise ValueError("the list has no dash at the start of a line")

    def _render_entries(self, entries: dict[Any, Any], indent: int) -> str:
        return "".join(
            rendering.render_entry(key, value, indent, self._style)
            for key, value in entries.items()
        )

    def _remove_lines(self, start: int, node: Node, indent: int) -> _Splice:
        """Removes from `start` to the end of the entry with the value `node`, except comments."""
        end, comments = self._find_entry_end(node, indent), []
        scalars = [*self._list_multiline_scalars(node)]
        position = start
        while position < end:
            line = self._text[position : self._find_line_end(position)]
            if line.lstrip().startswith("#") and not any(position in span for span in scalars):
                excess = self._get_indent(position) - indent if self._dedents_comments else 0
                comments.append(line[max(excess, 0) :])
            position += len(line)
        return _Splice(start, end, "".join(comments))

    def _list_multiline_scalars(self, node: Node) -> Iterator[range]:
        if isinstance(node, ScalarNode):
            if node.start_mark.line != node.end_mark.line:
                yield range(node.start_mark.index + 1, node.end_mark.index)
            return
        for child in node.value:
            for part in child if isinstance(child, tuple) else [child]:
                yield from self._list_multiline_scalars(part)

    def _find_content_end(self, node: Node) -> int:
        """A block collection's own end mark lies after the comments that follow it."""
        leaf = _get_last_leaf(node)
        start, end = leaf.start_mark.index, leaf.end_mark.index
        if _is_block_scalar(leaf) and not re.match(r"[^|>]*[|>]\d?\+", self._text[start:end]):
            return start + len(self._text[start:end].rstrip(f" {_BREAKS}"))
        # With `+`, the blank lines at its end are content.
        return end - 1 if _is_block_scalar(leaf) else end

    def _find_entry_end(self, node: Node, indent: int) -> int:
        """The end of the last line of `node`, or of the comments indented under it."""
        end = position = self._find_line_end(self._find_content_end(node))
        if _is_block_scalar(leaf := _get_last_leaf(node)) and leaf.value.rstrip("\n")[-1:] == " ":
            # Its last lines hold only spaces, which are content.
            end = position = max(end, leaf.end_mark.index)
        while position < len(self._text):
            line = self._text[position : self._find_line_end(position)]
            is_inner_comment = line.lstrip().startswith("#") and self._get_indent(position) > indent
            if line.strip() and not is_inner_comment:
                break
            position += len(line)
            end = position if is_inner_comment else end
        return end

    def _is_unterminated(self, position: int) -> bool:
        return position == len(self._text) and self._text[-1] not in _BREAKS

    def _find_line_start(self, position: int) -> int:
        while position and self._text[position - 1] not in _BREAKS:
            position -= 1
        return position

    def _find_line_end(self, position: int) -> int:
        line = _LINE.match(self._text, position)
        return line.end() if line else position

    def _get_indent(self, position: int) -> int:
        start = self._find_line_start(position)
        line = self._text[start : self._find_line_end(start)]
        return len(line) - len(line.lstrip(" "))
