"""Moves a jit above the outermost loop that it can leave."""

import ast

from isomod.analysis.effects.calls import reach_of
from isomod.analysis.effects.state import StateRead, attribute_stores, is_constant, state_reads
from isomod.analysis.model.dataflow import free_reads, is_bound_before, written_names
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.names import qualified_name
from isomod.analysis.model.syntax import (
    FunctionNode,
    Loop,
    brief,
    parameter_defaults,
    root_name,
    walk_executed,
)
from isomod.codemods.compiling.steps import compile_step_around
from isomod.codemods.editing import layout
from isomod.codemods.editing.editor import Editor
from isomod.codemods.hoisting.capture_order import require_same_value_at_calls
from isomod.codemods.hoisting.captures import Arguments, pass_as_arguments
from isomod.codemods.hoisting.loop_state import loop_assumptions, refuse_indirect_changes
from isomod.codemods.hoisting.purity import (
    first_computation,
    require_plain_options,
    tracing_assumptions,
)
from isomod.matchers import Match
from isomod.matchers.hoisting.jit_sites import JitSite, core_function
from isomod.rewrite import Declined, Rewrite


def rewrite(match: Match[JitSite | Function | None], editor: Editor) -> Rewrite:
    site = match.subject
    if site is None:
        return compile_step_around(match.node, editor)
    if isinstance(site, Function):
        raise Declined(f"what `{site.name}` captures has to become arguments, for all its callers")
    require_plain_options(site)
    innermost, *outer = site.module.loops(site.node)
    for loop in reversed(outer):
        try:
            return _hoist(site, loop, editor.blank_copy())
        except Declined:
            continue
    return _hoist(site, innermost, editor)


def _hoist(site: JitSite, loop: Loop, editor: Editor) -> Rewrite:
    module, code = site.module, site.rebuilt_code(loop)
    anchor = module.statement(loop)
    _require_movable(site, loop, anchor)
    changing = _changing_reads(site, loop)
    assumptions = _evaluation_assumptions(site, loop, changing)
    arguments, state = Arguments(), []
    if site.fresh_callable(loop):
        reach = reach_of(module, code)
        assumptions += tracing_assumptions(site, reach)
        state = [
            read
            for read in state_reads(reach)
            if read.node not in changing and not is_constant(read, reach)
        ]
        refuse_indirect_changes(module, loop, state)
        assumptions += loop_assumptions(module, loop, {node for _, node in reach.nodes()}, state)
        require_same_value_at_calls(site, loop, changing)
        arguments = pass_as_arguments(site, changing, editor)
        if arguments.static_variables:
            name = min(arguments.static_variables)
            raise Declined(f"it needs `{name}` as a Python value, and each new value must compile")
        why = "Nothing that it still captures changes in the loop, so one trace serves every pass."
    elif changing:
        raise Declined(f"its options depend on `{changing[0].id}`, which changes in the loop")
    elif _may_be_replaced(site):
        raise Declined(f"other code replaces {brief(site.layers[-1].node)}")
    else:
        why = "JAX already reused one compilation, so only the wrapper stops being rebuilt."
    editor.insert_above(anchor, _cut_wrapper(site, loop, editor))
    frame = module.frame(site.node)
    frozen = {ast.unparse(read.node) for read in state if _is_visible_in(frame.node, module, read)}
    passes = dict.fromkeys(
        module.statement(call) for call in site.calls if module.contains(loop, call)
    )
    return Rewrite(
        edits=editor.edits,
        regions=(
            *(
                editor.region(statement, min_runs=2, frozen=tuple(sorted(frozen)))
                for statement in passes
                if statement is not anchor
            ),
            editor.region(anchor),
        ),
        spans_devices=site.transform.kind == "pmap",
        loops=(module.span(loop),),
        unsafe=", and ".join(arguments.risks) or None,
        assumptions=(*assumptions, *arguments.assumptions),
        explanation=f"The wrapper is now built once, above the loop. {why}{arguments.describe()}",
        measure_next="Time a full-length run with `jax_log_compiles` on: it should compile once.",
    )


def _require_movable(site: JitSite, loop: Loop, anchor: ast.stmt) -> None:
    module, frame = site.module, site.module.frame(site.node)
    if module.frame(anchor) is not frame or isinstance(frame.node, ast.ClassDef):
        raise Declined("there is no place for a statement above this loop")
    if not isinstance(loop, ast.stmt) and anchor in module.loops(loop):
        raise Declined("it is part of a loop's condition")
    moved = site.helper_statements(loop) + ([site.statement] if site.variable else [])
    for name in written_names(module, moved):
        if len(frame.bindings.get(name, [])) != 1:
            raise Declined(f"`{name}` is also assigned elsewhere")
        for read in module.reads(frame, name):
            if not is_bound_before(module, read, module.statement(read)) and module.contains(
                loop, read
            ):
                raise Declined(
                    f"`{name}` may still hold the previous pass's function when it is used"
                )


def _changing_reads(site: JitSite, loop: Loop) -> list[ast.Name]:
    """What the hoisted code reads of the variables that the loop binds."""
    module, code = site.module, site.rebuilt_code(loop)
    own = written_names(module, code)
    return [
        read
        for read in free_reads(module, code)
        if read.id not in own
        and any(module.contains(module.statement(loop), found) for found in module.bindings(read))
    ]


def _evaluation_assumptions(site: JitSite, loop: Loop, changing: list[ast.Name]) -> list[str]:
    """The wrapper is now built even where the loop, or its branch of the loop, never runs."""
    module, code, anchor = site.module, site.rebuilt_code(loop), site.module.statement(loop)
    executed = set(walk_executed(code))
    own = written_names(module, code)
    for read in free_reads(module, code):
        is_local = module.owner(read) is module.frame(anchor) and read.id not in own
        if is_local and read in executed and read not in changing:
            if not is_bound_before(module, read, anchor):
                raise Declined(f"`{read.id}` may have no value yet above the loop")
    if computed := first_computation(site, code):
        raise Declined(f"{brief(computed)} would be evaluated even if the loop never ran")
    core = site.layers[-1].node
    if isinstance(core, FunctionNode) or core_function(site) or qualified_name(module, core):
        return []
    if _is_conditional(site, loop) or _may_be_none(module, root_name(core)):
        raise Declined(f"{brief(core)} may not be callable unless this line is reached")
    return [f"{brief(core)} is callable even when the loop makes no pass"]


def _may_be_replaced(site: JitSite) -> bool:
    module, target = site.module, site.transform.target
    if isinstance(target, ast.Attribute):
        return bool(attribute_stores(module, target.attr))
    return isinstance(target, ast.Name) and any(
        module.frame(binding) is not module.owner(target) for binding in module.bindings(target)
    )


def _is_conditional(site: JitSite, loop: Loop) -> bool:
    between = (
        node for node in site.module.ancestors(site.node) if site.module.contains(loop, node)
    )
    guards = ast.If | ast.IfExp | ast.BoolOp | ast.Try | ast.Match
    has_exit = any(isinstance(node, ast.Continue) for node in walk_executed([loop]))
    return has_exit or any(isinstance(node, guards) for node in between)


def _may_be_none(module: Module, name: ast.Name | None) -> bool:
    for binding in module.bindings(name) if name else []:
        value = module.assigned_value(binding)
        if isinstance(binding, ast.arg) and (function := module.function(binding)):
            value = parameter_defaults(function.node).get(binding.arg) or binding.annotation
        if value and any(word in ast.unparse(value) for word in ("None", "Optional")):
            return True
    return False


def _is_visible_in(frame: ast.AST, module: Module, read: StateRead) -> bool:
    root = root_name(read.node)
    if root is None or read.module is not module:
        return False
    return (
        module.owner(root) is module.scopes.opened_by[frame].owner(root.id) or read.is_on_instance
    )


def _cut_wrapper(site: JitSite, loop: Loop, editor: Editor) -> str:
    helpers = site.helper_statements(loop)
    if site.variable:
        statements = [*helpers, site.statement]
        pieces = editor.cut(statements)
    else:
        name = editor.fresh_name(site.name_for(site.core_name or "fn"), local_to=site.node)
        assignment = editor.as_assignment(name, site.node)
        editor.replace(site.node, name)
        statements = helpers
        pieces = [*editor.cut(helpers), assignment]
    defines = [isinstance(statement, ast.FunctionDef) for statement in statements] + [False]
    text = "".join(piece + "\n" * is_def for piece, is_def in zip(pieces, defines, strict=False))
    anchor = site.module.statement(loop)
    above = layout.first_commented_line(site.module, anchor) - 1
    is_apart = layout.is_blank(site.module, above) or anchor is site.module.block(anchor)[0]
    return "\n" + text if defines[0] and not is_apart else text
