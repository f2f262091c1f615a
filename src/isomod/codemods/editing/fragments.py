"""Changes to small pieces of code, made with LibCST so that their layout survives.

Only the piece is parsed, since LibCST reads a whole file several times slower than `ast`.
"""

from collections.abc import Collection, Sequence
from typing import TypeVar, cast

import libcst as cst

from isomod.rewrite import Declined

_ItemT = TypeVar("_ItemT", bound=cst.Arg | cst.Param | cst.ImportAlias)
_TIGHT_EQUALS = cst.AssignEqual(cst.SimpleWhitespace(""), cst.SimpleWhitespace(""))


def with_arguments(
    call: str,
    *,
    first: Sequence[str] = (),
    last: Sequence[str] = (),
    keywords: Sequence[tuple[str, str]] = (),
) -> str:
    """`last` is for calls that have no keywords yet."""
    node = cst.ensure_type(_expression(call), cst.Call)
    existing = [_parenthesised_if_generator(argument) for argument in node.args]
    leading = [cst.Arg(cst.parse_expression(code)) for code in first]
    added = [cst.Arg(cst.parse_expression(code)) for code in last] + [
        cst.Arg(cst.parse_expression(code), cst.Name(name), _TIGHT_EQUALS)
        for name, code in keywords
    ]
    if existing and added:
        # The space before the closing bracket belongs to whichever argument is last.
        added[-1] = added[-1].with_changes(whitespace_after_arg=existing[-1].whitespace_after_arg)
        existing[-1] = existing[-1].with_changes(whitespace_after_arg=cst.SimpleWhitespace(""))
    arguments = _extended(existing, added, node.whitespace_before_args)
    return _code(node.with_changes(args=[*leading, *arguments]))


def without_arguments(call: str, positions: Collection[int]) -> str:
    """Positions count positional and keyword arguments alike."""
    node = cst.ensure_type(_expression(call), cst.Call)
    return _code(node.with_changes(args=_without(node.args, positions)))


def with_parameters(function: str, names: Sequence[str]) -> str:
    """Appends plain parameters to a lambda, or to a `def` that starts in the first column."""
    is_lambda = function.startswith("lambda")
    module = None if is_lambda else _module(function)
    node = _expression(function) if module is None else module.body[0]
    assert isinstance(node, cst.Lambda | cst.FunctionDef)
    added = [cst.Param(cst.Name(name)) for name in names]
    opening = getattr(node, "whitespace_before_params", None)
    parameters = node.params.with_changes(params=_extended(node.params.params, added, opening))
    changed = node.with_changes(params=parameters)
    if is_lambda:
        return _code(changed.with_changes(whitespace_after_lambda=cst.SimpleWhitespace(" ")))
    assert module is not None
    return module.with_changes(body=[changed]).code


def without_imported(statement: str, positions: Collection[int]) -> str:
    """Drops some of the names of an import statement, but never all of them."""
    module = _module(statement)
    line = cst.ensure_type(module.body[0], cst.SimpleStatementLine)
    node = line.body[0]
    assert isinstance(node, cst.Import | cst.ImportFrom)
    assert not isinstance(node.names, cst.ImportStar)
    return module.code_for_node(node.with_changes(names=_without(node.names, positions)))


def _extended(items: Sequence[_ItemT], added: list[_ItemT], opening: object) -> list[_ItemT]:
    """Keeps the trailing comma last, and one item per line where that was the layout."""
    if not items or not added or not isinstance(items[-1].comma, cst.Comma):
        return [*items, *added]
    separator = cst.Comma(whitespace_after=cst.SimpleWhitespace(" "))
    if isinstance(opening, cst.ParenthesizedWhitespace):
        line_break = cst.ParenthesizedWhitespace(indent=opening.indent, last_line=opening.last_line)
        separator = cst.Comma(whitespace_after=line_break)
    *body, final = [items[-1], *added]
    separated = [_with_comma(item, separator) for item in body]
    return [*items[:-1], *separated, _with_comma(final, items[-1].comma)]


def _without(items: Sequence[_ItemT], positions: Collection[int]) -> list[_ItemT]:
    kept = [item for position, item in enumerate(items) if position not in positions]
    if kept and kept[-1] is not items[-1] and "#" not in _comma_code(kept[-1]):
        kept[-1] = _with_comma(kept[-1], items[-1].comma)
    return kept


def _with_comma(item: _ItemT, comma: cst.Comma | cst.MaybeSentinel) -> _ItemT:
    return cast(_ItemT, item.with_changes(comma=comma))


def _comma_code(item: cst.Arg | cst.Param | cst.ImportAlias) -> str:
    return _code(item.comma) if isinstance(item.comma, cst.Comma) else ""


def _parenthesised_if_generator(argument: cst.Arg) -> cst.Arg:
    if isinstance(argument.value, cst.GeneratorExp) and not argument.value.lpar:
        wrapped = argument.value.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])
        return argument.with_changes(value=wrapped)
    return argument


def _expression(code: str) -> cst.BaseExpression:
    # The brackets let a piece span lines as it did inside its own.
    try:
        node = cst.parse_expression(f"({code})")
    except cst.ParserSyntaxError as error:
        raise Declined("LibCST cannot parse this expression") from error
    return node.with_changes(lpar=node.lpar[1:], rpar=node.rpar[:-1])


def _module(code: str) -> cst.Module:
    try:
        return cst.parse_module(code)
    except cst.ParserSyntaxError as error:
        raise Declined("LibCST cannot parse this statement") from error


def _code(node: cst.CSTNode) -> str:
    return cst.Module([]).code_for_node(node)
