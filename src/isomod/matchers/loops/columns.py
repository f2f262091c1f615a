"""The inputs that vary by pass, each as one array with a row per pass.

Python computes with exact integers and 64-bit floats, and a tracer does not. So arithmetic on the
loop variable, and keys made from it, stay in Python, and only their results are stacked.
"""

import ast
import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from isomod.analysis.library import about
from isomod.analysis.library.actions import KeyUse, words
from isomod.analysis.model.dataflow import free_reads, written_names
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import qualified_name
from isomod.analysis.model.syntax import children_of, is_literal, walk_all, walk_executed, walk_tree
from isomod.analysis.origins.declared_kinds import Kind
from isomod.analysis.origins.kinds import Known, kind_of
from isomod.matchers.loops.domain import Domain, Form, Source

_SCALAR_FUNCTIONS = words("min max abs float int len round pow", "builtins.") | words(
    "sqrt exp log sin cos", "numpy."
)
_CONDITIONAL = ast.Lambda | ast.ListComp | ast.GeneratorExp | ast.DictComp | ast.IfExp | ast.BoolOp
_SIMPLE = ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Expr | ast.expr


@dataclass
class Column:
    """Rows come from a `source`, from evaluating an `expression`, or from an indexed `array`.

    The body knows a row by `name`, or else the row takes the place of the nodes in `replaces`.
    """

    kind: Kind
    name: str | None = None
    source: Source | None = None
    expression: ast.expr | None = None
    array: ast.expr | None = None
    # Where each row is a window of the array, its width.
    width: ast.expr | None = None
    known: Known = field(default_factory=Known)
    is_key: bool = False
    # The host makes its rows in a loop of their own, ahead of the traced part.
    is_drawn: bool = False
    replaces: list[ast.expr] = field(default_factory=list)


class HostWork:
    """`definitions` are the body's variables that Python can work out ahead of the loop."""

    def __init__(
        self,
        module: Module,
        domain: Domain,
        body: Sequence[ast.stmt],
        carried: set[str],
        collected: set[str],
    ) -> None:
        self._module, self._domain = module, domain
        self._varying = written_names(module, body) | domain.targets | collected
        self._hosts = {s.target: s for s in domain.sources if s.form is not Form.ARRAY}
        self._keys: set[str] = set()
        self.definitions: dict[str, ast.Assign] = {}
        for statement in body:
            match statement:
                case ast.Assign([ast.Name(id=name)], value) if name not in carried | domain.targets:
                    others = written_names(module, [s for s in body if s is not statement])
                    if name not in others and self._is_hoistable(value):
                        self._keys |= {name} if self._is_key(value) else set()
                        self.definitions[name] = statement

    def is_host(self, node: ast.expr) -> bool:
        """Whether an expression is arithmetic on the loop's Python values and on constants."""
        module = self._module
        match node:
            case ast.Constant(value=value):
                return isinstance(value, int | float)
            case ast.Name(id=name) if name in self._varying:
                return name in self._hosts or name in self.definitions.keys() - self._keys
            case ast.Subscript(value=whole, slice=index) if self._is_fixed(whole):
                is_table = kind_of(module, whole).kind in (Kind.NUMBERS, Kind.NUMPY)
                return (is_table or getattr(whole, "attr", "") == "shape") and self.is_host(index)
            case ast.Name() | ast.Attribute():
                has_index = any(source.form is not Form.HOST for source in self._hosts.values())
                kinds = (Kind.INT, Kind.FLOAT, Kind.NUMPY, *[Kind.UNKNOWN] * has_index)
                return self._is_fixed(node) and kind_of(module, node).kind in kinds
            case ast.Call(func=callee, args=args, keywords=[]):
                name = qualified_name(module, callee) or ""
                if name == "builtins.len":
                    return self._is_fixed(node)
                is_scalar = name in _SCALAR_FUNCTIONS or name.startswith("math.")
                return is_scalar and all(map(self.is_host, args))
            case ast.BinOp() | ast.UnaryOp() | ast.Compare() | ast.IfExp() | ast.BoolOp():
                parts = (part for part in children_of(node) if isinstance(part, ast.expr))
                return all(map(self.is_host, parts))
        return False

    def columns(self, traced: Sequence[ast.stmt | ast.expr]) -> list[Column]:
        """What the traced part of the body needs. Equal expressions share a column."""
        module, found = self._module, dict[str, Column]()
        rows = [node for node in walk_all(traced) if self._is_row(node) or self._is_window(node)]
        for row in rows:
            assert isinstance(row, ast.Subscript)
            column = Column(Kind.ARRAY, array=row.value, known=kind_of(module, row.value))
            column.width = getattr(getattr(row.slice, "upper", None), "right", None)
            found.setdefault(ast.unparse(row), column).replaces.append(row)
        for node in self._all_hoisted(traced):
            found.setdefault(ast.unparse(node), self._computed(node)).replaces.append(node)
        replaced = set(walk_all(node for column in found.values() for node in column.replaces))
        replaced.update(walk_all(self.first_pass_tests(traced)))
        reads = {read.id for read in free_reads(module, traced) if read not in replaced}
        named = [
            Column(item_kind(source), source.target, source, known=source.known)
            for source in self._domain.sources
            if source.target in reads
        ]
        named += [
            self._computed(statement.value, name)
            for name, statement in self.definitions.items()
            if name in reads
        ]
        return [*named, *found.values()]

    def first_pass_tests(self, traced: Sequence[ast.stmt | ast.expr]) -> dict[ast.expr, bool]:
        """Branches on `i == 0` and its opposites, each with its value on the first pass."""
        forms = {
            f"{source.target} {test} 0": test == "=="
            for source in self._domain.sources
            if source.counts_from_zero or (source.form is Form.POSITION and not source.bounds)
            if not source.is_reversed
            for test in ("==", "!=", ">")
        }
        hoisted = set(walk_all(self._all_hoisted(traced)))
        return {
            node.test: forms[ast.unparse(node.test)]
            for node in walk_executed(traced)
            if isinstance(node, ast.If | ast.IfExp) and node not in hoisted
            if ast.unparse(node.test) in forms and not self._is_fixed(node.test)
        }

    def _all_hoisted(self, traced: Sequence[ast.stmt | ast.expr]) -> list[ast.expr]:
        return [n for part in traced if isinstance(part, _SIMPLE) for n in self._hoisted(part)]

    def inlined(self, node: ast.expr) -> ast.expr:
        """A copy that reads the loop's targets in place of the body's variables."""
        work = self

        class Inline(ast.NodeTransformer):
            def visit_Name(self, name: ast.Name) -> ast.expr:
                found = work.definitions.get(name.id)
                return work.inlined(found.value) if found else name

        result: ast.expr = Inline().visit(copy.deepcopy(node))
        return result

    def _computed(self, node: ast.expr, name: str | None = None) -> Column:
        is_key = self._is_key(node)
        kind = Kind.ARRAY if is_key else self._number_kind(node)
        return Column(kind, name, expression=self.inlined(node), is_key=is_key)

    def _number_kind(self, node: ast.expr) -> Kind:
        kinds = set()
        for part in walk_tree(node):
            if isinstance(part, ast.Name) and part.id in self.definitions:
                kinds.add(self._number_kind(self.definitions[part.id].value))
            elif isinstance(part, ast.Name) and part.id in self._hosts:
                kinds.add(item_kind(self._hosts[part.id]))
            elif isinstance(part, ast.Name | ast.Attribute | ast.Constant | ast.Call):
                kinds.add(kind_of(self._module, part).kind)
            elif isinstance(part, ast.Div):
                kinds.add(Kind.FLOAT)
        is_listed = isinstance(node, ast.Subscript) and Kind.NUMBERS in kinds
        if Kind.NUMPY in kinds:
            return Kind.NUMPY
        return Kind.FLOAT if Kind.FLOAT in kinds or is_listed else Kind.INT

    def _hoisted(self, node: ast.AST) -> Iterator[ast.expr]:
        """Only what every pass evaluates, since evaluating anything else could raise."""
        if isinstance(node, ast.expr) and self._is_hoistable(node):
            if not isinstance(node, ast.Name) and not self._is_near_index(node):
                yield node
        elif not isinstance(node, _CONDITIONAL | ast.Slice):
            for child in children_of(node):
                yield from self._hoisted(child)

    def _is_hoistable(self, node: ast.expr) -> bool:
        if self._is_fixed(node):
            return False
        if self._is_key(node):
            return True
        # Arithmetic on the items of a list of arrays would be stacked although it may be ragged.
        sources = [self._hosts.get(read.id) for read in free_reads(self._module, [node])]
        return self.is_host(node) and all(
            source.known.kind in (Kind.NUMBERS, Kind.NUMPY) for source in sources if source
        )

    def _is_key(self, node: ast.expr) -> bool:
        if not isinstance(node, ast.Call) or not all(map(self._is_fixed, node.keywords)):
            return False
        name = qualified_name(self._module, node.func)
        if name == "jax.random.fold_in" and len(node.args) == 2:
            base, data = node.args
            return self._is_fixed(base) and self._is_seed(data) and not self._is_near_index(data)
        return (
            about(name).key_use is KeyUse.SEED
            and len(node.args) == 1
            and self._is_seed(node.args[0])
        )

    def _is_seed(self, node: ast.expr) -> bool:
        if isinstance(node, ast.BinOp):
            return all(self._is_fixed(s) or self._is_seed(s) for s in (node.left, node.right))
        return self.is_host(node)

    def _is_near_index(self, node: ast.expr) -> bool:
        """`i` or `i + 1`, for an `i` that starts at a known place and so fits into 32 bits."""
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
            step = getattr(node.right, "value", None)
            return type(step) is int and step < 2**16 and self._is_near_index(node.left)
        source = self._hosts.get(node.id) if isinstance(node, ast.Name) else None
        if source is None or source.form is Form.HOST:
            return False
        is_descending = len(source.bounds) == 3 and ast.unparse(source.bounds[2]) == "-1"
        starts_small = all(map(is_literal, source.bounds[:1]))
        return source.counts_from_zero or starts_small or is_descending

    def _is_fixed(self, node: ast.AST) -> bool:
        return not any(read.id in self._varying for read in free_reads(self._module, [node]))

    def _is_row(self, node: ast.AST) -> bool:
        """`xs[i]`, where `i` runs over all of `xs`."""
        module, (source, *others) = self._module, self._domain.sources
        if others or not source.counts_from_zero or not isinstance(node, ast.Subscript):
            return False
        if ast.unparse(node.slice) != source.target or not isinstance(node.value, ast.Name):
            return False
        count, name = source.bounds[0], node.value
        if isinstance(count, ast.Name) and hasattr(count, "lineno"):
            count = module.only_value(count) or count
        return (
            ast.unparse(count) in (f"len({name.id})", f"{name.id}.shape[0]")
            and len(module.bindings(name)) == 1
            and self._is_fixed(name)
            and not self._is_fixed(node.slice)
            and kind_of(module, name).kind is Kind.ARRAY
        )

    def _is_window(self, node: ast.AST) -> bool:
        """`xs[i : i + w]`, where `i` stops before a window can be cut short."""
        source, *others = self._domain.sources
        match node:
            case ast.Subscript(
                ast.Name() as name,
                ast.Slice(ast.Name() as i, ast.BinOp(ast.Name() as j, ast.Add(), width), None),
            ) if source.form is Form.RANGE and not others and i.id == j.id == source.target:
                bounds = [ast.unparse(bound) for bound in source.bounds]
                stop = bounds[0] if len(bounds) == 1 else bounds[1] if bounds[0] == "0" else None
                lengths = (f"len({name.id})", f"{name.id}.shape[0]")
                size = ast.unparse(width)
                return (
                    stop in [f"{n} - {size}{extra}" for n in lengths for extra in ("", " + 1")]
                    and isinstance(width, ast.Name | ast.Attribute | ast.Constant)
                    and self._is_fixed(ast.Tuple([name, width], ast.Load()))
                    and kind_of(self._module, name).kind is Kind.ARRAY
                )
        return False


def item_kind(source: Source) -> Kind:
    if source.form is not Form.HOST:
        return Kind.ARRAY if source.form is Form.ARRAY else Kind.INT
    if source.known.kind is Kind.NUMBERS:
        return Kind.FLOAT if source.known.has_floats else Kind.INT
    return Kind.NUMPY if source.known.kind is Kind.NUMPY else Kind.UNKNOWN
