"""Makes a flag static, or lets JAX make the choice."""

import ast

from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import FunctionNode, walk_all
from isomod.codemods.editing.editor import Editor
from isomod.codemods.repairs.branches import Branches, absorbed_statements
from isomod.codemods.repairs.choices import Choices
from isomod.codemods.repairs.flags import flags_of, with_static_flags
from isomod.codemods.repairs.references.check import REFERENCE_CHECK
from isomod.codemods.repairs.regions import region_around
from isomod.matchers import Match
from isomod.matchers.repairs.decisions import Decision, traced_decisions
from isomod.rewrite import Declined, Eager, Rewrite

CHECK = REFERENCE_CHECK

# Other fixes can be verified only on code that runs.
STAGE = 0


def rewrite(match: Match[Decision], editor: Editor) -> Rewrite:
    module, decision = match.module, match.subject
    if flags := flags_of(module, decision):
        return with_static_flags(editor, flags[0].jit)
    frame = module.frame(decision.node)
    decisions = {
        node: found
        for node, found in traced_decisions(module).items()
        if module.frame(node) is frame and not flags_of(module, found)
    }
    # Code can be traced only once all of its decisions are gone, so nested ones go together.
    first, *rest = _outermost(module, decision.node, decisions)
    for node in walk_all([first, *rest]):
        if node in decisions:
            _require_choice(module, decisions[node])
    choices = Choices(editor, decisions)
    if isinstance(first, ast.If) and first in decisions:
        Branches(choices).replace(editor, first, [s for s in rest if isinstance(s, ast.stmt)])
        region = region_around(editor, [first, *rest][-1], first)
    else:
        choices.apply(editor, first)
        region = region_around(editor, first)
    return Rewrite(
        edits=editor.edits,
        regions=(region,),
        reference=Eager(tuple(map(module.span, choices.watched))),
        assumptions=tuple(choices.assumptions),
        explanation=(
            "Both sides are traced, and the choice is made when the program runs. `cond` keeps the "
            "side that is not taken out of the gradient, if that side computes its own values."
        ),
        measure_next="Under `vmap` both sides are computed, so time the step if one is costly.",
    )


def _outermost(module: Module, node: ast.AST, decisions: dict[ast.AST, Decision]) -> list[ast.AST]:
    """The code around a decision that has to be rewritten as one."""
    found: list[ast.AST] = [node]
    for outer in (node, *module.ancestors(node)):
        if isinstance(outer, FunctionNode):
            break
        if not isinstance(outer, ast.stmt):
            found = [outer] if isinstance(outer, ast.expr) else found
            continue
        block = module.block(outer)
        for position, earlier in enumerate(block[: block.index(outer) + 1]):
            if earlier in decisions:
                rest = (
                    absorbed_statements(earlier, block[position + 1 :])
                    if isinstance(earlier, ast.If)
                    else []
                )
                if earlier is outer or rest:
                    found = [earlier, *rest]
                    break
    return found


def _require_choice(module: Module, decision: Decision) -> None:
    node, word = decision.node, decision.word
    if isinstance(module.parent(node), ast.comprehension):
        raise Declined("the length of the result would depend on traced values")
    if word not in ("if", "and", "or", "not", "a chained comparison"):
        raise Declined(
            f"no choice between two values does what `{word}` does on line {node.lineno}"
        )
