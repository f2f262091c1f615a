"""Waits for a benchmark's result before its clock is read."""

import ast

from isomod.analysis.model.dataflow import free_reads, is_bound_before, written_names
from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import brief, walk_all
from isomod.analysis.origins.constants import passes
from isomod.analysis.values.runnables import compiled
from isomod.codemods.editing.editor import Editor
from isomod.codemods.editing.layout import with_plain_newlines
from isomod.matchers import Match
from isomod.matchers.timing.clocks import timed_callable
from isomod.matchers.timing.purpose import is_benchmark, is_wait
from isomod.matchers.timing.queue import Interval, Work
from isomod.rewrite import Calls, Declined, Region, Rewrite

_WAIT = "jax.block_until_ready"


def rewrite(match: Match[Interval], editor: Editor) -> Rewrite:
    module, interval = match.module, match.subject
    work = interval.unfinished
    assert work is not None
    if not is_benchmark(module, interval):
        raise Declined("this is no benchmark, and a wait would stop the host from running ahead")
    if not work.is_handed_back:
        raise Declined(f"the result of the work does not come back from {brief(work.site)}")
    if work.compiled and work.compiled.changes_arguments and _is_discarded(module, work.site):
        raise Declined(f"{brief(work.site)} keeps its results in the objects that it is given")
    stop = module.statement(interval.stop.node)
    if names := _results(module, interval, stop):
        _wait_above(editor, stop, names)
        region: Region = editor.region(module.statement(work.site))
    else:
        region = _wait_in_place(editor, work)
    return Rewrite(
        edits=editor.edits,
        regions=(region,),
        changes_durations=True,
        explanation="The clock is now read once the result is ready.",
        measure_next="Run the benchmark again. Its earlier figures were too good.",
    )


def _is_discarded(module: Module, site: ast.expr) -> bool:
    return isinstance(module.parent(site), ast.Expr)


def _results(module: Module, interval: Interval, stop: ast.stmt) -> list[str]:
    """The variables that hold the unfinished work when the clock is read, if the last has any."""
    if hasattr(stop, "body"):
        return []
    missed = [work for work in interval.work if work.stamp > interval.stop.finished]
    heavy = [work for work in missed if work.is_heavy] or missed[-1:]
    names: list[str] = []
    for site in dict.fromkeys(work.site for work in reversed(heavy)):
        statement = module.statement(site)
        targets = _targets(module, statement, site)
        kept = [name for name in targets if _is_kept(module, name, statement, stop)]
        # The results of one compiled call are all ready together.
        is_one_call = module.parent(site) is statement and compiled(
            module, getattr(site, "func", site)
        )
        if not kept or (kept != targets and not is_one_call):
            return names
        # What later work has read is ready when that work is.
        later = [module.statement(w.site) for w in heavy if w.site.lineno > site.lineno]
        if not {name.id for name in targets} & {read.id for read in free_reads(module, later)}:
            names = [name.id for name in kept if name.id not in names] + names
    return names


def _targets(module: Module, statement: ast.stmt, site: ast.expr) -> list[ast.Name]:
    if not isinstance(statement, ast.Assign) or module.frame(site) is not module.frame(statement):
        return []
    parts = [node for node in walk_all(statement.targets[:1]) if isinstance(node, ast.expr)]
    is_plain = all(isinstance(part, ast.Name | ast.Tuple) for part in parts)
    return [part for part in parts if is_plain and isinstance(part, ast.Name) and part.id != "_"]


def _is_kept(module: Module, name: ast.Name, statement: ast.stmt, stop: ast.stmt) -> bool:
    """Whether a variable is sure to have a value at `stop`, and from no later statement."""
    later = (module.statement(found) for found in module.bindings(name))
    if statement.lineno >= stop.lineno or any(
        statement.lineno < other.lineno < stop.lineno for other in later
    ):
        return False
    loop = module.parent(statement)
    if isinstance(loop, ast.For) and loop in module.block(stop) and statement in loop.body:
        # A count that is written as a number; callers elsewhere could pass a zero for any other.
        is_fixed = not any(
            isinstance(binding, ast.arg)
            for read in free_reads(module, [loop.iter])
            for binding in module.bindings(read)
        )
        jumps = any(isinstance(node, ast.Break | ast.Continue) for node in ast.walk(loop))
        if is_fixed and not jumps and all(passes(module, loop.iter)):
            return True
    return is_bound_before(module, name, stop)


def _wait_above(editor: Editor, stop: ast.stmt, names: list[str]) -> None:
    module = editor.module
    block = module.block(stop)
    for late in filter(is_wait, block[block.index(stop) + 1 :][:1]):
        reads = {read.id for read in free_reads(module, [late])}
        if reads >= set(names) and not reads & written_names(module, [stop]):
            editor.insert_above(stop, editor.cut([late])[0])
            return
    waited = names[0] if len(names) == 1 else f"({', '.join(names)})"
    editor.insert_above(stop, f"{editor.spell(_WAIT, stop)}({waited})\n")


def _wait_in_place(editor: Editor, work: Work) -> Region:
    module, site = editor.module, work.site
    wait = editor.spell(_WAIT, site)
    if isinstance(site, ast.Call) and (timed := timed_callable(module, site)):
        if not isinstance(timed, ast.Name | ast.Attribute):
            raise Declined(f"{brief(timed)} would be evaluated again on each timed call")
        editor.replace(timed, f"lambda: {wait}({editor.original(timed)}())")
        return Calls(module.span(timed))
    whole = site
    while isinstance(outer := module.parent(whole), ast.BinOp | ast.UnaryOp):
        whole = outer
    span, holder = editor.checked_span(whole), module.frame(site).node
    editor.splice(span.end, span.end, ")")
    if isinstance(holder, ast.Lambda) or not isinstance(whole, ast.Call):
        editor.splice(span.start, span.start, f"{wait}(")
        return (
            Calls(module.span(holder))
            if isinstance(holder, ast.Lambda)
            else editor.region(module.statement(site))
        )
    # A region takes in what is inserted at its edge, so this edit starts one character earlier.
    before = module.source.text[: span.start]
    kept = before[-2:] if before.endswith("\r\n") else before[-1:]
    editor.splice(span.start - len(kept), span.start, f"{with_plain_newlines(kept)}{wait}(")
    return Calls(module.span(whole.func))
