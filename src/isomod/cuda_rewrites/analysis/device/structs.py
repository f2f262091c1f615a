"""The fields and methods of structs and classes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from tree_sitter import Node

from isomod.cuda_rewrites.analysis.device.caches import names_in, remembered
from isomod.cuda_rewrites.analysis.device.declarations import declared
from isomod.cuda_rewrites.analysis.device.syntax import declared_name, last_name, part, text
from isomod.cuda_rewrites.reading.unit import Unit, is_damaged, walk


@dataclass(frozen=True)
class Field:
    name: str
    spelling: str
    default: str


@dataclass(frozen=True)
class Method:
    name: str
    parameters: tuple[str, ...]
    body: str
    code: str

    def is_conversion(self, own: Struct, other: Struct) -> bool:
        """A constructor that computes nothing, or a method that takes or makes the other struct."""
        is_trivial = self.name == own.name and not self.body.strip("{} ")
        return is_trivial or other.name in re.findall(r"\w+", self.code)

    def forwards_to(self, field: str) -> bool:
        given = ",".join(self.parameters)
        call = rf"{{(return)?(this->)?{field}(\.|->){re.escape(self.name)}\({re.escape(given)}\);}}"
        return re.fullmatch(call, self.body.replace(" ", "")) is not None


@dataclass(frozen=True)
class Struct:
    """`head` has its template parameters and attributes. Plain means just fields and methods."""

    unit: Unit
    name: str
    start: int
    head: str
    fields: tuple[Field, ...]
    methods: tuple[Method, ...]
    is_plain: bool


@remembered
def structs_of(unit: Unit) -> list[Struct]:
    found = (_struct(unit, node) for node in unit.nodes("struct_specifier", "class_specifier"))
    return [struct for struct in found if struct]


def visible_structs(struct: Struct) -> Iterator[Struct]:
    """Those before it in its file, and those of the included files that name all its fields."""
    file = struct.unit.file
    arms = file.branches_at(struct.start)
    for other in structs_of(struct.unit):
        if other.start < struct.start and all(arm in arms for arm in file.branches_at(other.start)):
            yield other
    wanted = {field.name for field in struct.fields} if len(struct.fields) > 1 else set()
    for header in file.closure[1:]:
        if wanted <= names_in(header, r"\w+"):
            yield from structs_of(header.units[0])


def _struct(unit: Unit, node: Node) -> Struct | None:
    body, name, parent = part(node, "body"), part(node, "name"), node.parent
    if parent and parent.type == "type_definition":
        name = name or part(parent, "declarator")
    if not (body and name and parent) or name.type != "type_identifier" or is_damaged(node):
        return None
    fields: list[Field] = []
    methods: list[Method] = []
    is_plain = not any(child.type == "base_class_clause" for child in node.children)
    for member in body.named_children:
        if method := _method(member):
            methods.append(method)
        elif member.type == "field_declaration" and not re.search(
            r"\bstatic\b|[^:]:[^:]|\{.*;.*\}", text(member)
        ):
            for one in declared(member):
                kind = "".join(re.findall(r"\w+ ?(?=\w)|\S", one.spelling))
                fields.append(Field(one.name, kind, text(one.initial)))
        elif member.type != "access_specifier":
            is_plain = False
    # The parser never sees attributes, so they are read from the text.
    whole = unit.code[node.start_byte : unit.code.find(";", node.end_byte)]
    attributes = re.findall(r"(?:alignas|__align__|__attribute__)\s*\([^;{]*\)", whole)
    template = text(part(parent, "parameters")) if parent.type == "template_declaration" else ""
    lines = [d for d in unit.file.directives if node.start_byte < d.start < node.end_byte]
    head = " ".join([template, *attributes]).strip()
    return Struct(
        unit, text(name), name.start_byte, head, (*fields,), (*methods,), is_plain and not lines
    )


def _method(member: Node) -> Method | None:
    declarator = next(
        (n for n in walk(member) if n.type in ("function_declarator", "operator_cast")), None
    )
    callee = part(declarator, "declarator")
    if declarator is None or (callee and callee.type == "parenthesized_declarator"):
        return None
    if member.type == "field_declaration" and part(part(member, "type"), "body"):
        return None
    given = part(declarator, "parameters")
    names = [
        declared_name(part(one, "declarator")) for one in (given.named_children if given else ())
    ]
    return Method(
        last_name(callee), tuple(filter(None, names)), text(part(member, "body")), text(member)
    )
