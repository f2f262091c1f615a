"""Loops whose numbers would change their type once they are rows of one JAX array."""

import ast
from collections.abc import Iterator

from isomod.analysis.library import about, about_member
from isomod.analysis.model.certainty import Certainty
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import Value, qualified_name, refers_to
from isomod.analysis.model.onward import uses_of
from isomod.analysis.model.syntax import brief, is_literal, last_name, walk_all, walk_tree
from isomod.analysis.model.transforms import transforms
from isomod.analysis.origins.declared_kinds import Kind, annotated_kind
from isomod.analysis.origins.kinds import kind_of
from isomod.analysis.origins.terms import Term, is_inexact
from isomod.matchers.loops.columns import Column
from isomod.matchers.loops.domain import Form
from isomod.matchers.loops.plan import Plan
from isomod.matchers.loops.seen import arrays_seen
from isomod.matchers.loops.sinks import Into

_PROMOTING = ast.Add | ast.Sub | ast.Mult | ast.Pow | ast.MatMult


def number_hazards(plan: Plan) -> Iterator[str]:
    for column in plan.columns:
        if _may_be_mixed(plan, column) and _keeps_item_types(plan):
            if not all(_is_made_float(*use) for use in uses(plan, column)):
                yield (
                    f"{_label(column)} may hold both integers and floats, and stacking them would "
                    "make floats of all the results"
                )
    if not plan.is_traced and (hazards := list(_numpy_hazards(plan))):
        plan.spares_numpy = _is_plain_map(plan)
        yield from () if plan.spares_numpy else hazards


def _is_plain_map(plan: Plan) -> bool:
    """`jnp.stack([f(x) for x in xs])`, which is short enough to keep beside the `vmap`."""
    if plan.carries or plan.sequential_because or plan.deciding_key or plan.hazards.indexed:
        return False
    if len(plan.columns) != 1 or len(plan.outputs) != 1 or plan.module.codebase.settings.batch_size:
        return False
    source, stackers = plan.columns[0].source, plan.outputs[0].stacked_by
    is_whole = source is not None and plan.domain.sequences == [source] and not source.is_reversed
    is_named = source is not None and isinstance(source.node, ast.Name)
    return is_whole and is_named and bool(stackers) and not plan.kept


def uses(plan: Plan, column: Column) -> Iterator[tuple[Module, ast.expr]]:
    """Of the column's rows."""
    traced = walk_all(plan.traced)
    named = [n for n in traced if isinstance(n, ast.Name) and n.id == column.name]
    for row in [*column.replaces, *named]:
        if isinstance(getattr(row, "ctx", ast.Load()), ast.Load):
            yield from uses_of(plan.module, row)


def _label(column: Column) -> str:
    node = (column.source and column.source.node) or column.array or column.expression
    return brief(node) if node else "the sequence"


def _may_be_mixed(plan: Plan, column: Column) -> bool:
    """A default or an annotation does not keep a caller from passing `(1, 0.5)`."""
    if column.kind not in (Kind.INT, Kind.FLOAT):
        return False
    parts = list(walk_tree(column.expression)) if column.expression else []
    if parts and isinstance(parts[0], ast.BinOp) and isinstance(parts[0].op, ast.Div):
        return False
    chooses = any(isinstance(p, ast.IfExp) or last_name(p) in ("min", "max") for p in parts)
    names = {column.name, *(part.id for part in parts if isinstance(part, ast.Name))}
    sequences = [s.node for s in plan.domain.sources if s.form is Form.HOST and s.target in names]
    sequences += [p.value for p in parts if isinstance(p, ast.Subscript)]
    is_open = not all(_is_of_one_type(plan.module, node) for node in sequences if node)
    return is_open or (chooses and column.kind is Kind.FLOAT)


def _is_of_one_type(module: Module, node: ast.expr) -> bool:
    value = refers_to(module, node)
    home, written = (value.module, value.node) if isinstance(value, Value) else (module, node)
    if isinstance(written, ast.List | ast.Tuple) and all(map(is_literal, written.elts)):
        return len({kind_of(home, item).kind for item in written.elts}) == 1
    is_range = isinstance(written, ast.Call) and last_name(written.func) == "range"
    return is_range or last_name(written) == "shape"


def _keeps_item_types(plan: Plan) -> bool:
    """Stacking, adding up or carrying the results gave them one type in the original too."""
    return any(
        not output.stacked_by and not (output.sink and output.sink.into in (Into.SUM, Into.ROW))
        for output in plan.outputs
    )


def _is_made_float(module: Module, node: ast.expr) -> bool:
    parent = module.parent(node)
    if isinstance(parent, ast.UnaryOp):
        return _is_made_float(module, parent)
    if isinstance(parent, ast.BinOp):
        other = parent.right if parent.left is node else parent.left
        is_float = is_inexact(Term(module, other), trusts_annotations=False)
        if isinstance(parent.op, ast.Div) or (isinstance(parent.op, _PROMOTING) and is_float):
            return True
        return isinstance(parent.op, _PROMOTING) and all(
            _is_made_float(*use) for use in uses_of(module, parent)
        )
    name = qualified_name(module, parent.func) if isinstance(parent, ast.Call) else None
    return about(name).gives_floats


def _numpy_hazards(plan: Plan) -> Iterator[str]:
    """NumPy works on its 64 bits until JAX is called, and the rewrite converts them first."""
    module, remedy = plan.module, "Annotate it as `jax.Array`, or convert it with `jnp.asarray`"
    doubted = {
        _label(column): list(uses(plan, column))
        for column in plan.columns
        if column.kind is Kind.ARRAY and not column.is_key
        if (node := (column.source and column.source.node) or column.array)
        and not is_jax_array(module, node)
    }
    for array in plan.hazards.indexed:
        row = module.parent(array)
        if isinstance(row, ast.Subscript) and not is_jax_array(module, array):
            doubted.setdefault(brief(array), []).extend(uses_of(module, row))
    rows = {node for found in doubted.values() for _, node in found}
    for label, found in doubted.items():
        for home, row in found:
            if not _is_compiled(home, row) and (step := _needs_all_bits(plan, home, row, rows)):
                yield f"if {label} is a NumPy array, {brief(step)} needs its 64 bits. {remedy}"
    meets_jax = plan.hazards.library_calls or any(
        c.start in (Kind.ARRAY, Kind.TREE, Kind.UNKNOWN) for c in plan.carries
    )
    is_unstacked = any(not output.stacked_by for output in plan.outputs) or not plan.outputs
    has_jax_rows = any(c.kind is Kind.ARRAY and _label(c) not in doubted for c in plan.columns)
    if doubted and is_unstacked and not meets_jax and not has_jax_rows:
        yield f"if {next(iter(doubted))} is a NumPy array, so are the results. {remedy}"


def is_jax_array(module: Module, node: ast.expr) -> bool:
    """A `.shape`, a docstring or the project's own calls leave room for a NumPy array."""
    known = kind_of(module, node)
    if known.kind not in (Kind.ARRAY, Kind.TREE):
        return False
    while isinstance(node, ast.Subscript):
        node = node.value
    bindings = module.bindings(node) if isinstance(node, ast.Name) else []
    annotations = [annotated_kind(getattr(found, "annotation", None)) for found in bindings]
    is_seen = arrays_seen(module, node) is not None
    return known.certainty is Certainty.CERTAIN or Kind.ARRAY in annotations or is_seen


def _is_compiled(module: Module, node: ast.expr) -> bool:
    """Behind a `jit`, the original saw 32 bits too."""
    function = module.function(node)
    decorators = getattr(function.node, "decorator_list", []) if function else []
    return any(decorator in transforms(module) for decorator in decorators)


def _needs_all_bits(
    plan: Plan, module: Module, row: ast.expr, rows: set[ast.expr]
) -> ast.AST | None:
    """A difference of nearby values, such as time stamps, or a remainder of large integers."""
    step = module.parent(row)
    if not isinstance(step, ast.BinOp):
        return None
    if isinstance(step.op, ast.Mod | ast.FloorDiv | ast.RShift):
        return step if step.left is row else None
    other = step.right if step.left is row else step.left
    if not isinstance(step.op, ast.Sub):
        return None
    if isinstance(other, ast.Constant):
        return step if isinstance(other.value, int | float) and abs(other.value) > 1e3 else None
    if isinstance(other, ast.Call) and about_member(getattr(other.func, "attr", None)).gives_arrays:
        other = getattr(other.func, "value", other)
    if isinstance(other, ast.Name) and other.id in [carry.name for carry in plan.carries]:
        values = [module.assigned_value(binding) for binding in module.bindings(other)]
        return step if any(_is_row(plan, value) for value in values) else None
    is_data = isinstance(other, ast.Name | ast.Attribute | ast.Subscript)
    return step if other in rows or (is_data and not is_jax_array(module, other)) else None


def _is_row(plan: Plan, node: ast.expr | None) -> bool:
    is_item = isinstance(node, ast.Name) and node.id in plan.domain.targets
    return is_item or isinstance(node, ast.Subscript)
