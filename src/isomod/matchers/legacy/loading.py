"""What stops a module from loading in the target, though every name that it uses is there."""

import ast
import re
from collections.abc import Iterator
from dataclasses import replace

from isomod.analysis.model.module import Module
from isomod.analysis.observed.faults import error_at, errors_in
from isomod.matchers.legacy.references import library_name
from isomod.matchers.legacy.uses import Use, changed


def loading_uses(module: Module) -> Iterator[Use]:
    if module.codebase.faults.failures:
        yield from _unloaded_modules(module)
        yield from _array_defaults(module)


def _unloaded_modules(module: Module) -> Iterator[Use]:
    """The target has been asked for the name and has it, so it must be a module."""
    faults = module.codebase.faults
    for node in module.nodes(ast.Attribute):
        if error_at(module, node, rf"module '[\w.]+' has no attribute '{node.attr}'"):
            name = library_name(module, node) or ""
            if name in faults.asked and name not in faults.missing:
                for use in changed(module, "module that is not loaded", node):
                    yield replace(use, api=replace(use.api, use=(name,)))


def _array_defaults(module: Module) -> Iterator[Use]:
    for cls in module.nodes(ast.ClassDef):
        found = (
            re.search(r"mutable default .* for field (\w+) ", e) for e in errors_in(module, cls)
        )
        names = {match[1] for match in found if match}
        for field in (node for node in cls.body if isinstance(node, ast.AnnAssign)):
            if getattr(field.target, "id", None) in names and field.value:
                reads = (n for n in ast.walk(field.value) if isinstance(n, ast.Name))
                # A lambda in a class cannot see the names of that class.
                is_apart = all(module.owner(read) is not module.scope(field) for read in reads)
                if is_apart and not ast.unparse(field.value).split("(")[0].endswith("field"):
                    yield from changed(module, "array as default of a field", field.value)
