"""Host code that fetches piece by piece what one `device_get` could bring."""

import ast
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import get_args

from isomod.analysis.model.dataflow import written_names
from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import Loop, clause_of, last_name, walk_all
from isomod.analysis.observed.questions import held_by
from isomod.analysis.observed.records import Form
from isomod.analysis.origins.declared_kinds import Kind
from isomod.analysis.origins.kinds import kind_of
from isomod.analysis.values import facts_of, trace_at
from isomod.matchers.boundary.passes import always_run, pass_of
from isomod.matchers.boundary.steps import is_long, is_repeated
from isomod.matchers.boundary.transfers import is_only_fetched

_MANY = 3
_ORDERINGS = ast.Lt | ast.LtE | ast.Gt | ast.GtE | ast.Eq | ast.NotEq


@dataclass(frozen=True)
class Elements:
    """`loop` takes the `uses` one by one from `arrays`, which it indexes or runs over."""

    loop: Loop
    arrays: tuple[ast.expr, ...]
    uses: tuple[ast.expr, ...]
    # A use of an item that needs it as a JAX array.
    on_device: ast.expr | None = None


@dataclass(frozen=True)
class Together:
    """Neighbouring statements fetch each of the `reads`, or an entry of it, on its own."""

    reads: tuple[ast.Name, ...]
    uses: tuple[ast.expr, ...]


def elementwise(module: Module) -> Iterator[Elements]:
    loops: list[Loop] = [loop for kind in get_args(Loop) for loop in module.nodes(kind)]
    seen: set[ast.AST] = set()
    for loop in sorted(loops, key=lambda node: (node.lineno, node.col_offset)):
        for found in (_indexed(module, loop, seen), _iterated(module, loop)):
            if found and not trace_at(module, loop):
                seen.update(found.uses)
                if is_repeated(module, found.uses[0]) or is_long(module, loop):
                    yield found


def piecemeal(module: Module) -> Iterator[Together]:
    uses = [use for name in module.nodes(ast.Name) if (use := _entry_fetched(module, name))]
    by_statement = {s: list(group) for s, group in itertools.groupby(uses, module.statement)}
    blocks = {id(block): block for block in map(module.block, by_statement)}
    for block in blocks.values() if len(uses) >= _MANY else ():
        for _, statements in itertools.groupby(block, by_statement.__contains__):
            run = list(statements)
            always, written = set(always_run(run)), written_names(module, run)
            fetched = [
                u
                for s in run
                for u in by_statement.get(s, [])
                if u in always and not hasattr(s, "body")
            ]
            fetched = [
                u
                for u in fetched
                if _root(u).id not in written and module.scope(u) is module.frame(u)
            ]
            if len({ast.dump(use) for use in fetched}) >= _MANY and is_repeated(module, run[0]):
                yield Together(tuple(map(_root, fetched)), tuple(fetched))


def _root(use: ast.expr) -> ast.Name:
    return use if isinstance(use, ast.Name) else _root(getattr(use, "value", use))


def _entry_fetched(module: Module, name: ast.Name) -> ast.expr | None:
    use: ast.expr = name
    while isinstance(parent := module.parent(use), ast.Subscript) and isinstance(
        parent.slice, ast.Constant
    ):
        use = parent
    is_read = isinstance(getattr(use, "ctx", None), ast.Load)
    return use if is_read and is_only_fetched(module, use) and _is_on_device(module, use) else None


def _is_on_device(module: Module, node: ast.expr) -> bool:
    if seen := held_by(module, node):
        return all(held.form in (Form.JAX_ARRAY, Form.TREE) and not held.is_tracer for held in seen)
    facts = facts_of(module, node)
    return bool(facts) and all(fact.is_device for fact in facts)


def _indexed(module: Module, loop: Loop, seen: set[ast.AST]) -> Elements | None:
    changed = written_names(module, [loop])
    uses = [
        node
        for node in walk_all(pass_of(loop))
        if isinstance(node, ast.Subscript) and isinstance(node.value, ast.Name) and node not in seen
        if node.value.id not in changed
        and module.owner(node.value) is module.frame(loop).owner(node.value.id)
        if isinstance(node.ctx, ast.Load) and _is_host_use(module, node)
        if kind_of(module, node.value).kind is Kind.ARRAY and _is_on_device(module, node.value)
        if all(
            kind_of(module, i).kind is Kind.INT for i in getattr(node.slice, "elts", [node.slice])
        )
        if not isinstance(node.slice, ast.Constant)
    ]
    return Elements(loop, tuple(use.value for use in uses), tuple(uses)) if uses else None


def _iterated(module: Module, loop: Loop) -> Elements | None:
    clause = clause_of(loop)
    for target, items in _pairs(clause.target, clause.iter) if clause else ():
        whole = (
            getattr(items.func, "value", items)
            if _is_entries(items) and isinstance(items, ast.Call)
            else items
        )
        owner = module.owner(target)
        reads = module.reads(owner, target.id) if owner else []
        uses = [
            read for read in reads if module.contains(loop, read) and _is_host_use(module, read)
        ]
        if uses and _is_on_device(module, whole):
            other = next((read for read in reads if read not in uses), None)
            return Elements(loop, (items,), tuple(uses), other)
    return None


def _is_entries(items: ast.expr) -> bool:
    return isinstance(items, ast.Call) and last_name(items.func) == "items" and not items.args


def _pairs(target: ast.expr, items: ast.expr) -> Iterator[tuple[ast.Name, ast.expr]]:
    """Each variable of a loop, with the sequence that it comes from."""
    name = last_name(items.func) if isinstance(items, ast.Call) else None
    parts, given = getattr(target, "elts", []), getattr(items, "args", [])
    if isinstance(target, ast.Name):
        yield target, items
    elif _is_entries(items) and len(parts) == 2 and isinstance(parts[1], ast.Name):
        yield parts[1], items
    elif name == "enumerate" and len(parts) == 2 and given:
        yield from _pairs(parts[1], given[0])
    elif name == "zip" and len(parts) == len(given):
        for part, sequence in zip(parts, given, strict=True):
            yield from _pairs(part, sequence)


def _is_host_use(module: Module, node: ast.expr) -> bool:
    """Also a test against a Python number, which NumPy 2 rounds to its dtype as JAX does."""
    match parent := module.parent(node):
        case ast.Compare(left, [operator], [right]) if isinstance(operator, _ORDERINGS):
            other = kind_of(module, right if left is node else left).kind
            has_numpy_2 = module.codebase.target_jax >= (0, 7, 2)
            is_exact = other in (Kind.INT, Kind.ARRAY) or (other is Kind.FLOAT and has_numpy_2)
            return is_exact and _is_host_use(module, parent)
        case ast.UnaryOp(op=ast.Not()):
            return True
        case ast.BoolOp() | ast.Call(func=ast.Name(id="abs")):
            return _is_host_use(module, parent)
    return is_only_fetched(module, node)
