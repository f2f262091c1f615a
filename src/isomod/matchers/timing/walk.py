"""Follows work onto the device, and the waits for it, through expressions and project calls."""

import ast
import re
from collections.abc import Sequence
from dataclasses import replace

from isomod.analysis.effects.calls import reach_of
from isomod.analysis.library import about, about_member
from isomod.analysis.library.actions import Work
from isomod.analysis.model.codebase import remembered
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import Class, qualified_name, refers_to
from isomod.analysis.model.syntax import Comprehension, all_parameters, children_of
from isomod.analysis.origins.steps import Origin
from isomod.analysis.origins.walk import origins
from isomod.analysis.values import value_of
from isomod.analysis.values.runnables import Runnable, runnables
from isomod.analysis.values.signatures import Signature
from isomod.analysis.values.transformations import static_parameters
from isomod.matchers.timing.clocks import reads_clock, timed_callable
from isomod.matchers.timing.queue import Held, joined
from isomod.matchers.timing.statements import StatementWalk
from isomod.matchers.timing.variants import Variant

_MAX_CALL_DEPTH = 4
_MAX_STEPS = 20_000
_HAS_MODELS = re.compile(r"(?m)^\s*(import|from) (flax|haiku)\b")

# Arguments by position or keyword, each with its expression.
Arguments = dict[int | str, tuple[Held, Origin | None]]


class Walk(StatementWalk):
    def __init__(self, module: Module) -> None:
        super().__init__(module)
        self._steps = 0
        self._given: dict[ast.AST, Origin] = {}

    def run_in(self, module: Module, statements: Sequence[ast.AST]) -> None:
        outer, self.module = self.module, module
        self.run(statements)
        self.module = outer

    def evaluate(self, node: ast.expr) -> Held:
        self._steps += 1
        module = self.module
        match node:
            case ast.Name(id=name):
                return self.variables.get((module.owner(node), name), Held())
            case ast.Attribute(value=holder, attr=name):
                whole = self.evaluate(holder)
                field = self.variables.get((".", name), Held(is_lost=not whole.stamp))
                both = field if field.reading else joined([whole, field])
                return Held() if about_member(name).is_metadata else both
            case ast.Call():
                return self._call(module, node)
            case ast.BinOp():
                return self._arithmetic(module, node)
            case ast.NamedExpr(target=target, value=value):
                self.assign(target, held := self.evaluate(value))
                return held
            case ast.Lambda():
                return Held()
        if isinstance(node, Comprehension):
            for clause in node.generators:
                self.assign(clause.target, joined([self.evaluate(clause.iter)]))
        parts = (part for part in children_of(node) if isinstance(part, ast.expr))
        held = joined(items := tuple(map(self.evaluate, parts)))
        match node:
            case ast.Tuple() if isinstance(module.parent(node), ast.Assign):
                return replace(held, items=items)
            case ast.Compare(ops=[ast.Is() | ast.IsNot()]):
                return Held()
            case ast.FormattedValue() | ast.BoolOp() | ast.Yield():
                self.queue.wait(held.stamp)
        return held

    def _put(self, node: ast.expr, *, is_heavy: bool) -> Held:
        return self.queue.put((*self.calls, node), is_heavy, None, Variant())

    def _variant(self, callee: Runnable, given: Arguments) -> Variant:
        static = callee.compiler and static_parameters(callee.compiler)
        if not static or callee.value is not callee.compiler:
            return Variant()
        passed = tuple((place, self._behind(found)) for place, (_, found) in given.items() if found)
        return Variant(passed, static.positions | static.names)

    def _behind(self, origin: Origin) -> Origin:
        """A parameter is what the call that is being walked passes for it."""
        for _ in range(_MAX_CALL_DEPTH):
            bindings = _bindings(origin.module, origin.node)
            origin = self._given.get(bindings[0], origin) if len(bindings) == 1 else origin
        return origin

    def _is_on_device(self, module: Module, node: ast.expr, held: Held) -> bool:
        return held.is_on_device or (
            isinstance(node, ast.Name) and value_of(module, node).is_device
        )

    def _arithmetic(self, module: Module, node: ast.BinOp) -> Held:
        left, right = self.evaluate(node.left), self.evaluate(node.right)
        if isinstance(node.op, ast.Sub) and left.reading and right.reading:
            self.measure(node, right.reading, left.reading)
            return Held()
        if isinstance(node.op, ast.Mod) and isinstance(node.left, ast.Constant):
            self.queue.wait(right.stamp)
            return Held()
        sides = ((node.left, left), (node.right, right))
        if any(self._is_on_device(module, side, held) for side, held in sides):
            return self._put(node, is_heavy=isinstance(node.op, ast.MatMult))
        return joined([left, right])

    def _call(self, module: Module, call: ast.Call) -> Held:
        if reads_clock(module, call):
            return Held(reading=self.queue.read(self.calls[0] if self.calls else call))
        if timed := timed_callable(module, call):
            return self._timeit(module, call, timed)
        callee = call.func
        holder = callee.value if isinstance(callee, ast.Attribute) else callee
        receiver = self.evaluate(holder)
        pairs: list[tuple[int | str, ast.expr]] = [*enumerate(call.args)]
        pairs += [(keyword.arg or "**", keyword.value) for keyword in call.keywords]
        given: Arguments = {p: (self.evaluate(v), Origin(module, v)) for p, v in pairs}
        name = qualified_name(module, callee)
        if about(name).name in ("jax.tree.map", "builtins.map") and call.args:
            leaves: Arguments = {p: (given[p + 1][0], None) for p in range(len(call.args) - 1)}
            return self._apply(module, call, call.args[0], leaves, Held())
        if isinstance(callee, ast.Attribute) and callee.attr == "lower":
            self._presume_compiled(module, holder)
        return self._apply(module, call, callee, given, receiver)

    def _timeit(self, module: Module, call: ast.Call, timed: ast.expr) -> Held:
        for keyword in call.keywords:
            if keyword.arg == "setup":
                self._apply(module, call, keyword.value, {}, Held())
        start = self.queue.read(call)
        if isinstance(timed, ast.Lambda):
            self.evaluate(timed.body)
        else:
            self._apply(module, call, timed, {}, Held())
        self.measure(call, start, self.queue.read(call))
        return Held()

    def _callables(self, module: Module, node: ast.AST) -> list[Runnable]:
        given = self._behind(Origin(module, node))
        module, node = given.module, given.node
        # A loop over candidates, of which only some may be compiled.
        if any(
            isinstance(module.statement(binding), ast.For) for binding in _bindings(module, node)
        ):
            listed = [r for o in origins(module, node) for r in runnables(o.module, o.node)]
            return listed or runnables(module, node)
        return runnables(module, node)

    def _presume_compiled(self, module: Module, node: ast.AST) -> None:
        found = self._callables(module, node)
        self.queue.compiled |= {r.program: [Variant()] for r in found if r.compiler}

    def _apply(
        self, module: Module, call: ast.Call, callee: ast.expr, given: Arguments, receiver: Held
    ) -> Held:
        inputs = joined([receiver, *(held for held, _ in given.values())])
        if name := qualified_name(module, callee):
            return self._library(module, call, about(name).work, inputs, given)
        if isinstance(refers_to(module, callee), Class):
            return inputs
        if _is_compiled_ahead(module, callee):
            return self._put(call, is_heavy=True)
        found = [self._run(module, call, r, given) for r in self._callables(module, callee)]
        if results := [held for held in found if held]:
            return results[0] if len(results) == 1 else joined(results)
        if not isinstance(callee, ast.Attribute):
            return self._library(module, call, Work.FETCH, inputs, given)
        does = about_member(callee.attr).work
        if does in (Work.LIGHT, Work.HEAVY) and not self._is_on_device(
            module, callee.value, receiver
        ):
            does = Work.PASS_ON
        if callee.attr == "apply" and _has_models(module):
            does = Work.HEAVY
        if does is Work.COLLECT:
            self.assign(callee.value, Held(inputs.stamp, is_lost=inputs.is_lost))
        return self._library(module, call, does, inputs, given)

    def _library(
        self, module: Module, call: ast.Call, does: Work, inputs: Held, given: Arguments
    ) -> Held:
        match does:
            case Work.IGNORE:
                return Held()
            case Work.MAKE:
                return Held(len(self.queue.work), is_on_device=True)
            case Work.LIGHT | Work.HEAVY:
                held = self._put(call, is_heavy=does is Work.HEAVY)
                if does is Work.HEAVY and _has_callbacks(module, call):
                    self.queue.wait(held.stamp)
                return held
            case Work.BLOCK:
                self.queue.wait(len(self.queue.work) if inputs.is_lost else inputs.stamp)
                self.queue.blocked = self.queue.finished
            case Work.FETCH:
                self.queue.wait(inputs.stamp)
                for _, origin in given.values():
                    # Code that cannot be seen may call the functions that it is given.
                    if origin:
                        self._presume_compiled(module, origin.node)
                return Held(is_lost=True)
        return inputs

    def _run(
        self, module: Module, call: ast.Call, callee: Runnable, given: Arguments
    ) -> Held | None:
        """None where the callee is not followed."""
        if callee.layers:
            compiled, variant = callee if callee.compiler else None, self._variant(callee, given)
            held = self.queue.put((*self.calls, call), True, compiled, variant)
            if _calls_back(callee):
                self.queue.wait(held.stamp)
            for _, passed in given.values() if callee.changes_arguments else ():
                if passed and isinstance(passed.node, ast.expr):
                    self.assign(passed.node, held)
            return held
        if not callee.signature or len(self.calls) >= _MAX_CALL_DEPTH or self._steps > _MAX_STEPS:
            return None
        self._bind(call, callee.signature, given)
        function, outer_results, self.results = callee.signature.function, self.results, []
        self.calls.append(call)
        self.run_in(function.module, function.body)
        self.calls.pop()
        results, self.results = self.results, outer_results
        result = results[0] if len(results) == 1 else joined(results)
        if not self.calls:
            self.queue.hand_back(call, result)
        return result

    def _bind(self, call: ast.Call, signature: Signature, given: Arguments) -> None:
        function, places = signature.function, dict(enumerate(signature.positional))
        by_name = {places.get(k) if isinstance(k, int) else k: v for k, v in given.items()}
        is_spread = "**" in given or any(isinstance(a, ast.Starred) for a in call.args)
        for parameter in all_parameters(function.node):
            held, origin = by_name.get(parameter.arg, (Held(), None))
            if parameter in (function.node.args.vararg, function.node.args.kwarg):
                held, origin = joined(held for held, _ in given.values()), None
            elif is_spread:
                held = joined(held for held, _ in given.values())
            self.variables[function.scope, parameter.arg] = held
            self._given.pop(parameter, None)
            self._given.update({parameter: origin} if origin else {})


@remembered
def _has_models(module: Module) -> bool:
    return bool(_HAS_MODELS.search(module.source.text))


def _calls_back(callee: Runnable) -> bool:
    return callee.function is not None and _has_callbacks(
        callee.function.module, callee.function.node
    )


@remembered
def _has_callbacks(module: Module, node: ast.AST) -> bool:
    """A computation that calls back to Python may well make its caller wait. It does on a CPU."""
    calls = ((home, n) for home, n in reach_of(module, [node]).nodes() if isinstance(n, ast.Call))
    return any(about(qualified_name(home, call.func)).calls_host for home, call in calls)


def _bindings(module: Module, node: ast.AST) -> list[ast.AST]:
    return module.bindings(node) if isinstance(node, ast.Name) else []


def _is_compiled_ahead(module: Module, callee: ast.expr) -> bool:
    """`jit(f).lower(x).compile()`, in one step or several."""
    for method in ("compile", "lower"):
        made = module.only_value(callee) if isinstance(callee, ast.Name) else callee
        match made:
            case ast.Call(func=ast.Attribute(value=callee, attr=name)) if name == method:
                continue
        return False
    return True
