"""Hands on the subkey that a step dropped: in its result, in `self`, or to its callers."""

import ast

from isomod.analysis.effects.calls import is_plain_class
from isomod.analysis.model.module import Function
from isomod.analysis.model.names import Class
from isomod.analysis.model.syntax import Def, brief
from isomod.analysis.values import traced
from isomod.codemods.editing import style
from isomod.codemods.editing.arguments import add_arguments
from isomod.codemods.editing.editor import Editor
from isomod.codemods.keys.checks import KEY_CHECK
from isomod.codemods.keys.returning import return_to_callers
from isomod.codemods.keys.shared import MOVES_RESULTS, after_edits, local_names
from isomod.matchers import Match
from isomod.matchers.keys.calls import field_names, updated_object
from isomod.matchers.keys.dropped import Dropped, Holder, Spare, dropped_keys
from isomod.matchers.keys.values import Path
from isomod.rewrite import Declined, NewKeys, Rewrite, SpareKey

CHECK = KEY_CHECK


def rewrite(match: Match[Dropped], editor: Editor) -> Rewrite:
    dropped, module = match.subject, match.module
    function, spare, old = dropped.function, dropped.spare, dropped.use.argument
    assert isinstance(function.node, Def)
    if spare is None or old is None:
        raise Declined("the split leaves no subkey over to hand on")
    if module.loops(spare.split):
        raise Declined("the split is inside a loop")
    region, handed_on = editor.body_region(function.node), None
    if dropped.holder is Holder.CALLER:
        edits, regions = return_to_callers(editor, dropped, _name_of(editor, function, spare))
    else:
        if dropped.holder is Holder.ATTRIBUTE:
            handed_on = _store(editor, dropped, spare)
        else:
            handed_on, name = "return", _name_of(editor, function, spare)
            for node, path in dict.fromkeys((exit.node, path) for exit, path in dropped.stale):
                _put(editor, spare, node, path, name)
        revised, scope = after_edits(editor, function.scope)
        assert isinstance(scope.node, Def)
        if len(list(dropped_keys(Function(revised, scope.node)))) >= len(
            list(dropped_keys(function))
        ):
            raise Declined("handing on the subkey would not advance the state on every path")
        edits, regions = editor.edits, (region,)
    spares = (SpareKey(module.span(spare.split), spare.position, module.span(old)),)
    return Rewrite(
        edits=edits,
        regions=regions,
        new_keys=NewKeys(spares, handed_on),
        unsafe=MOVES_RESULTS,
        explanation=(
            f"`{function.name}` now hands on a new key, so each step draws afresh. "
            "Seeded results will move."
        ),
        measure_next="Regenerate stored results, and check that consecutive steps now differ.",
    )


def _name_of(editor: Editor, function: Function, spare: Spare) -> str:
    """The subkey's own name, if that means it until the function ends."""
    target = spare.target
    bindings = function.module.bindings(target)
    if bindings[-1] is target and not target.id.startswith("_"):
        return target.id
    name = local_names(function.module, function.scope).new("next_key")
    editor.replace(target, name)
    return name


def _store(editor: Editor, dropped: Dropped, spare: Spare) -> str:
    function, old = dropped.function, dropped.use.argument
    assert function.owner_class and function.receiver and isinstance(function.node, Def)
    if traced(function.module, spare.target) or function.node.decorator_list:
        raise Declined(f"`{function.name}` is traced or wrapped, so it cannot assign to its object")
    if not is_plain_class(Class(function.module, function.owner_class)):
        raise Declined(f"`{function.owner_class.name}` may not allow assignment")
    if not isinstance(old, ast.Attribute):
        raise Declined("the key is read through another variable")
    editor.replace(spare.target, ast.unparse(old))
    return ast.unparse(old)


def _put(editor: Editor, spare: Spare, node: ast.expr, path: Path, name: str) -> None:
    """Makes `name` the value at `path` inside the value of an expression."""
    module, split = editor.module, editor.module.statement(spare.split)
    block = module.block(split)
    if not any(module.contains(later, node) for later in block[block.index(split) + 1 :]):
        raise Declined("the result is built before the split, or on a path without it")
    if not path:
        editor.replace(node, name)
        return
    step, rest = path[0], path[1:]
    if (inner := _entry(editor, node, step)) is not None:
        _put(editor, spare, inner, rest, name)
    elif isinstance(node, ast.Name) and (value := _last_value(editor, node)):
        _put(editor, spare, value, path, name)
    elif rest or not isinstance(step, str):
        raise Declined(f"the place of the key in {brief(node)} is not written out")
    elif isinstance(node, ast.Call) and updated_object(module, node) and step.isidentifier():
        add_arguments(editor, node, f"{step}={name}")
    elif isinstance(node, ast.Dict):
        end = module.span(node.values[-1]).end
        if module.source.text[end:].lstrip()[0] not in ",}":
            raise Declined(f"the place of the key in {brief(node)} is not written out")
        editor.splice(end, end, f", {style.quoted(module, step)}: {name}")
    else:
        raise Declined(f"the place of the key in {brief(node)} is not written out")


def _entry(editor: Editor, node: ast.expr, step: object) -> ast.expr | None:
    entries: dict[object, ast.expr] = {}
    if isinstance(node, ast.Tuple | ast.List):
        entries = dict(enumerate(node.elts))
    elif isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        entries = {key.value: item for key, item in pairs if isinstance(key, ast.Constant)}
    elif isinstance(node, ast.Call):
        fields = field_names(editor.module, node.func)
        entries = {**dict(zip(fields, node.args, strict=False))}
        entries |= {keyword.arg: keyword.value for keyword in node.keywords}
        entries |= {n: entries[field] for n, field in enumerate(fields) if field in entries}
    return entries.get(step)


def _last_value(editor: Editor, name: ast.Name) -> ast.expr | None:
    """What was assigned to a variable last, if nothing has looked at it since."""
    module = editor.module
    statement = module.statement(name)
    block = module.block(statement)
    for earlier in reversed(block[: block.index(statement)]):
        if any(getattr(node, "id", None) == name.id for node in ast.walk(earlier)):
            if isinstance(earlier, ast.Assign) and len(earlier.targets) == 1:
                return earlier.value if getattr(earlier.targets[0], "id", "") == name.id else None
            return None
    return None
