"""Which results of a pmap's body are the same on every device.

A value varies if it depends on a split argument or on the device's place, other than through a
collective over the whole axis. What cannot be followed varies if one of its inputs does.
"""

import ast
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from isomod.analysis.effects.calls import reach_of
from isomod.analysis.interpret import Interpreter
from isomod.analysis.library.actions import words
from isomod.analysis.model.arguments import bind
from isomod.analysis.model.codebase import Codebase, remembered
from isomod.analysis.model.dataflow import free_reads
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.names import Class, Value, overriding, qualified_name, refers_to
from isomod.analysis.model.syntax import (
    Comprehension,
    FunctionNode,
    argument,
    children_of,
    has_star_arguments,
    walk_tree,
)
from isomod.analysis.model.transforms import PARTIALS, Transform, transforms
from isomod.analysis.origins.constants import strings
from isomod.analysis.origins.declared_kinds import Kind
from isomod.analysis.origins.kinds import library_result
from isomod.matchers.sharding.native.idioms import TREE_MAPS

_EQUALISING = words("psum pmean pmax pmin all_gather", "jax.lax.")
# Equal inputs give different results.
BY_PLACE = words("axis_index ppermute pshuffle psum_scatter all_to_all pswapaxes", "jax.lax.")
_MAY_DIFFER = BY_PLACE | words("jax.pure_callback jax.experimental.io_callback")
_METADATA = words("shape ndim dtype size")
_MUTATING = words("append extend insert update setdefault add")
_MAX_DEPTH = 6


@dataclass(frozen=True)
class Spread:
    """`is_leaf` means an array or a number. `objects` are the nodes that made what it holds.

    `parts` are those of a tuple by position, or of a dict or a record by name. `callee` is set
    for a callable that can be followed.
    """

    varies: bool = False
    is_leaf: bool = False
    objects: frozenset[ast.AST] = frozenset()
    parts: "Mapping[object, Spread]" = field(default_factory=dict)
    is_tuple: bool = False
    callee: "_Callee | None" = None


@dataclass(frozen=True)
class _Callee:
    """`call` is the `partial` or the `value_and_grad` that made it."""

    target: Function | str
    closure: "_Frame | None" = None
    positional: tuple[Spread, ...] = ()
    keywords: Mapping[str, Spread] = field(default_factory=dict)
    call: tuple[Module, ast.Call] | None = None


@dataclass
class _Run:
    axis: str | None
    # The objects that something which varies was stored in.
    changed: set[ast.AST] = field(default_factory=set)


def result_of(use: Transform, axis: str | None, varying: Sequence[bool]) -> Spread:
    """`varying` says of each argument whether devices get different values."""
    root, target = _Frame(use.module, _Run(axis), 0), use.target
    given = [Spread(varies, objects=frozenset({ast.Pass()})) for varies in varying]
    if isinstance(target, ast.expr):
        result = root.call(root.evaluate(target), given, {}, (use.module, None))
    else:
        result = root.enter_function(Function(use.module, target), None, given, {})
    return root.settled(result)


class _Frame(Interpreter[Spread, dict[str, Spread]]):
    def __init__(
        self, module: Module, run: _Run, depth: int, outer: "_Frame | None" = None
    ) -> None:
        super().__init__()
        self._module, self._run, self._depth, self._outer = module, run, depth, outer
        self._variables: dict[str, Spread] = {}
        self._results: list[Spread] = []

    def evaluate(self, node: ast.expr) -> Spread:
        match node:
            case ast.Name() if (found := self._variable(node.id)) is not None:
                return found
            case ast.Name() | ast.Attribute() if found := self._outside(node):
                return found
            case ast.Attribute(base, name):
                whole = self.evaluate(base)
                return (
                    Spread() if name in _METADATA and not whole.parts else self._part(whole, name)
                )
            case ast.Subscript(base, ast.Constant(key)):
                return self._part(self.evaluate(base), key)
            case ast.Tuple(items) if not any(isinstance(item, ast.Starred) for item in items):
                parts: dict[object, Spread] = dict(enumerate(map(self.evaluate, items)))
                return replace(self._mixed(parts.values(), node), parts=parts, is_tuple=True)
            case ast.Dict(keys, values) if all(isinstance(key, ast.Constant) for key in keys):
                names = (getattr(key, "value", None) for key in keys)
                parts = dict(zip(names, map(self.evaluate, values), strict=True))
                return replace(self._mixed(parts.values(), node), parts=parts)
            case ast.Lambda():
                return Spread(callee=_Callee(Function(self._module, node), self))
            case ast.Call():
                return self._called(node)
            case ast.IfExp():
                return self._joined(self.conditional(node))
            case ast.NamedExpr(target, value):
                self.store(target, found := self.evaluate(value))
                return found
            case _ if isinstance(node, Comprehension):
                before = dict(self._variables)
                item = self.comprehension(node)
                self._variables = {**self._variables, **before}
                return self._mixed([item], node)
        inner = [self.evaluate(part) for part in children_of(node) if isinstance(part, ast.expr)]
        operator = getattr(node, "op", None)
        is_leaf = isinstance(operator, ast.Sub | ast.USub | ast.Div | ast.Pow | ast.MatMult)
        is_leaf |= isinstance(operator, ast.Add) and any(part.is_leaf for part in inner)
        return self._leaf(inner) if is_leaf else self._mixed(inner, node)

    def store(self, target: ast.expr, value: Spread) -> None:
        if isinstance(target, ast.Name):
            self._variables[target.id] = value
        elif isinstance(target, ast.Attribute | ast.Subscript):
            self._change(self.evaluate(target.value), [value])

    def unpack(self, value: Spread, targets: list[ast.expr]) -> Sequence[Spread]:
        is_plain = not any(isinstance(target, ast.Starred) for target in targets)
        if value.is_tuple and is_plain and len(value.parts) == len(targets):
            return list(value.parts.values())
        return [self.element(value)] * len(targets)

    def element(self, iterable: Spread) -> Spread:
        return self._mixed([iterable])

    def update(self, node: ast.AugAssign) -> None:
        old, value = self.evaluate(node.target), self.evaluate(node.value)
        self._change(old, [value])
        self.store(node.target, self._mixed([old, value]))

    def leave(self, result: ast.expr | None) -> None:
        self._results.append(self.evaluate(result) if result else Spread())

    def save(self) -> dict[str, Spread]:
        return self._variables

    def resume(self, states: list[dict[str, Spread]]) -> None:
        names = {name for state in states for name in state}
        self._variables = {n: self._joined([s[n] for s in states if n in s]) for n in names}

    def statement(self, node: ast.AST) -> bool:
        if not isinstance(node, ast.For | ast.While):
            return super().statement(node)
        # A value may need many passes to move along a chain of variables.
        before = None
        while before != (before := {n for n, v in self._variables.items() if self._varies(v)}):
            if not super().statement(node):
                return False
        return True

    def other(self, node: ast.AST) -> None:
        if isinstance(node, ast.FunctionDef):
            callee = _Callee(Function(self._module, node), self)
            self._variables[node.name] = Spread(callee=callee)

    def settled(self, value: Spread) -> Spread:
        """With what was stored in it after it was made."""
        if value.objects & self._run.changed and not value.is_tuple:
            return Spread(varies=True)
        parts = {key: self.settled(part) for key, part in value.parts.items()}
        return replace(value, varies=self._varies(value), parts=parts)

    def call(
        self,
        held: Spread,
        positional: Sequence[Spread],
        keywords: Mapping[str, Spread],
        site: tuple[Module, ast.Call | None],
    ) -> Spread:
        inputs, callee = [*positional, *keywords.values()], held.callee
        if callee is None:
            if _holds_mutable_models(self._module.codebase):
                for given in [held, *inputs]:
                    self._change(given, inputs)
            is_unsure = _may_hide_a_place(self._module.codebase)
            return self._mixed([held, *inputs, Spread(is_unsure)], site[1])
        positional, keywords = [*callee.positional, *positional], {**callee.keywords, **keywords}
        target = callee.target
        if isinstance(target, str):
            return self._library(target, positional, keywords, [site, callee.call])
        if self._depth >= _MAX_DEPTH or not _is_transparent(target):
            return self._mixed([held, *inputs], site[1])
        return self.enter_function(target, callee.closure, positional, keywords)

    def enter_function(
        self,
        function: Function,
        closure: "_Frame | None",
        positional: Sequence[Spread],
        keywords: Mapping[str, Spread],
    ) -> Spread:
        frame = _Frame(function.module, self._run, self._depth + 1, closure)
        if any(isinstance(node, ast.Nonlocal | ast.Global) for node in walk_tree(function.node)):
            return Spread(varies=True)
        bound = bind(function.node, positional, keywords.items())
        frame._variables = {p.arg: given or Spread() for p, given in bound.given.items()}
        for starred in filter(None, (function.node.args.vararg, function.node.args.kwarg)):
            rest = [*bound.extra, *bound.extra_keywords.values()]
            frame._variables[starred.arg] = self._mixed(rest, starred)
        frame.run(function.body)
        return self._joined(frame._results or [Spread()])

    def _called(self, node: ast.Call) -> Spread:
        held, positional = self.evaluate(node.func), list(map(self.evaluate, node.args))
        keywords = {k.arg or str(n): self.evaluate(k.value) for n, k in enumerate(node.keywords)}
        if isinstance(node.func, ast.Attribute) and node.func.attr in _MUTATING:
            self._change(self.evaluate(node.func.value), [*positional, *keywords.values()])
        if has_star_arguments(node):
            return self._mixed([held, *positional, *keywords.values()], node)
        if isinstance(refers_to(self._module, node.func), Class):
            made = self._mixed([*positional, *keywords.values()], node)
            return replace(made, varies=made.varies or _may_hide_a_place(self._module.codebase))
        return self.call(held, positional, keywords, (self._module, node))

    def _library(
        self,
        name: str,
        positional: Sequence[Spread],
        keywords: Mapping[str, Spread],
        sites: Sequence[tuple[Module, ast.Call | None] | None],
    ) -> Spread:
        inputs = [*positional, *keywords.values()]
        calls = [(site[0], site[1]) for site in sites if site and site[1]]
        node = calls[0][1] if calls else None
        if name in _EQUALISING and positional and "axis_index_groups" not in keywords:
            axes = ((module, argument(call, 1, "axis_name")) for module, call in calls)
            if any(axis and strings(module, axis) == {self._run.axis} for module, axis in axes):
                return _equalised(self.settled(positional[0]), node)
        if name in PARTIALS and positional and (inner := positional[0].callee):
            bound = (*inner.positional, *positional[1:]), {**inner.keywords, **keywords}
            return Spread(callee=_Callee(inner.target, inner.closure, *bound, calls[0]))
        if name in TREE_MAPS and positional[1:]:
            leaves = [self._leaf([tree]) for tree in positional[1:]]
            return self._mixed([self.call(positional[0], leaves, {}, (self._module, None))], node)
        if name == "jax.value_and_grad" and positional:
            return Spread(callee=_Callee(_VALUE_AND_GRAD, None, tuple(inputs), {}, calls[0]))
        if name == _VALUE_AND_GRAD:
            return self._value_and_gradient(inputs, calls[-1][1])
        if name == "builtins.len":
            return Spread()
        if name.startswith("flax.nnx."):
            for given in inputs:
                self._change(given, inputs)
        inputs.append(Spread(name in _MAY_DIFFER))
        is_array = library_result(name) is Kind.ARRAY and name.startswith(_ON_ARRAYS)
        return self._leaf(inputs) if is_array else self._mixed(inputs, node)

    def _value_and_gradient(self, inputs: Sequence[Spread], maker: ast.Call) -> Spread:
        value, rest = self._leaf(inputs), self._mixed(inputs, maker)
        if has_aux := argument(maker, 2, "has_aux"):
            is_sure = ast.unparse(has_aux) == "True"
            value = replace(rest, parts={0: value, 1: rest}, is_tuple=True) if is_sure else rest
        return replace(rest, parts={0: value, 1: rest}, is_tuple=True)

    def _variable(self, name: str) -> Spread | None:
        if name in self._variables:
            return self._variables[name]
        return self._outer._variable(name) if self._outer else None

    def _outside(self, node: ast.Name | ast.Attribute) -> Spread | None:
        """Whatever the body takes from around the pmap is the same on every device."""
        root = node
        while isinstance(root, ast.Attribute) and isinstance(root.value, ast.Name | ast.Attribute):
            root = root.value
        if not isinstance(root, ast.Name) or self._variable(root.id) is not None:
            return None
        match found := refers_to(self._module, node):
            case str():
                return Spread(callee=_Callee(found))
            case Function(module, _) if found.owner_class:
                heirs = overriding(Class(module, found.owner_class), found.name)
                receiver = (Spread(),) * bool(found.receiver)
                return Spread() if heirs else Spread(callee=_Callee(found, None, receiver))
            case Function():
                return Spread(callee=_Callee(found))
            case Value(module, ast.Call() as made) if self._depth < _MAX_DEPTH:
                if qualified_name(module, made.func) in PARTIALS:
                    return _Frame(module, self._run, self._depth + 1).evaluate(made)
        return Spread(_depends_on_place(self._module, node), objects=frozenset({ast.Pass()}))

    def _varies(self, value: Spread, seen: frozenset[ast.AST] = frozenset()) -> bool:
        if value.varies or value.objects & self._run.changed:
            return True
        if (callee := value.callee) is None:
            return False
        held, target = [*callee.positional, *callee.keywords.values()], callee.target
        if isinstance(target, str):
            return target in _MAY_DIFFER or any(self._varies(one, seen) for one in held)
        if callee.closure and target.node not in seen:
            reads = free_reads(target.module, [target.node])
            held += filter(None, (callee.closure._variable(read.id) for read in reads))
        return _depends_on_place(target.module, target.node) or any(
            self._varies(one, seen | {target.node}) for one in held
        )

    def _change(self, holder: Spread, stored: Iterable[Spread]) -> None:
        if any(map(self._varies, stored)):
            self._run.changed |= holder.objects

    def _part(self, whole: Spread, key: object) -> Spread:
        is_intact = whole.is_tuple or not whole.objects & self._run.changed
        return whole.parts[key] if is_intact and key in whole.parts else self._mixed([whole])

    def _leaf(self, inputs: Iterable[Spread]) -> Spread:
        return Spread(any(map(self._varies, inputs)), is_leaf=True)

    def _mixed(self, inputs: Iterable[Spread], maker: ast.AST | None = None) -> Spread:
        given = list(inputs)
        objects = frozenset(filter(None, [maker])).union(*(one.objects for one in given))
        return Spread(any(map(self._varies, given)), objects=objects)

    def _joined(self, options: Sequence[Spread]) -> Spread:
        first = options[0]
        if all(option is first for option in options):
            return first
        joined = replace(self._mixed(options), is_leaf=all(option.is_leaf for option in options))
        if all(
            (o.parts.keys(), o.is_tuple) == (first.parts.keys(), first.is_tuple) for o in options
        ):
            parts = {key: self._joined([o.parts[key] for o in options]) for key in first.parts}
            return replace(joined, parts=parts, is_tuple=first.is_tuple)
        return joined


_VALUE_AND_GRAD = "the result of jax.value_and_grad"
_ON_ARRAYS = ("jax.numpy.", "jax.nn.")


def _equalised(value: Spread, maker: ast.AST | None) -> Spread:
    parts = {key: _equalised(part, maker) for key, part in value.parts.items()}
    objects = frozenset([maker] if maker and not value.is_leaf else [])
    return Spread(False, value.is_leaf, objects, parts, value.is_tuple)


def _is_transparent(function: Function) -> bool:
    layers = map(transforms(function.module).get, getattr(function.node, "decorator_list", []))
    return all(layer and layer.name == "jax.jit" for layer in layers)


@remembered
def _depends_on_place(module: Module, node: ast.expr | FunctionNode) -> bool:
    return any(_may_differ(home, part) for home, part in reach_of(module, [node]).nodes())


def _may_differ(module: Module, node: ast.AST) -> bool:
    return (
        isinstance(node, ast.Name | ast.Attribute) and qualified_name(module, node) in _MAY_DIFFER
    )


@remembered
def _may_hide_a_place(codebase: Codebase) -> bool:
    """Whether a call that cannot be resolved may lead to `axis_index` or its like."""
    bodies = {
        use.target
        for module in codebase.modules_matching("pmap")
        for use in transforms(module).values()
        if use.kind == "pmap"
    }
    names = {word for body in bodies for word in re.findall(r"\w+", _head(body))}
    pattern = "|".join(name.rpartition(".")[2] for name in sorted(_MAY_DIFFER))
    for module in (found for found in codebase.modules_matching(pattern) if not found.is_test):
        for node in (*module.nodes(ast.Name), *module.nodes(ast.Attribute)):
            if _may_differ(module, node):
                holders = [a for a in module.ancestors(node) if isinstance(a, FunctionNode)]
                if not any(h in bodies or getattr(h, "name", "") in names for h in holders):
                    return True
    return False


def _head(body: ast.AST) -> str:
    """The code of the function itself, under any `partial`."""
    while isinstance(body, ast.Call) and body.args:
        body = body.args[0]
    return "" if isinstance(body, FunctionNode) else ast.unparse(body)


@remembered
def _holds_mutable_models(codebase: Codebase) -> bool:
    """Calling an NNX module may store statistics of the batch in it."""
    return bool(codebase.files_naming("nnx"))
