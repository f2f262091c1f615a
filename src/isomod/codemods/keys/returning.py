"""Adds the new key to a step's result, and has each caller take it."""

import ast

from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.syntax import Def, LoopStatement, brief, last_name, walk_executed
from isomod.analysis.model.transforms import transforms
from isomod.codemods.editing.editor import Editor
from isomod.matchers.keys.calls import calls_of
from isomod.matchers.keys.dropped import Dropped
from isomod.matchers.keys.values import Input
from isomod.rewrite import Declined, Edit, Statements


def return_to_callers(
    editor: Editor, dropped: Dropped, name: str
) -> tuple[tuple[Edit, ...], tuple[Statements, ...]]:
    """The regions are the callers' loops, since the step's own result changes its form."""
    function, parameter = dropped.function, dropped.use.key
    assert isinstance(parameter, Input)
    results, calls = _results(dropped), calls_of(function)
    _require_visible_callers(function, [call for _, call, _ in calls])
    targets = [_target(module, call) for module, call, _ in calls]
    is_flat = all(_is_plain_tuple(node) for node in (*results, *targets))
    for result in results:
        _append(editor, result, name, is_flat=is_flat)
    _annotate(editor, function, is_flat=is_flat)
    edits, regions = list(editor.edits), []
    for (module, call, callee), target in zip(calls, targets, strict=True):
        key = callee.arguments(call.args, call.keywords).get(parameter.name)
        if not isinstance(key, ast.Name) or module.owner(key) is not module.frame(call):
            raise Declined(f"the call on line {call.lineno} has no variable to take the new key")
        if any(getattr(node, "id", None) == key.id for node in ast.walk(target)):
            raise Declined(f"the call on line {call.lineno} assigns `{key.id}` already")
        caller = Editor(module, editor.reserved)
        _append(caller, target, key.id, is_flat=is_flat)
        # Claims the argument, so that `key-reuse` does not also repair this call.
        caller.replace(key, key.id)
        edits += caller.edits
        loops = [loop for loop in module.loops(call) if isinstance(loop, LoopStatement)]
        regions += [caller.region(loop) for loop in loops[-1:]]
    return tuple(edits), tuple(dict.fromkeys(regions))


def _results(dropped: Dropped) -> list[ast.expr]:
    function, module, spare = dropped.function, dropped.function.module, dropped.spare
    assert isinstance(function.node, Def) and spare is not None
    for decorator in function.node.decorator_list:
        transform = transforms(module).get(decorator)
        if not transform or transform.kind != "jit" or "out_shardings" in transform.options:
            raise Declined(f"{brief(decorator)} may depend on what `{function.name}` returns")
    returns = [node for node in walk_executed(function.body) if isinstance(node, ast.Return)]
    is_certain = module.statement(spare.split) in function.node.body and all(
        node.value and node.lineno > spare.split.lineno for node in returns
    )
    if not is_certain or function.node.body[-1] not in returns:
        raise Declined(f"not every path through `{function.name}` splits and returns a value")
    return [node.value for node in returns if node.value]


def _require_visible_callers(function: Function, calls: list[ast.Call]) -> None:
    """Every mention of the name must be one of the calls that get changed."""
    name, known = function.name, {call.func for call in calls}
    if function.owner_class and not name.startswith("_"):
        raise Declined(f"`{name}` is a public method, so not all its callers are visible")
    for module in function.module.codebase.modules_matching(rf"\b{name}\b"):
        nodes = [*module.nodes(ast.Name), *module.nodes(ast.Attribute)]
        uses = [
            node
            for node in nodes
            if last_name(node) == name and not _is_local(module, node, function)
        ]
        strings = (str(node.value) for node in module.nodes(ast.Constant))
        is_exported = module.path.name == "__init__.py" or any(
            text == name or (">>>" in text and f"{name}(" in text) for text in strings
        )
        is_unchecked = uses and module.path not in module.codebase.checked
        if is_exported or is_unchecked or not known.issuperset(uses):
            raise Declined(
                f"{module.path.name} uses or exports `{name}` in a way that cannot follow"
            )


def _is_local(module: Module, node: ast.AST, function: Function) -> bool:
    """Whether a name is some other variable, such as a loop's `step`."""
    bindings = module.bindings(node) if isinstance(node, ast.Name) else []
    return bool(bindings) and not any(
        found is function.node or isinstance(found, ast.alias) for found in bindings
    )


def _target(module: Module, call: ast.Call) -> ast.expr:
    statement = module.parent(call)
    if not isinstance(statement, ast.Assign) or len(statement.targets) != 1:
        raise Declined(f"the call on line {call.lineno} is not a plain assignment")
    return statement.targets[0]


def _is_plain_tuple(node: ast.expr) -> bool:
    return isinstance(node, ast.Tuple) and bool(node.elts)


def _append(editor: Editor, node: ast.expr, name: str, *, is_flat: bool) -> None:
    module = editor.module
    if is_flat and isinstance(node, ast.Tuple):
        end = module.span(node.elts[-1]).end
        rest = module.source.text[end : module.span(node).end].strip()
        if rest.count(")") > editor.original(node).startswith("("):
            raise Declined(f"the last item of {brief(node)} has brackets of its own")
        editor.splice(end, end, f", {name}")
    else:
        span = module.span(node)
        is_tuple = isinstance(node, ast.Tuple)
        editor.splice(span.start, span.start, "(" if is_tuple else "")
        editor.splice(span.end, span.end, f"), {name}" if is_tuple else f", {name}")


def _annotate(editor: Editor, function: Function, *, is_flat: bool) -> None:
    assert isinstance(function.node, Def)
    annotation = function.node.returns
    if annotation is None:
        return
    array = editor.spell("jax.Array", function.node)
    if not is_flat:
        editor.replace(annotation, f"tuple[{editor.original(annotation)}, {array}]")
    elif isinstance(annotation, ast.Subscript) and isinstance(annotation.slice, ast.Tuple):
        if isinstance(annotation.slice.elts[-1], ast.Constant):
            raise Declined("its return annotation cannot be extended")
        _append(editor, annotation.slice, array, is_flat=True)
    else:
        raise Declined("its return annotation cannot be extended")
