"""A pmap with every call of it in the project."""

import ast
from dataclasses import dataclass
from functools import cached_property

from isomod.analysis.model.callers import returned_by
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.names import function_of, parameter_for
from isomod.analysis.model.references import references
from isomod.analysis.model.syntax import (
    Def,
    FunctionNode,
    LoopStatement,
    brief,
    has_star_arguments,
    is_main_guard,
)
from isomod.analysis.model.transforms import Transform
from isomod.analysis.origins.constants import strings
from isomod.analysis.values import traced
from isomod.matchers.sharding.arity import parameter_names
from isomod.matchers.sharding.native.uniformity import result_of
from isomod.matchers.sharding.pmap_options import (
    DONATED,
    STATIC,
    argument_numbers,
    options_by_use,
    value_of_option,
)
from isomod.matchers.sharding.pmap_sites import PmapSite
from isomod.rewrite import Declined, Layout

Call = tuple[Module, ast.Call]


@dataclass(frozen=True, eq=False)
class Step:
    """`binding` is the variable or the `def` that holds it. `carriers` pass it on to its callers.

    `axes` is None for each argument that pmap splits.
    """

    site: PmapSite
    binding: ast.Name | ast.FunctionDef
    calls: tuple[Call, ...]
    axis: str | None
    axes: tuple[Layout | None, ...]
    donated: tuple[int, ...]
    carriers: tuple[Function, ...]

    @property
    def public(self) -> list[str]:
        """The names under which code outside the project may reach it."""
        named: list[tuple[Module, ast.AST, str]] = [(self.module, self.binding, self.name)]
        named += [(found.module, found.node, found.name) for found in self.carriers]
        return [name for module, binding, name in named if is_public(module, binding, name)]

    @property
    def use(self) -> Transform:
        return self.site.uses[0]

    @property
    def module(self) -> Module:
        return self.site.module

    @property
    def name(self) -> str:
        return self.binding.id if isinstance(self.binding, ast.Name) else self.binding.name

    @property
    def needs_context(self) -> bool:
        """Whether it is made on import and called later, so that its callers bring the mesh."""
        is_global = self.module.function(self.binding) is None
        return is_global and any(m is not self.module or m.function(c) for m, c in self.calls)

    @cached_property
    def result_count(self) -> int | None:
        """The length of the tuple that every call unpacks. None where it counts as one result."""
        result = result_of(self.use, self.axis, [True] * len(self.axes))
        lengths = {len(unpacked(*call)) for call in self.calls}
        return len(result.parts) if result.is_tuple and lengths == {len(result.parts)} else None


@dataclass(frozen=True)
class Slot:
    """One argument or result of a step."""

    step: Step
    position: int
    is_result: bool = False


def step_of(site: PmapSite) -> Step:
    """Raises `Declined` with what stands in the way of the native form."""
    module, use = site.module, site.uses[0]
    if site.alias or use.node is not site.node or site.inner:
        raise Declined("its options are not all in one place")
    (options,) = options_by_use(site)
    if "devices" in options or value_of_option(options, "out_axes", 0) != 0:
        raise Declined("it has its own `devices` or `out_axes`")
    binding = _binding(use)
    carriers: list[Function] = []
    calls = tuple(_calls_through(module, binding, carriers))
    if not calls:
        raise Declined("its callers are outside the project")
    counts = {len(given_to(call)) for _, call in calls}
    if len(counts) > 1 or not all(_is_in_order(use, call) for _, call in calls):
        raise Declined("its calls do not all pass the same arguments in order")
    if any(traced(home, call) for home, call in calls):
        raise Declined("it is called under another transformation")
    count, axes = counts.pop(), value_of_option(options, "in_axes", 0)
    if axes != 0 and any(call.keywords for _, call in calls):
        raise Declined("it gets keyword arguments, to which its `in_axes` do not apply")
    axes = axes if isinstance(axes, tuple) else (axes,) * count
    static, donated = argument_numbers(options, STATIC), argument_numbers(options, DONATED)
    if static is None or donated is None or any(not 0 <= n < count for n in (*static, *donated)):
        raise Declined("its static or donated arguments cannot be read")
    if len(axes) != count or any(axis not in (0, None) for axis in axes):
        raise Declined("it splits an argument along another axis than the first")
    names = strings(module, given.node) if (given := options.get("axis_name")) else set()
    if None in names or len(names) > 1 or (given and not names and given.value is not None):
        raise Declined("its axis name cannot be read")
    layouts = tuple(
        Layout.STATIC if n in static else Layout.SHARED if axis is None else None
        for n, axis in enumerate(axes)
    )
    return Step(site, binding, calls, next(iter(names), None), layouts, donated, tuple(carriers))


def given_to(call: ast.Call) -> list[ast.expr]:
    return [*call.args, *(keyword.value for keyword in call.keywords)]


def _is_in_order(use: Transform, call: ast.Call) -> bool:
    """Whether the call means the same without its keywords, which `shard_map` does not take."""
    names = [keyword.arg for keyword in call.keywords]
    following = parameter_names(use)[len(call.args) :][: len(names)]
    return not has_star_arguments(call) and names == following


def _calls_through(module: Module, binding: ast.AST, carriers: list[Function]) -> list[Call]:
    """Follows a step out of the function that makes it, and into those that it is passed to."""
    calls = []
    for found in references(module, binding):
        home, node = found.module, found.node
        holder = home.parent(node)
        holder = home.parent(holder) if isinstance(holder, ast.keyword) else holder
        if found.is_certain and isinstance(holder, ast.Call) and holder.func is node:
            calls.append((home, holder))
        elif found.is_certain and (onward := _handed_to(home, node, holder, carriers)):
            calls += (call for other in onward for call in _calls_through(*other, carriers))
        else:
            raise Declined(f"{brief(node)} is passed on at {place(home, node)}")
    return list(dict.fromkeys(calls))


def _handed_to(
    module: Module, node: ast.expr, holder: ast.AST | None, carriers: list[Function]
) -> list[tuple[Module, ast.AST]]:
    """The parameter or the variables that get a step, and nothing else."""
    parameter = parameter_for(module, holder, node) if isinstance(holder, ast.Call) else None
    function = module.function(node) if isinstance(holder, ast.Return) else None
    if parameter and isinstance(holder, ast.Call):
        function = function_of(module, holder.func)
    if not function or not is_plain_function(function) or carriers.count(function) > 8:
        return []
    carriers.append(function)
    calls = calls_of(function.module, function.node)
    if parameter:
        passed = [
            given
            for home, call in calls
            for given in given_to(call)
            if parameter_for(home, call, given) is parameter and home is module
            if isinstance(given, ast.Name) and isinstance(node, ast.Name)
            if module.bindings(given) == module.bindings(node)
        ]
        return [(function.module, parameter)] if len(passed) == len(calls) else []
    targets = [(home, getattr(home.parent(call), "targets", [])) for home, call in calls]
    kept = [(home, names[0]) for home, names in targets if len(names) == 1]
    is_kept = len(kept) == len(calls) and all(isinstance(name, ast.Name) for _, name in kept)
    return kept if is_kept and returned_by(function) == [node] else []


def is_plain_function(function: Function) -> bool:
    """Whether all of its calls name it."""
    node = function.node
    return isinstance(node, Def) and not node.decorator_list and not function.owner_class


def calls_of(module: Module, binding: ast.AST) -> list[Call]:
    """Raises `Declined` unless every mention of it is a call."""
    calls = []
    for found in references(module, binding):
        call = found.module.parent(found.node)
        if not found.is_certain or not isinstance(call, ast.Call) or call.func is not found.node:
            raise Declined(f"{brief(found.node)} is passed on at {place(found.module, found.node)}")
        calls.append((found.module, call))
    return calls


def unpacked(module: Module, value: ast.expr) -> list[ast.expr]:
    """`a` and `b` in `a, b = value`."""
    match module.parent(value):
        case ast.Assign([ast.Tuple(targets)]):
            return [] if any(isinstance(target, ast.Starred) for target in targets) else targets
    return []


def is_public(module: Module, binding: ast.AST, name: str) -> bool:
    """Whether code outside the project may use it. No one imports a script that loops."""
    if name.startswith("_") or module.function(binding) or module.source.notebook:
        return False
    if any(map(is_main_guard, module.ancestors(binding))):
        return False
    is_imported = any(m is not module for m in module.codebase.modules_naming(module.path.stem))
    return is_imported or not any(isinstance(node, LoopStatement) for node in module.tree.body)


def is_called_repeatedly(function: Function, depth: int = 3) -> bool:
    if not isinstance(function.node, Def) or not depth:
        return False
    for found in references(function.module, function.node):
        caller = found.module.function(found.node)
        if found.module.loops(found.node) or (caller and is_called_repeatedly(caller, depth - 1)):
            return True
    return False


def place(module: Module, node: ast.AST) -> str:
    return f"line {module.statement(node).lineno} of {module.path.name}"


def _binding(use: Transform) -> ast.Name | ast.FunctionDef:
    module = use.module
    match module.parent(use.node):
        case (ast.FunctionDef(decorator_list=[_]) as binding) | ast.Assign([ast.Name() as binding]):
            scope = module.scope(binding).node
            if isinstance(scope, FunctionNode | ast.Module) and not module.loops(binding):
                return binding
    raise Declined("it is not made once and kept in a variable of its own")
