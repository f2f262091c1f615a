"""Collects the edits of one rewrite, and refuses those that would touch a comment or an `#if`."""

import re

from tree_sitter import Node

from isomod.cuda_rewrites.analysis.functions import Function
from isomod.cuda_rewrites.analysis.header import INCLUDE_NAME, NAMESPACE, Header, header_for
from isomod.cuda_rewrites.analysis.types import portable_name
from isomod.cuda_rewrites.analysis.variables import callee_name
from isomod.cuda_rewrites.editing.includes import include_edits, name_that_header_would_capture
from isomod.cuda_rewrites.reading.unit import Unit, ancestors
from isomod.cuda_rewrites.rewrite import Canary, CppRewrite, Probe
from isomod.rewrite import Declined, Edit, Span


class CppEditor:
    def __init__(self, unit: Unit) -> None:
        header = header_for(unit.file)
        assert header is not None, "a rewrite rule reports nothing without the header"
        self.header: Header = header
        self.unit = unit
        self._edits: list[Edit] = []

    def require(self, helper: str) -> None:
        if helper not in self.header.helpers:
            raise Declined(self.header.advice_to_add(f"`{helper}`"))

    def bit_cast(self, target: str, source: str) -> str:
        """With both types: a deduced source would lose the conversion of an `int` argument."""
        self.require("bit_cast")
        names = (portable_name(name, self.header) for name in (target, source))
        return f"{NAMESPACE}::bit_cast<{', '.join(names)}>"

    def replace(self, start: int, end: int, text: str) -> None:
        file = self.unit.file
        for first, last in file.comments:
            if start < last and first < end and file.source.text[first:last] not in text:
                raise Declined("the fix would lose a comment")
        if any(start <= directive.start < end for directive in file.directives):
            raise Declined("a preprocessor line runs through the code")
        self._edits.append(Edit(Span(file.path, start, end), text))

    def replace_node(self, node: Node, text: str) -> None:
        self.replace(node.start_byte, node.end_byte, text)

    def remove(self, start: int, end: int, *, with_gap: bool = False) -> None:
        """With the lines, if it has them to itself. `with_gap` takes one blank line too."""
        text = self.unit.file.source.text
        line_start = self.unit.file.source.line_start(self.unit.file.line_of(start))
        rest = re.compile(r"[ \t]*(\r\n|\r|\n|\Z)").match(text, end)
        if rest and not text[line_start:start].strip():
            start, end = line_start, rest.end()
            gap = re.compile(r"[ \t]*(\r\n|\r|\n)").match(text, end)
            follows_gap = re.search(r"(\A|\n\s*\n)\Z", text[max(0, start - 80) : start])
            end = gap.end() if gap and with_gap and follows_gap else end
        else:
            end += len(text[end : end + 80]) - len(text[end : end + 80].lstrip(" \t"))
        self.replace(start, end, "")

    def brackets_for(self, node: Node) -> tuple[str, str]:
        """To a macro, the comma between two template arguments would end an argument."""
        for outer in ancestors(node):
            if outer.type == "parenthesized_expression":
                break
            if outer.type == "argument_list":
                name = callee_name(self.unit, outer.parent)
                if name in (*self.unit.file.macros, "assert") or name.isupper():
                    return "(", ")"
                break
        return "", ""

    def finish(
        self,
        explanation: str,
        canaries: list[Canary],
        probe: Probe | None = None,
        style_of: Function | None = None,
    ) -> CppRewrite:
        """`style_of` is the function that would be left in two styles if only some such changed."""
        file = self.unit.file
        if not file.path.is_relative_to(file.project.root):
            raise Declined("the file is a link to outside the project")
        if name := name_that_header_would_capture(file, self.header):
            raise Declined(
                f"once the header is included, `{name}` here could mean `{NAMESPACE}::{name}`, "
                "which computes something else; qualify those calls first"
            )
        site = min(edit.span.start for edit in self._edits)
        is_user = any(other.path.parent == self.header.file.path.parent for other in file.closure)
        is_known = is_user or file.path in file.project.builds
        return CppRewrite(
            path=file.path,
            edits=(*self._edits, *include_edits(file, self.header, site)),
            canaries=tuple(canaries),
            explanation=explanation,
            probe=probe,
            style_of=style_of.body.start_byte if style_of else None,
            assumptions=() if is_known else (f"this file's build finds <{INCLUDE_NAME}>",),
        )
