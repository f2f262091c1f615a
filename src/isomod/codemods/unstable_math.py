"""Calls the stable function. Formulas that share their temporaries are fixed together."""

import ast
import contextlib

from isomod.analysis.effects.calls import reach_of
from isomod.analysis.model.dataflow import free_reads
from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import last_name
from isomod.analysis.origins.terms import is_inexact
from isomod.codemods.editing.editor import Editor
from isomod.codemods.repairs.references.check import REFERENCE_CHECK
from isomod.codemods.repairs.regions import region_around
from isomod.codemods.repairs.temporaries import Expansion, Temporaries
from isomod.matchers import Match
from isomod.matchers.numerics.formulas import Equivalent, Unstable, unstable_formulas
from isomod.project.parsing import parse_expression
from isomod.rewrite import Declined, Formula, Rewrite, Stable

CHECK = REFERENCE_CHECK

_ATOMS = ast.Name | ast.Attribute | ast.Subscript | ast.Call

_Sites = dict[ast.expr, tuple[Equivalent, Expansion]]


def rewrite(match: Match[Unstable], editor: Editor) -> Rewrite:
    module, equivalent = match.module, match.subject.equivalent
    if isinstance(equivalent, str):
        raise Declined(equivalent)
    assert isinstance(match.node, ast.expr)
    own = Expansion(module, match.node, equivalent.operands)
    sites = _sharing(module, own) or {match.node: (equivalent, own)}
    held = Temporaries(editor, own.steps, list(sites))
    held.find_unused([part for stable, _ in sites.values() for part in stable.parts])
    _require_whole_fix(module, match.node, own, list(sites))
    formulas = tuple(_replace(editor, node, *site, held) for node, site in sites.items())
    held.tidy()
    return Rewrite(
        edits=editor.edits,
        regions=(region_around(editor, [*sites][-1], next(iter(held.steps), None)),),
        reference=Stable(formulas),
        explanation="The library function is the same in exact arithmetic, and stays in range."
        + " Dividing by 1 makes floats of integers, as `exp` did."
        * any(t.endswith(" / 1") for f in formulas for t in f.new_operands),
        measure_next="Check whether an epsilon or a clip nearby was only there to hide this.",
    )


def _require_whole_fix(
    module: Module, site: ast.expr, expansion: Expansion, replaced: list[ast.expr]
) -> None:
    """An `exp` that the same statement goes on using overflows there just as before."""
    names = {
        ast.unparse(step.targets[0])
        for step in expansion.steps
        if isinstance(step.value, ast.Call) and last_name(step.value.func) == "exp"
    }
    for read in free_reads(module, [module.statement(site)]):
        if read.id in names and not any(module.contains(part, read) for part in replaced):
            raise Declined(f"the rest of the statement uses `{read.id}`, which overflows too")


def _sharing(module: Module, own: Expansion) -> _Sites:
    sites: _Sites = {}
    for node, unstable in unstable_formulas(module).items() if own.steps else ():
        if isinstance(stable := unstable.equivalent, Equivalent):
            with contextlib.suppress(Declined):
                expansion = Expansion(module, node, stable.operands)
                if set(expansion.steps) == set(own.steps):
                    sites[node] = stable, expansion
    return dict(sorted(sites.items(), key=lambda site: module.span(site[0]).start))


def _replace(
    editor: Editor, node: ast.expr, stable: Equivalent, expansion: Expansion, held: Temporaries
) -> Formula:
    module, operands = editor.module, [operand.node for operand in stable.operands]
    for operand in stable.operands:
        if any(isinstance(getattr(p.source.node, "value", 0), complex) for p in operand.parts()):
            raise Declined("the stable function is for real numbers")
    if len(expansion.uses) > len(operands) and (effects := reach_of(module, operands).effects()):
        raise Declined(f"the operand would be evaluated once less, and {effects[0]}")
    wanted = "exponent" if stable.negates or "exp" in stable.function else "logits"
    wanted = "vector" if stable.squares else wanted
    texts = [held.operand_at(node, operand, wanted) for operand in operands]
    if stable.negates:
        texts = [_negated(text) for text in texts]
    # The stable form subtracts or negates first, where integers would wrap around.
    if "exp(" in expansion.function and not is_inexact(stable.operands[0]):
        if stable.function.endswith("softmax"):
            texts = [_as_float(text) for text in texts]
        elif stable.negates and texts[0].startswith("-"):
            texts = [f"-1.0 * {text[1:]}" for text in texts]
    options = [
        f"{name}={value if isinstance(value, str) else held.option_at(node, value)}"
        for name, value in stable.options.items()
    ]
    function = stable.function
    if function == "jax.nn.sigmoid" and not is_inexact(stable.operands[0]):
        # `exp` takes integers, and so does this spelling of the same function.
        function = "jax.scipy.special.expit"
    given = texts
    if stable.squares:
        # `abs` keeps it right for complex numbers, and a float exponent for integers.
        given = [f"{editor.spell('jax.numpy.abs', node)}({texts[0]}) ** 2.0"]
    call = f"{editor.spell(function, node)}({', '.join([*given, *options])})"
    index = f"[{held.option_at(node, stable.index)}]" if stable.index else ""
    editor.replace(node, call + index)
    return Formula(
        expression=module.span(node),
        original=expansion.function,
        operands=tuple(map(module.span, operands)),
        new_operands=tuple(texts),
        is_negated=stable.negates,
    )


def _as_float(text: str) -> str:
    """A true division gives the very dtype that `exp` gave."""
    node = parse_expression(text)
    is_tight = isinstance(node, _ATOMS) or isinstance(
        getattr(node, "op", 0), ast.Mult | ast.MatMult
    )
    return f"{text} / 1" if is_tight else f"({text}) / 1"


def _negated(text: str) -> str:
    """A minus sign that opens a product or a quotient is dropped."""
    whole = first = parse_expression(text)
    while isinstance(first, ast.BinOp) and isinstance(first.op, ast.Mult | ast.Div | ast.MatMult):
        first = first.left
    if isinstance(first, ast.UnaryOp) and isinstance(first.op, ast.USub) and text.startswith("-"):
        bare = ast.get_source_segment(f"({text})", first.operand)
        return bare if first is whole and bare else text[1:].lstrip()
    return f"-{text}" if isinstance(whole, _ATOMS) else f"-({text})"
