"""Edits the code that makes and uses the values of native steps."""

import ast
from collections.abc import Callable
from functools import partial

from isomod.analysis.model.module import Module
from isomod.analysis.model.names import qualified_name
from isomod.analysis.model.syntax import children_of
from isomod.analysis.origins.declared_kinds import Kind
from isomod.analysis.origins.kinds import kind_of
from isomod.analysis.origins.walk import origins
from isomod.codemods.editing import layout
from isomod.codemods.editing.editor import Editor
from isomod.codemods.sharding.meshes import FROM_LOCAL_DATA, Meshes
from isomod.matchers.sharding.native.batches import flattenings, is_unused, round_trip, shardings
from isomod.matchers.sharding.native.idioms import Idiom
from isomod.matchers.sharding.native.plans import Plan, arguments_of, results_of
from isomod.matchers.sharding.native.replicas import GET_METRICS, Web, is_taken_as_number
from isomod.matchers.sharding.native.steps import Slot, Step, given_to, unpacked
from isomod.rewrite import Declined, Layout

_TO_LOCAL = "jax.experimental.multihost_utils.global_array_to_host_local_array"
_KNOWS_PROCESSES = r"\b(process_index|process_count|host_id|host_count|distributed\.initialize)\b"
_NARROW_FLOATS = r"float16|float8"


class ValueEdits:
    """`dropped` holds the idioms that are gone, and `after_calls` the lines that follow a call."""

    def __init__(self, plan: Plan, meshes: Meshes, editor_of: Callable[[Module], Editor]) -> None:
        self._plan, self._meshes, self._editor_of = plan, meshes, editor_of
        self._changes: list[tuple[Module, ast.expr, Callable[[], str]]] = []
        self.dropped: list[Idiom] = []
        self.after_calls: dict[ast.Call, list[str]] = {}

    def make(self) -> None:
        for web in self._plan.webs:
            self._replicated(web)
        for step in self._plan.steps:
            self._divided(step)
        # Each change takes the text of what it holds, so the innermost go first.
        self._changes.sort(key=lambda change: -len(list(change[0].ancestors(change[1]))))
        for module, node, text in self._changes:
            editor, code = self._editor_of(module), text()
            match statement := module.parent(node):
                case ast.Assign([ast.Name(name)]) if name == code:
                    editor.replace_statement(statement, ["pass"] * _is_alone(module, statement))
                case ast.stmt():
                    editor.replace(node, layout.standalone(code))
                case _:
                    editor.replace(node, code)

    def _replicated(self, web: Web) -> None:
        for idiom in web.copies:
            self._instead_of(idiom, partial(self._placed, idiom, web))
        for idiom in web.picks:
            self._instead_of(idiom, partial(self._read, idiom, web))
        for module, call in web.joins:
            library = (qualified_name(module, call.func) or "").rpartition(".")[0]
            editor = self._editor_of(module)
            editor.replace(call.func, editor.spell(f"{library}.stack", call))
        for module, call in web.histories:
            spell, items = self._meshes.speller(module, call), module.code(call.args[0])
            stack = spell(GET_METRICS.replace("get_metrics", "stack_forest"))
            self._editor_of(module).replace(call, f"{stack}({spell('jax.device_get')}({items}))")

    def _divided(self, step: Step) -> None:
        layouts = self._plan.layouts
        kept = [slot for slot in results_of(step) if layouts[slot] is Layout.ROWS]
        for slot in (found for found in results_of(step) if layouts[found] is Layout.SPLIT):
            for idiom in flattenings(slot):
                self._instead_of(idiom, partial(self._localised, step, idiom.module, idiom.node))
        for slot in arguments_of(step):
            if layouts[slot] is Layout.SPLIT:
                for idiom in shardings(slot):
                    self._instead_of(
                        idiom, partial(self._globalised, step, idiom.module, idiom.node)
                    )
            elif layouts[slot] is Layout.ROWS and self._meshes.spans_processes:
                places = [(module, given_to(call)[slot.position]) for module, call in step.calls]
                change = self._globalised
                if trip := round_trip(slot, kept):
                    kept.remove(trip[0])
                    places, change = trip[1], self._spread
                for module, node in places:
                    self._around(module, node, partial(change, step, module, node))
        for slot in kept if self._meshes.spans_processes else ():
            if not is_unused(slot):
                self._hand_back(slot)

    def _hand_back(self, slot: Slot) -> None:
        """Each process goes on with its own rows of a result, as it did."""
        step = slot.step
        for module, call in step.calls:
            if not step.result_count:
                self._around(module, call, partial(self._localised, step, module, call))
                continue
            target = unpacked(module, call)[slot.position]
            if not isinstance(target, ast.Name):
                raise Declined("a result that keeps its rows is not unpacked into a variable")
            line = f"{target.id} = {self._localised(step, module, call, target.id)}"
            self.after_calls.setdefault(call, []).append(line)

    def _instead_of(self, idiom: Idiom, change: Callable[[str], str]) -> None:
        editor = self._editor_of(idiom.module)
        self.dropped.append(idiom)
        self._changes.append((idiom.module, idiom.node, lambda: change(editor.code(idiom.operand))))

    def _around(self, module: Module, node: ast.expr, change: Callable[[str], str]) -> None:
        self._changes.append((module, node, lambda: change(self._editor_of(module).code(node))))

    def _placed(self, idiom: Idiom, web: Web, code: str) -> str:
        module, spell = idiom.module, self._meshes.speller(idiom.module, idiom.node)
        if idiom.uses_numpy and _may_need_fixed_dtypes(idiom):
            # A Python number is weakly typed, and would leave a product with bfloat16 narrow.
            fixed = f"{spell('numpy.array')}(x) if {spell('numpy.isscalar')}(x) else x"
            change = f"lambda x: {spell('jax.numpy.copy')}({fixed})"
            code = f"{spell('jax.tree.map')}({change}, {code})"
        elif web.is_donated:
            code = f"{spell('jax.tree.map')}({spell('jax.numpy.copy')}, {code})"
        return f"{spell('jax.device_put')}({code}, {self._meshes.replicated(module, idiom.node)})"

    def _read(self, idiom: Idiom, web: Web, code: str) -> str:
        module, node = idiom.module, idiom.node
        spell = self._meshes.speller(module, node)
        if idiom.fetches:
            return f"{spell('jax.device_get')}({code})"
        if _is_fetched(module, node) or _is_fetch(module, idiom.operand):
            return code
        is_shared = web.is_donated and self._may_be_followed_by_a_step(module, node)
        if idiom.is_for_trees and self._meshes.spans_processes:
            if module.codebase.files_matching(_KNOWS_PROCESSES):
                # One process alone may go on with it, to save it for example.
                own = "x.addressable_data(0)" + ".copy()" * is_shared
                return f"{spell('jax.tree.map')}(lambda x: {own}, {code})"
        return f"{spell('jax.tree.map')}({spell('jax.numpy.copy')}, {code})" if is_shared else code

    def _may_be_followed_by_a_step(self, module: Module, node: ast.expr) -> bool:
        calls = [call for step in self._plan.steps for call in step.calls]
        return bool(module.loops(node)) or any(
            home is not module
            or module.frame(call) is not module.frame(node)
            or (call.end_lineno or 0) >= node.lineno
            for home, call in calls
        )

    def _globalised(self, step: Step, module: Module, at: ast.expr, code: str) -> str:
        if not self._meshes.spans_processes:
            return code
        return f"{self._meshes.to_global(module, at, step)}({code})"

    def _spread(self, step: Step, module: Module, at: ast.expr, code: str) -> str:
        """Places it as the step will return it, in one process too, so that it compiles once."""
        make = self._meshes.speller(module, at)(FROM_LOCAL_DATA)
        return f"{make}({self._meshes.split(module, at, step)}, {code})"

    def _localised(self, step: Step, module: Module, at: ast.expr, code: str) -> str:
        if not self._meshes.spans_processes:
            return code
        package, hosts, function = _TO_LOCAL.rsplit(".", 2)
        editor = self._editor_of(module)
        if module.scope(at).owner(hosts) is None:
            editor.add_import(f"from {package} import {hosts}", at)
        elif hosts != editor.spell(f"{package}.{hosts}", at):
            raise Declined(f"`{hosts}` means something else here")
        layout = f"{self._meshes.mesh(module, at, step)}, {self._meshes.spec(module, at, step)}"
        return f"{hosts}.{function}({code}, {layout})"


def _is_alone(module: Module, statement: ast.stmt) -> bool:
    return len(module.block(statement)) == 1


def _is_fetch(module: Module, node: ast.AST | None) -> bool:
    callee = qualified_name(module, node.func) if isinstance(node, ast.Call) else None
    return callee in ("jax.device_get", "numpy.array", "numpy.asarray")


def _is_fetched(module: Module, node: ast.expr) -> bool:
    """Whether only a copy on the host outlives the expression."""
    while isinstance(parent := module.parent(node), ast.Attribute | ast.Subscript):
        node = parent
    return _is_fetch(module, parent) or is_taken_as_number(module, node)


def _may_need_fixed_dtypes(idiom: Idiom) -> bool:
    """Whether a Python number is in sight, or any could meet the project's narrow floats."""
    if idiom.module.codebase.files_matching(_NARROW_FLOATS):
        return True
    pending: list[tuple[Module, ast.AST]] = [(idiom.module, idiom.operand)]
    for module, node in pending:
        if isinstance(node, ast.expr) and kind_of(module, node).kind in (Kind.INT, Kind.FLOAT):
            return True
        for origin in origins(module, node):
            if isinstance(origin.node, ast.Constant) and isinstance(origin.node.value, float):
                return True
            parts = children_of(origin.node) if isinstance(origin.node, _DISPLAYS) else []
            pending += [(origin.module, p) for p in parts if (origin.module, p) not in pending]
    return False


_DISPLAYS = ast.Tuple | ast.List | ast.Dict
