"""Gives a function a keyword-only key parameter."""

import ast
import re

import libcst as cst

from isomod.analysis.model.module import Function
from isomod.analysis.model.names import function_of, qualified_name
from isomod.analysis.model.syntax import Def, all_parameters, brief, last_name
from isomod.analysis.model.transforms import transforms
from isomod.codemods.editing import layout
from isomod.codemods.editing.editor import Editor
from isomod.codemods.editing.imports import existing_spelling
from isomod.codemods.keys.shared import LocalNames
from isomod.matchers.keys.calls import calls_of
from isomod.rewrite import Declined

_PLAIN_DECORATORS = ("staticmethod", "classmethod", "compact")
_FIXED_SIGNATURE = ("custom_jvp", "custom_vjp", "custom_vmap", "defjvp", "defvjp", "property")


def require_open_signature(function: Function) -> None:
    module, node, name = function.module, function.node, function.name
    if not isinstance(node, ast.FunctionDef):
        raise Declined(f"`{name}` is not a plain function")
    if name.startswith("__") and name.endswith("__") and name not in ("__init__", "__call__"):
        raise Declined(f"Python calls `{name}` with fixed arguments")
    if name == "setup" and function.owner_class:
        raise Declined("a framework calls `setup` with fixed arguments")
    for decorator in node.decorator_list:
        transform = transforms(module).get(decorator)
        # With `in_shardings`, jit refuses keyword arguments.
        is_plain_jit = (
            transform is not None
            and transform.kind == "jit"
            and transform.complete
            and "in_shardings" not in transform.options
        )
        if not is_plain_jit and last_name(decorator) not in _PLAIN_DECORATORS:
            raise Declined(f"{brief(decorator)} may depend on the signature of `{name}`")
    for inner in ast.walk(node):
        if isinstance(inner, ast.Call) and not inner.args:
            if qualified_name(module, inner.func) in ("builtins.locals", "builtins.vars"):
                raise Declined(f"`{name}` reads its own variables with {brief(inner)}")
    for other in module.codebase.modules_matching(rf"\b{name}\b"):
        for call in other.nodes(ast.Call):
            words = {last_name(part) for part in (call.func, *call.args[:1])}
            if words.intersection(_FIXED_SIGNATURE):
                if any(function_of(other, given) == function for given in call.args):
                    raise Declined(f"{brief(call.func)} allows no keyword-only parameter")


def parameter_name(function: Function, own_variable: str | None = None) -> str:
    """A name that no existing call can be passing."""
    names = LocalNames(function.module, function.scope)
    if function.node.args.kwarg:
        # A common name could already arrive in `**kwargs`, and be meant for something else.
        names.taken |= {k.arg or "" for _, call, _ in calls_of(function) for k in call.keywords}
        return names.new(f"{function.name.strip('_')}_key")
    return own_variable or names.new("key", "rng", "rng_key")


def add_parameter(editor: Editor, function: Function, name: str) -> None:
    node, module = function.node, function.module
    assert isinstance(node, Def)
    layout.indentation(module, node.body[0])
    start = module.source.offset(node.lineno, node.col_offset)
    end = module.source.line_start(layout.first_line(module, node.body[0]))
    header = editor.blank_copy().text(start, end)
    indent = layout.indentation(module, node.body[0])
    stub = f"{indent}pass\n"
    try:
        parsed = cst.parse_module(header + stub)
    except cst.ParserSyntaxError as error:
        raise Declined("LibCST cannot parse this signature") from error
    definition = cst.ensure_type(parsed.body[0], cst.FunctionDef)
    changed = definition.with_changes(
        params=_with_keyword(definition, _parameter(editor, function, name))
    )
    new = parsed.with_changes(body=[changed]).code.removesuffix(stub)
    _splice_difference(editor, start, end, new)
    _document(editor, function, name)


def _parameter(editor: Editor, function: Function, name: str) -> cst.Param:
    if not any(parameter.annotation for parameter in all_parameters(function.node)):
        tight = cst.AssignEqual(cst.SimpleWhitespace(""), cst.SimpleWhitespace(""))
        return cst.Param(cst.Name(name), default=cst.Name("None"), equal=tight)
    array = editor.spell("jax.Array", function.node)
    optional = existing_spelling(function.module, "typing.Optional", function.node)
    is_used = any(last_name(n) == "Optional" for n in function.module.nodes(ast.Name))
    # `X | None` fails before Python 3.10, so a file that avoids it keeps doing so.
    text = f"{optional}[{array}]" if optional and is_used else f"{array} | None"
    annotation = cst.Annotation(cst.parse_expression(text))
    return cst.Param(cst.Name(name), annotation, default=cst.Name("None"))


def _with_keyword(definition: cst.FunctionDef, added: cst.Param) -> cst.Parameters:
    parameters = definition.params
    star = parameters.star_arg
    has_star = isinstance(star, cst.Param | cst.ParamStar)
    opening = definition.whitespace_before_params
    gap: cst.BaseParenthesizableWhitespace = cst.SimpleWhitespace(" ")
    before = [*parameters.posonly_params, *parameters.params]
    before += [*([star] if isinstance(star, cst.Param) else []), *parameters.kwonly_params]
    last = before[-1] if before else None
    if (
        isinstance(opening, cst.ParenthesizedWhitespace)
        and last
        and isinstance(last.comma, cst.Comma)
    ):
        gap = cst.ParenthesizedWhitespace(indent=opening.indent, last_line=opening.last_line)
    if last in parameters.posonly_params and isinstance(gap, cst.ParenthesizedWhitespace):
        raise Declined("its signature ends in a `/` on a line of its own")
    separator = cst.Comma(whitespace_after=gap)
    if parameters.star_kwarg:
        added = added.with_changes(comma=separator)
    elif last and last not in parameters.posonly_params:
        # What closes the list moves to the new last parameter, but a comment stays on its line.
        closing, space = last.comma, last.whitespace_after_param
        moved = last.with_changes(comma=separator, whitespace_after_param=cst.SimpleWhitespace(""))
        after = closing.whitespace_after if isinstance(closing, cst.Comma) else None
        if isinstance(after, cst.ParenthesizedWhitespace) and isinstance(closing, cst.Comma):
            if isinstance(gap, cst.ParenthesizedWhitespace):
                kept = gap.with_changes(first_line=after.first_line)
                moved = moved.with_changes(comma=cst.Comma(whitespace_after=kept))
                plain = after.with_changes(first_line=cst.TrailingWhitespace())
                closing = closing.with_changes(whitespace_after=plain)
        added = added.with_changes(comma=closing, whitespace_after_param=space)
        parameters = cst.ensure_type(parameters.deep_replace(last, moved), cst.Parameters)
    return parameters.with_changes(
        star_arg=parameters.star_arg if has_star else cst.ParamStar(separator),
        kwonly_params=[*parameters.kwonly_params, added],
    )


def _splice_difference(editor: Editor, start: int, end: int, new: str) -> None:
    """Touches only the parameters, so that the edit stays clear of the observed body."""
    source = editor.module.source
    old, new = source.text[start:end], new.replace("\n", source.newline)
    head = next((n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), len(old))
    tail = 0
    while tail < min(len(old), len(new)) - head and old[-1 - tail] == new[-1 - tail]:
        tail += 1
    text = new[head : len(new) - tail].replace(source.newline, "\n")
    editor.splice(start + head, end - tail, text, support=True)


def _document(editor: Editor, function: Function, name: str) -> None:
    """Adds a line to an `Args:` section, which would otherwise be incomplete."""
    module, node = function.module, function.node
    assert isinstance(node, Def)
    if ast.get_docstring(node) is None:
        return
    section = re.search(
        r"^([ \t]*)Args:\r?\n(\1[ \t]+)\S.*\n(?:\2.*\n)*", module.code(node.body[0]), re.MULTILINE
    )
    if section and '"""' not in section[0]:
        offset = module.span(node.body[0]).start + section.end()
        line = f"{section[2]}{name}: PRNG key. Fixed if omitted.\n"
        editor.splice(offset, offset, line, support=True)
