"""Function definitions, their names, and the side on which they run."""

import re
from dataclasses import dataclass
from enum import Enum

from tree_sitter import Node

from isomod.analysis.hints import Hint
from isomod.cuda_rewrites.reading.specifiers import always_expands_to, expansions
from isomod.cuda_rewrites.reading.unit import Unit, ancestors, is_damaged


class Space(Enum):
    """`UNKNOWN` is for a function behind a macro whose definition was not found."""

    HOST = "host"
    DEVICE = "device"
    BOTH = "host and device"
    KERNEL = "kernel"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Function:
    """`start` is where its text begins, with any template head and macros."""

    unit: Unit
    node: Node
    declarator: Node
    body: Node
    start: int

    @property
    def name(self) -> str:
        """Without qualifiers or template arguments."""
        text = self.unit.text(self.declarator.child_by_field_name("declarator"))
        return re.sub(r"(?<!operator)(?<!<)<.*>", "", text, flags=re.DOTALL).split("::")[-1].strip()

    @property
    def parameters(self) -> list[Node]:
        found = self.declarator.child_by_field_name("parameters")
        return found.named_children if found else []

    @property
    def is_template(self) -> bool:
        return any(parent.type == "template_declaration" for parent in ancestors(self.node))

    @property
    def is_member(self) -> bool:
        is_qualified = "::" in self.unit.text(self.declarator.child_by_field_name("declarator"))
        return is_qualified or any(p.type == "field_declaration_list" for p in ancestors(self.node))

    @property
    def namespace(self) -> str:
        around = [p for p in ancestors(self.node) if p.type == "namespace_definition"]
        return "::".join(self.unit.text(p.child_by_field_name("name")) for p in reversed(around))

    @property
    def is_device_only(self) -> bool:
        """Whether no build lets the host reach it. nvcc says nothing where a template does."""
        file, end = self.unit.file, self.declarator.start_byte
        # From the last declaration on, since another `#if` arm may add `__host__`.
        start = max(self.unit.code.rfind(mark, 0, self.start) for mark in ";{}") + 1
        everywhere = file.without_directives[start:end]
        words = {
            w for name in re.findall(r"\w+", everywhere) for w in expansions(name, file.macros)
        }
        arms = file.branches_at(end)
        return words.isdisjoint({"__host__", "constexpr"}) and any(
            always_expands_to(word.group(), {"__device__", "__global__"}, file.macros)
            and file.branches_at(word.start()) == arms
            for word in re.compile(r"\w+").finditer(self.unit.code, self.start, end)
        )

    @property
    def space(self) -> Space:
        head = re.findall(r"\w+", self.unit.code[self.start : self.declarator.start_byte])
        words = {word for name in head for word in expansions(name, self.unit.file.macros)}
        if "__global__" in words:
            return Space.KERNEL
        if "__device__" in words:
            return Space.BOTH if "__host__" in words else Space.DEVICE
        return Space.UNKNOWN if Hint.MARKS_DEVICE_CODE.fits(*words) else Space.HOST


def functions(unit: Unit) -> list[Function]:
    if functions not in unit.facts:
        found = (_function(unit, node) for node in unit.nodes("function_definition"))
        unit.facts[functions] = [function for function in found if function]
    known: list[Function] = unit.facts[functions]
    return known


def device_only_functions(unit: Unit) -> list[Function]:
    """Those in which a device-only helper may be used, and whose parse can be trusted."""
    return [f for f in functions(unit) if f.is_device_only and not is_damaged(f.node)]


def function_at(unit: Unit, offset: int) -> Function | None:
    """The innermost definition around an offset. A lambda counts as part of its function."""
    around = [found for found in functions(unit) if found.start <= offset < found.node.end_byte]
    return around[-1] if around else None


def _function(unit: Unit, node: Node) -> Function | None:
    declarator, body = node.child_by_field_name("declarator"), node.child_by_field_name("body")
    while declarator and declarator.type != "function_declarator":
        inner = declarator.child_by_field_name("declarator")
        declarator = inner or next(iter(declarator.named_children), None)
    if declarator is None or body is None:
        return None
    whole = node
    while whole.parent and whole.parent.type == "template_declaration":
        whole = whole.parent
    # The parser never saw the macros in front of it.
    gap_start = whole.prev_sibling.end_byte if whole.prev_sibling else 0
    gap = unit.code[gap_start : whole.start_byte]
    return Function(unit, node, declarator, body, whole.start_byte - len(gap.lstrip()))
