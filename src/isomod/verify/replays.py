"""Marks the functions around some rewrites, so that a command's calls of them are varied."""

import ast

from isomod.analysis.codebase import Codebase
from isomod.analysis.syntax import walk_executed
from isomod.analysis.transforms import transforms
from isomod.rewrite import Rewrite
from isomod.verify.inputs.entries import definition_named, entry_of
from isomod.verify.sides import Side


def replay_entries(original: Codebase, side: Side, rewrites: list[Rewrite]) -> None:
    """A benchmark is left alone, since it repeats its work, and its results are times."""
    entries = (entry_of(original, found) for found in rewrites if not found.changes_durations)
    for path, dotted in dict.fromkeys((entry.module.path, entry.dotted) for entry in entries):
        module = side.codebase.module(path)
        node = definition_named(module, dotted) if dotted and not module.is_test else None
        if not isinstance(node, ast.FunctionDef):
            continue
        # Others tell a generator function by its code, which a wrapper would hide.
        if not any(isinstance(n, ast.Yield | ast.YieldFrom) for n in walk_executed(node.body)):
            # Outside `jit` the arguments have values. Other decorators may need the real function.
            is_outermost = all(found in transforms(module) for found in node.decorator_list)
            side.instrumenter(path).replay_calls(node, dotted, is_outermost=is_outermost)
