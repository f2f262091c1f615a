"""Whether some statements can run under `jit`, and what they would do there."""

import ast
from collections.abc import Sequence

from isomod.analysis.effects.calls import is_array_arithmetic, reach_of
from isomod.analysis.hints import Hint
from isomod.analysis.library import about, about_member
from isomod.analysis.library.actions import Action
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import qualified_name
from isomod.analysis.model.syntax import Loop, brief, last_name, root_name, walk_all, walk_executed
from isomod.analysis.observed.questions import assume, held_by, passes_of
from isomod.analysis.values import trace_at
from isomod.matchers.boundary.passes import iterable_of
from isomod.matchers.boundary.steps import is_long
from isomod.matchers.compiling.step import work_of
from isomod.matchers.loops import Blocked
from isomod.matchers.loops.arguments import Argument
from isomod.matchers.loops.calls import UNSEEN_WORK
from isomod.matchers.loops.frames import Frame, Hazards
from isomod.matchers.loops.seen import arrays_seen, is_numpy
from isomod.matchers.loops.symbolic import SymbolicRun
from isomod.matchers.loops.values import TREE, Symbol

# Unrolling more passes than this takes longer to compile than it saves.
_MOST_PASSES = 16


def require_no_effects(
    module: Module, statements: Sequence[ast.stmt], left_outside: Sequence[ast.AST] = ()
) -> None:
    """Also requires that no long loop would be unrolled."""
    reach, outside = reach_of(module, work_of(statements)), set(walk_all(left_outside))
    for effect in reach.effects():
        root = effect.target and root_name(effect.target)
        is_managed = effect.action is Action.MUTATE and root and is_nnx(effect.module, root)
        if effect.action is not Action.UNKNOWN and effect.node not in outside:
            if not is_array_arithmetic(effect) and not is_managed:
                raise Blocked(str(effect))
    for home, node in reach.nodes():
        if isinstance(node, Loop) and _would_be_unrolled(home, node):
            raise Blocked(f"the loop on line {node.lineno} would be unrolled")


def is_nnx(module: Module, node: ast.expr | ast.arg) -> bool:
    return any("flax.nnx" in held.libraries for held in held_by(module, node))


def traced_run(
    module: Module, statements: Sequence[ast.stmt], traced: Sequence[Argument]
) -> tuple[Hazards, Frame]:
    """Raises `LookAlike`. What is not among the `traced` keeps its Python value."""
    named = {one.name: one.symbol or TREE for one in traced if one.name}
    given: dict[ast.AST, Symbol] = {
        node: one.symbol or TREE for one in traced if not one.name for node in one.nodes
    }
    run, frame = SymbolicRun(given), Frame(module, named)
    if any("flax.nnx" in one.libraries for one in traced):
        _trust_the_run(module, statements, traced, run.hazards, frame)
    else:
        work = work_of(statements)
        run.execute([ast.Return(p) if isinstance(p, ast.expr) else p for p in work], frame)
    for table in run.hazards.indexed:
        if not module.contains(module.tree, table) or is_numpy(module, table):
            run.hazards.refuse(f"{brief(table)} may be a NumPy array, which no tracer can index")
    return run.hazards, frame


def _trust_the_run(
    module: Module,
    statements: Sequence[ast.stmt],
    traced: Sequence[Argument],
    hazards: Hazards,
    frame: Frame,
) -> None:
    """NNX changes its objects in place, which no symbol follows. The verifier's run decides."""
    for home, node in reach_of(module, statements).nodes():
        if isinstance(node, ast.Call) and _fetches(home, node):
            if any(arrays_seen(home, p) for p in ast.walk(node) if isinstance(p, ast.expr)):
                raise Blocked(f"{brief(node)} needs a value on the host")
    for argument in (one for one in traced if one.symbol and one.symbol.is_host_value):
        hazards.refuse(f"{argument.label} may be needed as a Python or NumPy value")
    for node in walk_executed(statements):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            frame.variables[node.id] = arrays_seen(module, node) or Symbol(traced=True)
        elif isinstance(node, ast.Return) and node.value:
            frame.returned.append(arrays_seen(module, node.value) or Symbol(traced=True))
        elif isinstance(node, ast.Call):
            hazards.compute(UNSEEN_WORK)
    assume(module, statements[0], "the NNX code can be traced on the paths that did not run")


def _fetches(module: Module, call: ast.Call) -> bool:
    name = qualified_name(module, call.func)
    return about(name).fetches if name else about_member(last_name(call.func)).fetches


def _would_be_unrolled(module: Module, loop: Loop) -> bool:
    if (trace := trace_at(module, loop)) and trace.stages:
        return False
    if (seen := passes_of(module, loop)) and seen.starts:
        return seen.mean > _MOST_PASSES
    items = iterable_of(loop)
    counts = items is None or last_name(getattr(items, "func", items)) in ("range", "trange")
    return (
        counts and is_long(module, loop) and not Hint.COUNTS_LAYERS.fits(ast.unparse(items or loop))
    )
