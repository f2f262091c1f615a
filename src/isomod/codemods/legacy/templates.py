"""Fills in an entry's template. `apis.toml` says what the braces may hold."""

import ast
import re

from isomod.analysis.model.syntax import has_star_arguments
from isomod.codemods.editing.editor import Editor
from isomod.codemods.editing.layout import standalone
from isomod.codemods.legacy.spelling import spell
from isomod.matchers.legacy.uses import Use
from isomod.project.parsing import parse_expression
from isomod.rewrite import Declined

_FIELD = re.compile(r"\{([\w.]+)\}")
_ATOMS = ast.Name | ast.Attribute | ast.Call | ast.Subscript | ast.List | ast.ListComp | ast.Dict
_TIGHT = ast.Attribute | ast.BinOp | ast.UnaryOp | ast.Compare | ast.Await


def fill(editor: Editor, use: Use) -> None:
    node, template = use.node, use.api.use[0]
    assert isinstance(node, ast.expr)
    parts = {"value": node, "self": getattr(node, "value", node), **dict(use.parts)}
    whole, arguments = node, ""
    if use.api.takes is not None:
        whole = _call_of(editor, node)
        arguments = _arguments_text(editor, whole)
        parts |= {} if use.api.takes == ("*",) else _bound(whole, use.api.takes, template)
        template = (
            template if arguments else re.sub(r", \{arguments\}|\{arguments\}, ", "", template)
        )

    def text_of(field: re.Match[str]) -> str:
        if field[1] not in parts:
            return arguments if field[1] == "arguments" else spell(editor, field[1], node)
        part, is_tight = parts[field[1]], template[field.end() :].startswith((".", "["))
        code = editor.original(part)
        return f"({code})" if is_tight and not isinstance(part, _ATOMS) else standalone(code)

    text, parent = _FIELD.sub(text_of, template), editor.module.parent(whole)
    is_head = whole in (getattr(parent, "func", None), getattr(parent, "value", None))
    is_operand = isinstance(parent, _TIGHT) or (is_head and isinstance(parent, ast.Subscript))
    if is_operand and not isinstance(parse_expression(text), _ATOMS | ast.Constant):
        text = f"({text})"
    editor.amend(whole, text)


def _call_of(editor: Editor, callee: ast.expr) -> ast.Call:
    call = editor.module.parent(callee)
    if not isinstance(call, ast.Call) or call.func is not callee:
        raise Declined("its arguments must change too, but it is not called here")
    return call


def _arguments_text(editor: Editor, call: ast.Call) -> str:
    after_callee = editor.text(editor.checked_span(call.func).end, editor.checked_span(call).end)
    inside = after_callee[after_callee.index("(") + 1 : -1]
    if "#" in inside.rstrip().rpartition("\n")[2]:
        raise Declined("a comment stands where the arguments must change")
    is_bare = len(call.args) == 1 and isinstance(call.args[0], ast.GeneratorExp)
    return editor.original(call.args[0]) if is_bare else inside.rstrip().removesuffix(",")


def _bound(call: ast.Call, takes: tuple[str, ...], template: str) -> dict[str, ast.expr]:
    given = dict(zip(takes, call.args, strict=False)) | {
        k.arg or "": k.value for k in call.keywords
    }
    if has_star_arguments(call) or len(call.args) > len(takes) or given.keys() != set(takes):
        raise Declined(f"the replacement is exact only for `({', '.join(takes)})`")
    for name, node in given.items():
        if f"{{{name}}}" not in template and any(isinstance(n, ast.Call) for n in ast.walk(node)):
            raise Declined(f"the call that gives `{name}` would no longer run")
    return given
