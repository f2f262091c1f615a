"""What only a failing run shows, though every name that the code uses is there."""

import ast
import re
from collections.abc import Iterator
from dataclasses import replace

from isomod.analysis.model.module import Module
from isomod.analysis.observed.charges import expressions_of
from isomod.analysis.observed.faults import error_at, errors_in
from isomod.analysis.observed.questions import statement_at
from isomod.matchers.legacy.references import library_name
from isomod.matchers.legacy.uses import Use, changed


def failing_uses(module: Module) -> Iterator[Use]:
    if module.codebase.faults.failures:
        yield from _unloaded_modules(module)
        yield from _array_defaults(module)
        yield from _seeded_tests(module)


def _unloaded_modules(module: Module) -> Iterator[Use]:
    """The target has been asked for the name and has it, so it must be a module."""
    faults = module.codebase.faults
    for node in module.nodes(ast.Attribute):
        if error_at(module, node, rf"module '[\w.]+' has no attribute '{node.attr}'"):
            name = library_name(module, node) or ""
            if name in faults.asked and name not in faults.missing:
                for use in changed(module, "module that is not loaded", node):
                    yield replace(use, api=replace(use.api, use=(name,)))


def _seeded_tests(module: Module) -> Iterator[Use]:
    """One use, since one line mends the whole module."""
    faults = module.codebase.faults
    places = (f.outermost for f in faults.failures if f.test in faults.need_old_keys)
    lines = (place.number for place in places if place and place.path == module.path)
    statement = statement_at(module, min(lines, default=0)) if module.is_test else None
    for node in expressions_of(statement)[:1] if statement else ():
        yield from changed(module, "seeded numbers in a test", node)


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
