"""Which assignments can have given a variable its value at one of its uses."""

import ast

from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import LoopStatement


def reaching_bindings(module: Module, name: ast.Name) -> list[ast.AST]:
    """Errs towards more bindings."""
    bindings, frame = module.bindings(name), module.frame(name)
    if len(bindings) < 2 or module.owner(name) is not frame:
        return bindings
    if any(module.frame(binding) is not frame for binding in bindings):
        return bindings

    def within(node: ast.AST) -> list[ast.AST]:
        return [binding for binding in bindings if module.contains(node, binding)]

    found: list[ast.AST] = []
    repeating = set[ast.AST](module.loops(name))
    for node in module.ancestors(name):
        if node is frame.node:
            break
        if isinstance(node, ast.For) and node in repeating and within(node.target):
            return list(dict.fromkeys(found + within(node.target)))
        if isinstance(node, ast.stmt):
            if node in repeating or (not isinstance(node, LoopStatement) and hasattr(node, "body")):
                found += _from_holder(module, node, name, within(node))
            block = module.block(node)
            for earlier in reversed(block[: block.index(node)]):
                found += (own := within(earlier))
                if own and isinstance(earlier, ast.Assign | ast.AugAssign):
                    return list(dict.fromkeys(found))
    parameters = [binding for binding in bindings if isinstance(binding, ast.arg)]
    return list(dict.fromkeys(found + parameters))


def _from_holder(
    module: Module, holder: ast.stmt, name: ast.Name, bindings: list[ast.AST]
) -> list[ast.AST]:
    """A loop brings round all of its bindings, and an `if` none. The rest bring earlier ones."""
    if isinstance(holder, LoopStatement):
        return bindings
    if isinstance(holder, ast.If):
        return [binding for binding in bindings if module.contains(holder.test, binding)]
    return [binding for binding in bindings if getattr(binding, "lineno", 0) < name.lineno]
