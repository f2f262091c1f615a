"""Calls that the code already holds: top-level code, doctests and calls with literals."""

import ast
import doctest
import itertools
from collections.abc import Iterator

from isomod.analysis.model.dataflow import free_reads, written_names
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import function_of
from isomod.analysis.model.syntax import Def, walk_executed
from isomod.results import Evidence
from isomod.verify.inputs.entries import Entry, definitions
from isomod.verify.slicing import obstacle, units
from isomod.verify.trial import Program, Trial

_MAX_MODULES = 3
_MAX_SNIPPETS = 4


def trials_from_examples(entry: Entry, refusals: list[str]) -> Iterator[Trial]:
    home, codebase = entry.module, entry.module.codebase
    others = codebase.modules_matching(
        rf"import.*\b{home.path.stem}\b|\b{home.path.stem}\b.*import"
    )
    users = [m for m in others if entry.dotted and m is not home and not m.is_test]
    modules = (m for m in [home, *users] if m.path.is_relative_to(codebase.root))
    programs = filter(None, (_program(entry, module, refusals) for module in modules))
    for program in itertools.islice(programs, _MAX_MODULES):
        label = f"the example in {program.path.relative_to(codebase.root).as_posix()}"
        yield Trial(Evidence.EXAMPLE, label, program, program.path.parent)


def _program(entry: Entry, module: Module, refusals: list[str]) -> Program | None:
    def is_allowed(program: Program) -> bool:
        reason = obstacle(module, program)
        if reason:
            refusals.append(f"an example in {module.path.name} was not run, because {reason}")
        return reason is None

    spans = [module.span(unit) for unit in _example_units(entry, module)]
    statements = [s for s in spans if is_allowed(Program(path=module.path, statements=(s,)))]
    texts = [*_doctests(entry), *_literal_calls(entry)] if module is entry.module else []
    snippets = [
        text
        for text in list(dict.fromkeys(texts))[:_MAX_SNIPPETS]
        if is_allowed(Program(path=module.path, statements=entry.anchors, snippets=(text,)))
    ]
    if not statements and not snippets:
        return None
    return Program(
        path=module.path,
        statements=(*statements, *(entry.anchors if snippets else ())),
        snippets=tuple(snippets),
        entry=(entry.module.path, entry.dotted) if entry.dotted else None,
    )


def _example_units(entry: Entry, module: Module) -> Iterator[ast.stmt]:
    """The top-level statements that reach the site, or go on to use the function that it made."""
    made: set[str] = set()
    for unit in units(module):
        calls = [node for node in walk_executed([unit]) if isinstance(node, ast.Call)]
        if isinstance(unit, Def | ast.ClassDef) or (unit is entry.node and entry.dotted):
            continue
        if (
            unit in (entry.node, *entry.rest)
            or any(entry.is_reached_by(module, call) for call in calls)
            or any(read.id in made for read in free_reads(module, calls))
        ):
            made |= written_names(module, [unit]) if entry.makes_function else set()
            yield unit


def _doctests(entry: Entry) -> Iterator[str]:
    module = entry.module
    for node in [module.tree, *module.nodes(ast.ClassDef), *definitions(module)]:
        assert isinstance(node, ast.Module | ast.ClassDef | Def)
        try:
            examples = doctest.DocTestParser().get_examples(ast.get_docstring(node) or "")
            code = "".join(e.source for e in examples if not e.options.get(doctest.SKIP))
        except ValueError:
            continue
        if entry.mention and f"{entry.mention}(" in code:
            yield code


def _literal_calls(entry: Entry) -> Iterator[str]:
    module = entry.module
    for call in module.nodes(ast.Call) if entry.dotted else []:
        callee = function_of(module, call.func)
        if callee is None or callee.module is not module or module.function(call) is None:
            continue
        is_closed = all(
            module.owner(read) in (None, module.scopes.top) for read in free_reads(module, [call])
        )
        if is_closed and entry.is_reached_by(module, call.func):
            yield ast.unparse(call)
