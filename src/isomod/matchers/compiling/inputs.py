"""What some statements read from the code around them, as the arguments of a function."""

import ast
from collections.abc import Iterator, Sequence

from isomod.analysis.library import about
from isomod.analysis.library.actions import KeyUse
from isomod.analysis.model.dataflow import free_reads, live_before, written_names
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import qualified_name
from isomod.analysis.model.syntax import children_of, walk_all, walk_tree
from isomod.analysis.origins.declared_kinds import Kind
from isomod.analysis.origins.kinds import kind_of
from isomod.matchers.boundary.variation import changing
from isomod.matchers.compiling.step import work_of
from isomod.matchers.loops.arguments import Argument, argument_for

_ON_DEVICE = (Kind.ARRAY, Kind.TREE)
_OF_HOST_WORK = (
    ast.Name | ast.Attribute | ast.Subscript | ast.Slice | ast.Tuple | ast.Constant | ast.Call
) | (ast.BinOp | ast.UnaryOp | ast.operator | ast.unaryop | ast.keyword)
_CONDITIONAL = ast.If | ast.IfExp | ast.BoolOp | ast.For | ast.While | ast.FunctionDef


class Reads:
    """`host_work` holds the expressions that Python goes on evaluating, such as `x[rows]`."""

    def __init__(self, module: Module, statements: Sequence[ast.stmt]) -> None:
        self._module, self._statements = module, statements
        self._own = written_names(module, statements)
        self._reads = free_reads(module, work_of(statements))
        self._free = set(self._reads)
        loops = [loop for loop in module.loops(statements[0]) if isinstance(loop, ast.stmt)]
        self._varying = written_names(module, loops[:1])
        self._looped = written_names(module, loops)
        self.host_work = [node for part in work_of(statements) for node in self._host_work(part)]

    def arguments(self, outputs: Sequence[str]) -> list[Argument]:
        """Each local variable that is read before it is set, and each piece of host work."""
        module, moved = self._module, set(walk_all(self.host_work))
        live, groups = live_before(module, self._statements, outputs), dict[str, list[ast.expr]]()
        stores = (
            n for n in walk_all(self._statements) if isinstance(n, ast.Name) and n.id in self._own
        )
        for read in [*self._reads, *stores]:
            is_local = (
                module.owner(read) not in (None, module.scopes.top) or read.id in self._looped
            )
            if is_local and read.id in live and read not in moved:
                groups.setdefault(read.id, []).append(read)
        for node in self.host_work:
            groups.setdefault(ast.unparse(node), []).append(node)
        return [
            argument_for(module, nodes, varies=self._varies(nodes[0])) for nodes in groups.values()
        ]

    def fields_of(self, argument: Argument) -> list[Argument] | None:
        """The parts that are read of an object which cannot be passed whole, if each can be."""
        groups = dict[str, list[ast.expr]]()
        for node in argument.nodes:
            field = next(
                (f for f in self._paths(node) if self._field(argument, [f]).is_passable), None
            )
            if field is None or argument.name in self._own:
                return None
            groups.setdefault(ast.unparse(field), []).append(field)
        return [self._field(argument, nodes) for nodes in groups.values()]

    def _field(self, whole: Argument, nodes: list[ast.expr]) -> Argument:
        return argument_for(self._module, nodes, varies=whole.varies)

    def _paths(self, node: ast.AST) -> Iterator[ast.expr]:
        """`a.b` and then `a.b["c"]`, from the `a` in them."""
        while isinstance(parent := self._module.parent(node), ast.Attribute | ast.Subscript):
            is_fixed = isinstance(getattr(parent, "slice", ast.Constant(0)), ast.Constant)
            if parent.value is not node or not is_fixed:
                return
            yield (node := parent)

    def _varies(self, node: ast.expr) -> bool:
        if not isinstance(node, ast.Name):
            return True
        is_seen = argument_for(self._module, [node], varies=False).varies
        return is_seen or node.id in self._varying or bool(changing(self._module, node))

    def _host_work(self, node: ast.AST) -> Iterator[ast.expr]:
        if isinstance(node, ast.BinOp | ast.Subscript | ast.Call) and self._is_host_work(node):
            yield node
        elif not isinstance(node, _CONDITIONAL):
            for child in children_of(node):
                yield from self._host_work(child)

    def _picks_on_device(self, node: ast.AST) -> bool:
        match node:
            case ast.Subscript(value=ast.Attribute(attr="at")):
                return True
            case ast.Subscript(value=ast.Attribute() as field, slice=index):
                has_slice = any(isinstance(part, ast.Slice) for part in walk_tree(index))
                return not has_slice and kind_of(self._module, field).kind is Kind.ARRAY
        return False

    def _is_host_work(self, node: ast.expr) -> bool:
        module, parts = self._module, walk_tree(node)
        if not all(isinstance(part, _OF_HOST_WORK) for part in parts):
            return False
        if any(self._picks_on_device(part) for part in parts):
            return False
        names = [part for part in parts if isinstance(part, ast.Name)]
        if any(name.id in self._own or name not in self._free for name in names):
            return False
        calls = [qualified_name(module, p.func) or "" for p in parts if isinstance(p, ast.Call)]
        seeds = [name for name in calls if about(name).key_use is KeyUse.SEED]
        if not all(n in seeds or n.startswith(("numpy.", "math.", "builtins.")) for n in calls):
            return False
        is_drawn = any(name.startswith("numpy.random") for name in calls)
        kinds = [kind_of(module, name).kind for name in names if self._varies(name)]
        is_of_numbers = is_drawn or any(k in (Kind.INT, Kind.FLOAT, Kind.NUMPY) for k in kinds)
        if isinstance(node, ast.Subscript) and not module.codebase.observations:
            is_of_numbers |= Kind.UNKNOWN in kinds and not isinstance(node.slice, ast.Constant)
        is_arithmetic = isinstance(node, ast.BinOp) and kind_of(module, node).kind in _ON_DEVICE
        is_called = getattr(module.parent(node), "func", None) is node
        is_stored = not isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
        return is_of_numbers and not (is_arithmetic or is_called or is_stored)
