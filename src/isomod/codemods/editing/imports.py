"""Finds the imports that are in force, and the place for a new one."""

import ast
import itertools
import sys

from isomod.analysis.model.module import Module
from isomod.analysis.model.names import imported_name
from isomod.analysis.model.scopes import bound_name
from isomod.analysis.model.syntax import Def, is_docstring
from isomod.codemods.editing import layout
from isomod.project.notebooks.placeholders import MAGIC

Import = ast.Import | ast.ImportFrom
_FUTURE = "__future__"


def existing_spelling(module: Module, dotted: str, at: ast.AST) -> str | None:
    """The shortest way to write `dotted` with the imports that are in force at a node."""
    spellings = []
    for alias in module.nodes(ast.alias):
        name, target = bound_name(alias) or "", imported_name(module, alias)
        if dotted != target and not dotted.startswith(f"{target}."):
            continue
        owner = module.scope(at).owner(name)
        statement = module.statement(alias)
        if (
            owner is not None
            and alias in owner.bindings[name]
            and module.parent(statement) is owner.node
            and statement.lineno <= module.statement(at).lineno
            and all(
                isinstance(other, ast.alias) and imported_name(module, other) == target
                for other in owner.bindings[name]
            )
        ):
            spellings.append(name + dotted.removeprefix(target))
    return min(spellings, key=lambda spelling: spelling.count("."), default=None)


def import_insertion(
    module: Module, code: str, at: ast.AST, beside: ast.stmt | None
) -> tuple[int, str]:
    """The offset and the text that put an import in its group, in order, above the code at `at`."""
    source, new = module.source, ast.parse(code).body[0]
    assert isinstance(new, Import)
    run = _run_to_join(module, new, at, beside)
    if not run and source.notebook:
        return _top_of_cell(module, at), f"{code}\n\n"
    section = _section(module, new)
    group = [node for node in run if package_of(node) == package_of(new) and section != "standard"]
    group = group or [node for node in run if _section(module, node) == section]
    later = [node for node in group if _order(node) > _order(new)]
    if later:
        return layout.insertion_above(module, later[0], f"{code}\n")
    if group or (run and section != "standard"):
        return layout.insertion_below(module, (group or run)[-1], "\n" * (not group) + f"{code}\n")
    statements = (n for n in module.tree.body if not is_docstring(n) and package_of(n) != _FUTURE)
    first = run[0] if source.notebook else next(statements)
    gap = "\n" if isinstance(first, Import) else "\n\n"
    return layout.insertion_above(module, first, f"{code}\n{gap}")


def adjacent_imports(module: Module, statement: ast.stmt) -> list[Import]:
    """The imports around one, up to the nearest other statement or cell on either side."""
    runs = itertools.groupby(
        module.block(statement), lambda other: (isinstance(other, Import), module.cell(other))
    )
    run = next(run for run in (list(group) for _, group in runs) if statement in run)
    return [node for node in run if isinstance(node, Import)]


def jax_import_of(module: Module, name: str, at: ast.AST) -> ast.stmt | None:
    """The statement that imports a name from JAX, even under `try` or in a function."""
    owner = module.scope(at).owner(name)
    aliases = (b for b in (owner.bindings[name] if owner else []) if isinstance(b, ast.alias))
    return next((s for s in map(module.statement, aliases) if _imports_jax(s)), None)


def package_of(node: ast.AST) -> str | None:
    """The top-level package of an import, which is empty for a relative one."""
    return _origin(node).partition(".")[0] if isinstance(node, Import) else None


def _run_to_join(module: Module, new: Import, at: ast.AST, beside: ast.stmt | None) -> list[Import]:
    """Code between two runs of imports often configures JAX, so JAX never loads any earlier."""
    if beside:
        return adjacent_imports(module, next(filter(_imports_jax, module.block(beside))))
    above = module.tree.body[: module.tree.body.index(module.top_statement(at))]
    imports = [node for node in above if isinstance(node, Import) and package_of(node) != _FUTURE]
    if module.source.notebook:
        imports = _of_import_cell(module, imports)
    if not imports or _section(module, new) == "standard":
        return imports
    member = next(filter(_imports_jax, imports if _imports_jax(new) else []), imports[-1])
    return [node for node in adjacent_imports(module, member) if node in imports]


def _of_import_cell(module: Module, imports: list[Import]) -> list[Import]:
    """The imports of a notebook's main import cell.

    Cells above the first import of JAX may install or configure it.
    """
    masked = module.source.notebook.masked if module.source.notebook else {}
    by_cell: dict[object, list[Import]] = {}
    for node in imports:
        cell = module.cell(node)
        is_read = cell is None or cell.number is None or masked[cell.number].is_read
        if is_read and node.names[0].name != "*":
            by_cell.setdefault(cell, []).append(node)
    groups = list(by_cell.values())
    has_jax = (any(map(_imports_jax, group)) for group in groups)
    first, *later = groups[next((n for n, found in enumerate(has_jax) if found), -1) :] or [[]]
    # Past the first definition, imports belong to one section of the notebook.
    definitions = (n.lineno for n in module.tree.body if isinstance(n, Def | ast.ClassDef))
    end = next(definitions, sys.maxsize)
    return max([first, *(group for group in later if group[0].lineno < end)], key=len)


def _top_of_cell(module: Module, at: ast.AST) -> int:
    """Below the cell's magics, which may install the package or have to come first."""
    statement = module.top_statement(at)
    own = [node for node in module.tree.body if module.cell(node) == module.cell(statement)]
    earlier = own[: own.index(statement) + 1]
    magics = [n for n, node in enumerate(earlier[:-1]) if MAGIC in module.code(node)]
    first = earlier[magics[-1] + 1 if magics else 0]
    return module.source.line_start(layout.first_commented_line(module, first))


def _origin(node: Import) -> str:
    if isinstance(node, ast.Import):
        return node.names[0].name
    return "." * node.level + (node.module or "")


def _imports_jax(node: ast.AST) -> bool:
    names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
    return "jax" in (package_of(node), *(name.partition(".")[0] for name in names))


def _order(node: Import) -> tuple[bool, str]:
    return isinstance(node, ast.ImportFrom), _origin(node)


def _section(module: Module, node: Import) -> str:
    package = package_of(node)
    if package in sys.stdlib_module_names:
        return "standard"
    return "library" if package and not module.codebase.imported_by(module, package) else "project"
