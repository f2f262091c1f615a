"""Calls in a symbolic run: project functions are followed, and transformations are applied."""

import ast
from collections.abc import Callable
from dataclasses import replace

from isomod.analysis.effects.calls import first_effect, reach_of
from isomod.analysis.library import about_member
from isomod.analysis.library.actions import Action, words
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.names import (
    Class,
    Instance,
    Value,
    base_classes,
    function_of,
    overriding,
    qualified_name,
    refers_to,
)
from isomod.analysis.model.syntax import (
    all_parameters,
    brief,
    last_name,
    parameter_defaults,
    positional_parameters,
)
from isomod.analysis.model.transforms import Transform, is_partial, transforms, wrapped_by
from isomod.analysis.observed.questions import obstacle_to_tracing, traces_without_effects
from isomod.analysis.origins.declared_kinds import Kind
from isomod.analysis.origins.kinds import kind_of
from isomod.matchers.loops import Blocked, LookAlike
from isomod.matchers.loops.frames import Evaluator, Frame, Hazards
from isomod.matchers.loops.library_calls import call_library
from isomod.matchers.loops.seen import arrays_seen, is_narrow_numpy, plain_callee, ran_compiled
from isomod.matchers.loops.values import (
    ARRAY,
    FIXED,
    TREE,
    Code,
    Symbol,
    any_traced,
    as_arrays,
    container,
    joined,
    list_of,
)

_INERT_DECORATORS = words("staticmethod classmethod property wraps named_call")
_MAX_DEPTH = 12
# Among the operations: a call that holds any number of them.
UNSEEN_WORK = "unseen"


def _function(code: Code) -> Symbol:
    return Symbol(Kind.FUNCTION, code=code)


class Calls:
    def __init__(self, run: Evaluator, hazards: Hazards) -> None:
        self._run = run
        self._hazards = hazards
        self._stack: list[ast.AST] = []

    def outside(self, node: ast.Name | ast.Attribute, frame: Frame) -> Symbol:
        """A name or attribute whose value the loop does not set."""
        module, referent = frame.module, refers_to(frame.module, node)
        if isinstance(referent, Value) and wrapped_by(referent.module, referent.node):
            return self._nested(
                node, lambda: self._run.evaluate(referent.node, Frame(referent.module))
            )
        if isinstance(referent, Class):
            return _function(lambda args, named: _record(referent, args, named))
        known = Kind.ARRAY if is_narrow_numpy(module, node) else kind_of(module, node).kind
        if isinstance(referent, str) and known is Kind.UNKNOWN:
            return _function(
                lambda args, named: call_library(
                    referent, args, named, self._hazards, compiled=self._hazards.depth > 0
                )
            )
        function = function_of(module, node) or self._observed_callee(module, node)
        if function is None:
            return Symbol(known)
        symbol = self.project_function(function, Frame(function.module))
        decorators = {last_name(found) for found in getattr(function.node, "decorator_list", [])}
        owner = refers_to(module, node.value) if isinstance(node, ast.Attribute) else None
        is_bound = isinstance(referent, Instance) or isinstance(owner, Instance)
        if isinstance(owner, Instance) and overriding(owner.of, function.name):
            return FIXED
        if function.receiver and (is_bound or "classmethod" in decorators):
            symbol = self._partial(node, symbol, [FIXED], {}, frame)
        return self._apply(node, symbol, [], {}, frame) if "property" in decorators else symbol

    def _observed_callee(self, module: Module, node: ast.expr) -> Function | None:
        function = plain_callee(module, node)
        if function and (effect := first_effect(function.module, [function.node])):
            raise Blocked(str(effect))
        return function

    def project_function(self, function: Function, outer: Frame) -> Symbol:
        def run(args: list[Symbol], named: dict[str, Symbol]) -> Symbol:
            frame = Frame(function.module, {}, outer, compiled=self._hazards.depth > 0)
            frame.variables = self._parameters(function, args, named, outer)
            self._run.execute(function.body, frame)
            return joined(frame.returned or [Symbol(Kind.NONE)])

        symbol = _function(
            lambda args, named: self._nested(function.node, lambda: run(args, named))
        )
        for decorator in reversed(getattr(function.node, "decorator_list", [])):
            if transform := transforms(function.module).get(decorator):
                symbol = self._transformed(transform, symbol, function, outer)
            elif last_name(getattr(decorator, "func", decorator)) not in _INERT_DECORATORS:
                return FIXED
        return symbol

    def result(self, call: ast.Call, frame: Frame) -> Symbol:
        """Where the source cannot be followed, a run may have shown that the call can be traced."""
        module, hazards = frame.module, self._hazards
        unseen, is_compiled = len(hazards.opaque), ran_compiled(module, call)
        try:
            symbol = self._followed(call, frame)
        except LookAlike as reason:
            is_blocked = isinstance(reason, Blocked)
            if is_blocked or not (is_compiled or traces_without_effects(module, call)):
                raise
            return self._vouched_for(call, frame, is_compiled)
        if hazards.opaque[unseen:]:
            if obstacle := obstacle_to_tracing(module, call):
                raise Blocked(f"{brief(call.func)} {obstacle}")
            if is_compiled or traces_without_effects(module, call):
                del hazards.opaque[unseen:]
                return self._vouched_for(call, frame, is_compiled)
        is_vague = symbol.traced and symbol.kind in (Kind.UNKNOWN, Kind.TREE) and not symbol.code
        return (is_vague and arrays_seen(module, call)) or symbol

    def _vouched_for(self, call: ast.Call, frame: Frame, is_compiled: bool) -> Symbol:
        module, hazards = frame.module, self._hazards
        given = [
            self._run.evaluate(a, frame) for a in (*call.args, *(k.value for k in call.keywords))
        ]
        if any(symbol.is_host_value for symbol in given) and not is_compiled:
            hazards.refuse(f"{brief(call.func)} may need a Python number, and not a tracer")
        if is_compiled:
            hazards.compiled_calls += not hazards.depth
            hazards.computes = True
        else:
            hazards.compute(UNSEEN_WORK)
        reached = reach_of(module, [call]).nodes()
        calls = (qualified_name(home, n.func) for home, n in reached if isinstance(n, ast.Call))
        # It may draw from any key that it is given.
        hazards.library_calls |= {"jax.random.bits", *filter(None, calls)}
        return arrays_seen(module, call) or Symbol(traced=True)

    def _followed(self, call: ast.Call, frame: Frame) -> Symbol:
        module = frame.module
        if (transform := transforms(module).get(call)) and isinstance(transform.target, ast.expr):
            inner = self._run.evaluate(transform.target, frame)
            return self._transformed(transform, inner, function_of(module, transform.target), frame)
        args = [self._run.evaluate(argument, frame) for argument in call.args]
        named = {k.arg or "**": self._run.evaluate(k.value, frame) for k in call.keywords}
        if any(isinstance(argument, ast.Starred) for argument in call.args):
            named["*"] = joined(args)
        if is_partial(module, call):
            return self._partial(call.args[0], args[0], args[1:], named, frame)
        if isinstance(call.func, ast.Attribute):
            if found := self._method(call.func, [*args, *named.values()], frame):
                return found
        return self._apply(call.func, self._run.evaluate(call.func, frame), args, named, frame)

    def _nested(self, node: ast.AST, work: Callable[[], Symbol]) -> Symbol:
        if node in self._stack or len(self._stack) > _MAX_DEPTH:
            raise LookAlike("the calls go too deep to follow")
        self._stack.append(node)
        try:
            return work()
        finally:
            self._stack.pop()

    def _parameters(
        self, function: Function, args: list[Symbol], named: dict[str, Symbol], outer: Frame
    ) -> dict[str, Symbol]:
        positional = [parameter.arg for parameter in positional_parameters(function.node)]
        defaults = parameter_defaults(function.node)
        bound = {**dict(zip(positional, args, strict=False)), **named}
        spread = named.get("*") or named.get("**")
        for parameter in all_parameters(function.node):
            name = parameter.arg
            if parameter in (function.node.args.vararg, function.node.args.kwarg):
                bound[name] = list_of(joined([*args, *named.values()] or [FIXED]))
            elif name not in bound and spread:
                bound[name] = Symbol(traced=spread.traced)
            elif name not in bound:
                bound[name] = (
                    self._run.evaluate(defaults[name], outer) if name in defaults else FIXED
                )
        return bound

    def _apply(
        self,
        node: ast.expr,
        callee: Symbol,
        args: list[Symbol],
        named: dict[str, Symbol],
        frame: Frame,
    ) -> Symbol:
        if callee.code:
            return callee.code(args, named)
        given = [*args, *named.values()]
        if callee.traced:
            raise LookAlike(f"{brief(node)} is another function on each pass")
        if not self._hazards.depth:
            if not any_traced(given) or not isinstance(node, ast.Name | ast.Attribute):
                raise LookAlike(f"{brief(node)} may give something new on each pass")
            self._hazards.opaque.append(node)
            self._hazards.operations.append(f".{last_name(node)}")
            if any(symbol.is_host_value for symbol in given):
                self._hazards.refuse(f"{brief(node)} may need a Python number, and not a tracer")
        return TREE if any_traced(given) else FIXED

    def _partial(
        self,
        node: ast.expr,
        inner: Symbol,
        first: list[Symbol],
        set_: dict[str, Symbol],
        frame: Frame,
    ) -> Symbol:
        return _function(
            lambda args, named: self._apply(node, inner, [*first, *args], set_ | named, frame)
        )

    def _method(self, method: ast.Attribute, given: list[Symbol], frame: Frame) -> Symbol | None:
        receiver = method.value
        if isinstance(receiver, ast.Subscript) and isinstance(receiver.value, ast.Attribute):
            if receiver.value.attr == "at":
                self._run.evaluate(receiver.value.value, frame)
                self._run.indices(receiver.slice, frame)
                self._hazards.compute()
                return ARRAY
        if refers_to(frame.module, method) is not None:
            return None
        owner = self._run.evaluate(receiver, frame)
        if (about_member(method.attr).fetches or method.attr == "nonzero") and (
            owner.traced or owner.kind is Kind.ARRAY
        ):
            raise Blocked(f"{brief(method)} needs a value on the host")
        if method.attr == "append" and isinstance(receiver, ast.Name) and owner.items is not None:
            frame.variables[receiver.id] = list_of(joined([*owner.parts, *given]))
            return Symbol(Kind.NONE)
        if method.attr == "append" and isinstance(receiver, ast.Name) and owner.element:
            frame.variables[receiver.id] = list_of(joined([owner.element, *given]))
            return Symbol(Kind.NONE)
        if method.attr in ("_replace", "replace") and owner.traced:
            is_plain = all(symbol.holds_only_arrays for symbol in given)
            return TREE if is_plain else Symbol(traced=True)
        if not about_member(method.attr).gives_arrays:
            if owner.traced and not self._hazards.depth:
                raise LookAlike(f"{brief(method)} is a method of an unknown type")
            if owner.traced:
                return TREE
            return (
                FIXED
                if about_member(method.attr).action is Action.PURE and not any_traced(given)
                else None
            )
        if owner.is_host_value and not self._hazards.depth:
            self._hazards.refuse(f"{brief(method)} is computed by NumPy, and JAX would use 32 bits")
        if any_traced(given) and method.attr not in ("dot", "clip", "take"):
            raise Blocked(f"{brief(method)} needs Python values")
        if owner.kind in (Kind.ARRAY, Kind.TREE):
            self._hazards.compute()
            return ARRAY
        return Symbol(owner.kind, owner.traced or any_traced(given))

    def _transformed(
        self, transform: Transform, inner: Symbol, function: Function | None, frame: Frame
    ) -> Symbol:
        kind, target = transform.kind, transform.target
        if kind in ("pmap", "shard_map") or transform.name.startswith("flax."):
            raise LookAlike(f"`{transform.name}` places its work, or updates objects in place")

        def run(args: list[Symbol], named: dict[str, Symbol]) -> Symbol:
            self._hazards.computes = True
            self._hazards.library_calls.add(transform.name)
            if kind != "jit":
                self._hazards.compute(transform.name)
            else:
                _require_fixed_statics(transform, function, args, named)
                self._hazards.compiled_calls += not self._hazards.depth
                self._hazards.uses_number([*args, *named.values()])
            self._hazards.depth += kind == "jit"
            try:
                node = target if isinstance(target, ast.expr) else transform.node
                result = as_arrays(self._apply(node, inner, args, named, frame))
            finally:
                self._hazards.depth -= kind == "jit"
            by_first = args and args[0].kind is Kind.ARRAY and "argnums" not in transform.options
            derivative = ARRAY if by_first and "grad" in kind else TREE
            if kind == "value_and_grad":
                return container([result, derivative])
            if kind == "grad" or kind.startswith(("jac", "hessian")):
                return TREE if "has_aux" in transform.options else derivative
            return result

        return _function(run)


def _require_fixed_statics(
    transform: Transform, function: Function | None, args: list[Symbol], named: dict[str, Symbol]
) -> None:
    names = [found.arg for found in positional_parameters(function.node)] if function else []
    options = [value for key, value in transform.options.items() if key.startswith("static_")]
    try:
        values = [ast.literal_eval(option) for option in options]
    except ValueError as error:
        raise LookAlike("the static arguments cannot be read") from error
    static = {e for v in values for e in (v if isinstance(v, tuple | list | set) else [v])}
    static |= {names[e] for e in static if isinstance(e, int) and e < len(names)}
    static |= {names.index(entry) for entry in static if entry in names}
    static |= {entry + len(args) for entry in static if isinstance(entry, int) and entry < 0}
    given: dict[object, Symbol] = {**dict(enumerate(args)), **named}  # type: ignore[dict-item]
    if any(given.get(entry, FIXED).traced for entry in static):
        raise Blocked("a static argument varies")
    if transform.name.startswith("equinox.") and any(s.is_host_value for s in given.values()):
        raise Blocked("Equinox keeps Python numbers static")


def _record(cls: Class, args: list[Symbol], named: dict[str, Symbol]) -> Symbol:
    """An instance of a project class, which can pass through JAX only if it is a pytree."""
    given = [*args, *named.values()]
    bases = {base for base in base_classes(cls) if isinstance(base, str)}
    decorators = {ast.unparse(getattr(d, "func", d)) for d in cls.node.decorator_list}
    is_pytree = bases & {"typing.NamedTuple", "flax.struct.PyTreeNode"} or any(
        name.endswith(("struct.dataclass", "register_dataclass")) for name in decorators
    )
    fields = [
        node.target.id
        for node in cls.node.body
        if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name)
    ]
    values = {**dict(zip(fields, args, strict=False)), **named}
    if not is_pytree or set(values) != set(fields):
        return replace(FIXED, traced=any_traced(given))
    return container([values[name] for name in fields], fields)
