"""A function as one caller sees it, so that its parameters have values."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from tree_sitter import Node

from isomod.cuda_rewrites.analysis.device.caches import remembered
from isomod.cuda_rewrites.analysis.device.declarations import (
    Declaration,
    declaration_behind,
    local_declaration,
)
from isomod.cuda_rewrites.analysis.device.syntax import (
    declared_name,
    part,
    template_arguments,
    text,
)
from isomod.cuda_rewrites.analysis.device.terms import Term
from isomod.cuda_rewrites.analysis.functions import Function
from isomod.cuda_rewrites.analysis.variables import arguments_of
from isomod.cuda_rewrites.reading.file import CppFile
from isomod.cuda_rewrites.reading.unit import ancestors
from isomod.project.source import Source


@dataclass(eq=False)
class Frame:
    """`bound` gives names an expression of the `caller`. A macro's frame has no `function`."""

    file: CppFile
    function: Function | None = None
    caller: Frame | None = None
    call: Node | None = None
    bound: dict[str, Node] = field(default_factory=dict)
    terms: dict[Node, Term] = field(default_factory=dict)

    def chain(self) -> Iterator[Frame]:
        """Itself, then its callers."""
        frame: Frame | None = self
        while frame:
            yield frame
            frame = frame.caller

    def variable(self, use: Node) -> Declaration | None:
        return local_declaration(self.function, use) if self.function else None

    def entering(
        self,
        function: Function,
        call: Node,
        callee: Node | None = None,
        given: Sequence[Node] | None = None,
    ) -> Frame:
        """`callee` and `given` are for a launch macro, whose arguments hold the real call."""
        names = [declared_name(part(parameter, "declarator")) for parameter in function.parameters]
        explicit = template_arguments(callee or part(call, "function"))
        bound = {
            **dict(zip(next(iter(template_parameters(function)), []), explicit, strict=False)),
            **dict(zip(names, arguments_of(call) if given is None else given, strict=False)),
        }
        own = function.unit.file
        return Frame(self.file if own in self.file.closure else own, function, self, call, bound)


def alone(function: Function) -> Frame:
    return Frame(function.unit.file, function)


def template_parameters(function: Function) -> list[list[str]]:
    """Those of the function, then those of each class around it."""
    heads = (part(p, "parameters") for p in ancestors(function.node) if p.type.startswith("templ"))
    return [
        [re.split(r"\W", text(one).partition("=")[0].strip())[-1] for one in head.named_children]
        for head in heads
        if head
    ]


def group_of(function: Function, group: Node) -> str | None:
    """Which threads a cooperative group holds: "block", "grid", "cluster" or "tile"."""
    variable = declaration_behind(function, group)
    spelling = f"{variable.spelling} {text(variable.initial)}" if variable else text(group)
    for kind, pattern in (
        ("tile", r"\b(thread_block_tile|tiled_partition|coalesced_(group|threads))\b"),
        ("block", r"\b(this_)?thread_block\b"),
        ("grid", r"\b(grid_group|this_grid)\b"),
        ("cluster", r"\b(cluster_group|this_cluster)\b"),
    ):
        if re.search(pattern, spelling):
            return kind
    return None


@remembered
def parsed(file: CppFile, expression: str) -> Node | None:
    """The body of a macro, if it is an expression."""
    source = Source(file.path, f"auto value = ({expression});", "utf-8")
    root = CppFile(source, file.project).units[0].root
    return None if root.has_error else part(part(root.children[0], "declarator"), "value")
