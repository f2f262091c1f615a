"""Reasons to leave a loop alone that need no knowledge of its values."""

import ast
import re
from collections.abc import Sequence

from isomod.analysis.effects.calls import Effect, is_fresh, own_effects, reach_of
from isomod.analysis.hints import Hint
from isomod.analysis.library.actions import Action
from isomod.analysis.model.codebase import remembered
from isomod.analysis.model.dataflow import written_names
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import Class, base_classes, lineage, qualified_name
from isomod.analysis.model.syntax import walk_executed, walk_tree
from isomod.analysis.model.transforms import transforms
from isomod.matchers.loops import Blocked, LookAlike
from isomod.matchers.loops.domain import AnyLoop
from isomod.matchers.loops.sinks import Sink

_JUMPS = ast.Break | ast.Continue | ast.Return | ast.NamedExpr | ast.Delete | ast.Await
_CONDITIONAL = ast.IfExp | ast.BoolOp | ast.ListComp | ast.GeneratorExp | ast.DictComp | ast.SetComp
_HOLDERS = ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Return | ast.Expr
_FRAMEWORKS = re.compile(r"(flax\.(linen|nnx)|haiku)\..*Module$")


def require_plain_flow(module: Module, loop: AnyLoop) -> None:
    frame = module.frame(loop)
    if isinstance(frame.node, ast.ClassDef | ast.Lambda) or getattr(loop, "orelse", None):
        raise LookAlike("there is no place for a function here")
    if any(isinstance(node, _JUMPS) for node in walk_executed([loop])):
        raise LookAlike("a pass may end early")
    if _mentions_pallas(module) and _is_in_kernel(module, loop):
        raise LookAlike("a Pallas kernel unrolls its loads and stores on purpose")
    built = (transforms(module).get(node) for node in walk_tree(loop))
    if any(transform and transform.kind == "jit" for transform in built):
        raise LookAlike("it builds a `jit`, which is another rule's finding")
    if isinstance(loop, ast.expr):
        if not any(isinstance(node, ast.Call | ast.BinOp) for node in walk_tree(loop)):
            raise LookAlike("it computes nothing")
        if _is_text(getattr(loop, "elt", None)):
            raise LookAlike("it writes labels")
        statement = module.statement(loop)
        if not isinstance(statement, _HOLDERS) or not is_always_evaluated(module, loop):
            raise LookAlike("the comprehension is evaluated only sometimes")
        return
    for name in written_names(module, [loop]):
        outside = [r for r in module.reads(frame, name) if not module.contains(loop, r)]
        if name in frame.declared or any(module.frame(read) is not frame for read in outside):
            raise LookAlike(f"another function reads `{name}`")


@remembered
def _mentions_pallas(module: Module) -> bool:
    return "pallas" in module.source.text


def _is_in_kernel(module: Module, loop: AnyLoop) -> bool:
    return any(
        (qualified_name(module, node) or "").startswith("jax.experimental.pallas")
        or (isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store))
        for node in walk_tree(module.top_statement(loop))
    )


def _is_text(node: ast.AST | None) -> bool:
    match node:
        case ast.JoinedStr() | ast.Call(func=ast.Attribute(ast.Constant(str()), "format")):
            return True
    return False


def is_always_evaluated(module: Module, node: ast.expr) -> bool:
    statement = module.statement(node)
    around = (outer for outer in module.ancestors(node) if module.contains(statement, outer))
    return not any(isinstance(outer, _CONDITIONAL) for outer in around)


def require_no_effects(
    module: Module, loop: AnyLoop, code: Sequence[ast.AST], sinks: list[Sink]
) -> None:
    """Unknown callees and `+=` are left to the symbolic run, which knows what they act on."""
    containers = {sink.container for sink in sinks if sink.container}
    header = [loop.test] if isinstance(loop, ast.While) else [getattr(loop, "iter", loop)]
    for effect in reach_of(module, [*header, *code]).effects():
        if effect.node in header and effect.action is Action.PRINT:
            continue  # A progress bar.
        is_sum = isinstance(effect.node, ast.AugAssign) and isinstance(effect.target, ast.Name)
        if effect.action is Action.UNKNOWN or (effect.action is Action.MUTATE and is_sum):
            continue
        changed = effect.target.value if isinstance(effect.target, ast.Subscript) else effect.target
        if changed not in containers and not _is_on_temporary(effect, loop):
            raise (LookAlike if effect.action is Action.CLOCK else Blocked)(str(effect))


def earlier_call(module: Module, loop: ast.expr) -> ast.Call | None:
    """A call that the statement finishes before it reaches a comprehension."""
    start = module.span(loop).start
    calls = (node for node in walk_executed([module.statement(loop)]) if isinstance(node, ast.Call))
    earlier = (call for call in calls if module.span(call).end <= start)
    return next((call for call in earlier if reach_of(module, [call]).effects()), None)


def is_short_of_memory(module: Module, loop: AnyLoop) -> bool:
    """Whether the comments of the function around a loop speak of memory."""
    function = module.function(loop)
    code = module.code(function.node) if function else module.source.text
    return Hint.SHORT_OF_MEMORY.fits(code)


def uses_vmap(module: Module, loop: AnyLoop) -> bool:
    built = (transforms(module).get(node) for node in walk_tree(loop))
    return any(transform and transform.kind == "vmap" for transform in built)


def is_timed(module: Module, loop: AnyLoop) -> bool:
    """Whether the statements next to a loop read the clock."""
    statement = module.statement(loop)
    position = module.block(statement).index(statement)
    near = module.block(statement)[max(position - 2, 0) : position]
    effects = (effect for node in walk_executed(near) for effect in own_effects(module, node))
    return any(effect.action is Action.CLOCK for effect in effects)


def is_in_try(module: Module, loop: AnyLoop) -> bool:
    frame = module.frame(loop).node
    inside = (outer for outer in module.ancestors(loop) if module.contains(frame, outer))
    return any(isinstance(outer, ast.Try | ast.TryStar) for outer in inside)


def is_in_framework_module(module: Module, loop: AnyLoop) -> bool:
    classes = [Class(module, n) for n in module.ancestors(loop) if isinstance(n, ast.ClassDef)]
    bases = [base for cls in classes for one in lineage(cls) for base in base_classes(one)]
    return any(isinstance(base, str) and _FRAMEWORKS.match(base) for base in bases)


def _is_on_temporary(effect: Effect, loop: AnyLoop) -> bool:
    """A list that each pass makes for itself."""
    module, root = effect.module, effect.target
    return (
        effect.action is Action.MUTATE
        and isinstance(root, ast.Name)
        and is_fresh(module, root)
        and all(module.contains(loop, binding) for binding in module.bindings(root))
    )
