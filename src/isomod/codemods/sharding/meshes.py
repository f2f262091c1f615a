"""Declares the mesh and its shardings in each function that needs them."""

import ast
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from isomod.analysis.model.module import Module
from isomod.analysis.model.scopes import Scope
from isomod.analysis.model.syntax import Def, LoopStatement
from isomod.codemods.editing import layout, style
from isomod.codemods.editing.editor import Editor
from isomod.codemods.editing.imports import existing_spelling
from isomod.codemods.editing.names import Names
from isomod.codemods.sharding.helper import unnamed_axis
from isomod.matchers.sharding.native.plans import Plan
from isomod.matchers.sharding.native.steps import Step

FROM_LOCAL_DATA = "jax.make_array_from_process_local_data"
_TO_GLOBAL = """\
def {{name}}(batch):
    if {count}() == 1:
        return batch
    return {make}({sharding}, batch)
"""
_DEPENDS_ON_ORDER = r"all_gather|axis_index|ppermute|pshuffle|all_to_all|psum_scatter|pswapaxes"


@dataclass
class _Declarations:
    """`variables` holds a name for each value's code, and `users` the nodes that read one."""

    module: Module
    names: Names
    variables: dict[str, str] = field(default_factory=dict)
    users: list[ast.AST] = field(default_factory=list)


class Meshes:
    def __init__(self, plan: Plan, editor_of: Callable[[Module], Editor]) -> None:
        self._plan, self._editor_of = plan, editor_of
        self._codebase = plan.steps[0].module.codebase
        axes = [step.axis for step in plan.steps if step.axis]
        # Without an axis name there is no collective, so each process works alone.
        self.spans_processes = bool(axes)
        self._first_axis = axes[0] if axes else unnamed_axis(self._codebase)
        self._frames: dict[ast.AST, _Declarations] = {}

    def axis_of(self, step: Step | None) -> str:
        return (step and step.axis) or self._first_axis

    def speller(self, module: Module, at: ast.AST) -> Callable[[str], str]:
        editor = self._editor_of(module)

        def spell(dotted: str) -> str:
            for other in _OTHER_NAMES.get(dotted, ()):
                known = existing_spelling(module, other, at)
                if known and "." not in known:
                    return known
            return editor.spell(dotted, at)

        return spell

    def mesh(self, module: Module, at: ast.AST, step: Step | None = None) -> str:
        spell = self.speller(module, at)
        devices = f"{spell('jax.devices' if self.spans_processes else 'jax.local_devices')}()"
        if self.spans_processes and self._codebase.files_matching(_DEPENDS_ON_ORDER):
            # pmap numbers the devices process by process, which a TPU pod's own list does not.
            devices = f"sorted({devices}, key=lambda d: d.process_index)"
        axis = self.axis_of(step)
        code = f"{spell('jax.sharding.Mesh')}({devices}, ({style.quoted(module, axis)},))"
        return self._declared(module, at, code, "mesh", f"{axis}_mesh", "device_mesh")

    def replicated(self, module: Module, at: ast.AST) -> str:
        spell = self.speller(module, at)
        code = f"{spell('jax.NamedSharding')}({self.mesh(module, at)}, {spell('jax.P')}())"
        return self._declared(module, at, code, "replicated", "replicated_sharding")

    def split(self, module: Module, at: ast.AST, step: Step) -> str:
        sharding = self.speller(module, at)("jax.NamedSharding")
        code = f"{sharding}({self.mesh(module, at, step)}, {self.spec(module, at, step)})"
        return self._declared(module, at, code, "sharded", "data_sharding")

    def to_global(self, module: Module, at: ast.AST, step: Step) -> str:
        """One process passes its batch as it is, and so gets the step's own errors."""
        spell, sharding = self.speller(module, at), self.split(module, at, step)
        count, make = spell("jax.process_count"), spell(FROM_LOCAL_DATA)
        code = _TO_GLOBAL.format(count=count, make=make, sharding=sharding)
        return self._declared(module, at, code, "to_global", "as_global_batch")

    def spec(self, module: Module, at: ast.AST, step: Step) -> str:
        return f"{self.speller(module, at)('jax.P')}({style.quoted(module, self.axis_of(step))})"

    def anchors(self) -> list[ast.stmt]:
        return [
            _first_need(found.module, frame, found.users) for frame, found in self._frames.items()
        ]

    def declare(self, definitions: Collection[ast.stmt]) -> None:
        """`definitions` are the statements that are, or will become, a `def`."""
        for found, anchor in zip(self._frames.values(), self.anchors(), strict=True):
            module, lines, functions = found.module, "", ""
            gap = "\n" if layout.indentation(module, anchor) else "\n\n"
            for code, name in found.variables.items():
                if code.startswith("def "):
                    functions += gap + style.indented_like(module, code.format(name=name))
                else:
                    lines += f"{name} = {code}\n"
            is_apart = bool(functions) or anchor in definitions
            # One process never runs the line for several.
            self._editor_of(module).insert_above(
                anchor, lines + functions + gap * is_apart, support=True
            )

    def _declared(self, module: Module, at: ast.AST, code: str, *wanted: str) -> str:
        scope = self._owner(module, at)
        if scope.node not in self._frames:
            self._frames[scope.node] = _Declarations(module, Names.local_to(module, scope))
        found = self._frames[scope.node]
        found.users.append(at)
        if code not in found.variables:
            found.variables[code] = found.names.new(*wanted)
        return found.variables[code]

    def _owner(self, module: Module, at: ast.AST) -> Scope:
        """A closure shares the mesh of the function that makes its step."""
        makers = {s.module.frame(s.binding).node for s in self._plan.steps if not s.needs_context}
        frames = [module.frame(at)]
        while frames[-1].parent:
            frames.append(module.frame(frames[-1].node))
        with_statements = [f for f in frames if isinstance(f.node, Def | ast.Module)]
        made_in = (f for f in with_statements if f.node in makers and isinstance(f.node, Def))
        return next(made_in, with_statements[0])


_OTHER_NAMES = {
    "jax.P": ("jax.sharding.PartitionSpec",),
    "jax.NamedSharding": ("jax.sharding.NamedSharding",),
}


def _first_need(module: Module, frame: ast.AST, users: list[ast.AST]) -> ast.stmt:
    """The first statement that holds a user, in the innermost block that holds them all."""
    chains = []
    for user in users:
        around = [node for node in (user, *module.ancestors(user)) if isinstance(node, ast.stmt)]
        chains.append([n for n in reversed(around) if n is not frame and module.contains(frame, n)])
    anchor: ast.stmt | None = None
    for level in zip(*chains, strict=False):
        if any(node not in module.block(level[0]) for node in level):
            break
        anchor = min(level, key=lambda node: node.lineno)
        if len(set(level)) > 1 or isinstance(anchor, LoopStatement | Def | ast.ClassDef):
            break
    assert anchor
    return anchor
