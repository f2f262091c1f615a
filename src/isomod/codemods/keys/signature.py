"""Gives a function a keyword-only key parameter."""

import ast
import re

from isomod.analysis.model.module import Function
from isomod.analysis.model.names import function_of, qualified_name
from isomod.analysis.model.syntax import Def, all_parameters, brief, last_name
from isomod.analysis.model.transforms import transforms
from isomod.codemods.editing.arguments import add_parameters
from isomod.codemods.editing.editor import Editor
from isomod.codemods.editing.imports import existing_spelling
from isomod.codemods.keys.shared import local_names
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
    names = local_names(function.module, function.scope)
    if function.node.args.kwarg:
        # A common name could already arrive in `**kwargs`, and be meant for something else.
        names.taken |= {k.arg or "" for _, call, _ in calls_of(function) for k in call.keywords}
        return names.new(f"{function.name.strip('_')}_key")
    return own_variable or names.new("key", "rng", "rng_key")


def add_parameter(editor: Editor, function: Function, name: str) -> None:
    node, module, code = function.node, function.module, f"{name}=None"
    if any(parameter.annotation for parameter in all_parameters(node)):
        array = editor.spell("jax.Array", node)
        optional = existing_spelling(module, "typing.Optional", node)
        is_used = any(last_name(n) == "Optional" for n in module.nodes(ast.Name))
        # `X | None` fails before Python 3.10, so a file that avoids it keeps doing so.
        annotation = f"{optional}[{array}]" if optional and is_used else f"{array} | None"
        code = f"{name}: {annotation} = None"
    add_parameters(editor, node, code, keyword_only=True)
    _document(editor, function, name)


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
