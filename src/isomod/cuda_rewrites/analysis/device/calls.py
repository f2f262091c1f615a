"""Which definitions a call can reach. With no types to go by, names and counts must agree."""

import re

from tree_sitter import Node

from isomod.cuda_rewrites.analysis.device.caches import names_in, remembered
from isomod.cuda_rewrites.analysis.device.declarations import declaration_behind
from isomod.cuda_rewrites.analysis.device.syntax import called_name, last_name, part, receiver, text
from isomod.cuda_rewrites.analysis.functions import Function, Space, functions
from isomod.cuda_rewrites.analysis.variables import arguments_of
from isomod.cuda_rewrites.reading.file import CppFile
from isomod.cuda_rewrites.reading.unit import Unit, ancestors

# A name after a type, so that a file which only calls a function is seldom parsed for it.
_DEFINED = r"[\w*&>:)]\s*?\b(?<=[\s*&>:])(\w+)\s*(?:<[^;(){}]*>\s*)?(?=\()"


@remembered
def space_of(function: Function) -> Space:
    return function.space


@remembered
def device_functions(unit: Unit) -> list[Function]:
    return [function for function in functions(unit) if space_of(function) != Space.HOST]


@remembered
def reviewed_functions(unit: Unit) -> list[Function]:
    """Its device functions, but for those that an earlier reading of the file has as well."""
    earlier = unit.file.units[: unit.file.units.index(unit)]
    spans = ((f, slice(f.start, f.body.end_byte)) for f in device_functions(unit))
    return [f for f, span in spans if all(other.code[span] != unit.code[span] for other in earlier)]


@remembered
def class_of(function: Function) -> str | None:
    for parent in ancestors(function.node):
        if parent.type == "field_declaration_list":
            return last_name(part(parent.parent, "name"))
    return None


@remembered
def callees(function: Function, call: Node) -> list[Function]:
    """A kernel is launched, not called: its threads are not the caller's."""
    named = definitions_named(function.unit.file, called_name(call))
    return [f for f in named if space_of(f) != Space.KERNEL and can_call(function, call, f)]


def can_call(function: Function, call: Node, callee: Function) -> bool:
    required = [p for p in callee.parameters if p.type == "parameter_declaration"]
    least = len([parameter for parameter in required if text(parameter) != "void"])
    if not least <= len(arguments_of(call)) <= len(callee.parameters):
        return False
    owner, target = class_of(callee), receiver(call)
    if target is not None:
        variable = declaration_behind(function, target) if owner else None
        return variable is not None and variable.says(rf"\b{re.escape(owner or '')}\b")
    spelled = text(part(call, "function"))
    if spelled.startswith(("std::", "cuda::", "cg::", "cooperative_groups::", "cub::")):
        return False
    return owner in (None, class_of(function)) or spelled.find(f"{owner}") >= 0


@remembered
def definitions_named(file: CppFile, name: str) -> list[Function]:
    return [
        function
        for other in file.closure
        if name in names_in(other, _DEFINED)
        for function in _functions_by_name(other).get(name, [])
    ]


@remembered
def _functions_by_name(file: CppFile) -> dict[str, list[Function]]:
    """A function whose body differs between readings is there once for each."""
    distinct = {
        (function.declarator.start_byte, text(function.body)): function
        for unit in reversed(file.units)
        for function in functions(unit)
    }
    found: dict[str, list[Function]] = {}
    for function in distinct.values():
        found.setdefault(function.name, []).append(function)
    return found
