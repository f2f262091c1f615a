"""Gives each step of a `scan` or `fori_loop` its own key, in place of a captured one."""

import ast

from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import Def, argument, brief, is_docstring, last_name
from isomod.codemods.editing.arguments import add_arguments
from isomod.codemods.editing.editor import Editor
from isomod.codemods.editing.names import Names
from isomod.codemods.keys.shared import spell_random
from isomod.codemods.keys.splitting import key_expression, require_real_key
from isomod.matchers.keys.uses import Repeat, Use
from isomod.rewrite import Declined


def give_step_keys(editor: Editor, names: Names, repeats: list[Repeat], use: Use) -> None:
    """`repeats` are the loops that draw again from the key, innermost first."""
    key = key_expression(use)
    require_real_key(use)
    for repeat in repeats:
        _require_own_body(editor.module, repeat)
    if [repeat.kind.name for repeat in repeats] == ["jax.lax.scan"]:
        _scan_over_keys(editor, names, repeats[0], use)
        return
    code, fold_in = editor.original(key), spell_random(editor, "fold_in", use.call)
    for repeat in reversed(repeats):
        code = f"{fold_in}({code}, {_counter(editor, names, repeat, use)})"
    editor.replace(key, code)


def _require_own_body(module: Module, repeat: Repeat) -> None:
    body, kind = repeat.body, last_name(repeat.call.func)
    if body.function.module is not module or module.frame(body.function.node) is not module.frame(
        repeat.call
    ):
        raise Declined("the loop's body is defined elsewhere")
    if (
        body.is_wrapped
        or len(body.open_parameters) != 2
        or getattr(body.function.node, "decorator_list", [])
    ):
        raise Declined(f"the `{kind}` has no step counter or input to take a key from")
    if isinstance(body.function.node, Def):
        if len(module.reads(module.frame(repeat.call), body.function.name)) != 1:
            raise Declined(f"other code uses `{body.function.name}`")


def _counter(editor: Editor, names: Names, repeat: Repeat, use: Use) -> str:
    module, scope = editor.module, repeat.body.function.scope
    counter = repeat.body.open_parameters[0]
    if repeat.kind.carry != 1 or len(scope.bindings[counter.arg]) > 1:
        kind = last_name(repeat.call.func)
        raise Declined(f"the `{kind}` has no step counter or input to take a key from")
    if counter.arg == "_" and not module.reads(scope, "_"):
        editor.replace(counter, name := names.new("i", "step"))
        return name
    if module.scope(use.call).owner(counter.arg) is not scope:
        raise Declined(f"`{counter.arg}` means something else where the key is used")
    return counter.arg


def _scan_over_keys(editor: Editor, names: Names, repeat: Repeat, use: Use) -> None:
    module, call, function = editor.module, repeat.call, repeat.body.function
    key, item = key_expression(use), repeat.body.open_parameters[1]
    if any(isinstance(n, ast.Name) and module.owner(n) is function.scope for n in ast.walk(key)):
        raise Declined(f"{brief(key)} exists only inside the body")
    if use.guards:
        raise Declined(f"{brief(key)} may be None where it is not used")
    items, length = argument(call, 2, "xs"), argument(call, 3, "length")
    split = f"{editor.spell('jax.random.split', call)}({editor.original(key)}, "
    step_key = names.new("step_key")
    editor.replace(key, step_key)
    if items is None or (isinstance(items, ast.Constant) and items.value is None):
        if length is None or module.reads(function.scope, item.arg) or _has_call(length):
            raise Declined("the number of steps cannot be read")
        keys = f"{split}{editor.original(length)})"
        editor.replace(item, step_key)
        if items is not None:
            editor.replace(items, keys)
        else:
            add_arguments(editor, call, f"xs={keys}")
        return
    if not isinstance(function.node, Def):
        raise Declined("a lambda has no room to unpack a key")
    inputs = names.new("inputs")
    editor.replace(item, inputs)
    first = function.node.body[is_docstring(function.node.body[0])]
    editor.insert_above(first, f"{item.arg}, {step_key} = {inputs}\n")
    steps = _number_of_steps(editor, repeat, items)
    editor.replace(items, f"({editor.original(items)}, {split}{steps}))")


def _has_call(node: ast.expr) -> bool:
    """Whether writing an expression twice could repeat an effect."""
    calls = (found for found in ast.walk(node) if isinstance(found, ast.Call))
    return any(last_name(call.func) not in ("len", "arange") for call in calls)


def _number_of_steps(editor: Editor, repeat: Repeat, items: ast.expr) -> str:
    module, function = editor.module, repeat.body.function
    if _has_call(items):
        raise Declined("the inputs of the `scan` would be computed twice")
    reads = module.reads(function.scope, repeat.body.open_parameters[1].arg)
    code = editor.original(items)
    if isinstance(items, ast.Call) or any(_meets_array(module, read) for read in reads):
        return f"len({code})"
    return f"len({editor.spell('jax.tree.leaves', repeat.call)}({code})[0])"


def _meets_array(module: Module, read: ast.Name) -> bool:
    """A tuple or dict of inputs could not take part in arithmetic."""
    return isinstance(module.parent(read), ast.BinOp | ast.UnaryOp)
