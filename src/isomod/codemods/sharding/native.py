"""The rewrite of a set of pmaps to the native form."""

import ast
import functools
import re
from collections.abc import Callable

from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.references import references
from isomod.analysis.model.syntax import Def, walk_tree
from isomod.codemods.editing import layout, style
from isomod.codemods.editing.editor import Editor
from isomod.codemods.sharding.explanation import describe_native
from isomod.codemods.sharding.meshes import Meshes
from isomod.codemods.sharding.native_steps import code_of, write_step
from isomod.codemods.sharding.native_values import ValueEdits
from isomod.codemods.sharding.pattern import native_pattern
from isomod.matchers.sharding.native.idioms import Idiom, is_device_count
from isomod.matchers.sharding.native.plans import Plan
from isomod.matchers.sharding.native.steps import Step
from isomod.rewrite import Calls, Rewrite

EditorOf = Callable[[Module], Editor]


def native_rewrite(plan: Plan, editor: Editor, measure_next: str) -> Rewrite:
    editors: dict[Module, Editor] = {}

    def editor_of(module: Module) -> Editor:
        return editors.setdefault(module, Editor(module, editor.reserved))

    meshes = Meshes(plan, editor_of)
    values = ValueEdits(plan, meshes, editor_of)
    values.make()
    codes = {step: code_of(step, plan, meshes) for step in plan.steps}
    for step in plan.steps:
        for module, call in step.calls:
            context = meshes.mesh(module, call, step) if step.needs_context else None
            _finish_call(editor_of(module), call, context, values.after_calls.get(call, []))
    _remove_unused(plan, values.dropped, editor_of)
    anchors = meshes.anchors()
    defined = (s for s, code in codes.items() if code.needs_wrapper or isinstance(s.binding, Def))
    meshes.declare([step.module.statement(step.binding) for step in defined])
    for step, code in codes.items():
        follows_mesh = step.module.statement(step.binding) in anchors
        write_step(editor_of(step.module), step, code, follows_mesh=follows_mesh)
    public = ", ".join(f"`{name}`" for name in plan.public)
    return Rewrite(
        edits=tuple(edit for found in editors.values() for edit in found.edits),
        regions=tuple(map(functools.partial(_region, plan), plan.steps)),
        explanation=describe_native(plan, meshes.axis_of, meshes.spans_processes),
        measure_next=measure_next,
        unsafe=f"users of {public} must drop the device axis too" if public else None,
        spans_devices=True,
        pattern=native_pattern(list(codes.values())),
    )


def _region(plan: Plan, step: Step) -> Calls:
    target, (arguments, results) = step.use.target, plan.laid_out(step)
    span = step.module.span(target if isinstance(target, Def) else step.use.node)
    return Calls(span, layouts=(tuple(arguments), tuple(results)))


def _finish_call(editor: Editor, call: ast.Call, mesh: str | None, following: list[str]) -> None:
    module, statement = editor.module, editor.module.statement(call)
    for keyword in call.keywords:
        start = module.span(keyword).start
        written = re.match(r"\w+\s*=\s*", module.code(keyword))
        assert written
        editor.splice(start, start + written.end(), "")
    lines = "".join(f"{line}\n" for line in following)
    if mesh:
        body = layout.reindent(
            editor.commented(statement), "", style.indent_unit(module, statement)
        )
        code = f"with {editor.spell('jax.set_mesh', call)}({mesh}):\n{body}{lines}"
        editor.replace_lines(
            statement, layout.reindent(code, "", layout.indentation(module, statement))
        )
    elif lines:
        editor.insert_below(statement, lines)


def _binding_of(helper: Function) -> tuple[Module, ast.AST]:
    return helper.module, getattr(helper.module.parent(helper.node), "targets", [helper.node])[0]


def _remove_unused(plan: Plan, dropped: list[Idiom], editor_of: EditorOf) -> None:
    """The helpers beside a step, and the counts of devices, that only the dropped idioms used."""
    gone = {
        node: idiom.module
        for idiom in dropped
        for node in set(walk_tree(idiom.node)) - set(walk_tree(idiom.operand))
    }
    homes = {step.module for step in plan.steps}
    candidates: list[tuple[Module, ast.AST]] = [
        _binding_of(idiom.helper) for idiom in dropped if idiom.helper
    ]
    candidates += [
        (module, module.bindings(node)[0])
        for node, module in gone.items()
        if isinstance(node, ast.Name) and is_device_count(module, node)
        if module.function(module.bindings(node)[0])
    ]
    unused: dict[Module, list[ast.stmt]] = {}
    for module, binding in dict.fromkeys(candidates):
        statement = module.statement(binding)
        is_read = any(found.node not in gone for found in references(module, binding))
        has_comment = layout.lost_comments(editor_of(module).commented(statement), "")
        if module in homes and not (is_read or has_comment or "__all__" in module.source.words):
            unused.setdefault(module, []).append(statement)
    for module, statements in unused.items():
        editor_of(module).cut(sorted(statements, key=lambda node: node.lineno))
