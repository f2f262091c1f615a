"""Puts `jit` and `shard_map` in the place of one pmap."""

import ast

from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import (
    Def,
    all_parameters,
    has_star_arguments,
    is_docstring,
    is_literal,
    positional_parameters,
    walk_executed,
    walk_tree,
)
from isomod.analysis.model.transforms import is_partial
from isomod.analysis.observed.questions import assume, held_by
from isomod.codemods.editing import layout, style
from isomod.codemods.editing.editor import Editor
from isomod.codemods.editing.names import Names
from isomod.codemods.sharding.meshes import Meshes
from isomod.codemods.sharding.step_code import StepCode
from isomod.matchers.sharding.arity import parameter_names
from isomod.matchers.sharding.native.batches import flattenings
from isomod.matchers.sharding.native.idioms import Idiom
from isomod.matchers.sharding.native.plans import Plan, results_of
from isomod.matchers.sharding.native.steps import Step, unpacked
from isomod.rewrite import Declined, Layout


def code_of(step: Step, plan: Plan, meshes: Meshes) -> StepCode:
    module, at = step.module, step.module.statement(step.binding)
    scalars = [
        slot.position
        for slot in results_of(step)
        if plan.layouts[slot] is Layout.SPLIT and not all(map(_has_batch_axis, flattenings(slot)))
    ]
    return StepCode(
        meshes.speller(module, at),
        style.quoted(module, meshes.axis_of(step)),
        None if step.needs_context else meshes.mesh(module, at, step),
        *plan.laid_out(step),
        donated=step.donated,
        may_be_scalars=scalars,
    )


def write_step(editor: Editor, step: Step, code: StepCode, *, follows_mesh: bool) -> None:
    module, target = step.module, step.use.target
    if isinstance(target, Def):
        indent = layout.indentation(module, target)
        editor.replace(step.site.node, f"\n{indent}@".join(code.decorators()))
        _adapt_body(editor, target, code)
    elif code.needs_wrapper:
        _replace_by_wrapper(editor, step, target, code, follows_mesh)
    else:
        statement = module.statement(step.binding)
        new = f"{step.name} = {code.applied_to(_on_one_line(module, target))}"
        comments = layout.lost_comments(editor.original(statement), new)
        editor.replace(step.site.node, new.partition(" = ")[2])
        if comments:
            editor.insert_above(statement, "".join(f"{line}\n" for line in comments))


def _has_batch_axis(flattening: Idiom) -> bool:
    shapes = [held.shape for held in held_by(flattening.module, flattening.operand)]
    if is_seen := bool(shapes) and all(shape and shape[1:] for shape in shapes):
        assume(flattening.module, flattening.node, "no device's result is a scalar")
    return is_seen


def _on_one_line(module: Module, node: ast.expr) -> str:
    """Its old line breaks would not fit its new place."""
    code = layout.with_plain_newlines(module.code(node))
    has_text = any(isinstance(n, ast.Constant) and "\n" in module.code(n) for n in walk_tree(node))
    if "#" in code or has_text:
        return code
    joined = " ".join(line.strip() for line in code.splitlines())
    return (
        joined.replace("( ", "(").replace(", )", ")").replace(" )", ")") if "\n" in code else code
    )


def _adapt_body(editor: Editor, function: Def, code: StepCode) -> None:
    names = [parameter.arg for parameter in positional_parameters(function)][: len(code.arguments)]
    if code.needs_wrapper and len(names) < len(code.arguments):
        raise Declined("its function takes its arguments through `*args`")
    first = function.body[is_docstring(function.body[0]) :][0]
    for line in code.squeezing(names) if code.needs_wrapper else ():
        editor.insert_above(first, f"{line}\n")
    returns = (node for node in walk_executed(function.body) if isinstance(node, ast.Return))
    for result in (node.value for node in returns if node.value and code.changes_results):
        parts = getattr(result, "elts", []) if code.results[1:] else [result]
        if len(parts) != len(code.results):
            raise Declined("its function does not spell out the results that keep their rows")
        for position, part in enumerate(parts):
            old = editor.original(part)
            is_bare = isinstance(part, ast.Tuple) and not old.startswith("(")
            if (new := code.leaving(position, f"({old})" if is_bare else old)) != old:
                editor.replace(part, new)


def _replace_by_wrapper(
    editor: Editor, step: Step, target: ast.expr, code: StepCode, follows_mesh: bool
) -> None:
    module, statement = step.module, step.module.statement(step.binding)
    used = {node.id for node in walk_tree(target) if isinstance(node, ast.Name)}
    imported = {alias.asname or alias.name.partition(".")[0] for alias in module.nodes(ast.alias)}
    taken, count = used | imported | {"jax"}, len(code.arguments)
    if len(wanted := parameter_names(step.use)[:count]) < count:
        raise Declined("it would need a wrapper, and its function's parameters have no names")
    parameters, results = Names(taken), Names(taken)
    names = [parameters.new(name, f"{name}_") for name in wanted]
    call, preamble = _direct_call(module, target, names), ""
    if isinstance(target, ast.Lambda) and len(all_parameters(target)) == count:
        names, call = wanted, _on_one_line(module, target.body)
    elif call is None:
        function = editor.fresh_name(f"{step.name}_fn", local_to=statement)
        preamble = f"{function} = {layout.standalone(_on_one_line(module, target))}\n"
        call = f"{function}({', '.join(names)})"
    targets = [getattr(node, "id", "_").strip("_") or "out" for node in unpacked(*step.calls[0])]
    wrapper = code.wrapper(step.name, names, call, list(map(results.new, targets)))
    comments = layout.lost_comments(editor.commented(statement), wrapper + preamble)
    indent = layout.indentation(module, statement)
    gap, block = "\n" if indent else "\n\n", module.block(statement)
    above = layout.first_commented_line(module, statement) - 1
    is_apart = layout.is_blank(module, above) or statement is block[0] or follows_mesh
    below = layout.last_commented_line(module, statement) + 1
    text = "".join(
        [
            preamble,
            "" if is_apart and not preamble else gap,
            *(f"{comment}\n" for comment in comments),
            style.indented_like(module, wrapper),
            "" if layout.is_blank(module, below) or statement is block[-1] else gap,
        ]
    )
    editor.replace_lines(statement, layout.reindent(text, "", indent))


def _direct_call(module: Module, target: ast.expr, names: list[str]) -> str | None:
    """None if the target could mean something else by the time of the call."""
    if _is_steady(module, target):
        return f"{module.code(target)}({', '.join(names)})"
    if not isinstance(target, ast.Call) or not is_partial(module, target):
        return None
    given = [*target.args, *(keyword.value for keyword in target.keywords)]
    if has_star_arguments(target) or not all(_is_steady(module, node) for node in given):
        return None
    function, *bound = map(module.code, target.args)
    return f"{function}({', '.join([*bound, *names, *map(module.code, target.keywords)])})"


def _is_steady(module: Module, node: ast.expr) -> bool:
    while isinstance(node, ast.Attribute):
        if not isinstance(node := node.value, ast.Name | ast.Attribute):
            return False
        if isinstance(node, ast.Name):
            return all(isinstance(binding, ast.alias) for binding in module.bindings(node))
    if isinstance(node, ast.Name):
        bindings = module.bindings(node)
        later = (b for b in bindings if module.statement(b).lineno >= module.statement(node).lineno)
        return len(bindings) == 1 or (module.owner(node) is module.frame(node) and not any(later))
    return is_literal(node)
