"""What a notebook's cells and magics say about its code. Other files have neither."""

import ast
from collections.abc import Iterator

from isomod.analysis.model.codebase import remembered
from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import Def, last_name, walk_tree
from isomod.project.notebooks.notebook import Section
from isomod.project.notebooks.placeholders import MAGIC


def magic_text(node: ast.AST | None) -> str | None:
    """The shell line or magic that a call stands in for."""
    match node:
        case ast.Call(ast.Name(name), [ast.Constant(str(text)), *_]) if name == MAGIC:
            return text
    return None


def displayed(module: Module) -> Iterator[tuple[Section, ast.Expr]]:
    """The expressions that end a cell, also behind `%time`, unless a semicolon silences them."""
    last = {module.cell(node): node for node in module.tree.body}
    for section, node in last.items():
        if isinstance(node, ast.With) and magic_text(node.items[0].context_expr):
            node = node.body[-1]
        is_silenced = module.source.text[module.span(node).end :].lstrip(" ").startswith(";")
        if section and isinstance(node, ast.Expr) and not is_silenced:
            yield section, node


@remembered
def files_run(module: Module) -> dict[ast.stmt, Module | None]:
    """The file of each `%run`, or None where the notebook uses none of its names."""
    found: dict[ast.stmt, Module | None] = {}
    for node in module.nodes(ast.ImportFrom) if module.source.notebook else []:
        if MAGIC in module.source.line(node.lineno):
            other = module.codebase.imported_by(module, node.module or ".")
            found[node] = other if other and _names_of(other) & _borrowed_by(module) else None
    return found


def _borrowed_by(module: Module) -> set[str]:
    return {name.id for name in module.nodes(ast.Name) if module.owner(name) is None}


def _names_of(module: Module) -> set[str]:
    """With those of the files that it runs in turn."""
    modules = [module]
    for holder in modules:
        for node in holder.nodes(ast.ImportFrom):
            other = node.names[0].name == "*" and holder.codebase.imported_by(
                holder, "." * node.level + (node.module or "")
            )
            modules += [other] if other and other not in modules else []
    return {name for holder in modules for name in holder.scopes.top.bindings}


def unread_targets(module: Module, loop: ast.stmt) -> set[str]:
    """The variables of a notebook's top-level `for` that nothing reads once it has ended."""
    if not module.source.notebook or not isinstance(loop, ast.For):
        return set()
    if module.frame(loop) is not module.scopes.top:
        return set()
    if any(module in files_run(m).values() for m in module.codebase.modules_matching("%run")):
        return set()
    return {
        target.id
        for target in walk_tree(loop.target)
        if isinstance(target, ast.Name)
        and all(
            target not in module.bindings(read) or _is_set_by_its_loop(module, read)
            for read in module.reads(module.scopes.top, target.id)
        )
    }


def _is_set_by_its_loop(module: Module, read: ast.Name) -> bool:
    return module.function(read) is None and any(
        isinstance(loop, ast.For)
        and any(getattr(node, "id", None) == read.id for node in walk_tree(loop.target))
        for loop in module.loops(read)
    )


def timed_against(module: Module, node: ast.AST) -> tuple[str, str] | None:
    """The function around a node and another, if `%timeit` compares them on equal arguments.

    None if the notebook has another use for the function.
    """
    function = module.top_statement(node)
    if not module.source.notebook or not isinstance(function, Def):
        return None
    timed = [call for call in module.nodes(ast.Call) if call.args and _is_timed(module, call)]
    uses = [
        read
        for read in module.reads(module.scopes.top, function.name)
        if function in module.bindings(read)
    ]
    own = [call for call in timed if call.func in uses]
    if len(own) < len(uses):
        return None
    for call in own:
        for other in timed:
            is_rival = list(map(ast.dump, other.args)) == list(map(ast.dump, call.args))
            if is_rival and other not in own:
                return function.name, last_name(other.func) or ast.unparse(other.func)
    return None


def _is_timed(module: Module, node: ast.AST) -> bool:
    blocks = (block for block in module.ancestors(node) if isinstance(block, ast.With))
    return any("timeit" in (magic_text(block.items[0].context_expr) or "") for block in blocks)
