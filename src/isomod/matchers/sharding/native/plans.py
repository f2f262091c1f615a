"""Decides which pmaps take the native form, and how each argument and result is laid out."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from isomod.analysis.effects.calls import reach_of
from isomod.analysis.model.codebase import Codebase, remembered
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import function_of
from isomod.analysis.model.syntax import Def, last_name, walk_tree
from isomod.matchers.sharding.native.batches import flattenings, shardings
from isomod.matchers.sharding.native.idioms import idiom_at, is_device_count
from isomod.matchers.sharding.native.replicas import REPLACING, Web, web_of
from isomod.matchers.sharding.native.steps import Slot, Step, is_called_repeatedly, place, step_of
from isomod.matchers.sharding.native.uniformity import result_of
from isomod.matchers.sharding.pmap_sites import PmapSite, pmap_sites, why_deliberate
from isomod.rewrite import Declined, Layout

# A mesh starts the backend, after which these fail or do nothing.
_SETS_UP_DEVICES = re.compile(
    r"distributed\.initialize|jax_num_cpu_devices|jax_platform|XLA_FLAGS|VISIBLE_DEVICES"
    r"|set_n_cpu_devices|set_host_device_count"
)


@dataclass(eq=False)
class Plan:
    """The pmaps that share a state or a mesh, and so change together."""

    steps: list[Step] = field(default_factory=list)
    webs: list[Web] = field(default_factory=list)
    layouts: dict[Slot, Layout] = field(default_factory=dict)

    @property
    def public(self) -> list[str]:
        """The names whose calling convention or shape changes for users outside the project."""
        names = [name for step in self.steps for name in step.public]
        return list(dict.fromkeys([*names, *(name for web in self.webs for name in web.public)]))

    def laid_out(self, step: Step) -> tuple[list[Layout], list[Layout]]:
        """Its arguments, and its results."""
        given, made = arguments_of(step), results_of(step)
        return [self.layouts[slot] for slot in given], [self.layouts[slot] for slot in made]


def plan_for(site: PmapSite) -> Plan | str:
    """A string says what stands in the way of the native form."""
    return _decided(site.module.codebase)[site.node]


def arguments_of(step: Step) -> list[Slot]:
    return [Slot(step, position) for position in range(len(step.axes))]


def results_of(step: Step) -> list[Slot]:
    return [Slot(step, position, is_result=True) for position in range(step.result_count or 1)]


@remembered
def _decided(codebase: Codebase) -> dict[ast.AST, Plan | str]:
    decided: dict[ast.AST, Plan | str] = {}
    steps = []
    for site in (site for found in codebase.modules_matching("pmap") for site in pmap_sites(found)):
        try:
            if reason := why_deliberate(site):
                raise Declined(reason)
            steps.append(step := step_of(site))
            decided[site.node] = _obstacle_to_a_mesh(step) or ""
        except Declined as reason:
            decided[site.node] = str(reason)
    solver = _Solver(codebase, steps, {s: str(why) for s in steps if (why := decided[s.site.node])})
    solver.solve()
    decided |= {step.site.node: reason for step, reason in solver.refused.items()}
    return decided | {step.site.node: plan for plan in solver.plans() for step in plan.steps}


class _Solver:
    """Starts from every value losing its axis, and takes back what cannot until nothing changes."""

    def __init__(self, codebase: Codebase, steps: list[Step], refused: dict[Step, str]) -> None:
        self._steps, self.refused = steps, refused
        self._may_change_public = codebase.settings.unsafe_fixes
        by_call: dict[ast.AST, Step] = {call: step for step in steps for _, call in step.calls}
        self._webs: dict[Slot, Web] = {}
        for step in steps:
            mapped = [slot for slot in arguments_of(step) if step.axes[slot.position] is None]
            for slot in (*mapped, *results_of(step)):
                if slot not in self._webs:
                    web = web_of(slot, by_call)
                    self._webs |= dict.fromkeys(web.slots, web)

    def solve(self) -> None:
        for web in self._webs.values():
            if web.public and not self._may_change_public:
                web.obstacles.append(_would_change(web.public[0]))
        while sum(map(self._refine, self._steps)):
            pass

    def plans(self) -> Iterator[Plan]:
        pending = [step for step in self._steps if step not in self.refused]
        while pending:
            plan = Plan([pending.pop(0)])
            for step in plan.steps:
                slots = [*arguments_of(step), *results_of(step)]
                plan.layouts |= {slot: self._layout(slot) for slot in slots}
                webs = (self._webs[slot] for slot in slots if plan.layouts[slot] is Layout.WHOLE)
                plan.webs = list(dict.fromkeys([*plan.webs, *webs]))
                tied = {slot.step for web in plan.webs for slot in web.slots}
                joining = [s for s in pending if s in tied or _frames(s) & _frames(step)]
                pending = [other for other in pending if other not in joining]
                plan.steps += joining
            yield plan

    def _layout(self, slot: Slot) -> Layout:
        if not slot.is_result and (given := slot.step.axes[slot.position]):
            return given
        if not self._webs[slot].obstacles:
            return Layout.WHOLE
        reshapes = flattenings(slot) if slot.is_result else shardings(slot)
        return Layout.SPLIT if reshapes else Layout.ROWS

    def _refine(self, step: Step) -> bool:
        """Returns whether anything was taken back."""
        was_refused = step in self.refused
        if not was_refused and (reason := self._obstacle(step)):
            self.refused[step] = reason
        varying = [self._layout(slot) in (Layout.SPLIT, Layout.ROWS) for slot in arguments_of(step)]
        result, has_changed = result_of(step.use, step.axis, varying), False
        for slot in (*arguments_of(step), *results_of(step)):
            if self._layout(slot) is not Layout.WHOLE:
                continue
            held = result.parts.get(slot.position, result) if step.result_count else result
            if step in self.refused:
                reason = f"`{step.name}` shares its state, and {self.refused[step]}"
            elif slot.is_result and held.varies:
                which = f"result {slot.position + 1}" if step.result_count else "the result"
                reason = f"{which} of `{step.name}` is not shown to be the same on every device"
            else:
                continue
            self._webs[slot].obstacles.append(reason)
            has_changed = True
        return has_changed or was_refused != (step in self.refused)

    def _obstacle(self, step: Step) -> str | None:
        if step.public and not self._may_change_public:
            return _would_change(step.public[0])
        mapped = [slot for slot in arguments_of(step) if step.axes[slot.position] is None]
        webs, layouts = [self._webs[s] for s in mapped], set(map(self._layout, mapped))
        if blocked := [web for web in webs if web.copies and web.obstacles]:
            return blocked[0].obstacles[0]
        # A copy or a reshape shows that a call has a row for every device, as a fixed mesh needs.
        if any(web.copies for web in webs) or layouts == {Layout.SPLIT}:
            return None
        reasons = (web.obstacles[0] for web in webs if web.obstacles)
        return next(reasons, "nothing shows that it gets a row for every device")


def _would_change(name: str) -> str:
    return f"users of the public `{name}` would have to change too (`--unsafe-fixes` allows it)"


def _frames(step: Step) -> set[ast.AST]:
    return {module.frame(call).node for module, call in step.calls}


def _obstacle_to_a_mesh(step: Step) -> str | None:
    module, maker = step.module, step.module.function(step.binding)
    if step.needs_context:
        crowded = [call for call in step.calls if not _stands_alone(*call)]
        where = place(*crowded[0]) if crowded else None
        return where and f"{where} would run other code too under `jax.set_mesh`"
    if maker and _is_cached_by_pmap(step):
        loops = (home.loops(call) for home, call in step.calls)
        if is_called_repeatedly(maker) or not (any(loops) or step.carriers):
            return f"a `jit` made in `{maker.name}` would compile each time that it is called"
    if _SETS_UP_DEVICES.search(_code_after(module, module.statement(step.binding))):
        return "devices may be set up after it is made, which a mesh would forestall"
    return None


def _stands_alone(module: Module, call: ast.Call) -> bool:
    statement = module.statement(call)
    others = (n for n in walk_tree(statement) if isinstance(n, ast.Call) and n is not call)
    is_simple = isinstance(statement, ast.Assign | ast.Return | ast.Expr)
    is_direct = not isinstance(module.scope(call).node, ast.Lambda)
    return is_simple and is_direct and all(_computes_nothing(module, other) for other in others)


def _computes_nothing(module: Module, call: ast.Call) -> bool:
    is_replace = last_name(call.func) in REPLACING and not call.args
    return is_replace or is_device_count(module, call) or idiom_at(module, call) is not None


def _is_cached_by_pmap(step: Step) -> bool:
    """pmap compiles a function once however often it wraps it, unless the function is new."""
    target = step.use.target
    function = None if isinstance(target, Def | ast.Call) else function_of(step.module, target)
    return function is not None and function.module.function(function.node) is None


def _code_after(module: Module, statement: ast.stmt) -> str:
    body = getattr(module.frame(statement).node, "body", [])
    later = [node for node in body if (node.end_lineno or 0) >= statement.lineno]
    parts = reach_of(module, later).parts
    return "\n".join(ast.unparse(node) for _, nodes in parts for node in nodes)
