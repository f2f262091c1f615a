"""Whether a loop that could be traced is worth a finding, and what stands in the way of a fix."""

import ast

from isomod.analysis.effects.calls import Effect, is_fresh, reach_of
from isomod.analysis.hints import Hint, is_demonstration
from isomod.analysis.library import about
from isomod.analysis.library.actions import Action, KeyUse
from isomod.analysis.model.dataflow import free_reads, live_before, written_names
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import qualified_name
from isomod.analysis.model.onward import uses_of
from isomod.analysis.model.syntax import brief, last_name, root_name, walk_all, walk_tree
from isomod.analysis.observed.charges import REPEATS
from isomod.analysis.observed.questions import passes_of
from isomod.analysis.origins.constants import passes
from isomod.analysis.origins.declared_kinds import Kind, annotated_kind
from isomod.analysis.origins.kinds import Basis
from isomod.analysis.values import trace_at
from isomod.matchers.boundary.passes import iterable_of, pass_of
from isomod.matchers.boundary.steps import is_long
from isomod.matchers.loops import Blocked, LookAlike, screening
from isomod.matchers.loops.calls import UNSEEN_WORK
from isomod.matchers.loops.carries import Carry
from isomod.matchers.loops.columns import Column
from isomod.matchers.loops.domain import AnyLoop, domain_of, literal_count
from isomod.matchers.loops.frames import Hazards
from isomod.matchers.loops.key_types import deciding_key
from isomod.matchers.loops.number_types import is_jax_array, number_hazards
from isomod.matchers.loops.number_types import uses as uses_of_rows
from isomod.matchers.loops.plan import Plan, Shape
from isomod.matchers.loops.seen import has_default_keys, has_wide_arrays
from isomod.matchers.loops.settling import passes_to_settle
from isomod.matchers.loops.splitting import needs_the_host

# Unrolling this many passes costs less than the reader's time.
_FEW_INDEPENDENT_PASSES = 3
_FEW_STEPS = 4
# From this many passes on, a loop is slow to compile, or slow to run outside `jit`.
_UNROLLED, _DISPATCHED = 10, 200
_SEQUENCES = (Kind.ARRAY, Kind.NUMPY, Kind.NUMBERS)
_BRANCHING = frozenset({"jax.lax.while_loop", "jax.lax.cond", "jax.lax.switch"})
# Flax, Haiku and Optax all promise that these are pure.
PURE_BY_CONVENTION = frozenset({"apply", "apply_fn", "update"})


def judge(plan: Plan) -> None:
    module = plan.module
    _require_work(plan)
    plan.is_traced = trace_at(module, plan.loop) is not None
    if not plan.is_traced and not _is_jax_code(plan):
        raise LookAlike("its arrays may be NumPy's")
    if plan.carries:
        plan.shape = Shape.RECURRENCE
        _judge_recurrence(plan)
    else:
        is_sweep = not plan.is_traced and all(_holds_keys(plan, c) for c in plan.columns)
        plan.shape = Shape.SEED_SWEEP if is_sweep else Shape.INDEPENDENT
        _judge_independent(plan)
    plan.is_long = _is_long(plan)
    if plan.hazards.needs_weak_index and takes_strong_numbers(plan):
        plan.hazards.needs_weak_index = False
    refuse = plan.hazards.refuse
    is_unseen = plan.hazards.opaque or UNSEEN_WORK in plan.hazards.operations
    if is_unseen and screening.is_in_framework_module(module, plan.loop):
        callee = brief(plan.hazards.opaque[0]) if plan.hazards.opaque else "a call in it"
        plan.hazards.refusals.insert(
            0, f"{callee} may create or update module state, which needs a lifted transform"
        )
    for array in (node for node in plan.hazards.indexed if not module.contains(plan.loop, node)):
        homes = (m for m, node in reach_of(module, [plan.loop]).nodes() if node is array)
        if not is_jax_array(next(homes, module), array):
            refuse(f"{brief(array)} may be a NumPy array, which a traced position cannot index")
    for reason in number_hazards(plan):
        refuse(reason)
    if screening.is_in_try(module, plan.loop):
        refuse("a handler may rely on the results of the passes before an error")
    if isinstance(plan.loop, ast.expr) and (call := screening.earlier_call(module, plan.loop)):
        refuse(f"{brief(call)} has to run first")
    for name in plan.kept:
        if name in plan.temporaries and not plan.final[name].holds_only_arrays:
            refuse(f"`{name}` is read after the loop, and is not known to hold arrays")
        elif name not in {*plan.temporaries, *plan.definitions, *plan.domain.targets}:
            refuse(f"`{name}` is read after the loop")
    if plan.chunks and (plan.peels_second_pass or plan.kept):
        refuse("its first or last step differs from the rest, so it cannot run in chunks")
    for output in (one for one in plan.outputs if one.sink in plan.host and plan.carries):
        if output.symbol.kind is not Kind.ARRAY and any(
            c.name == getattr(output.node, "id", None) for c in plan.carries
        ):
            refuse(f"the host reads {brief(output.node)}, which would be kept for every step")
    crossing = [output.symbol for output in plan.outputs]
    crossing += [part for carry in plan.carries for part in plan.final[carry.name].parts]
    if any(symbol.has_unsorted_keys for symbol in crossing):
        refuse("JAX would hand back a dict with its keys in another order")


def takes_strong_numbers(plan: Plan) -> bool:
    """Traced code is often called with narrower arrays too, whose carry they would promote."""
    is_generic = plan.carries and plan.is_traced
    return not is_generic and has_wide_arrays(plan.module, walk_all(plan.traced))


def blocked(module: Module, loop: AnyLoop, reason: str) -> Plan:
    """Without a run, only a sweep of seeds is known to be worth the user's own rewrite."""
    domain, body = domain_of(module, loop), loop.body if isinstance(loop, ast.stmt) else []
    work = [s for s in body if not isinstance(s, ast.If) or not needs_the_host(module, s)]
    carried = written_names(module, body) & live_before(module, work)
    carries = [Carry(name, Kind.UNKNOWN, False, False) for name in sorted(carried)]
    plan = Plan(module, loop, domain, [], {}, [], carries, [], [], hazards=Hazards([reason]))
    plan.is_traced = trace_at(module, loop) is not None
    reads = (read for read in free_reads(module, pass_of(loop)) if read.id in domain.targets)
    is_seeded = any(
        _makes_keys(home, home.parent(n), KeyUse.SEED)
        for r in reads
        for home, n in uses_of(module, r)
    )
    is_independent = all(
        effect.action is Action.PRINT or _only_collects(module, loop, effect)
        for effect in reach_of(module, pass_of(loop)).effects()
    )
    if not carries and not is_independent:
        raise LookAlike(reason)
    is_sweep = is_seeded and not carries and not plan.is_traced
    seen = passes_of(module, loop)
    if not (is_sweep and is_long(module, loop)) and not (
        seen and seen.mean >= REPEATS and _calls_jax(module, loop)
    ):
        raise LookAlike(reason)
    plan.shape = (
        Shape.RECURRENCE if carries else Shape.SEED_SWEEP if is_seeded else Shape.INDEPENDENT
    )
    return plan


def _only_collects(module: Module, loop: AnyLoop, effect: Effect) -> bool:
    root = root_name(effect.target) if effect.action is Action.MUTATE and effect.target else None
    is_own = root is not None and effect.module is module and module.contains(loop, root)
    return is_own and root is not None and is_fresh(module, root)


def _calls_jax(module: Module, loop: AnyLoop) -> bool:
    calls = (
        (home, node)
        for home, node in reach_of(module, [loop]).nodes()
        if isinstance(node, ast.Call)
    )
    return any((qualified_name(home, call.func) or "").startswith("jax.") for home, call in calls)


def _require_work(plan: Plan) -> None:
    if plan.host and not (plan.hazards.compiled_calls or len(plan.hazards.operations) > 1):
        raise Blocked(f"{brief(plan.host[0].statement)} holds its work, and needs the host")
    if not plan.hazards.computes or not (plan.carries or any(o.sink for o in plan.outputs)):
        raise LookAlike("it computes nothing with JAX")
    for output in plan.outputs:
        if output.sink and not output.symbol.holds_only_arrays:
            raise LookAlike(f"{brief(output.node)} is not known to hold arrays")
    is_unknown = any(source.known.kind not in _SEQUENCES for source in plan.domain.sources)
    if is_unknown and not any(column.is_key for column in plan.columns):
        raise LookAlike("it may run over names, layers or files")
    bounds = [ast.unparse(bound) for source in plan.domain.sources for bound in source.bounds]
    sequences = walk_all(filter(None, (source.node for source in plan.domain.sources)))
    is_over_axes = any(last_name(node) == "shape" for node in sequences) and any(
        source.known.kind is Kind.NUMBERS and source.node for source in plan.domain.sources
    )
    if is_over_axes or Hint.COUNTS_LAYERS.fits(*bounds):
        raise LookAlike("it counts layers or axes, of which there are few")
    count = literal_count(plan.module, plan.domain)
    few = _FEW_STEPS if plan.carries or plan.hazards.refusals else _FEW_INDEPENDENT_PASSES
    if count is not None and count <= few:
        raise LookAlike("it makes a few fixed passes")


def _is_long(plan: Plan) -> bool:
    module, sources = plan.module, plan.domain.sequences
    items = iterable_of(plan.loop)
    counts = passes(module, items) if items else {None}
    if is_demonstration(module) or (plan.host and plan.shape is Shape.INDEPENDENT):
        return False
    bounds = [node for source in sources for node in walk_all(source.bounds)]
    # A field is a setting, and its default says little of what users choose.
    if None not in counts and not any(isinstance(node, ast.Attribute) for node in bounds):
        return max(filter(None, counts), default=0) >= (
            _UNROLLED if plan.is_traced else _DISPATCHED
        )
    is_over_rows = any(
        column.kind is Kind.ARRAY
        and not column.is_key
        and (plan.carries or _is_declared(plan, column))
        for column in plan.columns
    )
    is_of_runs = (
        plan.shape is Shape.SEED_SWEEP and plan.hazards.calls_compiled_code and not plan.drawn
    )
    return is_of_runs or is_over_rows or Hint.COUNTS_STEPS.fits(*map(last_name, bounds))


def _is_declared(plan: Plan, column: Column) -> bool:
    """A parameter that is annotated as an array. Others are as often three coordinates."""
    rows = column.source and column.source.node
    bindings = plan.module.bindings(rows) if isinstance(rows, ast.Name) else []
    return any(annotated_kind(getattr(b, "annotation", None)) is Kind.ARRAY for b in bindings)


def _is_jax_code(plan: Plan) -> bool:
    """Operators and a `.shape` look the same for both kinds of array."""
    module = plan.module
    is_shown = any(
        column.known.kind is Kind.ARRAY and column.known.basis in (Basis.CALLERS, Basis.PROVEN)
        for column in plan.columns
    )
    names = [n for n in walk_tree(module.frame(plan.loop).node) if isinstance(n, ast.Name)]
    packages = {(qualified_name(module, name) or "").partition(".")[0] for name in names}
    has_numpy = any(
        alias.name == "numpy" and isinstance(module.parent(alias), ast.Import)
        for alias in module.nodes(ast.alias)
    )
    return is_shown or bool(plan.hazards.library_calls) or "jax" in packages or not has_numpy


def _judge_recurrence(plan: Plan) -> None:
    has_data = any(column.kind is Kind.ARRAY for column in plan.columns) or plan.hazards.indexed
    if not has_data and any(last_name(c) not in PURE_BY_CONVENTION for c in plan.hazards.opaque):
        raise LookAlike("it repeats an unknown function, which may be a layer or a whole epoch")
    if not plan.columns and screening.is_timed(plan.module, plan.loop):
        raise LookAlike("it repeats a step in order to time it")
    changing = [carry.name for carry in plan.carries if not carry.is_settled and not carry.tail_of]
    if (passes := passes_to_settle(plan.module, plan.body, changing)) is None:
        plan.hazards.refuse("the shape or dtype of its carries may still change after two steps")
    plan.settles_after = passes or 1
    for carry in plan.carries:
        immutable = (Kind.ARRAY, Kind.TREE, Kind.INT, Kind.FLOAT, Kind.NONE)
        if carry.is_updated_in_place and carry.start not in immutable:
            plan.hazards.refuse(f"`{carry.name}` may be a NumPy array that is updated in place")


def _judge_independent(plan: Plan) -> None:
    calls = plan.hazards.library_calls
    if not plan.columns:
        raise LookAlike("every pass does the same, as in a benchmark")
    if plan.shape is Shape.INDEPENDENT and screening.uses_vmap(plan.module, plan.loop):
        raise LookAlike("each pass is a batch already, and taking them in turn bounds memory")
    if calls & _BRANCHING:
        if plan.hazards.calls_compiled_code and not plan.is_traced:
            raise LookAlike("`vmap` would run every branch, and `lax.map` would compile each time")
        plan.sequential_because = "`vmap` would make each pass pay for the slowest pass's branches"
    if screening.is_short_of_memory(plan.module, plan.loop):
        plan.sequential_because = "a comment says that memory is short"
    key_columns = [column for column in plan.columns if _holds_keys(plan, column)]
    draws = key_columns or any(name.startswith("jax.random.") for name in calls)
    if draws and not plan.sequential_because and not has_default_keys(plan.module, plan.traced):
        plan.deciding_key = deciding_key(plan, key_columns)
        if plan.deciding_key is None or _names_rbg(plan.module):
            plan.deciding_key = None
            plan.sequential_because = "`vmap` would draw other numbers if the keys are `rbg` keys"


def _names_rbg(module: Module) -> bool:
    return bool(module.codebase.files_matching(r"""['"=](unsafe_)?rbg['"]"""))


def _holds_keys(plan: Plan, column: Column) -> bool:
    module, source = plan.module, column.source
    if source and column.kind is Kind.INT:
        traced = walk_all(plan.traced)
        uses = [module.parent(n) for n in traced if isinstance(n, ast.Name) and n.id == column.name]
        is_passed_on = any(
            home.function(node) != module.function(plan.loop)
            and _makes_keys(home, home.parent(node), KeyUse.SEED)
            for home, node in uses_of_rows(plan, column)
        )
        return is_passed_on or all(_makes_keys(module, getattr(use, "value", use)) for use in uses)
    return column.is_key or _makes_keys(module, source.node if source else column.array)


def _makes_keys(module: Module, node: ast.AST | None, how: KeyUse = KeyUse.DERIVE) -> bool:
    if isinstance(node, ast.Name):
        node = module.only_value(node)
    name = qualified_name(module, node.func) if isinstance(node, ast.Call) else None
    return about(name).key_use is how
