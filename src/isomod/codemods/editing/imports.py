"""Reuses, adds and removes imports."""

import ast
import itertools
import re
import sys
from difflib import SequenceMatcher

from isomod.analysis.model.module import Module
from isomod.analysis.model.names import imported_name
from isomod.analysis.model.scopes import bound_name
from isomod.analysis.model.syntax import Def, is_docstring
from isomod.codemods.editing import fragments, layout
from isomod.project.notebooks.stand_ins import MAGIC
from isomod.rewrite import Edit, Span

_Import = ast.Import | ast.ImportFrom
_CLOSING_LINE = re.compile(r"(?<=\n)[ \t]*\)\Z")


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


def import_insertion(module: Module, package: str, at: ast.AST) -> tuple[int, str]:
    """Where `import package` goes: in its group, in order, and above the code at `at`."""
    source, line = module.source, f"import {package}\n"
    above = module.tree.body[: module.tree.body.index(module.top_statement(at))]
    imports = [
        node for node in above if isinstance(node, _Import) and _origin(node) != "__future__"
    ]
    if source.notebook:
        imports = _of_import_cell(module, imports)
        if not imports:
            return _top_of_cell(module, at), f"{line}\n"
    is_standard = package in sys.stdlib_module_names
    group = [node for node in imports if _is_standard(node) == is_standard]
    for node in group:
        if isinstance(node, ast.ImportFrom) or _origin(node) > package:
            return source.line_start(layout.first_commented_line(module, node)), line
    if group:
        return source.line_start(layout.last_line(group[-1]) + 1), line
    if imports and not is_standard:
        return source.line_start(layout.last_line(imports[-1]) + 1), f"\n{line}"
    first = next(
        node
        for node in (imports if source.notebook else module.tree.body)
        if not is_docstring(node)
        and not (isinstance(node, _Import) and _origin(node) == "__future__")
    )
    gap = "\n" if isinstance(first, _Import) else "\n\n"
    return source.line_start(layout.first_commented_line(module, first)), line + gap


def _of_import_cell(module: Module, imports: list[_Import]) -> list[_Import]:
    """Those of the main one. Cells above the first import of JAX may install or configure it."""
    masked = module.source.notebook.masked if module.source.notebook else {}
    by_cell: dict[object, list[_Import]] = {}
    for node in imports:
        cell = module.cell(node)
        is_read = cell is None or cell.number is None or masked[cell.number].is_read
        if is_read and node.names[0].name != "*":
            by_cell.setdefault(cell, []).append(node)
    groups = list(by_cell.values())
    has_jax = (any(_origin(node).split(".")[0] == "jax" for node in group) for group in groups)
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


def orphan_removals(before: Module, after: Module) -> list[Edit]:
    """Removes the top-level imports that were used before the edits and no longer are."""
    if after.path.name == "__init__.py":
        return []
    edits = []
    for statement in after.tree.body:
        if not isinstance(statement, _Import):
            continue
        orphans = [
            position
            for position, alias in enumerate(statement.names)
            if _is_orphaned(before, after, bound_name(alias) or "")
        ]
        if orphans:
            edits += _removal(after, statement, orphans)
    return edits


def line_removal(module: Module, statement: _Import) -> Span | None:
    """The lines that go with an import, or None if they hold a comment or another statement."""
    source = module.source
    start, last = source.line_start(statement.lineno), layout.last_line(statement)
    if source.text[start : source.line_start(last + 1)].strip() != module.code(statement):
        return None
    starts_group = statement.lineno == 1 or layout.is_blank(module, statement.lineno - 1)
    if starts_group and layout.is_blank(module, last + 1):
        last += 1
    return Span(module.path, start, source.line_start(last + 1))


def without_names(statement: str, positions: list[int]) -> str:
    """Drops some names of an import. A closing bracket on its own line keeps its column."""
    kept = fragments.without_imported(statement, positions)
    if closing := _CLOSING_LINE.search(statement):
        return _CLOSING_LINE.sub(closing[0], kept)
    return kept


def _removal(module: Module, statement: _Import, positions: list[int]) -> list[Edit]:
    if len(positions) == len(statement.names):
        # A comment such as `noqa`, or a second statement, says that the line has another purpose.
        lines = line_removal(module, statement)
        return [Edit(lines, "", True)] if lines else []
    # Small edits let a finding at one of the other names keep its place from round to round.
    code, start = module.code(statement), module.span(statement).start
    old, new = (re.findall(r"(?s)\w+|.", text) for text in (code, without_names(code, positions)))
    offsets = list(itertools.accumulate(map(len, old), initial=start))
    return [
        Edit(Span(module.path, offsets[i], offsets[j]), "".join(new[k:m]), True)
        for change, i, j, k, m in SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
        if change != "equal"
    ]


def _is_orphaned(before: Module, after: Module, name: str) -> bool:
    if not before.reads(before.scopes.top, name) or after.reads(after.scopes.top, name):
        return False
    # `__all__`, quoted annotations and doctests use a name inside a string.
    used_in_string = re.compile(rf"^{name}($|[.\[])|\[{name}\b|>>>.*\b{name}\b")
    strings = (node.value for node in after.nodes(ast.Constant) if isinstance(node.value, str))
    return not any(map(used_in_string.search, strings)) and not _is_imported_elsewhere(after, name)


def _is_imported_elsewhere(module: Module, name: str) -> bool:
    stem = re.escape(module.path.stem)
    pattern = rf"\b{stem}\.{name}\b|\b{stem}\s+import\s+(\*|\([^)]*\b{name}\b|.*\b{name}\b)"
    return any(other != module.path for other in module.codebase.files_matching(pattern))


def _origin(node: _Import) -> str:
    if isinstance(node, ast.Import):
        return node.names[0].name
    return "." * node.level + (node.module or "")


def _is_standard(node: _Import) -> bool:
    return _origin(node).partition(".")[0] in sys.stdlib_module_names
