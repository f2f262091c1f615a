"""Removed methods and attributes of arrays and test cases, and removed options."""

import ast
from collections.abc import Iterator
from functools import cache

from isomod.analysis.model.module import Module
from isomod.analysis.model.names import Instance, base_classes, lineage, member, refers_to
from isomod.analysis.model.syntax import last_name
from isomod.analysis.observed.faults import error_at
from isomod.analysis.origins.declared_kinds import Kind, annotated_kind
from isomod.analysis.origins.kinds import Basis, kind_of
from isomod.matchers.legacy.references import library_name
from isomod.matchers.legacy.table import read_table
from isomod.matchers.legacy.uses import Use, changed

_UPDATES = ("jax.config.update", "jax.config.config.update")
# No other library has these names, so whatever holds one is an array.
_ONLY_OF_ARRAYS = frozenset({"device_buffer", "device_buffers", "block_host_until_ready"})


def member_uses(module: Module) -> Iterator[Use]:
    for node in module.nodes(ast.Attribute):
        if (key := _keys().get(node.attr)) and isinstance(node.ctx, ast.Load):
            is_array_member = key.startswith("jax.")
            if _is_of_array(module, node) if is_array_member else _is_of_test_case(module, node):
                yield from changed(module, key, node)


def option_uses(module: Module) -> Iterator[Use]:
    for call in module.nodes(ast.Call) if "jax_" in module.source.text else ():
        match call:
            case ast.Call(ast.Attribute(attr="update"), [ast.Constant(str(option)), *_]):
                if library_name(module, call.func) in _UPDATES:
                    yield from changed(module, f"jax.config({option})", call)


@cache
def _keys() -> dict[str, str]:
    return {key.rpartition(".")[2]: key for key in read_table("behaviour.toml")["members"]}


def _is_of_array(module: Module, node: ast.Attribute) -> bool:
    call = module.parent(node)
    if node.attr == "device":
        if not isinstance(call, ast.Call) or call.func is not node or call.args or call.keywords:
            return False
        if error_at(module, call, r"Device' object is not callable"):
            return True
    elif error_at(module, node, rf"(ArrayImpl|Tracer)\b.* no attribute '?{node.attr}|arr\.device_"):
        return True
    if library_name(module, node.value):
        return False
    if node.attr in _ONLY_OF_ARRAYS:
        own = rf"def {node.attr}\b|\b{node.attr}\s*(:|=[^=])"
        return not module.codebase.files_naming(node.attr, own)
    # A use such as `.shape` would fit a PyTorch tensor too, which has some of these names.
    known = kind_of(module, node.value)
    bindings = module.bindings(node.value) if isinstance(node.value, ast.Name) else []
    annotated = {annotated_kind(getattr(binding, "annotation", None)) for binding in bindings}
    is_declared = annotated == {Kind.ARRAY} and "jax" in module.source.text
    return is_declared or (known.kind is Kind.ARRAY and known.basis is Basis.PROVEN)


def _is_of_test_case(module: Module, node: ast.Attribute) -> bool:
    owner = refers_to(module, node.value)
    if not isinstance(owner, Instance) or member(owner.of, node.attr):
        return False
    bases = (base for cls in lineage(owner.of) for base in base_classes(cls))
    # Those of absl have some of these names of their own.
    return "unittest.TestCase" in bases or bool(
        error_at(module, node, f"no attribute '{last_name(node)}'")
    )
