"""A function's parameters and local variables, and how expressions use them."""

import re
from dataclasses import dataclass

from tree_sitter import Node

from isomod.cuda_rewrites.analysis.functions import Function
from isomod.cuda_rewrites.analysis.header import Header
from isomod.cuda_rewrites.analysis.types import LANE_NAMES, layout_of, plain_type
from isomod.cuda_rewrites.reading.unit import Unit, ancestors, walk

_DECLARATIONS = frozenset(
    {"declaration", "parameter_declaration", "optional_parameter_declaration", "for_range_loop"}
)
_SCOPES = frozenset(
    {"compound_statement", "for_statement", "for_range_loop", "if_statement", "while_statement"}
    | {"switch_statement", "lambda_expression", "function_definition", "catch_clause"}
)
_UNNAMED_FIELDS = ("reference_declarator", "structured_binding_declarator", "variadic_declarator")
# These take every argument by value.
_BY_VALUE = re.compile(r"__(?!device|host)\w+|make_\w+[234]|static_cast<[^&]*>|float|double|\w+_t")


@dataclass(frozen=True)
class Variable:
    """`shape` lists the kinds of declarator around the name, such as `pointer_declarator`."""

    function: Function
    identifier: Node
    declaration: Node
    shape: tuple[str, ...]
    scope: Node

    @property
    def name(self) -> str:
        return self.function.unit.text(self.identifier)

    @property
    def type_name(self) -> str:
        return plain_type(self.function.unit.text(self.declaration.child_by_field_name("type")))

    @property
    def specifiers(self) -> set[str]:
        """The words of its declaration besides the type, such as `const` and `__shared__`."""
        first = self.declaration.child_by_field_name("declarator") or self.identifier
        words = self.function.unit.code[self.declaration.start_byte : first.start_byte]
        return set(re.findall(r"\w+", words)) - set(re.findall(r"\w+", self.type_name))

    @property
    def is_own_value(self) -> bool:
        """Whether it is one object on the stack or in registers."""
        return not self.shape and self.specifiers <= {"const"}

    @property
    def is_declared_alone(self) -> bool:
        """Whether its declaration is a statement of a block, and declares nothing else."""
        declarators = self.declaration.children_by_field_name("declarator")
        in_block = self.scope.type == "compound_statement" and self.declaration.parent == self.scope
        return self.declaration.type == "declaration" and in_block and len(declarators) == 1

    @property
    def initialiser(self) -> Node | None:
        parent = self.identifier.parent
        is_set = parent is not None and parent.type == "init_declarator"
        return parent.child_by_field_name("value") if parent and is_set else None

    @property
    def uses(self) -> list[Node]:
        named = _identifiers(self.function).get(self.name, [])
        return [n for n in named if n != self.identifier and variable_of(self.function, n) == self]

    @property
    def may_have_hidden_uses(self) -> bool:
        """Whether another `#if` arm, a macro or an unparsed piece may name it too."""
        unit, word = self.function.unit, re.compile(rf"(?<![\w.])(?<!->){self.name}\b")
        start, end = self.scope.start_byte, self.scope.end_byte
        seen = [n for n in _identifiers(self.function)[self.name] if start <= n.start_byte < end]
        return len(word.findall(unit.file.code, start, end)) != len(seen) or any(
            word.search(macro.body) and self.name not in (macro.parameters or ())
            for name in set(re.findall(r"\w+", unit.code[start:end]))
            for macro in unit.file.macros.get(name, ())
        )


def variables(function: Function) -> list[Variable]:
    facts, key = function.unit.facts, (variables, function.node)
    if key not in facts:
        named = (node for nodes in _identifiers(function).values() for node in nodes)
        facts[key] = [found for node in named if (found := _declared_by(function, node))]
    known: list[Variable] = facts[key]
    return known


def variable_of(function: Function, node: Node | None) -> Variable | None:
    # The parser takes `n` in `dim3 block(n)` and in `kernel<n>` for a type.
    if node is None or node.type not in ("identifier", "type_identifier"):
        return None
    facts, key = function.unit.facts, (variable_of, function.node)
    if key not in facts:
        facts[key] = {}
        for found in variables(function):
            facts[key].setdefault(found.name, []).append(found)
    named: list[Variable] = facts[key].get(function.unit.text(node), [])
    visible = [v for v in named if v.identifier.start_byte <= node.start_byte < v.scope.end_byte]
    return max(visible, key=lambda found: found.identifier.start_byte, default=None)


def object_type(function: Function, node: Node, header: Header) -> str | None:
    """The declared type of a variable, or of one lane of a packed variable."""
    lane = node.child_by_field_name("field") if node.type == "field_expression" else None
    variable = variable_of(function, node.child_by_field_name("argument") if lane else node)
    if variable is None or variable.shape not in ((), ("reference_declarator",)):
        return None
    if not variable.specifiers <= {"const"} or variable.may_have_hidden_uses:
        return None
    if lane is None:
        return variable.type_name
    layout = layout_of(variable.type_name, header)
    is_lane = layout and layout.lanes > 1 and function.unit.text(lane) in LANE_NAMES[: layout.lanes]
    return layout.lane if layout and is_lane and "_raw" not in variable.type_name else None


def is_only_read(function: Function, node: Node) -> bool:
    """Whether a copy of the value would do here. False where that cannot be seen."""
    unit, parent = function.unit, node.parent
    if parent is None:
        return False
    match parent.type:
        case "binary_expression" | "unary_expression" | "subscript_argument_list":
            return True
        case "parenthesized_expression" | "conditional_expression" | "field_expression":
            return is_only_read(function, parent)
        case "assignment_expression":
            return parent.child_by_field_name("right") == node
        case "cast_expression":
            return "&" not in unit.text(parent.child_by_field_name("type"))
        case "init_declarator":
            return "&" not in unit.text(parent.child_by_field_name("declarator"))
        case "return_statement":
            head = unit.code[function.start : function.body.start_byte]
            parameters = unit.text(function.declarator.child_by_field_name("parameters"))
            in_lambda = any(outer.type == "lambda_expression" for outer in ancestors(node))
            return not in_lambda and not re.search(r"&|decltype", head.replace(parameters, ""))
        case "argument_list":
            return _BY_VALUE.fullmatch(callee_name(unit, parent.parent)) is not None
    return False


def callee_name(unit: Unit, call: Node | None) -> str:
    is_call = call is not None and call.type == "call_expression"
    return unit.text(call.child_by_field_name("function")) if call and is_call else ""


def arguments_of(call: Node) -> list[Node]:
    found = call.child_by_field_name("arguments")
    return found.named_children if found else []


def unwrapped(node: Node) -> Node:
    while node.type == "parenthesized_expression" and node.named_child_count == 1:
        node = node.named_children[0]
    return node


def _identifiers(function: Function) -> dict[str, list[Node]]:
    facts, key = function.unit.facts, (_identifiers, function.node)
    if key not in facts:
        facts[key] = {}
        for node in walk(function.node):
            if node.type == "identifier" and node.parent:
                if node.parent.type != "qualified_identifier":
                    facts[key].setdefault(function.unit.text(node), []).append(node)
    known: dict[str, list[Node]] = facts[key]
    return known


def _declared_by(function: Function, identifier: Node) -> Variable | None:
    shape, inner = [], identifier
    for outer in ancestors(identifier):
        if outer.type == "lambda_capture_initializer" and outer.child(0) == identifier:
            shape.append(outer.type)
        elif outer.type not in _UNNAMED_FIELDS:
            if inner not in outer.children_by_field_name("declarator"):
                return None
        if outer.type in _DECLARATIONS or "lambda_capture_initializer" in shape:
            scope = next(node for node in (outer, *ancestors(outer)) if node.type in _SCOPES)
            return Variable(function, identifier, outer, tuple(shape), scope)
        shape += [] if outer.type == "init_declarator" else [outer.type]
        inner = outer
    return None
