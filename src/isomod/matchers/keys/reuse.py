"""The clashes between uses of a key that are mistakes."""

import ast
import re
from collections.abc import Iterator

from isomod.analysis.hints import Hint, comments_near, is_test_or_benchmark
from isomod.analysis.library.actions import words
from isomod.analysis.model.dataflow import free_reads, live_after, live_before, written_names
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.names import refers_to
from isomod.analysis.model.scopes import Scope
from isomod.analysis.model.syntax import (
    Def,
    Loop,
    clause_of,
    is_literal,
    last_name,
    walk_all,
    walk_tree,
)
from isomod.matchers.keys.calls import callee_of, random_function
from isomod.matchers.keys.flow import flow_of
from isomod.matchers.keys.guards import may_exclude, subjects
from isomod.matchers.keys.meeting import may_meet
from isomod.matchers.keys.selection import selects_in_unison
from isomod.matchers.keys.uses import Clash, Use
from isomod.matchers.keys.values import Folded, Literal, Part, container

_COMPARISONS = words("allclose isclose array_equal array_equiv equal")
_GRIDS = words("linspace logspace geomspace")


def reuses(module: Module, scope: Scope) -> list[Clash]:
    """The mistakes that nothing excuses, which are those that a fix repairs."""
    return [clash for clash in mistakes(module, scope) if not excuse_for(clash)]


def excuse_for(clash: Clash) -> str | None:
    """What a comment or the file's name says in favour of sharing the key."""
    module = clash.second.module
    function = module.function(clash.second.call)
    seed = getattr(container(clash.second.key), "node", None)
    places = [clash.first.call, clash.second.call, *filter(None, [seed])]
    texts = [comments_near(module, node) for node in places]
    if function and isinstance(function.node, Def):
        texts.append(ast.get_docstring(function.node) or "")
    if any(Hint.SHARES_KEY_ON_PURPOSE.fits(t) and not Hint.ADMITS_A_BUG.fits(t) for t in texts):
        return "a comment says that the key is shared on purpose"
    return "the file is named as a test or a benchmark" if is_test_or_benchmark(module) else None


def mistakes(module: Module, scope: Scope) -> list[Clash]:
    """Each pair of calls once, in the order in which they run."""
    if module.is_test:
        return []
    found: dict[tuple[ast.AST, ...], Clash] = {}
    for clash in flow_of(module, scope).clashes:
        pair = (clash.first.call, clash.second.call, clash.second.argument or clash.second.call)
        if pair not in found and _is_mistake(clash):
            found[pair] = clash
    return list(found.values())


def _is_mistake(clash: Clash) -> bool:
    first, second = clash.first, clash.second
    module = second.module
    if _is_discarded(first) or _is_discarded(second) or _is_computed_attribute(second):
        return False
    if selects_in_unison(clash):
        return False
    if first.call is second.call:
        return first.argument is not second.argument or not _repeats_on_purpose(second)
    if may_exclude(first.guards, second.guards) or _is_superseded(first, second):
        return False
    if first.module is module and not may_meet(module, first.call, second.call):
        return False
    if first.helper and first.helper == second.helper and _are_parallel_runs(first, second):
        return False
    return not any(_are_paired(first, second, node) for node in _meetings(first, second))


def _is_discarded(use: Use) -> bool:
    """Such as a call that only warms up, is timed, gives a shape or is multiplied by zero."""
    node: ast.AST = use.call
    while (parent := use.module.parent(node)) is not None:
        if isinstance(parent, ast.Attribute) and parent.attr in ("shape", "dtype"):
            return True
        if isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.Mult):
            return any(getattr(side, "value", None) == 0 for side in (parent.left, parent.right))
        waits = last_name(getattr(parent, "func", parent)) == "block_until_ready"
        if not waits:
            break
        node = parent
    if isinstance(parent, ast.Assign):
        return all(last_name(target) == "_" for target in parent.targets)
    # A helper that is called for its effects keeps its draws somewhere.
    return isinstance(parent, ast.Expr) and (node is not use.call or use.helper is None)


def _are_parallel_runs(first: Use, second: Use) -> bool:
    """Two calls of one helper: with a key bound for both, on two models, or for two reports."""
    module, calls = first.module, (first.call, second.call)
    if all(isinstance(module.parent(call), ast.Expr) for call in calls):
        return True
    callee = callee_of(module, first.call.func)
    if callee and callee.is_wrapped and not callee.is_mapped and first.argument is None:
        return bool(callee.bound or callee.bound_keywords)
    return any(
        ast.dump(one) != ast.dump(other)
        and any(isinstance(refers_to(module, node), Function) for node in (one, other))
        for one, other in zip(first.call.args, second.call.args, strict=False)
    )


def _is_computed_attribute(use: Use) -> bool:
    """A property may hand out a new key at each read."""
    key = use.key
    while isinstance(key, Part | Folded):
        if isinstance(key.step, Literal) and isinstance(name := key.step.value, str):
            pattern = rf"def ({re.escape(name)}|__getattr__)\(self"
            if use.module.codebase.files_matching(pattern):
                return True
        key = key.base
    return False


def _repeats_on_purpose(use: Use) -> bool:
    module = use.module
    loops = module.loops(use.call)
    changing = written_names(module, loops) | {n for loop in loops for n in _targets(loop)}
    for test, outcome in use.guards:
        # `if step == 0:` and `if cache is None:` let one pass through.
        if outcome and isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Eq | ast.Is):
            if isinstance(test.left, ast.Name) and subjects(test) & changing:
                return True
    if not loops or random_function(module, use.call.func):
        return False
    reads = {read.id for read in free_reads(module, [use.call])}
    results = written_names(module, [module.statement(use.call)])
    body = loops[0].body if isinstance(loops[0], ast.For) else None
    if reads & results & (reads if body is None else live_before(module, body)):
        return False
    # Settings or checkpoints are compared best on the same draws.
    if _is_grid(module, loops[0]) and _joins_a_setting(module, loops[0], reads, results):
        return True
    tests = walk_all(test for test, _ in use.guards)
    is_periodic = any(isinstance(node, ast.Mod) for node in tests)
    return use.helper is not None and is_periodic


def _joins_a_setting(module: Module, loop: Loop, reads: set[str], results: set[str]) -> bool:
    """Whether a call takes the loop's setting, or makes the state that one which does updates."""
    settings = _settings(module, loop) - results
    if reads & settings:
        return True
    for statement in loop.body if isinstance(loop, ast.For) else ():
        taken = {read.id for read in free_reads(module, [statement])}
        if taken & settings and taken & results & written_names(module, [statement]):
            return True
    return False


def _settings(module: Module, loop: Loop) -> set[str]:
    """A loop's variables, and what its body makes of them, such as an optimiser of a rate."""
    names = set(_targets(loop))
    for statement in loop.body if isinstance(loop, ast.For) else ():
        if any(read.id in names for read in free_reads(module, [statement])):
            names |= written_names(module, [statement])
    return names


def _targets(loop: Loop) -> set[str]:
    clause = clause_of(loop)
    nodes = walk_tree(clause.target) if clause else ()
    return {node.id for node in nodes if isinstance(node, ast.Name)}


def _is_grid(module: Module, loop: Loop) -> bool:
    clause = clause_of(loop)
    items = clause.iter if clause else None
    if isinstance(items, ast.Name):
        items = module.only_value(items)
    if isinstance(items, ast.Call):
        return last_name(items.func) in _GRIDS
    elements = items.elts if isinstance(items, ast.List | ast.Tuple) else []
    # Whole numbers are as likely to be the sizes of layers.
    return all(map(is_literal, elements)) and any(
        isinstance(node, ast.Constant) and isinstance(node.value, float | str)
        for node in walk_all(elements)
    )


def _results(use: Use) -> set[str]:
    """The variables that a use's statement assigns, if that is all that it does."""
    statement = use.module.statement(use.call)
    if not isinstance(statement, ast.Assign):
        return set()
    if any(isinstance(node, ast.Attribute | ast.Subscript) for node in walk_all(statement.targets)):
        return set()
    return written_names(use.module, [statement])


def _is_superseded(first: Use, second: Use) -> bool:
    """Whether the first draw is never read on the paths that make the second."""
    module, results = first.module, _results(first)
    start, end = module.statement(first.call), module.statement(second.call)
    if not results or start.lineno >= end.lineno or module.loops(second.call):
        return False
    frame = module.frame(first.call)
    reads = (read for name in results for read in module.reads(frame, name))
    if any((start.end_lineno or 0) < read.lineno <= (end.end_lineno or 0) for read in reads):
        return False
    if isinstance(end, ast.Return):
        return module.parent(end) is not module.parent(start)
    return results <= _results(second) or (
        module.parent(end) is not module.parent(start) and not results & live_after(module, end)
    )


def _meetings(first: Use, second: Use) -> Iterator[ast.AST]:
    """The nodes that could combine the results of two uses."""
    module = second.module
    frame = module.frame(second.call)
    reads = [read for name in _results(second) for read in module.reads(frame, name)]
    for start in (second.call, *reads):
        for node in module.ancestors(start):
            yield node
            if isinstance(node, ast.stmt):
                break


def _are_paired(first: Use, second: Use, node: ast.AST) -> bool:
    """Alternatives of a `where`, a check of determinism, or a difference on common numbers."""
    sides: list[ast.expr] = []
    if isinstance(node, ast.Call):
        name = last_name(node.func) or ""
        if name in ("where", "select"):
            sides = node.args[1:3]
        elif name in _COMPARISONS or name.startswith("assert"):
            sides = node.args[:2]
    elif isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Eq | ast.NotEq):
        sides = [node.left, node.comparators[0]]
    elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Sub):
        is_same_call = ast.dump(first.call) == ast.dump(second.call)
        if first.helper and first.helper == second.helper and not is_same_call:
            sides = [node.left, node.right]

    def holds(side: ast.expr, use: Use) -> bool:
        names = _results(use)
        return any(n is use.call or getattr(n, "id", None) in names for n in walk_tree(side))

    return len(sides) == 2 and any(
        holds(one, first) and holds(other, second) for one, other in (sides, sides[::-1])
    )
