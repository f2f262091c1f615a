"""The shapes of C++ expressions, as tree-sitter gives them."""

import re

from tree_sitter import Node

from isomod.cuda_rewrites.analysis.variables import arguments_of

LOOPS = ("for_statement", "for_range_loop", "while_statement", "do_statement")
_CAST = re.compile(
    r"\(?((static|reinterpret|const)_cast ?<.*>|(std::)?(u?int\d+_t|size_t|u?int|unsigned|long))\)?"
)


def text(node: Node | None) -> str:
    """On one line, and without comments."""
    return " ".join((node.text or b"").decode().split()) if node else ""


def part(node: Node | None, field: str) -> Node | None:
    return node.child_by_field_name(field) if node else None


def operator(node: Node) -> str:
    return text(part(node, "operator"))


def contains(outer: Node | None, inner: Node) -> bool:
    return outer is not None and outer.start_byte <= inner.start_byte < outer.end_byte


def bare(node: Node) -> Node:
    """An expression without the brackets and casts around it."""
    while True:
        inner = None
        if node.type in ("cast_expression", "condition_clause"):
            inner = part(node, "value")
        elif node.type in ("parenthesized_expression", "subscript_argument_list"):
            inner = node.named_child(0) if node.named_child_count == 1 else None
        elif node.type == "call_expression" and _CAST.fullmatch(text(part(node, "function"))):
            inner = next(iter(arguments_of(node)), None)
        if inner is None:
            return node
        node = inner


def only(initial: Node) -> Node:
    """`x` of the initialisers `x`, `(x)` and `{x}`."""
    is_list = initial.type.endswith("_list") and initial.named_child_count == 1
    return initial.named_children[0] if is_list else initial


def last_name(node: Node | None) -> str:
    """`f` of `a::f<T>` and of `a.template f<T>`."""
    while node and node.named_child_count:
        node = part(node, "field") or part(node, "name") or node.named_child(0)
    return text(node)


def called_name(call: Node) -> str:
    return last_name(part(call, "function"))


def receiver(call: Node) -> Node | None:
    """The object whose method is called."""
    function = part(call, "function")
    return part(function, "argument") if function and function.type == "field_expression" else None


def template_arguments(callee: Node | None) -> list[Node]:
    while callee and callee.type == "qualified_identifier":
        callee = part(callee, "name")
    return arguments_of(callee) if callee and callee.type == "template_function" else []


def declared_name(declarator: Node | None) -> str:
    while declarator and declarator.named_child_count:
        declarator = part(declarator, "declarator") or declarator.named_children[-1]
    return text(declarator)


def integer(literal: str) -> int | None:
    digits = literal.lower().replace("'", "").rstrip("ul")
    try:
        return int(digits, 8 if re.fullmatch(r"-?0\d+", digits) else 0)
    except ValueError:
        return None


def quoted(node: Node | None, limit: int = 60) -> str:
    """Code for a message."""
    code = text(node)
    return f"`{code if len(code) <= limit else code[: limit - 3] + '...'}`"
