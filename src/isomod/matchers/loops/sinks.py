"""The statements by which results leave a loop, without any later pass reading them."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from isomod.analysis.library.actions import words
from isomod.analysis.model.dataflow import free_reads, live_after, written_names
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import Class, qualified_name, refers_to
from isomod.analysis.model.reaching import reaching_bindings
from isomod.analysis.model.syntax import children_of, walk_all
from isomod.analysis.origins.declared_kinds import Kind
from isomod.analysis.origins.kinds import kind_before
from isomod.analysis.origins.steps import bound_value

_CONVERSIONS = words("builtins.float builtins.int builtins.bool numpy.asarray numpy.array")
_CONVERSIONS |= {"jax.device_get"}
STACKERS = words("stack array asarray", "jax.numpy.")
# These give the same for a list of equal arrays as for those arrays stacked.
_TAKE_LIST_OR_ARRAY = (
    STACKERS
    | words("concatenate vstack hstack", "jax.numpy.")
    | words("stack array asarray mean std", "numpy.")
    | {"builtins.len"}
)


class Into(Enum):
    APPEND = auto()
    PREPEND = auto()
    DICT = auto()
    SUM = auto()
    ROW = auto()  # `out = out.at[i].set(value)`
    VARIABLE = auto()  # A conversion that only other sinks read.
    HOST = auto()  # Any other statement that stays in Python, such as a print.


@dataclass(frozen=True)
class Sink:
    """`statement` is the comprehension where there is no statement."""

    statement: ast.stmt | ast.expr
    into: Into
    container: ast.Name | None
    value: ast.expr
    key: ast.expr | None = None
    # The reads of `container[-1]`, which make a recurrence of the list.
    looks_back: tuple[ast.Subscript, ...] = ()
    # What a statement of the host takes from the traced part.
    parts: tuple[ast.expr, ...] = ()

    @property
    def name(self) -> str:
        return self.container.id if self.container else ""

    @property
    def expressions(self) -> list[ast.expr]:
        if self.into is Into.HOST:
            return list(self.parts)
        return [self.key, self.value] if self.key else [self.value]


def sinks_in(module: Module, loop: ast.For | ast.While, body: Sequence[ast.stmt]) -> list[Sink]:
    found = [sink for statement in body if (sink := _as_sink(module, statement))]
    reads = free_reads(module, [loop])
    kept = []
    for sink in found:
        own = [other for other in found if other.name == sink.name]
        others = [s for s in body if all(s is not other.statement for other in own)]
        if sink.into is Into.VARIABLE:
            later = [o.statement for o in found[found.index(sink) + 1 :] if o.into is not sink.into]
            allowed = set(walk_all(later))
            is_sink = len(own) == 1 and sink.name not in live_after(module, loop)
        else:
            allowed = set(walk_all(o.statement for o in own))
            allowed -= set(walk_all(e for other in own for e in other.expressions))
            is_sink = _is_private(module, loop, sink)
        if is_sink and sink.name not in written_names(module, others):
            uses = [module.parent(r) for r in reads if r.id == sink.name and r not in allowed]
            back = [use for use in uses if isinstance(use, ast.Subscript) and _is_last(use, sink)]
            if not uses or (back == uses and len(own) == 1):
                kept.append(replace(sink, looks_back=tuple(back)))
    return kept


def _is_last(item: ast.Subscript, sink: Sink) -> bool:
    is_before_append = item.lineno <= (sink.statement.end_lineno or 0)
    return sink.into is Into.APPEND and is_before_append and ast.unparse(item.slice) == "-1"


def converted(module: Module, node: ast.expr) -> ast.expr | None:
    """`x` in `float(x)`, `x.item()` and other moves to the host."""
    if not isinstance(node, ast.Call) or node.keywords:
        return None
    if isinstance(node.func, ast.Attribute) and node.func.attr in ("item", "tolist"):
        return None if node.args else node.func.value
    is_conversion = qualified_name(module, node.func) in _CONVERSIONS and len(node.args) == 1
    return node.args[0] if is_conversion else None


def leaves_of(module: Module, node: ast.expr, computed: set[str]) -> Iterator[ast.expr]:
    """The parts of a result that JAX computes. Python goes on building the rest around them."""
    parts: list[ast.expr] | None = None
    if inner := converted(module, node):
        parts = [inner]
    elif isinstance(node, ast.Tuple | ast.List | ast.Dict | ast.JoinedStr | ast.FormattedValue):
        parts = [part for part in children_of(node) if isinstance(part, ast.expr)]
    elif isinstance(node, ast.Call) and (
        isinstance(refers_to(module, node.func), Class)
        or qualified_name(module, node.func) == "builtins.dict"
    ):
        parts = [*node.args, *(keyword.value for keyword in node.keywords)]
    if parts is not None:
        for part in parts:
            yield from leaves_of(module, part, computed)
    elif not isinstance(node, ast.Name | ast.Constant) or getattr(node, "id", None) in computed:
        yield node


def initial_value(module: Module, loop: ast.stmt, name: ast.Name) -> ast.expr | None:
    """What a variable holds when the loop starts, if one plain assignment decides that."""
    outer = [b for b in reaching_bindings(module, name) if not module.contains(loop, b)]
    if len(outer) != 1:
        return None
    return bound_value(module, outer[0])


def stacking_calls(module: Module, loop: ast.stmt, sink: Sink) -> list[ast.Call]:
    """The calls that read a list after the loop, if each would take its stacked items as well."""
    block = module.block(loop)
    start = sink.container and initial_value(module, loop, sink.container)
    if not isinstance(start, ast.List) or module.statement(start) not in block:
        return []
    calls = []
    for statement in block[block.index(loop) + 1 :]:
        for read in free_reads(module, [statement]):
            if read.id == sink.name:
                call = stacking_call(module, read)
                if call is None or module.frame(read) is not module.frame(loop):
                    return []
                calls.append(call)
        is_rebound = sink.name in written_names(module, [statement])
        if is_rebound and not isinstance(statement, ast.Assign):
            return []
        if is_rebound or sink.name not in live_after(module, statement):
            return calls
    return []


def stacking_call(module: Module, items: ast.expr) -> ast.Call | None:
    parent = module.parent(items)
    if isinstance(parent, ast.Subscript) and isinstance(parent.slice, ast.Slice):
        if ast.unparse(parent.slice) == "::-1" and parent.value is items:
            return stacking_call(module, parent)
    if isinstance(parent, ast.Call) and parent.args[:1] == [items]:
        return parent if qualified_name(module, parent.func) in _TAKE_LIST_OR_ARRAY else None
    return None


def _as_sink(module: Module, node: ast.stmt) -> Sink | None:
    match node:
        case ast.Expr(ast.Call(ast.Attribute(ast.Name() as name, "append"), [value], [])):
            return Sink(node, Into.APPEND, name, value)
        case ast.Expr(
            ast.Call(ast.Attribute(ast.Name() as name, "insert"), [ast.Constant(0), value], [])
        ):
            return Sink(node, Into.PREPEND, name, value)
        case ast.Assign([ast.Subscript(ast.Name() as name, key)], value):
            return Sink(node, Into.DICT, name, value, key)
        case ast.AugAssign(ast.Name() as name, ast.Add(), ast.List([value])):
            return None if isinstance(value, ast.Starred) else Sink(node, Into.APPEND, name, value)
        case ast.AugAssign(ast.Name() as name, ast.Add(), value):
            return Sink(node, Into.SUM, name, value)
        case ast.Assign([ast.Name(id=new)], ast.BinOp(ast.Name() as name, ast.Add(), value)) if (
            name.id == new
        ):
            return Sink(node, Into.SUM, name, value)
        case ast.Assign(
            [ast.Name(id=new)],
            ast.Call(
                ast.Attribute(
                    ast.Subscript(ast.Attribute(ast.Name() as name, "at"), ast.Name() as key), "set"
                ),
                [value],
                [],
            ),
        ) if name.id == new:
            return Sink(node, Into.ROW, name, value, key)
        case ast.Assign([ast.Name() as name], value) if converted(module, value):
            return Sink(node, Into.VARIABLE, name, value)
    return None


def _is_private(module: Module, loop: ast.stmt, sink: Sink) -> bool:
    """Whether nothing that the loop runs can see the container fill up."""
    assert sink.container is not None
    if sink.into in (Into.SUM, Into.ROW):
        immutable = (Kind.INT, Kind.FLOAT, Kind.ARRAY)
        return kind_before(module, sink.container, loop).kind in immutable
    start, frame = initial_value(module, loop, sink.container), module.frame(loop)
    if not isinstance(start, ast.Dict if sink.into is Into.DICT else ast.List):
        return False
    made = module.statement(start)
    if module.owner(sink.container) is not frame or len(getattr(made, "targets", [])) > 1:
        return False
    outermost = [found for found in module.loops(loop) if not module.contains(found, made)]
    end = (outermost[-1] if outermost else loop).end_lineno or 0
    return all(
        module.frame(read) is frame
        and (
            not made.lineno < read.lineno <= end
            or isinstance(module.parent(read), ast.Attribute | ast.Subscript | ast.AugAssign)
        )
        for read in module.reads(frame, sink.name)
    )
