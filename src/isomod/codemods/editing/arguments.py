"""Changes lists of arguments, parameters and imported names, with LibCST to keep their layout.

Only the piece is parsed, since LibCST reads a whole file several times slower than `ast`.
"""

import ast
from collections.abc import Collection, Sequence
from typing import Any, cast

import libcst as cst

from isomod.analysis.model.syntax import FunctionNode
from isomod.codemods.editing.editor import Editor
from isomod.rewrite import Declined

_SPACE, _NOTHING = cst.SimpleWhitespace(" "), cst.SimpleWhitespace("")


def add_arguments(editor: Editor, call: ast.Call, *last: str, first: Sequence[str] = ()) -> None:
    """Each is code, such as `x` or `axis=0`. A call that has keywords can only gain keywords."""
    node = _parse_call(editor.original(call))
    old = [_bracketed_if_generator(argument) for argument in node.args]
    leading, added = (_parse_call(f"f({', '.join(codes)})").args for codes in (first, last))
    arguments = [*leading, *_extended(old, added, node.whitespace_before_args)]
    editor.amend(call, _code(node.with_changes(args=arguments)))


def add_options(editor: Editor, transform: ast.expr, *keywords: str) -> None:
    """For a call such as `jax.jit(f)`, or a bare `jax.jit`, which becomes a `partial`."""
    if isinstance(transform, ast.Call):
        add_arguments(editor, transform, *keywords)
    else:
        partial = editor.spell("functools.partial", editor.module.top_statement(transform))
        editor.replace(transform, f"{partial}({', '.join([editor.code(transform), *keywords])})")


def remove_arguments(editor: Editor, call: ast.Call, positions: Collection[int]) -> None:
    """Positions count positional and keyword arguments alike."""
    node = _parse_call(editor.original(call))
    editor.amend(call, _code(node.with_changes(args=_without(node.args, positions))))


def add_parameters(
    editor: Editor, function: FunctionNode, *parameters: str, keyword_only: bool = False
) -> None:
    """Each is code, such as `x` or `key=None`. Plain ones need a function that has no `*`."""
    old, is_lambda = editor.original(function), isinstance(function, ast.Lambda)
    source = editor.module.source
    decorators = source.text[
        editor.module.span(function).start : source.offset(function.lineno, function.col_offset)
    ].replace(source.newline, "\n")
    # The brackets let a lambda span lines as it did inside its own.
    code = f"({old})" if is_lambda else old.removeprefix(decorators)
    module = _parse(code)
    node: Any = module.body[0]
    node = node.body[0].value if is_lambda else node
    template: Any = _parse(f"def f({', '.join(parameters)}): pass").body[0]
    opening = getattr(node, "whitespace_before_params", None)
    if keyword_only:
        params = _with_keyword_only(node.params, template.params.params, opening)
    else:
        extended = _extended(node.params.params, template.params.params, opening)
        params = node.params.with_changes(params=extended)
    changed = node.with_changes(params=params)
    if is_lambda:
        new = _code(changed.with_changes(whitespace_after_lambda=_SPACE))[1:-1]
    else:
        new = decorators + module.with_changes(body=[changed]).code
    editor.amend(function, new, support=keyword_only)


def without_imported(statement: str, positions: Collection[int]) -> str:
    """Drops some of the names of an import statement, but never all of them."""
    module = _parse(statement)
    node: Any = cst.ensure_type(module.body[0], cst.SimpleStatementLine).body[0]
    return module.code_for_node(node.with_changes(names=_without(node.names, positions)))


def _with_keyword_only(old: cst.Parameters, added: Sequence[Any], opening: object) -> cst.CSTNode:
    has_star = isinstance(old.star_arg, cst.Param | cst.ParamStar)
    star, count = old.star_arg if has_star else cst.ParamStar(), len(old.params)
    before = [*old.params, *[star] * has_star, *old.kwonly_params]
    added = [*[star] * (not has_star), *added]
    if old.star_kwarg:
        separator = cst.Comma(whitespace_after=_separator([*before, old.star_kwarg], opening))
        items = [*before, *(item.with_changes(comma=separator) for item in added)]
    else:
        items = _extended(before, added, opening)
    return old.with_changes(
        params=items[:count], star_arg=items[count], kwonly_params=items[count + 1 :]
    )


def _separator(items: Sequence[Any], opening: object) -> cst.BaseParenthesizableWhitespace:
    """A line break if the last item has a line of its own, and else a space."""
    gap = items[-2].comma.whitespace_after if items[1:] else opening
    is_list = items[1:] or isinstance(items[-1].comma, cst.Comma)
    if is_list and isinstance(gap, cst.ParenthesizedWhitespace):
        return cst.ParenthesizedWhitespace(indent=gap.indent, last_line=gap.last_line)
    return _SPACE


def _extended(items: Sequence[Any], added: Sequence[Any], opening: object) -> list[Any]:
    """What closed the list moves behind the new items, but a comment stays on its line."""
    if not items or not added:
        return [*items, *added]
    *kept, last = items
    field = "whitespace_after_arg" if isinstance(last, cst.Arg) else "whitespace_after_param"
    has_comma = isinstance(last.comma, cst.Comma)
    closing = last.comma.whitespace_after if has_comma else getattr(last, field)
    gap = first_gap = _separator(items, opening)
    if isinstance(closing, cst.ParenthesizedWhitespace) and gap is not _SPACE:
        first_gap, has_comma = gap.with_changes(first_line=closing.first_line), True
        closing = closing.with_changes(first_line=cst.TrailingWhitespace())
    ending = {"comma": cst.Comma(whitespace_after=closing)} if has_comma else {field: closing}
    return [
        *kept,
        last.with_changes(comma=cst.Comma(whitespace_after=first_gap), **{field: _NOTHING}),
        *(item.with_changes(comma=cst.Comma(whitespace_after=gap)) for item in added[:-1]),
        added[-1].with_changes(**ending),
    ]


def _without(items: Sequence[Any], positions: Collection[int]) -> list[Any]:
    kept = [item for position, item in enumerate(items) if position not in positions]
    if kept and kept[-1] is not items[-1] and "#" not in _code(kept[-1].comma):
        kept[-1] = kept[-1].with_changes(comma=items[-1].comma)
    return kept


def _bracketed_if_generator(argument: cst.Arg) -> cst.Arg:
    if isinstance(argument.value, cst.GeneratorExp) and not argument.value.lpar:
        value = argument.value.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])
        return argument.with_changes(value=value)
    return argument


def _parse_call(code: str) -> cst.Call:
    # The brackets let a call span lines as it did inside its own.
    line: Any = _parse(f"({code})").body[0]
    return cast(cst.Call, line.body[0].value).with_changes(lpar=(), rpar=())


def _parse(code: str) -> cst.Module:
    try:
        return cst.parse_module(code)
    except cst.ParserSyntaxError as error:
        raise Declined("LibCST cannot parse this code") from error


def _code(node: cst.CSTNode) -> str:
    return cst.Module([]).code_for_node(node)
