"""Changes to the arguments of a call."""

import ast
import re

from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import Def, has_star_arguments
from isomod.codemods.editing import style
from isomod.codemods.editing.editor import Editor
from isomod.matchers.legacy.references import is_partial, library_name
from isomod.matchers.legacy.table import Api, Change
from isomod.rewrite import Declined

_SHARD_MAP_OPTIONS = {
    "mesh": "mesh",
    "in_specs": "in_specs",
    "out_specs": "out_specs",
    "check_rep": "check_vma",
}
_SHARDINGS = ("in_shardings", "out_shardings")
_JIT_OPTIONS = ("static_argnums", "static_argnames", "donate_argnums", "donate_argnames")
# From the end of one argument, past its closing brackets and the comma, to the start of the next.
_SEPARATOR = re.compile(r"(?:[\s)\\]|#[^\r\n]*)*,(?:[\s\\]|#[^\r\n]*)*")
_KEYWORD_PREFIX = re.compile(r"\w+\s*=\s*")


def change_keyword(editor: Editor, keyword: ast.keyword, api: Api) -> None:
    module, new = editor.module, api.use[0]
    call = module.parent(keyword)
    assert isinstance(call, ast.Call)
    if any(other.arg == new and other is not keyword for other in call.keywords):
        raise Declined(f"the call passes both `{keyword.arg}` and `{new}`")
    span = editor.checked_span(call)
    if api.change is Change.POSITIONAL:
        position = len(call.args) + call.keywords.index(keyword)
        order = [other.arg for other in call.keywords[: position - len(call.args) + 1]]
        if has_star_arguments(call) or order != [*(api.takes or ())][len(call.args) : position + 1]:
            raise Declined(f"`{keyword.arg}` must be passed by position, but others precede it")
        prefix = _KEYWORD_PREFIX.match(module.source.text, module.span(keyword).start, span.end)
        assert prefix
        editor.splice(prefix.start(), prefix.end(), "")
    elif api.change is Change.SYM_POS:
        _replace_sym_pos(editor, call, keyword)
    else:
        _rename_keyword(editor, keyword, new)


def name_shard_map_options(editor: Editor, callee: ast.expr) -> None:
    """`jax.shard_map` takes the function by position and everything else by keyword."""
    module = editor.module
    call, arguments = _application(module, callee)
    editor.checked_span(call)
    names = list(_SHARD_MAP_OPTIONS)[: max(0, len(arguments) - 1)]
    given = {*names, *(keyword.arg or "" for keyword in call.keywords)}
    if unknown := given - set(_SHARD_MAP_OPTIONS):
        raise Declined(f"`jax.shard_map` has no direct counterpart of `{min(unknown)}=`")
    if len(arguments) > len(_SHARD_MAP_OPTIONS) + 1:
        raise Declined("`jax.shard_map` has no direct counterpart of `auto=`")
    if call.func is not callee and given != set(_SHARD_MAP_OPTIONS):
        _require_applied_at_once(module, call)
    for previous, name in zip(arguments, names, strict=False):
        gap = _SEPARATOR.match(module.source.text, module.span(previous).end)
        assert gap
        editor.splice(gap.end(), gap.end(), f"{_SHARD_MAP_OPTIONS[name]}=")
    for keyword in call.keywords:
        if keyword.arg == "check_rep":
            _rename_keyword(editor, keyword, "check_vma")


def require_no_mesh_context(module: Module, callee: ast.expr) -> None:
    """Inside `with mesh:`, `pjit` takes bare specs and spreads its results; `jit` does neither."""
    shardings = []
    if not _is_decorator(module, callee):
        call, arguments = _application(module, callee)
        if call.func is not callee:
            _require_applied_at_once(module, call)
        others = {keyword.arg for keyword in call.keywords} - {*_SHARDINGS, *_JIT_OPTIONS}
        if len(arguments) > 1 or others:
            raise Declined("`jit` does not take these options in the same way")
        shardings = [keyword.value for keyword in call.keywords if keyword.arg in _SHARDINGS]
    if shardings and all(_names_its_mesh(module, node) for node in shardings):
        return
    if shardings or module.codebase.files_matching(r"Mesh\b|make_mesh|PartitionSpec"):
        raise Declined(
            "`pjit` may rely on `with mesh:`, which `jit` ignores; pass `NamedSharding`s, or enter"
            " the mesh with `jax.set_mesh`"
        )


def hand_none_through(editor: Editor, call: ast.expr) -> None:
    """A `None` in the first tree gave `None`, whatever the other trees held there."""
    assert isinstance(call, ast.Call)
    function, leaf = call.args[0], editor.fresh_name("x", "leaf", local_to=call)
    if isinstance(function, ast.Lambda) and function.args.args:
        start = editor.checked_span(function.body).start
        editor.splice(start, start, f"None if {function.args.args[0].arg} is None else ")
    elif any(isinstance(node, ast.Call | ast.Lambda) for node in ast.walk(function)):
        raise Declined("its function would be built again for each leaf")
    else:
        rest = editor.fresh_name("rest", "others", local_to=call)
        called = f"{editor.original(function)}({leaf}, *{rest})"
        editor.replace(function, f"lambda {leaf}, *{rest}: None if {leaf} is None else {called}")
    end = editor.checked_span(call).end - 1
    before = editor.module.source.text[editor.checked_span(call.args[-1]).end : end]
    if "#" in before:
        raise Declined("a comment stands where the arguments must change")
    end -= len(before) - len(before.rstrip())
    editor.splice(end, end, f"{'' if ',' in before else ','} is_leaf=lambda {leaf}: {leaf} is None")


def ask_for_axis_size(editor: Editor, callee: ast.expr, spelling: str) -> None:
    """Both functions raise a `NameError` for a name that is not bound."""
    call, _ = _application(editor.module, callee)
    whole = editor.module.parent(call)
    if isinstance(whole, ast.Attribute) and whole.attr == "size":
        editor.splice(editor.checked_span(call).end, editor.checked_span(whole).end, "")
    elif not isinstance(whole, ast.Expr):
        raise Declined("more than the frame's `size` may be read")
    editor.replace(callee, spelling)


def platform_query(module: Module, callee: ast.expr) -> ast.Attribute | None:
    """The whole of `get_backend().platform`."""
    call = module.parent(callee)
    if not isinstance(call, ast.Call) or call.func is not callee or call.args or call.keywords:
        return None
    whole = module.parent(call)
    return whole if isinstance(whole, ast.Attribute) and whole.attr == "platform" else None


def _rename_keyword(editor: Editor, keyword: ast.keyword, new: str) -> None:
    start = editor.module.span(keyword).start
    editor.splice(start, start + len(keyword.arg or ""), new)


def _replace_sym_pos(editor: Editor, call: ast.Call, keyword: ast.keyword) -> None:
    module, value = editor.module, keyword.value
    positive, general = (style.quoted(module, word, at=call) for word in ("pos", "gen"))
    if isinstance(value, ast.Constant):
        chosen = positive if value.value else general
    else:
        condition = editor.code(value)
        if not isinstance(value, ast.Name | ast.Attribute | ast.Call | ast.Subscript):
            condition = f"({condition})"
        chosen = f"{positive} if {condition} else {general}"
    span = module.span(keyword)
    editor.splice(span.start, span.end, f"assume_a={chosen}")


def _application(module: Module, callee: ast.expr) -> tuple[ast.Call, list[ast.expr]]:
    """The call or `partial` that gives a function its arguments, and the positional ones."""
    call = module.parent(callee)
    if not isinstance(call, ast.Call) or not (
        call.func is callee or (is_partial(module, call) and callee in call.args[:1])
    ):
        raise Declined("its arguments must change too, but it is not called here")
    if has_star_arguments(call):
        raise Declined("its arguments must change too, but some are passed with `*` or `**`")
    return call, call.args if call.func is callee else call.args[1:]


def _require_applied_at_once(module: Module, partial: ast.Call) -> None:
    outer = module.parent(partial)
    if isinstance(outer, ast.Call) and outer.func is partial and len(partial.args) == 1:
        if len(outer.args) == 1 and not outer.keywords and not has_star_arguments(outer):
            return
    if not _is_decorator(module, partial):
        raise Declined("the partial may be given more options elsewhere")


def _is_decorator(module: Module, node: ast.expr) -> bool:
    parent = module.parent(node)
    return isinstance(parent, Def) and node in parent.decorator_list


def _names_its_mesh(module: Module, node: ast.expr) -> bool:
    if isinstance(node, ast.Name):
        node = module.only_value(node) or node
    if isinstance(node, ast.Tuple):
        return bool(node.elts) and all(_is_named_sharding(module, part) for part in node.elts)
    return _is_named_sharding(module, node)


def _is_named_sharding(module: Module, node: ast.expr) -> bool:
    value = module.only_value(node) if isinstance(node, ast.Name) else node
    return isinstance(value, ast.Call) and library_name(module, value.func) in (
        "jax.NamedSharding",
        "jax.sharding.NamedSharding",
    )
