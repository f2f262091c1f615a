"""The time that the observed runs lost at a piece of code."""

import ast
from collections import Counter
from collections.abc import Collection, Iterable

from isomod.analysis.model.codebase import Codebase
from isomod.analysis.model.module import Module
from isomod.analysis.observed.charges import Charge, charges, expressions_of, recompilations
from isomod.analysis.observed.questions import held_by, lines_of
from isomod.analysis.observed.records import Cause, Compilations, Line, Measurement
from isomod.results import Expense, Loss

LOSSES = frozenset(expense for expense in Expense if expense.is_loss)


class Place:
    """The statements of some nodes, with all that they call.

    It is also charged for recompiling the functions that it defines or holds, wherever they run.
    """

    def __init__(self, module: Module, *nodes: ast.AST) -> None:
        statements = [module.statement(node) for node in nodes]
        self._lines = {Line(module.path, n) for one in statements for n in lines_of(module, one)}
        values = (value for one in statements for value in expressions_of(one))
        held = {found.line for value in values for found in held_by(module, value)}
        self._functions = self._lines | held - {None}

    def compiles(self, found: Compilations) -> bool:
        return found.function in self._functions or not self._lines.isdisjoint(found.lines)

    def bears(self, charge: Charge) -> bool:
        if charge.compiled:
            return self.compiles(charge.compiled)
        return not self._lines.isdisjoint(charge.lines)


def loss_at(
    module: Module,
    node: ast.AST,
    expenses: Collection[Expense] = LOSSES,
    others: Iterable[ast.AST] = (),
) -> Loss | None:
    """At the `Place` of a node and the `others`, in the command where that weighs most."""
    codebase = module.codebase
    if not expenses or not codebase.observations:
        return None
    place, losses = Place(module, node, *others), []
    for run in measurements(codebase):
        own = (c for c in charges(codebase, run.command) if c.expense in expenses)
        losses.append(loss_of(run, filter(place.bears, own)))
    return max(filter(None, losses), key=lambda loss: loss.share, default=None)


def recompilations_at(module: Module, node: ast.AST) -> list[Compilations]:
    """Counted and not sampled, so they are the same on a busy machine."""
    codebase = module.codebase
    found = [one for run in measurements(codebase) for one in recompilations(codebase, run.command)]
    return list(filter(Place(module, node).compiles, found)) if found else []


def measurements(codebase: Codebase) -> list[Measurement]:
    return [observation.measurement for observation in codebase.observations]


def loss_of(run: Measurement, parts: Iterable[Charge]) -> Loss | None:
    parts = list(parts)
    causes: Counter[str] = Counter()
    for compiled in filter(None, (charge.compiled for charge in parts)):
        causes.update({c.value: n for c, n in compiled.causes.items() if c is not Cause.FIRST})
    if not (lost := sum(charge.seconds for charge in parts)):
        return None
    return Loss(
        command=run.command,
        seconds=lost,
        share=lost / sum(sample.seconds for sample in run.samples),
        expenses=by_expense(parts),
        recompilations=dict(causes),
    )


def by_expense(parts: Iterable[Charge]) -> dict[Expense, float]:
    """Largest first."""
    seconds: dict[Expense, float] = {}
    for charge in (charge for charge in parts if charge.seconds):
        seconds[charge.expense] = seconds.get(charge.expense, 0.0) + charge.seconds
    return dict(sorted(seconds.items(), key=lambda pair: -pair[1]))
