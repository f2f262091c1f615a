"""Says of each part of a run's time what it was spent on, and whether it was lost."""

import ast
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from isomod.analysis.model.codebase import Codebase, remembered
from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import Loop, walk_tree
from isomod.analysis.observed.questions import held_by, passes_of, runs_of, statement_at
from isomod.analysis.observed.records import (
    Activity,
    Cause,
    Compilations,
    Form,
    Line,
    Measurement,
    Sample,
)
from isomod.results import Expense

# A line that runs less often than this is set-up, and so is a loop with fewer passes.
REPEATS = 5
_LONG_LOOP = 8
_MANY_OPERATIONS = 20
# A training batch and a test batch, or a pass forward and one backward, are no repetition.
_LEAST_RECOMPILATIONS = 2
# Fetching a ready value takes microseconds. A longer wait is for work that the device has to do.
_LONGEST_IDLE_WAIT = 0.001

Lines = tuple[Line, ...]


@dataclass(frozen=True)
class Charge:
    """Time under some lines, outermost first. A recompilation names what was `compiled`."""

    lines: Lines
    expense: Expense
    seconds: float
    compiled: Compilations | None = None


@remembered
def charges(codebase: Codebase, command: str) -> list[Charge]:
    (found,) = (o.measurement for o in codebase.observations if o.measurement.command == command)
    return list(_Ledger(codebase, found).charges())


@remembered
def recompilations(codebase: Codebase, command: str) -> list[Compilations]:
    """Those of the functions that were compiled again and again."""
    (found,) = (o.measurement for o in codebase.observations if o.measurement.command == command)
    counts: Counter[object] = Counter()
    for one in found.compilations:
        counts[one.function or (one.name, one.lines[-1:])] += repeats_of(one)

    def is_repeated(one: Compilations) -> bool:
        if one.function or not one.lines:
            return Cause.CLOSURE in one.causes or counts[one.function] >= _LEAST_RECOMPILATIONS
        # One operation meets several shapes in a `tree.map` too, but then on its first run alone.
        count, runs = counts[one.name, one.lines[-1:]], runs_at(codebase, one.lines[-1])
        return count >= 2 * REPEATS and (runs is None or runs / 4 <= count <= runs * 2)

    return [one for one in found.compilations if repeats_of(one) and is_repeated(one)]


def repeats_of(compilations: Compilations) -> int:
    return compilations.count - compilations.causes.get(Cause.FIRST, 0)


@remembered
def runs_at(codebase: Codebase, line: Line) -> int | None:
    """Those of the part of its statement that ran most often."""
    runs = (runs_of(module, node) for module, node in _header_at(codebase, line))
    return max((found.count for found in runs if found), default=None)


def _header_at(codebase: Codebase, line: Line) -> list[tuple[Module, ast.expr]]:
    module = codebase.readable(line.path)
    statement = statement_at(module, line.number) if module else None
    if module is None or statement is None:
        return []
    return [(module, node) for node in expressions_of(statement)]


def expressions_of(statement: ast.stmt) -> list[ast.expr]:
    """Without those of the statements under it."""
    parts = (part for part in ast.iter_child_nodes(statement) if isinstance(part, ast.expr))
    return [node for part in parts for node in walk_tree(part) if isinstance(node, ast.expr)]


class _Ledger:
    def __init__(self, codebase: Codebase, measurement: Measurement) -> None:
        self._codebase, self._measurement = codebase, measurement
        self._work_at = cache(self._work_at_line)
        self._is_in_long_loop = cache(self._line_is_in_long_loop)

    def charges(self) -> Iterator[Charge]:
        preparing: dict[Lines, list[Sample]] = defaultdict(list)
        waits: dict[Lines, float] = defaultdict(float)
        for sample in self._measurement.samples:
            if sample.activity is Activity.WAIT:
                waits[sample.lines[-1:]] += self._measurement.busy_seconds(sample)
        for sample in self._measurement.samples:
            is_traced = sample.untraced < len(sample.lines)
            if sample.activity is Activity.IMPORT:
                yield Charge(sample.lines, Expense.IMPORTS, sample.seconds)
            elif is_traced or sample.activity in (Activity.COMPILE, Activity.TRACE):
                preparing[sample.lines[: sample.untraced]].append(sample)
            else:
                expense = self._expense(sample, waits[sample.lines[-1:]])
                yield Charge(sample.lines, expense, sample.seconds)
        for entry, samples in preparing.items():
            yield from self._preparation(entry, samples)

    def _expense(self, sample: Sample, waited: float) -> Expense:
        if not sample.lines:
            return Expense.PYTHON
        runs, work = runs_at(self._codebase, sample.lines[-1]), self._work_at(sample.lines[-1])
        if sample.activity is Activity.WAIT:
            is_idle = runs is not None and waited <= runs * _LONGEST_IDLE_WAIT
            expense = Expense.WAITS if is_idle else Expense.COMPUTATION
        elif sample.activity is Activity.DISPATCH:
            is_compiled = Expense.COMPUTATION in work and Expense.EAGER_DISPATCH not in work
            expense = Expense.COMPUTATION if is_compiled else Expense.EAGER_DISPATCH
        else:
            order = Expense.COMPUTATION, Expense.EAGER_DISPATCH, Expense.WAITS
            expense = next((found for found in order if found in work), Expense.PYTHON)
        return Expense.COMPUTATION if expense.is_loss and (runs or REPEATS) < REPEATS else expense

    def _work_at_line(self, line: Line) -> set[Expense]:
        """A compiled function leaves no frame, so the values on a line have to tell what it did."""
        work = set()
        for module, node in _header_at(self._codebase, line):
            callees = held_by(module, node.func) if isinstance(node, ast.Call) else ()
            operands = node.args if isinstance(node, ast.Call) else ()
            if any(callee.line and callee.is_compiled for callee in callees):
                work.add(Expense.COMPUTATION)
            elif any(callee.line for callee in callees):
                continue
            elif _holds(module, node, Form.JAX_ARRAY):
                is_indexed = isinstance(node, ast.Subscript) and _holds(
                    module, node.value, Form.JAX_ARRAY
                )
                if is_indexed or isinstance(node, ast.Call | ast.BinOp | ast.Compare):
                    work.add(Expense.EAGER_DISPATCH)
            elif _holds(module, node, Form.NUMPY_ARRAY):
                if any(_holds(module, operand, Form.JAX_ARRAY) for operand in operands):
                    work.add(Expense.WAITS)
        return work

    def _preparation(self, entry: Lines, samples: list[Sample]) -> Iterator[Charge]:
        """Tracing and compiling for one line. What is traced shares the cost of compiling it."""
        total = sum(sample.seconds for sample in samples)
        compiled = [one for one in self._measurement.compilations if one.lines == entry]
        compiling, left = sum(one.seconds for one in compiled), 1.0
        for one in recompilations(self._codebase, self._measurement.command):
            if one.lines == entry and compiling:
                share = one.seconds / compiling * repeats_of(one) / one.count
                left -= share
                yield Charge(entry, Expense.RECOMPILATION, total * share, one)
        runs = runs_at(self._codebase, entry[-1]) if entry else None
        if not compiled and (runs or 0) >= REPEATS:
            yield Charge(entry, Expense.EAGER_DISPATCH, total)
            return
        single = [one for one in compiled if not one.function]
        if compiling and ((runs or 0) > 1 or sum(one.count for one in single) >= _MANY_OPERATIONS):
            # Under `jit` these would be one program, which compiles far sooner than its parts.
            share = min(left, sum(one.seconds for one in single) / compiling)
            left -= share
            yield Charge(entry, Expense.EAGER_DISPATCH, total * share)
        traced = [sample for sample in samples if sample.lines != entry]
        tracing, spread = sum(sample.seconds for sample in traced), total * left
        for sample in traced:
            if any(map(self._is_in_long_loop, sample.lines[len(entry) :])) and tracing:
                left -= (seconds := spread * sample.seconds / tracing) / total
                yield Charge(sample.lines, Expense.UNROLLING, seconds)
        yield Charge(entry, Expense.FIRST_COMPILATION, total * max(left, 0.0))

    def _line_is_in_long_loop(self, line: Line) -> bool:
        for module, node in _header_at(self._codebase, line):
            loops = [*module.loops(node), *([node] if isinstance(node, Loop) else [])]
            if any((p := passes_of(module, loop)) and p.mean >= _LONG_LOOP for loop in loops):
                return True
        return False


def _holds(module: Module, node: ast.expr, form: Form) -> bool:
    return any(held.form is form for held in held_by(module, node))
