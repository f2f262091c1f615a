"""Lays out a changed call the way its file does."""

import ast
import re
from collections.abc import Mapping, Sequence

from isomod.analysis.model.module import Module
from isomod.codemods.editing.layout import (
    indent_unit,
    leading_space,
    line_limit,
    with_plain_newlines,
)
from isomod.project.parsing import parse_expression
from isomod.rewrite import Declined

Argument = ast.expr | ast.keyword

_KEYWORD_ORDER = ("fun=", "axis_name=", "in_specs=", "out_specs=")


def quoted(module: Module, word: str) -> str:
    text = module.source.text.replace('"""', "")
    singles = len(re.findall(r"(?<!\w)'[^'\n]*'", text))
    is_plain = not re.search(r"""["'\\]""", word)
    return f'"{word}"' if is_plain and singles <= text.count('"') // 2 else repr(word)


def new_call(module: Module, node: ast.expr, callee: str, arguments: Sequence[str]) -> str:
    """A call that takes the place of `node`."""
    return _laid_out(module, node, callee, list(arguments), _hanging_indent(module, node))


def changed_call(
    module: Module, call: ast.Call, changes: Mapping[Argument, str], added: Sequence[str]
) -> str:
    """`changes` holds new text for the callee and for whole arguments. `added` are keywords."""
    parts: list[Argument] = [*call.args, *call.keywords]
    text, span = module.source.text, module.span(call)
    starts = [*(module.span(part).start for part in (call.func, *parts)), span.end]
    ends = [span.start, *(module.span(part).end for part in (call.func, *parts))]
    gaps = [text[end:start] for end, start in zip(ends, starts, strict=True)]
    codes = [changes.get(part, module.code(part)) for part in (call.func, *parts)]
    if any("#" in gap for gap in gaps):
        return with_plain_newlines(_around_comments(module, parts[-1], gaps, codes, added))
    starts_below = "\n" in with_plain_newlines(gaps[1])
    own_indent = leading_space(module.source.line(parts[0].lineno))
    indent = own_indent if starts_below else _hanging_indent(module, call)
    arguments = [
        _shifted(with_plain_newlines(code), leading_space(module.source.line(part.lineno)), indent)
        for part, code in zip(parts, codes[1:], strict=True)
    ]
    callee = codes[0] if call.func in changes else gaps[0] + codes[0] + ")" * gaps[0].count("(")
    return _laid_out(
        module,
        call,
        with_plain_newlines(callee),
        sorted([*arguments, *added], key=_rank),
        indent,
        is_exploded=starts_below and "," in gaps[-1],
        hugs_bracket=starts_below and "\n" not in with_plain_newlines(gaps[-1]),
    )


def _laid_out(
    module: Module,
    node: ast.expr,
    callee: str,
    arguments: list[str],
    indent: str,
    *,
    is_exploded: bool = False,
    hugs_bracket: bool = False,
) -> str:
    source, span, limit = module.source, module.span(node), line_limit(module)
    head = source.text[source.line_start(node.lineno) : span.start]
    last, column = source.position(span.end)
    tail = source.line(last)[column - 1 :].partition("  #")[0]
    packed = ", ".join(arguments)
    can_pack = "\n" not in packed and not is_exploded
    if can_pack and len(f"{head}{callee}({packed}){tail}") <= limit:
        return f"{callee}({packed})"
    closing = ")" if hugs_bracket else f"\n{leading_space(head)})"
    if can_pack and len(indent + packed) + hugs_bracket * len(f"){tail}") <= limit:
        return f"{callee}(\n{indent}{packed}{closing}"
    step = indent.removeprefix(leading_space(head)) or "    "
    lines = ",\n".join(indent + _fitted(argument, indent, step, limit) for argument in arguments)
    return f"{callee}(\n{lines}{'' if hugs_bracket else ','}{closing}"


def _fitted(argument: str, indent: str, step: str, limit: int) -> str:
    """Specs are longer than axes, so a tuple of them may need a line for each."""
    name, _, code = argument.partition("=")
    if len(f"{indent}{argument},") <= limit or "\n" in code or not name.endswith("_specs"):
        return argument
    value = parse_expression(code)
    if not isinstance(value, ast.Tuple):
        return argument
    texts = (ast.get_source_segment(f"({code})", item) for item in value.elts)
    items = "".join(f"{indent}{step}{text},\n" for text in texts)
    return f"{name}=(\n{items}{indent})"


def _around_comments(
    module: Module, last: Argument, gaps: list[str], codes: list[str], added: Sequence[str]
) -> str:
    """Leaves every line where it is, and puts the new arguments below the last."""
    *inner, closing = gaps
    text = "".join(gap + code for gap, code in zip(inner, codes, strict=True))
    if not added:
        return text + closing
    bare = re.sub(r"#.*", "", closing)
    if bare.count(")") > 1:
        raise Declined("its last argument is in brackets, beside a comment")
    line = module.source.line(last.lineno)
    column = module.source.position(module.span(last).start)[1]
    indent = re.sub(r"\S", " ", line[: column - 1])
    rest, newline, below = with_plain_newlines(closing).partition("\n")
    if not newline or "," in bare.partition("\n")[2]:
        return text + "".join(f",\n{indent}{argument}" for argument in added) + closing
    comma = "" if "," in bare else ","
    lines = "".join(f"{indent}{argument},\n" for argument in added)
    return f"{text}{comma}{rest}\n{lines}{below}"


def _rank(argument: str) -> int:
    if not re.match(r"\w+\s*=(?!=)", argument):
        return -1
    ranks = (rank for rank, start in enumerate(_KEYWORD_ORDER) if argument.startswith(start))
    return next(ranks, len(_KEYWORD_ORDER))


def _shifted(code: str, old: str, new: str) -> str:
    # The lines of a string are part of its value.
    if re.search("\"\"\"|'''|\\\\\n", code):
        return code
    return re.sub(rf"\n{old}(?=.)", f"\n{new}", code)


def _hanging_indent(module: Module, node: ast.expr) -> str:
    step = "\t" if "\t" in indent_unit(module) else "    "
    return leading_space(module.source.line(node.lineno)) + step
