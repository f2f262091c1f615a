"""A second look at a recurrence whose end differs, since many steps can magnify rounding."""

import ast
from collections.abc import Iterable
from dataclasses import replace

from isomod.analysis.model.module import Module
from isomod.analysis.model.names import function_of, qualified_name
from isomod.results import Verdict
from isomod.rewrite import Rewrite
from isomod.verify.checks import Check, CheckContext, Results
from isomod.verify.compare import compare
from isomod.verify.costs import costs
from isomod.verify.instrument import overlaps
from isomod.verify.judge import judge
from isomod.verify.sides import Numbered, Side, region_key
from isomod.verify.workspace import RUNTIME_PACKAGE

# Both sides of a step run the same lines, so only fusion can tell them apart.
_MAX_STEP_EPSILONS = 16
_WITHOUT_JIT = "(lambda _: lambda function: function)()"


def _add_step_probes(side: Side, rewrites: Numbered, _applied: list[Rewrite]) -> None:
    """Puts the replay in the place of the `scan` that each recurrence became."""
    for number, rewrite in rewrites.items():
        span = side.revision.forward(rewrite.regions[0].span)
        module = side.codebase.module(span.path)
        calls = [call for call in module.nodes(ast.Call) if overlaps(module.span(call), span)]
        scans = _scans(module, calls) if rewrite.is_recurrence else []
        if rewrite.is_recurrence and not scans:
            # It has moved into a compiled function, which must run eagerly for the replay.
            for home in (getattr(function_of(module, call.func), "node", None) for call in calls):
                if isinstance(home, ast.FunctionDef) and _is_added(home, rewrite):
                    scans = _scans(module, ast.walk(home))
                    side.instrumenter(span.path).wrap(home.decorator_list[0], _WITHOUT_JIT)
        if len(scans) == 1:
            runtime = f"__import__('{RUNTIME_PACKAGE}.steps').steps"
            side.instrumenter(span.path).wrap(
                scans[0].func, f"{runtime}.replayed({_fact(number)!r})"
            )


def _scans(module: Module, nodes: Iterable[ast.AST]) -> list[ast.Call]:
    calls = (node for node in nodes if isinstance(node, ast.Call))
    return [call for call in calls if qualified_name(module, call.func) == "jax.lax.scan"]


def _is_added(function: ast.FunctionDef, rewrite: Rewrite) -> bool:
    is_new = any(f"def {function.name}(" in edit.text for edit in rewrite.edits)
    return is_new and bool(function.decorator_list)


class _StepCheck(Check):
    def amended(self, results: Results, context: CheckContext) -> Results:
        return _check_steps(results, context)


STEP_CHECK = _StepCheck()


def _check_steps(results: Results, context: CheckContext) -> Results:
    """Passes a recurrence if its replay matches the original and each single step is rounding."""
    trial, rewrites, runs, setup = context.trial, context.rewrites, context.runs, context.setup
    drifted = [
        number
        for number, result in results.items()
        if rewrites[number].is_recurrence and not result.passed and result.largest_error
    ]
    if not drifted:
        return results
    run = context.rewritten(replace(setup, probes=(*setup.probes, _add_step_probes)))
    # A wide run of the real `scan` says nothing about the replay, which must match as it is.
    as_it_is = replace(
        runs, after=run, wide=lambda: (runs.before, run), after_from_same_inputs=None
    )
    replayed = judge(trial, context.demands, as_it_is)
    pairs, settled = compare(runs.before, runs.after, rewrites).pairs, dict(results)
    for number in drifted:
        facts = [fact.split()[-2:] for fact in run.facts if fact.startswith(f"{_fact(number)} ")]
        worst = max((float(error) for _, error in facts), default=float("inf"))
        if not replayed[number].passed or worst > _MAX_STEP_EPSILONS:
            continue
        note = (
            f"verified step by step: from each of up to {max(int(n) for n, _ in facts)} states of "
            f"the original, one step agrees within {worst:.1f} epsilons. Over the whole loop that "
            f"rounding grows to an error of {results[number].largest_error:.1e}"
        )
        before, after, slower = costs([p for p in pairs if p[0].key == region_key(number)])
        settled[number] = replace(
            replayed[number],
            verdict=Verdict.CLOSE,
            largest_error=results[number].largest_error,
            before=before,
            after=after,
            slower=slower,
            # The replay's gradients are the original's own.
            notes=(note, *(n for n in replayed[number].notes if "gradients" not in n)),
        )
    return settled


def _fact(number: int) -> str:
    return f"{number}/steps"
