"""Every name and keyword that a project takes from libraries, for its interpreter to look up."""

import ast
import sys
from collections.abc import Iterator

from isomod.analysis.model.codebase import Codebase
from isomod.analysis.model.module import Module
from isomod.matchers.legacy.references import full_name, is_from_library, library_name


def names_used(codebase: Codebase) -> set[str]:
    """Without those of the standard library, many of which exist on one platform only."""
    modules = filter(None, map(codebase.readable, codebase.checked))
    names = {name.removesuffix(".*") for module in modules for name in _names(module)}
    return {name for name in names if name.partition(".")[0] not in sys.stdlib_module_names}


def _names(module: Module) -> Iterator[str]:
    aliases = [alias for alias in module.nodes(ast.alias) if is_from_library(module, alias)]
    yield from (full_name(module, alias) for alias in aliases)
    packages = {full_name(module, alias).partition(".")[0] for alias in aliases}

    def name_of(node: ast.expr) -> str | None:
        name = library_name(module, node)
        return name if name and name.partition(".")[0] in packages else None

    reads = (node for node in module.nodes(ast.Attribute) if isinstance(node.ctx, ast.Load))
    yield from filter(None, map(name_of, reads))
    for call in module.nodes(ast.Call):
        if call.keywords and (name := name_of(call.func)):
            yield from (f"{name}({keyword.arg})" for keyword in call.keywords if keyword.arg)
