"""Passes a new key parameter up through a function's callers."""

import ast
import re
from dataclasses import dataclass, field

from isomod.analysis.effects.calls import reach_of
from isomod.analysis.effects.state import attribute_stores, is_constant, state_reads
from isomod.analysis.hints import Hint, is_test_or_benchmark
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.names import (
    Class,
    Instance,
    Value,
    lineage,
    member,
    refers_to,
    subclasses,
)
from isomod.analysis.model.transforms import transforms
from isomod.codemods.editing.arguments import add_arguments
from isomod.codemods.editing.editor import Editor
from isomod.codemods.keys.signature import add_parameter, parameter_name, require_open_signature
from isomod.matchers.keys.calls import Callee, callee_of, calls_of, inherited_method
from isomod.matchers.keys.flow import function_flow
from isomod.matchers.keys.hidden import hidden_keys
from isomod.rewrite import Declined, Edit, KeyParameter


@dataclass
class ChangedCallers:
    """`stops` says why the key goes no further at some callers."""

    edits: list[Edit] = field(default_factory=list)
    parameters: dict[Function, KeyParameter] = field(default_factory=dict)
    stops: list[str] = field(default_factory=list)


def pass_through_callers(editor: Editor, function: Function, name: str) -> ChangedCallers:
    """A caller that is left alone still works, since the parameter is optional."""
    result = ChangedCallers()
    pending = [(function, name)]
    for callee, keyword in pending:
        for module, call, resolved in calls_of(callee):
            caller = module.function(call)
            if (
                caller is None
                or Hint.OWNS_THE_SEED.fits(caller.name)
                or is_test_or_benchmark(module)
            ):
                continue
            attempt = Editor(module, editor.reserved)
            try:
                if any(caller == known for known, _ in pending):
                    raise Declined("it is recursive")
                _require_single_use(caller, call, resolved)
                require_open_signature(caller)
                own = parameter_name(caller)
                add_parameter(attempt, caller, own)
                add_arguments(attempt, call, f"{keyword}={own}")
            except Declined as reason:
                result.stops.append(f"`{caller.name}` is left alone, because {reason}")
                continue
            # Passing on None changes nothing, so these lines need not run to be right.
            result.edits += [Edit(edit.span, edit.text, support=True) for edit in attempt.edits]
            result.parameters[caller] = KeyParameter(module.span(caller.node), own)
            pending.append((caller, own))
    return result


def _require_single_use(caller: Function, call: ast.Call, callee: Callee) -> None:
    module = caller.module
    if module.path not in module.codebase.checked:
        raise Declined("its file is not under review")
    if module.function(caller.node) or module.loops(call):
        raise Declined("it would hand the same key to several calls")
    if any(keyword.arg is None for keyword in call.keywords):
        raise Declined("it passes its keyword arguments on already")
    if callee.is_wrapped or isinstance(refers_to(module, call.func), Value):
        raise Declined("it calls through a transformation")
    if hidden_keys(caller) or any(use.argument for use in function_flow(caller).uses):
        raise Declined("it has a key of its own")
    others = (node for node in ast.walk(caller.node) if isinstance(node, ast.Call))
    if any(other is not call and _needs_key(module, other, set()) for other in others):
        raise Declined("it would hand the same key to several calls")
    if _is_cached_with_stale_state(callee.function):
        raise Declined(
            f"a keyword would make jit trace `{callee.function.name}` anew, on other state"
        )
    if not _is_certain_method(module, call, callee.function):
        raise Declined(f"its call may not reach this `{callee.function.name}` directly")
    if _may_be_overridden(module, call, callee.function):
        raise Declined(f"a subclass may override `{callee.function.name}` without the parameter")


def _needs_key(module: Module, call: ast.Call, seen: set[Function]) -> bool:
    callee = callee_of(module, call.func)
    if callee is None or callee.function in seen:
        return False
    function = callee.function
    seen.add(function)
    inner = (node for node in ast.walk(function.node) if isinstance(node, ast.Call))
    return bool(hidden_keys(function)) or any(_needs_key(function.module, c, seen) for c in inner)


def _is_cached_with_stale_state(function: Function) -> bool:
    """Calls with and without the keyword get separate traces, and each freezes what it reads."""
    module = function.module
    if not any(node in transforms(module) for node in getattr(function.node, "decorator_list", [])):
        return False
    reach = reach_of(module, [function.node])
    return not all(is_constant(read, reach) for read in state_reads(reach))


def _is_certain_method(module: Module, call: ast.Call, method: Function) -> bool:
    """A mixin, a generated constructor or an attribute could hide the method."""
    if method.owner_class is None:
        return True
    func, caller = call.func, module.function(call)
    found = refers_to(module, func.value if isinstance(func, ast.Attribute) else func)
    found = refers_to(module, func) if isinstance(found, Module) else found
    if inherited_method(module, func) and caller and caller.owner_class:
        found = Class(module, caller.owner_class)
    cls = found.of if isinstance(found, Instance) else found
    if not isinstance(cls, Class) or attribute_stores(module, method.name):
        return False
    return not member(cls, "__new__") and not any(
        len(parent.node.bases) > 1
        or parent.node.keywords
        or (parent.node.decorator_list and method.name == "__init__")
        for parent in lineage(cls)
    )


def _may_be_overridden(module: Module, call: ast.Call, method: Function) -> bool:
    """Through `self`, a public method may be one that code outside the project supplies."""
    owner, func = method.owner_class, call.func
    if owner is None or inherited_method(module, func):
        return False
    receiver = func.value if isinstance(func, ast.Attribute) else func
    if not isinstance(receiver, ast.Name):
        return False
    if not any(isinstance(binding, ast.arg) for binding in module.bindings(receiver)):
        return False
    return not re.fullmatch(r"_[^_].*", method.name) or any(
        method.name in found.module.scopes.opened_by[found.node].bindings
        for found in subclasses(Class(method.module, owner))
    )
