"""How a local variable, a global or a field is declared, and what may change a local later."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from tree_sitter import Node

from isomod.analysis.hints import Hint
from isomod.cuda_rewrites.analysis.device.caches import names_in, nodes_in, remembered
from isomod.cuda_rewrites.analysis.device.syntax import (
    bare,
    contains,
    declared_name,
    last_name,
    operator,
    part,
    text,
)
from isomod.cuda_rewrites.analysis.functions import Function
from isomod.cuda_rewrites.analysis.variables import arguments_of, variable_of, variables
from isomod.cuda_rewrites.reading.file import CppFile

_DECLARED = r"(?<=[\w*&>])\s*?\b(?<=[\s*&>])(\w+)\s*[=;\[{]"


@dataclass(eq=False)
class Declaration:
    """`spelling` is its type and declarator. `changes` are the nodes that may assign to it."""

    name: str
    node: Node
    declarator: Node
    spelling: str
    initial: Node | None
    changes: list[Node] = field(default_factory=list)

    @property
    def is_parameter(self) -> bool:
        return self.node.type.endswith("parameter_declaration")

    @property
    def is_shared(self) -> bool:
        """In a block's shared memory. Code that is also built for CPUs says so with a macro."""
        return self.says("__shared__") or Hint.MARKS_SHARED_MEMORY.fits(self.spelling)

    @property
    def stars(self) -> int:
        """1 for a pointer, and 2 for a pointer to one."""
        return re.sub(r"\[.*\]|<.*>", "", self.spelling).count("*")

    def says(self, pattern: str) -> bool:
        return re.search(pattern, self.spelling) is not None


def declared(node: Node) -> Iterator[Declaration]:
    declarators = node.children_by_field_name("declarator")
    whole = (node.text or b"").decode()
    for declarator in declarators:
        kind = whole[: declarators[0].start_byte - node.start_byte]
        own, initial = declarator, part(node, "default_value") or part(node, "value")
        if declarator.type == "init_declarator":
            own, initial = declarator.children[0], part(declarator, "value")
        elif declarator.type == "function_declarator":
            # `dim3 block(threads);` parses as the declaration of a function.
            own, initial = declarator.children[0], part(declarator, "parameters")
        yield Declaration(declared_name(own), node, own, kind + text(own), initial)


def local_declaration(function: Function, use: Node) -> Declaration | None:
    variable = variable_of(function, use)
    return _locals(function)[variable.identifier] if variable else None


def declaration_behind(function: Function, node: Node) -> Declaration | None:
    """That of the variable which an expression such as `channels[i]` or `*handle` is a part of."""
    node = bare(node)
    while node.type in ("subscript_expression", "pointer_expression"):
        node = bare(node.named_children[0])
    local = local_declaration(function, node)
    if local or node.type not in ("identifier", "field_expression", "qualified_identifier"):
        return local
    return next(iter(outer_declarations(function.unit.file, last_name(node))), None)


@remembered
def outer_declarations(file: CppFile, name: str) -> list[Declaration]:
    """Variables and fields of that name outside any function, in the file or its includes."""
    return [
        found
        for other in file.closure
        if name in names_in(other, _DECLARED)
        for found in _outside_functions(other).get(name, [])
    ]


@remembered
def _locals(function: Function) -> dict[Node, Declaration]:
    found = {}
    for variable in variables(function):
        name, node = variable.identifier, variable.declaration
        own = (d for d in declared(node) if contains(d.declarator, name))
        # A structured binding or a lambda's capture has no initial value of its own to read.
        is_plain = "structured_binding_declarator" not in variable.shape
        opaque = Declaration(variable.name, node, name, "auto", None)
        found[name] = next(own, opaque) if is_plain else opaque
    for node in nodes_in(function, "assignment_expression", "update_expression", "call_expression"):
        for target in _targets(node):
            if changed := variable_of(function, target):
                found[changed.identifier].changes.append(node)
    for output in nodes_in(function, "gnu_asm_output_operand"):
        if changed := variable_of(function, part(output, "value")):
            found[changed.identifier].changes.append(output)
    return found


def _targets(node: Node) -> list[Node | None]:
    if node.type == "call_expression":
        # Whether a plain argument is taken by reference is left to those who ask.
        return [
            given.children[-1] if operator(given) == "&" and given.child_count == 2 else given
            for given in arguments_of(node)
        ]
    target = part(node, "left") or part(node, "argument")
    is_field = target and target.type == "field_expression" and operator(target) == "."
    return [part(target, "argument") if is_field else target]


@remembered
def _outside_functions(file: CppFile) -> dict[str, list[Declaration]]:
    by_start: dict[int, Declaration] = {}
    for unit in file.units:
        pending = [unit.root]
        while pending:
            node = pending.pop()
            if node.type in ("declaration", "field_declaration"):
                by_start |= {found.declarator.start_byte: found for found in declared(node)}
            if node.type not in ("function_definition", "init_declarator"):
                pending += node.named_children
    found: dict[str, list[Declaration]] = {}
    for _, declaration in sorted(by_start.items()):
        found.setdefault(declaration.name, []).append(declaration)
    return found
