"""State that traced code reads, and that changes while JAX goes on using the old trace."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from isomod.analysis.library.actions import words
from isomod.analysis.model.certainty import Certainty
from isomod.analysis.model.dataflow import free_reads, written_names
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.names import qualified_name
from isomod.analysis.model.scopes import Scope
from isomod.analysis.model.syntax import last_name, walk_executed
from isomod.analysis.values import Fact, Level, Trace, facts_of, traced_nodes, value_of
from isomod.analysis.values.classes import is_framework_module, member
from isomod.analysis.values.domain import Cls, Object
from isomod.matchers.boundary.ordering import CONSTRUCTORS, outdates
from isomod.matchers.boundary.places import Change, Place, changes_to, places_of
from isomod.matchers.boundary.programs import cached_traces
from isomod.matchers.boundary.sureness import surest

_MANAGES_CONTEXT = re.compile(r"__(enter|exit|setstate)__|contextmanager")
_COPIES = words("copy deepcopy dict list")
_STABLE_PARTS = words("apply_fn tx shape dtype ndim")


@dataclass(frozen=True)
class StaleRead:
    node: ast.expr
    change: Change
    trace: Trace
    fact: Fact
    certainty: Certainty


def stale_reads(module: Module) -> Iterator[StaleRead]:
    for name in traced_nodes(module, ast.Name):
        read = _whole_read(module, name)
        if read is None:
            continue
        staged = (fact for fact in facts_of(module, name) if fact.trace and fact.trace.stages)
        ordered = sorted(staged, key=lambda fact: -len(fact.doubts))
        facts = {(f.trace and f.trace.site, f.depth, f.value): f for f in ordered}.values()
        found = [s for fact in facts for s in _stale(module, name, read, fact) if surest([fact])]
        if found:
            yield max(found, key=lambda stale: (stale.certainty, stale.fact.certainty))


def _whole_read(module: Module, name: ast.Name) -> ast.expr | None:
    """The chain of attributes and items that starts at a name, unless it is only written."""
    node: ast.expr = name
    while isinstance(parent := module.parent(node), ast.Attribute | ast.Subscript):
        if parent.value is not node:
            break
        node = parent
    if isinstance(parent, ast.AugAssign) and parent.target is node:
        return node
    is_statement = isinstance(parent, ast.Call) and parent.func is node
    if is_statement and parent and isinstance(module.parent(parent), ast.Expr):
        return None
    return node if isinstance(getattr(node, "ctx", None), ast.Load) else None


def _stale(module: Module, name: ast.Name, read: ast.expr, fact: Fact) -> Iterator[StaleRead]:
    owner = module.owner(name)
    home = fact.frame.home(owner) if fact.frame and owner else None
    is_outer = home is not None and home.trace is None and not home.is_blind
    holder = fact.value
    is_old = isinstance(holder, Object) and holder.depth == 0 and holder.level is None
    if not fact.trace or not (is_outer or is_old):
        return
    if isinstance(holder, Object) and is_framework_module(holder.cls):
        return
    for place in places_of(module, read):
        if isinstance(place.owner, Scope) and not is_outer:
            continue
        if isinstance(place.owner, Cls) and _looks_after_itself(place.owner):
            continue
        # `from settings import RATE` takes a copy, which later assignments there do not reach.
        is_copy = place.owner is not owner and isinstance(place.owner, Scope)
        is_copy &= place.keys == places_of(module, name)[0].keys
        changes = [c for c in changes_to(place, with_rebinding=not is_copy) if not _constructs(c)]
        if any(_is_bookkeeping(change) for change in changes):
            continue
        for change in changes:
            if _is_deliberate(change, place, module.function(name)) or _spares(change, place):
                continue
            answers = (outdates(change, cached) for cached in cached_traces(fact.trace))
            if not _puts_back(change) and (certainty := max(answers, default=Certainty.UNKNOWN)):
                trace = fact.trace.at(Level.STAGED)
                is_elsewhere = change.module is not module and change.module.source.notebook
                if is_elsewhere or _may_keep_part(change, place) or _is_searched(module, read):
                    certainty = Certainty.POSSIBLE
                yield StaleRead(_shortened(read, place, change), change, trace, fact, certainty)


def _may_keep_part(change: Change, place: Place) -> bool:
    """A table of settings in a field is most often changed in other entries than are read."""
    is_whole = isinstance(change.node, ast.Attribute) and not place.path and not change.place.path
    return isinstance(place.owner, Cls) and not is_whole


def _is_searched(module: Module, read: ast.expr) -> bool:
    test = module.parent(read)
    return isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.In | ast.NotIn)


def _constructs(change: Change) -> bool:
    function = change.module.function(change.node)
    is_field = isinstance(change.place.owner, Cls)
    return is_field and function is not None and function.name in CONSTRUCTORS


def _puts_back(change: Change) -> bool:
    """Whether it assigns what was saved from the same place, or a copy of that."""
    module, node = change.module, change.node
    value = module.assigned_value(node)
    saved = module.only_value(value) if isinstance(value, ast.Name) else None
    if isinstance(saved, ast.Call) and last_name(saved.func) in _COPIES:
        saved = saved.args[0] if saved.args else getattr(saved.func, "value", None)
    return saved is not None and ast.unparse(saved) == ast.unparse(node)


def _is_bookkeeping(change: Change) -> bool:
    """Traced code that keeps a cache or a stack of its own means to work at trace time."""
    module, parent = change.module, change.module.parent(change.node)
    is_counter = isinstance(parent, ast.AugAssign) and not value_of(module, parent).holds_tracers
    return change.is_traced and not is_counter


def _spares(change: Change, place: Place) -> bool:
    """Whether the part that is read is likely to come out of the change as it was."""
    if _STABLE_PARTS.intersection(place.path[len(change.place.path) :]):
        return True
    value = getattr(change.module.statement(change.node), "value", None)
    module = change.module
    if _follows_a_jump(module, module.statement(change.node)):
        return True
    if not isinstance(value, ast.Call):
        return False
    # An optimiser that is made again from the same settings is the same optimiser.
    is_optimiser = "optimizers." in (
        name := qualified_name(module, value.func) or ""
    ) or name.startswith("optax.")
    varying = written_names(module, module.loops(value))
    if (
        is_optimiser
        and varying
        and not any(read.id in varying for read in free_reads(module, [value]))
    ):
        return True
    return not (value.args or value.keywords) and isinstance(value.func, ast.Name)


def _follows_a_jump(module: Module, statement: ast.stmt) -> bool:
    block = module.block(statement)
    jumps = ast.Break | ast.Continue | ast.Return | ast.Raise
    return any(isinstance(earlier, jumps) for earlier in block[: block.index(statement)])


def _shortened(read: ast.expr, place: Place, change: Change) -> ast.expr:
    """`rates` in `rates.shape[0]`, where that is what changes."""
    for _ in place.path[len(change.place.path) :]:
        read = getattr(read, "value", read)
    return read


def _looks_after_itself(cls: Cls) -> bool:
    """With a hash of its own, a static object is compiled again when it changes."""
    return is_framework_module(cls) or member(cls.lineage, "__hash__") is not None


def _is_deliberate(change: Change, place: Place, reader: Function | None) -> bool:
    """Lazy initialisation, a cache, a context that is restored, or a change that JAX is told of."""
    module, function = change.module, change.module.function(change.node)
    for node in module.ancestors(change.node):
        if function and node is function.node:
            break
        if isinstance(node, ast.If) and _asks_if_set(node.test, place.name):
            return True
    if function is None or change.is_traced:
        return False
    decorators = map(ast.unparse, getattr(function.node, "decorator_list", []))
    if function == reader or any(map(_MANAGES_CONTEXT.search, [function.name, *decorators])):
        return True
    called = (last_name(n.func) for n in walk_executed(function.body) if isinstance(n, ast.Call))
    return any("clear_cache" in name for name in called if name)


def _asks_if_set(test: ast.expr, name: str) -> bool:
    match test:
        case ast.Compare(left, [ast.Is() | ast.NotIn()], [right]):
            return name in (last_name(left), last_name(right))
        case ast.UnaryOp(ast.Not(), operand):
            return name in ast.unparse(operand)
    return False
