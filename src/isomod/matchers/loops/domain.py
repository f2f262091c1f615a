"""What a loop runs over, whether it is a `for`, a counting `while` or a comprehension."""

import ast
from dataclasses import dataclass, replace
from enum import Enum, auto

from isomod.analysis.model.dataflow import free_reads, written_names
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import Value, qualified_name, refers_to
from isomod.analysis.model.reaching import reaching_bindings
from isomod.analysis.model.syntax import has_star_arguments, last_name, walk_all, walk_tree
from isomod.analysis.origins.declared_kinds import Kind
from isomod.analysis.origins.kinds import Known, kind_of
from isomod.matchers.loops import LookAlike

Collected = ast.ListComp | ast.GeneratorExp | ast.DictComp
AnyLoop = ast.For | ast.While | Collected
_BARS = {f"tqdm.{home}{name}" for home in ("", "auto.", "notebook.") for name in ("tqdm", "trange")}


class Form(Enum):
    RANGE = auto()
    POSITION = auto()  # The count that `enumerate` adds.
    ARRAY = auto()
    HOST = auto()  # Anything else that Python can iterate.


@dataclass(frozen=True)
class Source:
    """One sequence, and the variable that takes its items. `bounds` are those of a `range`."""

    target: str
    form: Form
    node: ast.expr | None = None
    bounds: tuple[ast.expr, ...] = ()
    known: Known = Known(Kind.NUMBERS)  # noqa: RUF009
    is_reversed: bool = False

    @property
    def counts_from_zero(self) -> bool:
        return self.form is Form.RANGE and len(self.bounds) == 1


@dataclass(frozen=True)
class Domain:
    """`start` and `increment` are the statements that manage a `while` loop's counter."""

    sources: tuple[Source, ...]
    is_strict: bool = False
    start: ast.Assign | None = None
    increment: ast.stmt | None = None
    # The call that puts a progress bar around the items.
    bar: ast.Call | None = None

    @property
    def targets(self) -> set[str]:
        return {source.target for source in self.sources}

    @property
    def sequences(self) -> list[Source]:
        return [source for source in self.sources if source.form is not Form.POSITION]


def domain_of(module: Module, loop: AnyLoop) -> Domain:
    if isinstance(loop, ast.While):
        return _counted(module, loop)
    if isinstance(loop, ast.For):
        target, items = loop.target, loop.iter
    else:
        first, *others = loop.generators
        if others or first.ifs or first.is_async:
            raise LookAlike("the comprehension filters, or has several `for` clauses")
        target, items = first.target, first.iter
    is_strict = any(
        isinstance(node, ast.keyword) and node.arg == "strict" and getattr(node.value, "value", 1)
        for node in walk_tree(items)
    )
    name = qualified_name(module, items.func) if isinstance(items, ast.Call) else None
    if isinstance(items, ast.Call) and isinstance(loop, ast.For) and items.args and name in _BARS:
        if not isinstance(target, ast.Name):
            raise LookAlike("its items are containers")
        is_range = name.endswith("trange")
        sources = (
            [Source(target.id, Form.RANGE, bounds=tuple(items.args))]
            if is_range
            else _sources(module, target, items.args[0])
        )
        if any(
            isinstance(node, ast.Call) and last_name(node.func) not in ("range", "len")
            for node in walk_all(items.args)
        ):
            raise LookAlike("what its progress bar runs over cannot be evaluated twice")
        if sources[0].form is Form.HOST:
            raise LookAlike("it may run over a generator")
        return Domain(tuple(sources), bar=items)
    return Domain(tuple(_sources(module, target, items)), is_strict)


def literal_count(module: Module, domain: Domain) -> int | None:
    """The number of passes, where the code spells it out."""
    source, *others = domain.sequences
    if others:
        return None
    node = source.node and _constant(module, source.node)
    if isinstance(node, ast.Tuple) or (isinstance(node, ast.List) and node is source.node):
        return len(node.elts)
    bounds = source.bounds
    if isinstance(node, ast.Call) and qualified_name(module, node.func) == "jax.numpy.arange":
        bounds = tuple(node.args)
    try:
        return len(range(*(ast.literal_eval(_constant(module, bound)) for bound in bounds)))
    except (ValueError, TypeError):
        return None


def _constant(module: Module, node: ast.expr) -> ast.expr:
    value = refers_to(module, node) if isinstance(node, ast.Name) else None
    return value.node if isinstance(value, Value) and value.module is module else node


def _sources(module: Module, target: ast.expr, items: ast.expr) -> list[Source]:
    if isinstance(items, ast.Call) and not has_star_arguments(items):
        name, args = qualified_name(module, items.func), items.args
        parts = target.elts if isinstance(target, ast.Tuple) else []
        if name == "builtins.range" and isinstance(target, ast.Name):
            starts_at_zero = len(args) == 2 and getattr(args[0], "value", None) == 0
            return [Source(target.id, Form.RANGE, bounds=tuple(args[starts_at_zero:]))]
        if name == "builtins.reversed" and isinstance(target, ast.Name) and args:
            (inner,) = _sources(module, target, args[0])
            return [replace(inner, is_reversed=not inner.is_reversed)]
        if name == "builtins.zip" and parts and len(parts) == len(args):
            return [s for pair in zip(parts, args, strict=True) for s in _sources(module, *pair)]
        if name == "builtins.enumerate" and len(parts) == 2 and isinstance(parts[0], ast.Name):
            start = (*args[1:], *(keyword.value for keyword in items.keywords))
            position = Source(parts[0].id, Form.POSITION, bounds=start)
            return [position, *_sources(module, parts[1], args[0])]
    if not isinstance(target, ast.Name):
        raise LookAlike("its items are containers")
    known = kind_of(module, items)
    is_handed_in = isinstance(items, ast.Attribute) or (
        isinstance(items, ast.Name) and all(isinstance(b, ast.arg) for b in module.bindings(items))
    )
    if known.kind not in (Kind.ARRAY, Kind.NUMBERS, Kind.NUMPY) and not is_handed_in:
        raise LookAlike("it may run over a data loader or a progress bar")
    form = Form.ARRAY if known.kind is Kind.ARRAY else Form.HOST
    return [Source(target.id, form, items, known=known)]


def _counted(module: Module, loop: ast.While) -> Domain:
    """`i = 0`, `while i < n:` and `i += 1` make a `range`."""
    match loop.test:
        case ast.Compare(ast.Name() as counter, [ast.Lt() | ast.LtE() as test], [stop]):
            pass
        case _:
            raise LookAlike("the `while` does not count")
    steps = [node for node in loop.body if counter.id in written_names(module, [node])]
    forms = (f"{counter.id} += 1", f"{counter.id} = {counter.id} + 1")
    if len(steps) != 1 or ast.unparse(steps[0]) not in forms:
        raise LookAlike("the `while` does not count")
    rest = loop.body[loop.body.index(steps[0]) + 1 :]
    outer = [b for b in reaching_bindings(module, counter) if not module.contains(loop, b)]
    start = module.parent(outer[0]) if len(outer) == 1 else None
    if (
        any(read.id == counter.id for read in free_reads(module, rest))
        or not isinstance(start, ast.Assign)
        or start not in module.block(loop)
        or type(getattr(start.value, "value", None)) is not int
        or kind_of(module, stop).kind is not Kind.INT
        or written_names(module, [loop]) & {read.id for read in free_reads(module, [stop])}
    ):
        raise LookAlike("the `while` does not count from one known integer to another")
    if isinstance(test, ast.LtE):
        stop = ast.BinOp(stop, ast.Add(), ast.Constant(1))
    bounds = (stop,) if ast.literal_eval(start.value) == 0 else (start.value, stop)
    return Domain((Source(counter.id, Form.RANGE, bounds=bounds),), False, start, steps[0])
