"""Turns a hidden key into an optional parameter, and passes that up through the callers."""

import ast

from isomod.analysis.effects.calls import reach_of
from isomod.analysis.effects.state import attribute_stores
from isomod.analysis.model.module import Function
from isomod.analysis.model.scopes import bound_name
from isomod.analysis.model.syntax import Def, brief, is_literal, last_name, root_name, walk_all
from isomod.codemods.editing import layout, style
from isomod.codemods.editing.editor import Editor
from isomod.codemods.keys.callers import pass_through_callers
from isomod.codemods.keys.checks import KEY_CHECK
from isomod.codemods.keys.shared import local_names
from isomod.codemods.keys.signature import add_parameter, parameter_name, require_open_signature
from isomod.matchers import Match
from isomod.matchers.keys.hidden import HiddenKey, hidden_keys
from isomod.rewrite import Declined, KeyParameter, Rewrite

CHECK = KEY_CHECK

_ADVANCES = "it advances {}, and a caller's key would shift the draws that follow"


def rewrite(match: Match[Function], editor: Editor) -> Rewrite:
    function, module = match.subject, match.module
    assert isinstance(function.node, Def)
    keys = hidden_keys(function)
    require_open_signature(function)
    for key in keys:
        if key.overwrites:
            raise Declined(
                f"it overwrites `{key.overwrites}`, which a new parameter would not mend"
            )
        _require_movable(function, key)
    variable = _own_variable(function, keys)
    name = parameter_name(function, variable)
    add_parameter(editor, function, name)
    _fall_back(editor, function, keys, name, in_place=name == variable)
    callers = pass_through_callers(editor, function, name)
    passing = ", ".join(f"`{caller.name}`" for caller in callers.parameters)
    sentences = [
        f"`{function.name}` now takes `{name}`, and draws as before without it",
        *([f"It is passed on by {passing}"] if passing else []),
        *dict.fromkeys(callers.stops),
    ]
    return Rewrite(
        edits=(*editor.edits, *callers.edits),
        regions=(editor.body_region(function.node),),
        key_parameters=(
            KeyParameter(module.span(function.node), name),
            *callers.parameters.values(),
        ),
        explanation=". ".join(sentences) + ".",
        measure_next="Pass a key from where the seed belongs, and compare runs with several seeds.",
    )


def _top_level(function: Function, node: ast.AST) -> ast.stmt:
    module = function.module
    return next(
        found
        for found in module.ancestors(node)
        if isinstance(found, ast.stmt) and module.parent(found) is function.node
    )


def _require_movable(function: Function, key: HiddenKey) -> None:
    """The fallback reads the key once, and perhaps earlier or more often than the code did."""
    module, first = function.module, key.places[0]
    for place in key.places:
        parent = module.parent(place)
        if key.is_global and isinstance(parent, ast.Subscript) and not is_literal(parent.slice):
            raise Declined(f"{brief(first)} holds several keys")
        for read in ast.walk(place):
            if isinstance(read, ast.Name) and module.owner(read) not in (None, module.scopes.top):
                raise Declined(
                    f"{brief(first)} needs `{read.id}`, which is set inside the function"
                )
    if key.is_global:
        _require_unchanging(function, key, first)
    elif isinstance(first, ast.Call):
        for seed in walk_all([*first.args, *first.keywords]):
            if isinstance(seed, ast.Name | ast.Attribute):
                _require_unchanging(function, key, seed)


def _require_unchanging(function: Function, key: HiddenKey, variable: ast.expr) -> None:
    module, first = function.module, key.places[0]
    root, name = root_name(variable), last_name(variable)
    if root is None:
        return
    bindings = module.bindings(root)
    stores = [node for _, node in attribute_stores(module, name)] if name else []
    reached = {node for _, node in reach_of(module, [function.node]).nodes()}
    if reached.intersection(stores) or any(_rebinds(node, root.id, name) for node in reached):
        raise Declined(_ADVANCES.format(brief(variable)))
    is_certain = any(module.statement(found) in module.tree.body for found in bindings)
    is_direct = module.statement(first) is _top_level(function, first) and not any(
        isinstance(node, ast.IfExp | ast.BoolOp) for node in module.ancestors(first)
    )
    if not is_certain and not is_direct:
        raise Declined(f"{brief(first)} may not exist when the function does not draw")
    is_deferred = any(module.function(place) != function for place in key.places) or any(
        isinstance(node, ast.Yield | ast.YieldFrom) for node in ast.walk(function.node)
    )
    if is_deferred and (stores or len(bindings) > 1 or isinstance(first, ast.Subscript)):
        raise Declined(f"{brief(first)} may change before the draw is made")


def _rebinds(node: ast.AST, root: str, name: str | None) -> bool:
    """Whether a node replaces a global, or an item of one."""
    if isinstance(node, ast.Subscript) and not isinstance(node.ctx, ast.Load):
        return getattr(root_name(node), "id", None) == root
    if not isinstance(node, Def):
        return False
    inner = list(ast.walk(node))
    declared = {n for found in inner if isinstance(found, ast.Global) for n in found.names}
    return bool(declared & {root, name} & set(map(bound_name, inner)))


def _own_variable(function: Function, keys: list[HiddenKey]) -> str | None:
    """`key` where the function begins its use of that name with `key = <the hidden key>`."""
    module, (place, *others) = function.module, keys[0].places
    statement = module.parent(place)
    if others or len(keys) > 1 or not isinstance(statement, ast.Assign):
        return None
    (target, *more), is_top = statement.targets, module.parent(statement) is function.node
    if more or not is_top or not isinstance(target, ast.Name):
        return None
    is_first = function.scope.bindings.get(target.id, [None])[0] is target and all(
        read.lineno > statement.lineno for read in module.reads(function.scope, target.id)
    )
    return target.id if is_first and len(target.id) > 2 else None


def _fall_back(
    editor: Editor, function: Function, keys: list[HiddenKey], name: str, *, in_place: bool
) -> None:
    module = function.module
    assert isinstance(function.node, Def)
    first, unit = keys[0].places[0], style.indent_unit(module, function.node)
    anchor = _top_level(function, first)
    if in_place:
        layout.require_own_lines(module, anchor)
        indent = layout.indentation(module, anchor)
        lines = editor.original(anchor).replace("\n", f"\n{unit}")
        editor.replace(anchor, f"if {name} is None:\n{indent}{unit}{lines}")
        return
    names = local_names(module, function.scope)
    names.taken.add(name)
    parts = [name] if len(keys) == 1 else [names.new(f"key_{n + 1}") for n in range(len(keys))]
    targets = ", ".join(parts)
    defaults = ", ".join(" ".join(editor.original(key.places[0]).split()) for key in keys)
    code = f"if {name} is None:\n{unit}{targets} = {defaults}\n"
    if len(keys) > 1:
        count = f", {len(keys)}" if len(keys) > 2 else ""
        split = editor.spell("jax.random.split", anchor)
        code += f"else:\n{unit}{targets} = {split}({name}{count})\n"
    code += "\n" if isinstance(anchor, Def) else ""
    # The `else` runs only with a key, and that run is checked apart.
    editor.insert_above(anchor, code, support=len(keys) > 1)
    for key, part in zip(keys, parts, strict=True):
        for place in key.places:
            editor.replace(place, part)
