"""Follows a value whose rows are copies, to all that makes it and all that uses it."""

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from isomod.analysis.library.actions import words
from isomod.analysis.model.callers import returned_by
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.names import function_of, parameter_for, qualified_name
from isomod.analysis.model.reaching import reaching_bindings
from isomod.analysis.model.references import references
from isomod.analysis.model.syntax import Def, brief
from isomod.analysis.observed.questions import assume, held_by
from isomod.analysis.observed.records import Form
from isomod.matchers.sharding.native.idioms import (
    Idiom,
    Move,
    array_function,
    idiom_around,
    idiom_at,
)
from isomod.matchers.sharding.native.steps import (
    Call,
    Slot,
    Step,
    calls_of,
    given_to,
    is_plain_function,
    is_public,
    place,
    unpacked,
)
from isomod.matchers.sharding.native.uniformity import result_of
from isomod.rewrite import Declined

GET_METRICS = "flax.training.common_utils.get_metrics"
_PASSING_ON = words("jax.device_get jax.block_until_ready")
_DICTS = words("builtins.dict flax.core.FrozenDict")
REPLACING = words("replace _replace")
# These give the same for one copy as for several.
_SUMMARIES = words("mean max min")
_OF_AN_ARRAY = words("shape ndim size T mT at sharding nbytes addressable_shards flat real imag")


@dataclass(eq=False)
class Web:
    """Arguments, results and variables that must lose their device axis together.

    `joins` are the calls of `concatenate` that must become `stack`, and `histories` those of Flax's
    `get_metrics`. `public` names the functions and variables whose users would notice.
    """

    slots: list[Slot] = field(default_factory=list)
    copies: list[Idiom] = field(default_factory=list)
    picks: list[Idiom] = field(default_factory=list)
    joins: list[Call] = field(default_factory=list)
    histories: list[Call] = field(default_factory=list)
    public: list[str] = field(default_factory=list)
    obstacles: list[str] = field(default_factory=list)

    @property
    def is_donated(self) -> bool:
        return any(not s.is_result and s.position in s.step.donated for s in self.slots)


def web_of(slot: Slot, steps: Mapping[ast.AST, Step]) -> Web:
    """`steps` holds each by the nodes of its calls."""
    follower = _Follower(steps)
    follower.slot(slot)
    return follower.web


class _Follower:
    """It goes on past an obstacle, to learn whether the value was a copy to begin with."""

    def __init__(self, steps: Mapping[ast.AST, Step]) -> None:
        self.web, self._steps = Web(), steps
        self._seen: set[object] = set()

    def slot(self, slot: Slot) -> None:
        if self._is_new(slot):
            self.web.slots.append(slot)
            for module, call in slot.step.calls:
                if not slot.is_result:
                    self._made(module, given_to(call)[slot.position])
                elif slot.step.result_count is None:
                    self._used(module, call)
                else:
                    self._variable(module, unpacked(module, call)[slot.position])

    def _made(self, module: Module, node: ast.expr) -> None:
        if not self._is_new(("made", node)):
            return
        if (idiom := idiom_at(module, node)) and idiom.move is Move.REPLICATE:
            self.web.copies.append(idiom)
        elif (step := self._steps.get(node)) and step.result_count is None:
            self.slot(Slot(step, 0, is_result=True))
        elif isinstance(node, ast.Name) and (bindings := reaching_bindings(module, node)):
            for binding in bindings:
                self._variable(module, binding)
        elif parts := _made_of(module, node):
            for part in parts:
                self._made(module, part)
        elif isinstance(node, ast.Call) and (function := function_of(module, node.func)):
            self._returned(function, None)
        elif not (isinstance(node, ast.Constant) and node.value is None):
            self._stop(module, node, "comes with a device axis")

    def _used(self, module: Module, node: ast.expr) -> None:
        if not self._is_new(("used", node)):
            return
        parent = module.parent(node)
        parent = module.parent(parent) if isinstance(parent, ast.keyword) else parent
        if (idiom := idiom_around(module, node)) and idiom.move is Move.FIRST_ROW:
            self.web.picks.append(idiom)
            if not idiom.is_for_trees and not self._is_array(module, node, idiom.node):
                self._stop(module, idiom.node, "may be an item and not a row, as only a run shows")
        elif isinstance(parent, ast.Tuple) and (function := self._returning(module, parent)):
            self._returned(function, parent.elts.index(node))
        elif isinstance(parent, ast.Tuple) and (targets := _side_by_side(module, parent)):
            self._variable(module, targets[parent.elts.index(node)])
        elif whole := _part_of(module, node):
            self._made(module, whole)
            self._used(module, whole)
        elif function := self._returning(module, node):
            self._returned(function, None)
        elif isinstance(parent, ast.Assign):
            is_copy = (idiom := idiom_at(module, node)) and isinstance(idiom.operand, ast.Tuple)
            for target in (is_copy and unpacked(module, node)) or parent.targets:
                self._variable(module, target)
        elif isinstance(parent, ast.Call) and node is not parent.func:
            self._passed(module, parent, node)
        elif isinstance(parent, ast.ListComp) and node is parent.elt:
            self._summarised(module, parent)
        elif not _is_indifferent(module, node):
            self._stop(module, parent if isinstance(parent, ast.expr) else node, "needs its rows")

    def _passed(self, module: Module, call: ast.Call, node: ast.expr) -> None:
        step = self._steps.get(call)
        if step and step.axes[given_to(call).index(node)] is None:
            self.slot(Slot(step, given_to(call).index(node)))
        elif not step and (parameter := parameter_for(module, call, node)):
            function = function_of(module, call.func)
            assert function
            self._variable(function.module, parameter)
        elif isinstance(call.func, ast.Attribute) and call.func.attr == "append":
            self._history(module, call.func.value)
        elif not _is_summary(module, call):
            self._stop(module, call, "needs its rows")

    def _variable(self, module: Module, binding: ast.AST) -> None:
        if not self._is_new(binding) or isinstance(getattr(binding, "ctx", None), ast.Del):
            return
        if not isinstance(binding, ast.Name | ast.arg):
            self._stop(module, binding, "holds it, and cannot be followed")
            return
        self._bound(module, binding)
        self._each_read(module, binding, self._used, self._variable)

    def _each_read(
        self,
        module: Module,
        binding: ast.Name | ast.arg,
        use: Callable[[Module, ast.expr], None],
        follow: Callable[[Module, ast.AST], None],
    ) -> None:
        if isinstance(binding, ast.Name) and isinstance(module.scope(binding).node, ast.Module):
            self.web.public += [binding.id] * is_public(module, binding, binding.id)
        for read in references(module, binding):
            if read.module is not module or not isinstance(read.node, ast.Name):
                self._stop(read.module, read.node, "reads it from another module")
                continue
            for other in reaching_bindings(module, read.node):
                follow(module, other)
            use(module, read.node)

    def _bound(self, module: Module, binding: ast.Name | ast.arg) -> None:
        """Follows what a variable is given."""
        parent = module.parent(binding)
        if isinstance(binding, ast.arg):
            self._parameter(module, binding)
        elif value := _value_given(module, binding):
            self._made(module, value)
            self._used(module, value)
        elif isinstance(parent, ast.comprehension | ast.For):
            self._history(module, parent.iter)
        elif isinstance(parent, ast.Tuple) and isinstance(
            whole := module.parent(parent), ast.Assign
        ):
            self._unpacked(module, whole.value, parent.elts.index(binding))
        else:
            self._stop(module, binding, "is changed in a way that cannot be followed")

    def _unpacked(self, module: Module, value: ast.expr, position: int) -> None:
        idiom = idiom_at(module, value)
        if not unpacked(module, value):
            self._stop(module, value, "is unpacked in a way that cannot be followed")
        elif (step := self._steps.get(value)) and step.result_count:
            self.slot(Slot(step, position, is_result=True))
        elif idiom and idiom.is_for_trees and isinstance(idiom.operand, ast.Tuple):
            self._made(module, value)
            self._used(module, value)
        elif isinstance(value, ast.Call) and (function := function_of(module, value.func)):
            self._returned(function, position)
        else:
            self._stop(module, value, "comes with a device axis")

    def _parameter(self, module: Module, parameter: ast.arg) -> None:
        function = module.function(parameter)
        assert function
        if not (calls := self._callers(function)):
            self._stop(module, parameter, "comes from callers outside the project")
        for home, call in calls:
            given = given_to(call)
            if own := [node for node in given if parameter_for(home, call, node) is parameter]:
                self._made(home, own[0])
            else:
                self._stop(home, call, f"does not name what it passes as `{parameter.arg}`")

    def _returned(self, function: Function, position: int | None) -> None:
        """`position` is that in the tuple which the function returns."""
        if not self._is_new((function, position)):
            return
        for result in returned_by(function):
            parts = getattr(result, "elts", [])
            if result and (position is None or position < len(parts)):
                self._made(function.module, result if position is None else parts[position])
            else:
                self._stop(function.module, function.node, "returns it only at times")
        for module, call in self._callers(function):
            if position is None:
                self._used(module, call)
            elif position < len(targets := unpacked(module, call)):
                self._variable(module, targets[position])
            elif not isinstance(module.parent(call), ast.Expr):
                self._stop(module, call, "is not unpacked")

    def _callers(self, function: Function) -> list[Call]:
        module, node = function.module, function.node
        if not is_plain_function(function):
            self._stop(module, node, "may be called from anywhere")
            return []
        self.web.public += [function.name] * is_public(module, node, function.name)
        try:
            return calls_of(module, node)
        except Declined as reason:
            self.web.obstacles.append(str(reason))
            return []

    def _returning(self, module: Module, node: ast.expr) -> Function | None:
        return module.function(node) if isinstance(module.parent(node), ast.Return) else None

    def _history(self, module: Module, node: ast.AST) -> None:
        """A list that the value is appended to: a read of it, or its binding."""
        if not self._is_new(("history", node)):
            return
        if not isinstance(node, ast.Name):
            self._stop(module, node, "holds it, and cannot be followed")
        elif isinstance(node.ctx, ast.Load):
            for binding in reaching_bindings(module, node) or [ast.Pass()]:
                self._history(module, binding)
        elif ast.unparse(_value_given(module, node) or node) == "[]":
            self._each_read(module, node, self._history_used, self._history)
        else:
            self._stop(module, node, "may hold other values too")

    def _history_used(self, module: Module, read: ast.expr) -> None:
        match parent := module.parent(read):
            case ast.Attribute(attr="append") if isinstance(
                call := module.parent(parent), ast.Call
            ):
                self._made(module, call.args[0])
            case ast.comprehension(target) | ast.For(target):
                self._variable(module, target)
            case ast.Call(callee, [_], []) if qualified_name(module, callee) == GET_METRICS:
                self.web.histories += [(module, parent)] * self._is_new(parent)
            case ast.Call(callee) if qualified_name(module, callee) == "builtins.len":
                pass
            case _ if not isinstance(parent, ast.If):
                self._summarised(module, read)

    def _summarised(self, module: Module, items: ast.expr) -> None:
        """A list of such values may go into a mean or an extreme of all its numbers."""
        call = module.parent(items)
        if isinstance(call, ast.Call) and call.args == [items] and not call.keywords:
            name, outer = array_function(module, call.func), module.parent(call)
            if _is_summary(module, call):
                return
            if name in ("concatenate", "stack", "array") and _is_summary(module, outer):
                self.web.joins += [(module, call)] * (name == "concatenate" and self._is_new(call))
                return
        self._stop(module, call if isinstance(call, ast.expr) else items, "needs its rows")

    def _is_array(self, module: Module, node: ast.expr, pick: ast.expr) -> bool:
        """As opposed to a tuple, whose first item has a device axis of its own."""
        if is_taken_as_number(module, pick):
            return True
        keys: list[object] = []
        root = node
        while isinstance(root, ast.Attribute | ast.Subscript):
            keys.insert(0, root.attr if isinstance(root, ast.Attribute) else _key(root))
            root = root.value
        bindings = reaching_bindings(module, root) if isinstance(root, ast.Name) else [root]
        if bindings and all(self._gives_leaf(module, binding, keys) for binding in bindings):
            return True
        forms = {held.form for held in held_by(module, node)}
        if is_seen := bool(forms) and forms <= {Form.JAX_ARRAY, Form.NUMPY_ARRAY}:
            assume(module, pick, f"{brief(node)} is an array")
        return is_seen

    def _gives_leaf(self, module: Module, binding: ast.AST, keys: list[object]) -> bool:
        call: ast.AST | None = module.assigned_value(binding) or binding
        if isinstance(targets := module.parent(binding), ast.Tuple) and binding not in self._steps:
            call = getattr(module.parent(targets), "value", None)
            keys = [list[ast.AST](targets.elts).index(binding), *keys]
        if call is None or (step := self._steps.get(call)) is None:
            return False
        held = result_of(step.use, step.axis, [True] * len(step.axes))
        for key in keys:
            if key not in held.parts:
                return False
            held = held.parts[key]
        return held.is_leaf

    def _is_new(self, key: object) -> bool:
        is_new = key not in self._seen
        self._seen.add(key)
        return is_new

    def _stop(self, module: Module, node: ast.AST, problem: str) -> None:
        where = f" at {place(module, node)}" if module.parent(node) else ""
        name = f"`{node.name}`" if isinstance(node, Def) else brief(node)
        self.web.obstacles.append(f"{name}{where} {problem}")


def is_taken_as_number(module: Module, node: ast.expr) -> bool:
    match module.parent(node):
        case ast.Call(callee, [_], []):
            return qualified_name(module, callee) in ("builtins.float", "builtins.int")
        case ast.FormattedValue(format_spec=spec):
            return spec is not None
    return False


def _side_by_side(module: Module, values: ast.Tuple) -> list[ast.expr]:
    """`a` and `b` in `a, b = x, y`."""
    targets = unpacked(module, values)
    is_plain = not any(isinstance(value, ast.Starred) for value in values.elts)
    return targets if is_plain and len(targets) == len(values.elts) else []


def _value_given(module: Module, binding: ast.AST) -> ast.expr | None:
    values = getattr(module.statement(binding), "value", None)
    targets = list[ast.AST](_side_by_side(module, values) if isinstance(values, ast.Tuple) else [])
    if isinstance(values, ast.Tuple) and binding in targets:
        return values.elts[targets.index(binding)]
    return module.assigned_value(binding)


def _key(node: ast.Subscript) -> object:
    return getattr(node.slice, "value", None) if isinstance(node.slice, ast.Constant) else None


def _made_of(module: Module, node: ast.AST) -> list[ast.expr]:
    """The trees that a tree is put together from, or the one that it is a field of."""
    match node:
        case ast.Tuple(items) if not any(isinstance(item, ast.Starred) for item in items):
            return items
        case ast.Dict(_, values):
            return values
        case ast.Attribute(whole, name) if name not in _OF_AN_ARRAY:
            call = module.parent(node)
            return [] if isinstance(call, ast.Call) and call.func is node else [whole]
        case ast.Subscript(whole) if isinstance(_key(node), str):
            return [whole]
        case ast.Call(ast.Attribute(whole, name), [], keywords) if name in REPLACING:
            return [whole, *(keyword.value for keyword in keywords)]
        case ast.Call(callee, [], keywords) if qualified_name(module, callee) in _DICTS:
            return [keyword.value for keyword in keywords]
        case ast.Call(callee, [whole], []) if qualified_name(module, callee) in _PASSING_ON:
            return [whole]
    return []


def _part_of(module: Module, node: ast.expr) -> ast.expr | None:
    for outer, _ in zip(module.ancestors(node), range(2), strict=False):
        if isinstance(outer, ast.expr) and node in _made_of(module, outer):
            return outer if isinstance(getattr(outer, "ctx", ast.Load()), ast.Load) else None
    return None


def _is_summary(module: Module, node: ast.AST | None) -> bool:
    match node:
        case ast.Call(callee, [_], []):
            return array_function(module, callee) in _SUMMARIES
    return False


def _is_indifferent(module: Module, node: ast.expr) -> bool:
    """Whether a use gives the same with and without the device axis."""
    match parent := module.parent(node):
        case ast.Attribute(attr=name) if isinstance(call := module.parent(parent), ast.Call):
            is_waiting = name == "block_until_ready" and isinstance(module.parent(call), ast.Expr)
            return is_waiting or (name in _SUMMARIES and not call.args and not call.keywords)
        case ast.Compare(ops=[ast.Is() | ast.IsNot()]):
            return True
    # A notebook shows a bare expression.
    return isinstance(parent, ast.Expr) and not module.source.notebook
