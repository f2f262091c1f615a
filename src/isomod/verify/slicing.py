"""The part of a module's top-level code that an example needs."""

import ast
import re
from collections.abc import Iterator

from isomod.analysis.model.cells import magic_text
from isomod.analysis.model.dataflow import free_reads, written_names
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.names import function_of, modules_imported, qualified_name
from isomod.analysis.model.syntax import LoopStatement, is_main_guard, root_name, walk_executed
from isomod.project.revision import Revision
from isomod.verify.instrument import overlaps
from isomod.verify.notebook_slices import notebook_slice
from isomod.verify.trial import Program

_SETS_UP = re.compile(r"jax\.config\.|os\.environ|sys\.path\.|(numpy\.)?random\.seed")


def units(module: Module) -> list[ast.stmt]:
    """Top-level statements, with those under `if __name__ == "__main__"` in its place."""
    return [
        unit
        for node in module.tree.body
        for unit in (node.body if isinstance(node, ast.If) and is_main_guard(node) else [node])
    ]


def needed_units(
    module: Module, program: Program, revision: Revision | None = None
) -> list[ast.stmt]:
    every = units(module)
    spans = [(revision or Revision()).forward(span) for span in program.statements]
    seeds = [unit for unit in every if any(overlaps(module.span(unit), span) for span in spans)]
    names = {*program.names, *re.findall(r"\w+", " ".join(program.snippets))}
    if module.source.notebook:
        setup = [unit for unit in every if _sets_up(module, unit)]
        return notebook_slice(module, every, seeds, setup, names)
    kept = {*seeds, *(unit for unit in every if _sets_up(module, unit))}
    if module.codebase.import_root(module.path) != module.path.parent and not is_script(module):
        # The rest of the package may import any of its names.
        kept |= {unit for unit in every if unit in module.tree.body}
    earlier = every[: every.index(seeds[-1])] if seeds else []
    while True:
        names |= {read.id for read in free_reads(module, list(kept))}
        more = {
            unit
            for unit in every
            if unit not in kept
            and (unit in module.tree.body or unit in earlier)
            and (
                written_names(module, [unit]) & names
                or _changed_in_place(unit, unit in earlier) & names
            )
        }
        if not more:
            return [unit for unit in every if unit in kept]
        kept |= more


def obstacle(module: Module, program: Program) -> str | None:
    """Why a program should not be started unless the user names it with `--run`."""
    kept = needed_units(module, program)
    for unit in kept:
        if isinstance(unit, ast.Assign) and (text := magic_text(unit.value)):
            return f"it needs the result of `{text}`, and shell lines and magics are never run"
    for script in filter(is_script, _imported(module, kept)):
        return f"importing {script.path.name} would run it as a script"
    return None


def is_script(module: Module) -> bool:
    """Whether importing it would do its work: it loops or calls its own functions unguarded."""
    for node in module.tree.body:
        if isinstance(node, ast.Expr | LoopStatement):
            for call in walk_executed([node]):
                callee = function_of(module, call.func) if isinstance(call, ast.Call) else None
                if isinstance(callee, Function) and "register" not in callee.name:
                    return True
    return False


def _sets_up(module: Module, unit: ast.stmt) -> bool:
    if isinstance(unit, ast.ImportFrom):
        return unit.module == "__future__" or unit.names[0].name == "*"
    target: ast.AST | None = None
    if isinstance(unit, ast.Expr) and isinstance(unit.value, ast.Call):
        target = unit.value.func
    elif isinstance(unit, ast.Assign) and isinstance(unit.targets[0], ast.Subscript):
        target = unit.targets[0].value
    return target is not None and bool(_SETS_UP.match(qualified_name(module, target) or ""))


def _changed_in_place(unit: ast.stmt, is_on_the_way: bool) -> set[str]:
    """Objects that a statement stores into, or calls a method of for its effect."""
    roots = []
    for node in walk_executed(
        [unit] if is_on_the_way or not isinstance(unit, LoopStatement) else []
    ):
        if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            roots.append(root_name(node))
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            if isinstance(node.value.func, ast.Attribute):
                roots.append(root_name(node.value.func))
    return {root.id for root in roots if root}


def _imported(module: Module, statements: list[ast.stmt]) -> Iterator[Module]:
    pending, seen = [(module, statements)], {module}
    for importer, body in pending:
        nodes = walk_executed(node for node in body if not is_main_guard(node))
        for found in modules_imported(importer, (n for n in nodes if isinstance(n, ast.alias))):
            if found not in seen:
                seen.add(found)
                pending.append((found, found.tree.body))
                yield found
