"""The statements of a notebook that an example needs. A name may mean several things there."""

import ast
import re
from collections.abc import Iterable, Iterator

from isomod.analysis.library import about_member
from isomod.analysis.library.actions import Action
from isomod.analysis.model.cells import files_run, magic_text
from isomod.analysis.model.dataflow import free_reads
from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import root_name, walk_executed
from isomod.project.notebooks.placeholders import MAGIC

_SETS_VARIABLE = re.compile(rf"{MAGIC}\(.%?(set_)?env\s")


def notebook_slice(
    module: Module,
    units: list[ast.stmt],
    seeds: list[ast.stmt],
    setup: list[ast.stmt],
    names: Iterable[str],
) -> list[ast.stmt]:
    """`names` are read once `seeds` have run. Cells below the last seed are mostly left out."""
    position = module.rebinding.position
    horizon = position(seeds[-1]) if seeds else len(module.tree.body)
    unused = [unit for unit, other in files_run(module).items() if other is None]
    above = [unit for unit in units if position(unit) <= horizon and unit not in unused]
    changes = [(unit, name) for unit in above for name in _changed_by(module, unit)]
    pending = [*seeds]
    pending += [u for u in above if u in setup or _SETS_VARIABLE.match(module.code(u))]

    def need(bindings: list[ast.AST], until: int) -> None:
        earlier = [binding for binding in bindings if position(binding) <= until] or bindings[:1]
        pending.extend(_unit_of(module, units, binding) for binding in earlier)
        pending.extend(
            unit
            for unit, name in changes
            if position(unit) <= until and not set(module.bindings(name)).isdisjoint(earlier)
        )

    for word in names:
        need(module.rebinding.in_force(word, horizon + 1), len(module.tree.body))
    kept: set[ast.stmt] = set()
    while pending:
        if (unit := pending.pop()) not in kept:
            kept.add(unit)
            for read in free_reads(module, [unit]):
                until = horizon if module.function(read) else position(unit)
                need([] if _is_listed(module, read) else module.bindings(read), until)
                pending += _submodule_imports(module, units, read, until)
    return [unit for unit in units if unit in kept]


def _unit_of(module: Module, units: list[ast.stmt], node: ast.AST) -> ast.stmt:
    around = [node, *module.ancestors(node)]
    return next((unit for unit in units if unit in around), module.top_statement(node))


def _is_listed(module: Module, read: ast.Name) -> bool:
    """Whether only a magic reads it, which will not be run."""
    return any(map(magic_text, module.ancestors(read)))


def _submodule_imports(
    module: Module, units: list[ast.stmt], read: ast.Name, until: int
) -> Iterator[ast.stmt]:
    """A later `import a` does not undo `import a.b`."""
    for binding in module.scopes.top.bindings.get(read.id, []):
        is_dotted = isinstance(binding, ast.alias) and "." in binding.name and not binding.asname
        if is_dotted and module.rebinding.position(binding) <= until:
            yield _unit_of(module, units, binding)


def _changed_by(module: Module, unit: ast.stmt) -> Iterator[ast.Name]:
    """A bare `jnp.sum(x)` or `x.sum()` is there to be displayed, and changes nothing."""
    for node in walk_executed([unit]):
        root = None
        match node:
            case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
                root = root_name(node)
            case ast.Expr(ast.Call(ast.Attribute() as method)) if (
                about_member(method.attr).action is not Action.PURE
            ):
                root = root_name(method)
                if root and any(isinstance(found, ast.alias) for found in module.bindings(root)):
                    root = None
        if root:
            yield root
