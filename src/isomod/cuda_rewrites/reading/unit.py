"""One reading of a file, with one arm of each `#if`, as a syntax tree.

The parser sees one byte for each character, so a node's `start_byte` is an offset into the text.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

import tree_sitter_cuda
from tree_sitter import Language, Node, Parser

from isomod.cuda_rewrites.reading.specifiers import decorations
from isomod.cuda_rewrites.reading.text import Range, blanked
from isomod.project.limits import MAX_CPP_NESTING
from isomod.project.source import UnreadableSource

if TYPE_CHECKING:
    from isomod.cuda_rewrites.reading.file import CppFile


class Unit:
    """`code` is the file's code without directives and the `hidden` arms."""

    def __init__(self, file: CppFile, hidden: Sequence[Range]) -> None:
        self.file = file
        self.facts: dict[object, Any] = {}
        self._unread = [*hidden, *((d.start, d.end) for d in file.directives)]
        self.code = blanked(file.code, self._unread)

    @cached_property
    def root(self) -> Node:
        unread = [*self._unread, *decorations(self.code, self.file.macros)]
        text = re.sub(r"[^\x00-\x7f]", "_", blanked(self.file.with_literals, unread))
        root = _parser().parse(text.encode("ascii")).root_node
        level = [root]
        for depth in range(MAX_CPP_NESTING):
            # A node with fewer descendants cannot reach the limit.
            least = MAX_CPP_NESTING - depth
            level = [c for node in level for c in node.named_children if c.descendant_count > least]
        if level:
            line = self.file.line_of(level[0].start_byte)
            raise UnreadableSource(
                f"the code at {self.file.path.name}:{line} is nested over the limit of "
                f"{MAX_CPP_NESTING} levels"
            )
        return root

    @cached_property
    def _by_type(self) -> dict[str, list[Node]]:
        found: dict[str, list[Node]] = {}
        for node in walk(self.root):
            found.setdefault(node.type, []).append(node)
        return found

    def nodes(self, *types: str) -> list[Node]:
        """Every named node of these types, in source order."""
        found = [node for kind in types for node in self._by_type.get(kind, [])]
        return sorted(found, key=lambda node: node.start_byte)

    def text(self, node: Node | None) -> str:
        """A node as the file has it, with any comments."""
        return self.file.source.text[node.start_byte : node.end_byte] if node else ""


def walk(node: Node) -> Iterator[Node]:
    """A node and the named nodes under it, in source order."""
    pending = [node]
    while pending:
        yield (current := pending.pop())
        pending += reversed(current.named_children)


def range_of(node: Node) -> Range:
    return node.start_byte, node.end_byte


def ancestors(node: Node) -> Iterator[Node]:
    while (parent := node.parent) is not None:
        yield (node := parent)


def is_damaged(node: Node) -> bool:
    """Whether a parse error lies in or around a node, so that its shape cannot be trusted."""
    return node.has_error or any(parent.is_error for parent in ancestors(node))


@cache
def _parser() -> Parser:
    return Parser(Language(tree_sitter_cuda.language()))
