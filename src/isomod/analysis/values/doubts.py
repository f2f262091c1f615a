"""Why something that the analysis saw is possible, and not certain."""

import ast
from dataclasses import dataclass

from isomod.analysis.model.codebase import remembered
from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import LoopStatement, is_main_guard, walk_executed


@dataclass(frozen=True, slots=True)
class Doubt:
    """What may never come about.

    `node` is a test that could not be decided and `holds` its outcome, a handler, an optional
    parameter that no caller in sight passes, or a call whose callee `is_of_callee` doubts. It is
    None where two paths met.
    """

    module: Module | None = None
    node: ast.AST | None = None
    may_be_none: bool = False
    holds: bool = True
    is_of_callee: bool = False


JOINED, JOINED_WITH_NONE = Doubt(), Doubt(may_be_none=True)


@remembered
def may_be_avoided(module: Module, node: ast.AST, holds: bool) -> bool:
    """Whether a program that works can fail to meet a condition. Loops are taken to run."""
    choice = module.parent(node)
    if isinstance(choice, ast.If) and choice.test is node:
        other = choice.orelse if holds else choice.body
        return not is_main_guard(choice) and not (other and isinstance(other[-1], ast.Raise))
    if isinstance(node, ast.stmt):
        leaving = ast.Return if isinstance(node, LoopStatement) else ast.Return | ast.Continue
        return any(isinstance(inner, leaving) for inner in walk_executed([node]))
    return not isinstance(node, ast.comprehension)
