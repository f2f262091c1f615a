"""Follows keys through calls: `jax.random`, JAX's loops and branches, and project functions."""

import ast
from collections.abc import Callable, Iterator
from dataclasses import replace

from isomod.analysis.library import Entry, about
from isomod.analysis.library.actions import KeyUse
from isomod.analysis.model.codebase import Codebase, remembered
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.names import qualified_name
from isomod.analysis.model.scopes import Scope
from isomod.analysis.model.syntax import (
    FunctionNode,
    argument,
    has_star_arguments,
    parameter_defaults,
)
from isomod.analysis.model.transforms import transforms
from isomod.matchers.keys import calls
from isomod.matchers.keys.calls import Callee, callee_of
from isomod.matchers.keys.guards import is_ruled_out
from isomod.matchers.keys.lanes import draws_shared_by_lanes
from isomod.matchers.keys.uses import Clash, Exit, Flow, Repeat, Use
from isomod.matchers.keys.values import (
    Folded,
    Fresh,
    Input,
    Literal,
    Pack,
    Part,
    Substitution,
    Term,
    container,
    derivation,
    follow,
    is_known_key,
    path_from,
)
from isomod.matchers.keys.walker import Walker

# Keeps a long chain of calls within Python's recursion limit.
_MAX_CALL_DEPTH = 12


def flow_of(module: Module, scope: Scope) -> Flow:
    """The flow of a function's or a module's own code. A recursive call consumes nothing."""
    flows, open_scopes = _flows(module.codebase)
    if scope not in flows:
        if scope in open_scopes or len(open_scopes) >= _MAX_CALL_DEPTH:
            return Flow()
        open_scopes.append(scope)
        try:
            flows[scope] = _KeyWalker(module, scope).walk()
        finally:
            open_scopes.pop()
    return flows[scope]


@remembered
def _flows(_: Codebase) -> tuple[dict[Scope, Flow], list[Scope]]:
    """The finished flows, and the scopes that are being walked."""
    return {}, []


def function_flow(function: Function) -> Flow:
    return flow_of(function.module, function.scope)


def frames(module: Module) -> list[Scope]:
    scopes = module.scopes.opened_by
    return [scope for node, scope in scopes.items() if isinstance(node, FunctionNode | ast.Module)]


def carried_keys(repeat: Repeat) -> Iterator[tuple[Use, Exit, Term]]:
    """Each use of a key from a JAX loop's carry, with what an exit puts in that key's place."""
    position, parameters = repeat.kind.carry, repeat.body.open_parameters
    if position is None or position >= len(parameters):
        return
    function = repeat.body.function
    flow, carry = function_flow(function), Input(function.scope, parameters[position].arg)
    for use in flow.uses:
        if (path := path_from(carry, use.key)) is not None:
            for exit in flow.exits:
                yield (
                    use,
                    exit,
                    follow(exit.value, (0, *path) if repeat.kind.name == "jax.lax.scan" else path),
                )


class _KeyWalker(Walker):
    def call(self, node: ast.Call) -> Term:
        module, given = self.module, {}
        if isinstance(node.func, ast.Attribute):
            given[node.func.value] = self.evaluate(node.func.value)
        elif not isinstance(node.func, ast.Name):
            self.evaluate(node.func)
        for part in (*node.args, *(keyword.value for keyword in node.keywords)):
            given[part] = self.evaluate(part)
        name = qualified_name(module, node.func) or ""
        if name.startswith("jax.random."):
            return self._random(node, name.removeprefix("jax.random."), given)
        if (source := calls.updated_object(module, node)) and not has_star_arguments(node):
            return Pack({k.arg: given[k.value] for k in node.keywords}, given.get(source))
        if (fields := calls.field_names(module, node.func)) and not has_star_arguments(node):
            named = dict(zip(fields, node.args, strict=False))
            named |= {keyword.arg or "": keyword.value for keyword in node.keywords}
            entries: dict[object, Term] = {field: given[named[field]] for field in named}
            return Pack(entries | {n: entries[f] for n, f in enumerate(fields) if f in entries})
        result: Term = Fresh()
        if about(name).is_loop or about(name).name == "jax.tree.map":
            self._repeat(node, about(name), given)
        elif name in ("jax.lax.cond", "jax.lax.switch"):
            self._branch(node, given, is_switch=name.endswith("switch"))
        elif name in ("builtins.zip", "builtins.enumerate", "builtins.list", "builtins.iter"):
            return Fresh(next((v for v in given.values() if is_known_key(v)), None))
        elif callee := callee_of(module, node.func):
            result = self._enter(node, callee, callee.arguments(node.args, node.keywords), given)
            if callee.is_mapped:
                lanes = Repeat(node, about("jax.vmap"), callee)
                shared = draws_shared_by_lanes(module, node, callee, function_flow(callee.function))
                self.flow.clashes += [Clash(use, use, lanes) for use in shared]
        else:
            self._opaque(node, given)
        self._forget_parts(node, given)
        return result

    def _consume(self, use: Use) -> None:
        if isinstance(use.key, Literal):
            return
        earlier = self.state.used.get(use.key, ())
        self.flow.clashes += [Clash(first, use) for first in earlier]
        self.flow.uses.append(use)
        if all(first.call is not use.call for first in earlier):
            self.state.used[use.key] = (*earlier, use)

    def _use(self, call: ast.Call, key: Term, node: ast.expr | None) -> Use:
        return Use(self.module, call, key, node, self.guards)

    def _random(self, node: ast.Call, name: str, given: dict[ast.expr, Term]) -> Term:
        key_use = about(f"jax.random.{name}").key_use
        if key_use is KeyUse.SEED:
            return Fresh(node=node, is_key=True)
        key = argument(node, 0, "key")
        if key is None:
            return Fresh()
        if name == "fold_in":
            data = argument(node, 1, "data")
            is_plain = data is not None and isinstance(data, ast.Name | ast.Constant)
            return Folded(given[key], given[data] if data and is_plain else Fresh())
        if key_use is KeyUse.DRAW or name == "split":
            self._consume(replace(self._use(node, given[key], key), is_split=name == "split"))
        return Fresh(given[key], node, is_key=True) if name in ("split", "clone") else Fresh()

    def _opaque(self, node: ast.Call, given: dict[ast.expr, Term]) -> None:
        if (key := calls.library_key(self.module, node)) is not None:
            self._consume(self._use(node, given[key], key))
        mapped = transforms(self.module).get(node.func)
        if (
            mapped
            and node.args
            and about(qualified_name(self.module, mapped.target)).key_use is KeyUse.DRAW
        ):
            self._consume(self._use(node, given[node.args[0]], None))
        for key in calls.presumed_keys(node):
            value = given.get(key) or self._plain_value(key)
            if is_known_key(value) or value in self.state.used:
                self._consume(self._use(node, value, key))

    def _plain_value(self, node: ast.expr) -> Term:
        """The value of a name that is not itself an argument, as one that `partial` has bound."""
        if isinstance(node, ast.Constant):
            return Literal(node.value)
        if isinstance(node, ast.Name) and node in self.module.scopes.evaluated_in:
            # `partial` holds what the name meant then, so the name must not have moved on.
            is_in_this_call = self.module.function(node) and len(self.module.bindings(node)) == 1
            if is_in_this_call or isinstance(self.module.parent(node), ast.Dict):
                return self.read(Input(self.module.owner(node), node.id))
        return Fresh()

    def _substitution(
        self, callee: Callee, arguments: dict[str, ast.expr], given: dict[ast.expr, Term]
    ) -> Substitution:
        def passed(variable: Input) -> Term:
            if variable.scope is callee.function.scope:
                node = arguments.get(variable.name)
                return Fresh() if node is None else given.get(node) or self._plain_value(node)
            # A draw from a global key is a matter of its own, and not of each caller.
            is_global = variable.scope is None or variable.scope.parent is None
            return Fresh() if is_global else self.read(variable)

        return Substitution(passed)

    def _enter(
        self,
        node: ast.Call,
        callee: Callee,
        arguments: dict[str, ast.expr],
        given: dict[ast.expr, Term],
    ) -> Term:
        function = callee.function
        if not arguments and function.module.function(function.node) is None:
            return Fresh()
        flow, restated = function_flow(function), self._substitution(callee, arguments, given)
        known = {} if has_star_arguments(node) else parameter_defaults(function.node)
        consumed: dict[Term, Use] = {}
        for use in flow.uses:
            if isinstance(derivation(use.key)[-1], Input):
                if not is_ruled_out(function, use.guards, known | arguments):
                    consumed.setdefault(restated(use.key), use)
        for key, inner in consumed.items():
            passed = None
            if isinstance(inner.key, Input) and inner.argument and not callee.is_mapped:
                passed = arguments.get(inner.key.name)
            use = self._use(node, key, passed if passed in given else None)
            use = replace(use, helper=function, inner=inner)
            if isinstance(container(inner.key), Input):
                self._consume(use)
            elif not inner.innermost.is_split:
                # A draw from a key that the callee derived. Nothing here can use that one again.
                self.flow.uses.append(use)
        is_plain = len(flow.exits) == 1 and not (callee.is_wrapped or callee.is_mapped)
        return restated(flow.exits[0].value) if is_plain and consumed else Fresh()

    def _branch(self, node: ast.Call, given: dict[ast.expr, Term], *, is_switch: bool) -> None:
        branches, operands = node.args[1:3], node.args[3:]
        if is_switch:
            listed = node.args[1] if len(node.args) > 1 else None
            branches, operands = getattr(listed, "elts", []), node.args[2:]

        def runner(callee: Callee) -> Callable[[], Term]:
            return lambda: self._enter(node, callee, callee.arguments(operands, []), given)

        callees = [callee for branch in branches if (callee := callee_of(self.module, branch))]
        if callees:
            self.alternatives(node, [(None, runner(callee)) for callee in callees])

    def _repeat(self, node: ast.Call, kind: Entry, given: dict[ast.expr, Term]) -> None:
        target = argument(node, *kind.calls[-1])
        body = callee_of(self.module, target) if target else None
        if body is None:
            return
        repeat, function = Repeat(node, kind, body), body.function
        self.flow.repeats.append(repeat)
        arguments = body.arguments([], [])
        for use in function_flow(function).uses:
            if _is_same_each_step(function, use.key, arguments):
                self.flow.clashes.append(Clash(use, use, repeat))
        for use, exit, handed_on in carried_keys(repeat):
            # A split whose new key is dropped is the matter of `key-not-returned`.
            if not (use.is_split and handed_on == use.key):
                self.flow.clashes += [Clash(u, use, repeat) for u in exit.used.get(handed_on, ())]
        if kind.carry is not None and kind.carry < len(body.open_parameters):
            if start := argument(node, *kind.initial_carry[0]):
                arguments[body.open_parameters[kind.carry].arg] = start
        if kind.name == "jax.lax.scan" and len(body.open_parameters) > 1:
            if (items := argument(node, 2, "xs")) is not None:
                arguments[body.open_parameters[1].arg] = items
        if kind.carry == 1 and body.open_parameters:
            # Each run of the loop counts through the same numbers.
            arguments[body.open_parameters[0].arg] = counter = ast.Constant(None)
            given = given | {counter: Literal(node)}
        self._enter(node, replace(body, is_mapped=True), arguments, given)

    def _forget_parts(self, node: ast.Call, given: dict[ast.expr, Term]) -> None:
        """A callee may replace the keys that its receiver or an argument holds."""
        if not self.state.used or (qualified_name(self.module, node.func) or "").startswith("jax."):
            return
        exposed = set(given.values())
        for value in given.values():
            while isinstance(value, Pack) and value.rest is not None:
                exposed |= {value.rest}
                for entry in value.entries.values():
                    self.state.used.pop(entry, None)
                value = value.rest
        for key in list(self.state.used):
            holder: Term = key
            while isinstance(holder, Part):
                holder = holder.base
                if holder in exposed:
                    self.state.used.pop(key, None)


def _is_same_each_step(body: Function, key: Term, bound: dict[str, ast.expr]) -> bool:
    if isinstance(key, Part | Folded):
        return all(_is_same_each_step(body, term, bound) for term in (key.base, key.step))
    if isinstance(key, Input):
        return key.scope is not body.scope or key.name in bound
    return isinstance(key, Literal)
