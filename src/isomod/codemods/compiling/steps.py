"""Decorates a function with `jit`, or makes one of some statements."""

import ast
import re

from isomod.analysis.model.syntax import last_name
from isomod.analysis.origins.kinds import Basis, kind_of
from isomod.codemods.compiling.decorator import decorator
from isomod.codemods.compiling.state import state_assumptions, unseen_callees
from isomod.codemods.editing import layout, style
from isomod.codemods.editing.editor import Editor
from isomod.codemods.hoisting.placement import top_level_definition
from isomod.matchers.compiling.repeated import step_around
from isomod.matchers.compiling.step import Step, stored_field, work_of
from isomod.matchers.loops.arguments import Argument
from isomod.rewrite import Calls, Declined, Rewrite, Statements

GIVE_A_COMMAND = "Give a command that runs this code, with `--run`"
_EQUALS = re.compile(r"=\s*")


def compile_step_around(node: ast.AST, editor: Editor) -> Rewrite:
    step = step_around(editor.module, node)
    if step is None:
        is_observed = bool(editor.module.codebase.observations)
        raise Declined(
            "the code around it is not known to work under `jit`",
            None if is_observed else GIVE_A_COMMAND,
        )
    return compile_step(step, editor)


def compile_step(step: Step, editor: Editor) -> Rewrite:
    module = step.module
    if step.hazards.refusals:
        is_observed = bool(module.codebase.observations)
        raise Declined(step.hazards.refusals[0], None if is_observed else GIVE_A_COMMAND)
    passed = [node for argument in step.arguments for node in argument.nodes]
    code = [step.function.node] if step.function else work_of(step.statements)
    assumptions = state_assumptions(module, code, passed, step.loop)
    unseen, unsafe = unseen_callees(step.hazards)
    assumptions += [
        f"{one.label} is a {known.kind.value}, as in the calls that the project makes"
        for one in step.arguments
        if (known := kind_of(module, one.nodes[0])).basis is Basis.CALLERS
    ]
    region = _decorate(step, editor) if step.function else _extract(step, editor)
    static = ", ".join(one.label for one in step.arguments if not one.symbol)
    return Rewrite(
        edits=editor.edits,
        regions=(region,),
        assumptions=(*assumptions, *unseen),
        unsafe=unsafe,
        explanation="The step has no effects, so it is now traced once and runs as one program."
        + (f" Each new value of {static} compiles again." if static else ""),
        measure_next="Run with `jax_log_compiles` on: only new shapes should compile.",
    )


def _decorate(step: Step, editor: Editor) -> Calls:
    node = step.function and step.function.node
    assert isinstance(node, ast.FunctionDef)
    static = [argument.name or "" for argument in step.arguments if not argument.symbol]
    start = step.module.source.line_start(node.lineno)
    anchor = (step.function and step.function.owner_class) or node
    indent = layout.indentation(step.module, node)
    editor.splice(start, start, f"{indent}{decorator(editor, anchor, step.arguments, static)}\n")
    return Calls(step.module.span(node), min_runs=2)


def _extract(step: Step, editor: Editor) -> Statements:
    module, first, last = step.module, step.statements[0], step.statements[-1]
    anchor = module.statement(step.loop) if step.loop else top_level_definition(module, first)
    inner, unit = editor.blank_copy(), style.indent_unit(module)
    parameters = [_parameter(argument, inner) for argument in step.arguments]
    given = [one.name or layout.standalone(editor.original(one.nodes[0])) for one in step.arguments]
    static = [name for name, one in zip(parameters, step.arguments, strict=True) if not one.symbol]
    if field := stored_field(last):
        start = module.span(last).start
        sign = _EQUALS.search(module.source.text, module.span(field).end)
        assert sign
        inner.splice(start, sign.end(), "return ")
    gaps = [
        layout.is_blank(module, layout.first_commented_line(module, s) - 1) for s in step.statements
    ]
    parts = zip(gaps, step.statements, strict=True)
    body = "".join("\n" * gap + inner.commented(part) for gap, part in parts).lstrip("\n")
    results, name = ", ".join(step.outputs), _name(step, editor)
    body += f"return {results}\n" if results else ""
    jit = decorator(editor, anchor, step.arguments, static)
    head = f"{jit}\ndef {name}({', '.join(parameters)}):\n"
    editor.insert_definition(anchor, head + layout.reindent(body, "", unit))
    lead = "return " if isinstance(last, ast.Return) else f"{results} = " if results else ""
    lead = f"{editor.original(field)} = " if field else lead
    editor.cut(step.statements[:-1])
    indent = layout.indentation(module, last)
    editor.replace_lines(last, f"{indent}{lead}{name}({', '.join(given)})\n")
    return editor.region(first, last, min_runs=2)


def _parameter(argument: Argument, editor: Editor) -> str:
    if argument.name:
        return argument.name
    node = argument.nodes[0]
    assert isinstance(node, ast.expr)
    name = editor.fresh_name(*_names_for(node), local_to=node)
    for read in argument.nodes:
        assert isinstance(read, ast.expr)
        editor.replace_operand(read, name)
    return name


def _names_for(node: ast.expr) -> list[str]:
    match node:
        case ast.Attribute(attr=field) | ast.Subscript(slice=ast.Constant(str(field))):
            return [field.lstrip("_"), re.sub(r"\W+", "_", ast.unparse(node)).strip("_")]
        case ast.Subscript(value=whole):
            return [f"{last_name(whole) or 'data'}_batch".lower()]
        case ast.Call(func=callee) if "key" in (last_name(callee) or "").lower():
            return ["key", "seed_key"]
    return ["scalar"]


def _name(step: Step, editor: Editor) -> str:
    stem = "train_step" if step.differentiates and step.updates else "step"
    if step.loop:
        return editor.fresh_name(stem, "compiled_step", local_to=step.statements[0])
    function = step.module.function(step.statements[0])
    owner = function.name.strip("_") if function else ""
    return editor.fresh_name(
        f"_{owner}_core"
        if owner.endswith("step") or not step.module.loops(step.statements[0])
        else f"_{owner}_step"
    )
