"""Flax's variables, which are now plain dicts, and the changes to NNX's objects."""

import ast
from collections.abc import Iterator

from isomod.analysis.model.module import Module
from isomod.analysis.model.names import Class, base_classes, lineage, refers_to
from isomod.analysis.model.syntax import has_star_arguments, last_name, root_name, walk_tree
from isomod.analysis.observed.faults import error_at
from isomod.analysis.origins.walk import origins
from isomod.matchers.legacy.references import library_name
from isomod.matchers.legacy.trees import gradient_call
from isomod.matchers.legacy.uses import Use, changed

_OPTIMIZER = "flax.nnx.Optimizer"
_CONTAINERS = {ast.List: "list", ast.ListComp: "list", ast.Dict: "dict", ast.DictComp: "dict"}
_FROZEN_DICT_METHODS = ("pop", "copy", "unfreeze", "pretty_repr")
_HOLD_NO_ARRAYS = ("flax.nnx.initializers", "flax.nnx.filterlib")


def flax_uses(module: Module) -> Iterator[Use]:
    text = module.source.text
    if "flax" not in text and not module.codebase.faults.failures:
        return
    has_nnx = "nnx" in text
    for call in module.nodes(ast.Call):
        if isinstance(call.func, ast.Attribute) and call.func.attr in _FROZEN_DICT_METHODS:
            if not library_name(module, call.func.value):
                yield from _frozen_dict_methods(module, call, call.func)
        if has_nnx and not has_star_arguments(call):
            yield from _optimizers(module, call)
    for node in module.nodes(ast.ClassDef) if has_nnx else ():
        yield from _containers(Class(module, node))


def _frozen_dict_methods(module: Module, call: ast.Call, method: ast.Attribute) -> Iterator[Use]:
    given = [*call.args, *call.keywords]
    if method.attr == "pop" and len(given) == 1:
        targets = getattr(module.parent(call), "targets", [None])
        is_unpacked = len(getattr(targets[0], "elts", ())) == 2
        has_failed = error_at(module, targets[0], "values to unpack") if is_unpacked else None
        if is_unpacked and (
            _is_initialised(module, method.value) or (has_failed and _is_flax(module))
        ):
            yield from changed(module, "FrozenDict.pop", method)
    elif (method.attr, len(given)) in (("copy", 1), ("unfreeze", 0), ("pretty_repr", 0)):
        has_failed = error_at(module, method, "'dict' object has no attribute") or error_at(
            module, call, r"dict\.copy\(\) takes no"
        )
        is_telling = method.attr != "copy" or getattr(given[0], "arg", "") == "add_or_replace"
        is_never_frozen = is_telling and not any(
            module.codebase.files_naming(maker, rf"{maker}\(") for maker in ("freeze", "FrozenDict")
        )
        if has_failed or is_never_frozen or _is_initialised(module, method.value):
            yield from changed(module, f"FrozenDict.{method.attr}", method)


def _is_flax(module: Module) -> bool:
    return bool(module.codebase.files_naming("flax"))


def _is_initialised(module: Module, variables: ast.expr) -> bool:
    """Whether it is always what the `init` of a Flax module returned, or a part of that."""
    while isinstance(variables, ast.Subscript):
        variables = variables.value
    sources = origins(module, variables)
    return bool(sources) and all(
        isinstance(call := source.node, ast.Call)
        and isinstance(call.func, ast.Attribute)
        and call.func.attr == "init"
        and len(call.args) > 1
        and "linen" in source.module.source.text
        and not library_name(source.module, call.func)
        for source in sources
    )


def _optimizers(module: Module, call: ast.Call) -> Iterator[Use]:
    word = last_name(call.func)
    if word == "Optimizer" and library_name(module, call.func) == _OPTIMIZER:
        if len(call.args) == 3:
            yield from changed(module, "nnx.Optimizer with wrt by position", call.args[2])
        elif "wrt" not in (keyword.arg for keyword in call.keywords):
            yield from changed(module, "nnx.Optimizer without wrt", call.func)
    elif word == "update" and len(call.args) == 1 and isinstance(call.func, ast.Attribute):
        if any(keyword.arg == "grads" for keyword in call.keywords):
            return
        if _is_optimizer(module, call.func.value) or error_at(module, call, r"`grads`.*0\.11"):
            taken = gradient_call(module, call.args[0])
            model = taken.args[0] if taken and _differentiates(module, taken.func) else None
            if isinstance(model, ast.Name) and len(module.bindings(model)) == 1:
                yield from changed(module, "nnx.Optimizer.update", call.args[0], model=model)
            else:
                yield from changed(module, "nnx.Optimizer.update of an unknown model", call)


def _differentiates(module: Module, callee: ast.expr) -> bool:
    made = module.only_value(callee) if isinstance(callee, ast.Name) else callee
    return (
        isinstance(made, ast.Call)
        and library_name(module, made.func) in ("flax.nnx.grad", "flax.nnx.value_and_grad")
        and len(made.args) == 1
        and all(keyword.arg != "argnums" for keyword in made.keywords)
    )


def _is_optimizer(module: Module, node: ast.expr) -> bool:
    bindings = module.bindings(node) if isinstance(node, ast.Name) else []
    annotations = filter(None, (getattr(binding, "annotation", None) for binding in bindings))
    if any(library_name(module, annotation) == _OPTIMIZER for annotation in annotations):
        return True
    sources = origins(module, node)
    return bool(sources) and all(
        library_name(source.module, getattr(source.node, "func", source.node)) == _OPTIMIZER
        for source in sources
    )


def _containers(cls: Class) -> Iterator[Use]:
    module = cls.module
    if not _is_nnx_module(cls) or any(c.node.keywords for c in lineage(cls)):
        return
    for statement in walk_tree(cls.node):
        match statement:
            case ast.Assign([ast.Attribute(ast.Name("self"), field)], value) | ast.AnnAssign(
                ast.Attribute(ast.Name("self"), field), _, value
            ) if value and type(value) in _CONTAINERS:
                items = [value, *_added_to(cls, field)]
                if any(_makes_module(module, n) for item in items for n in walk_tree(item)):
                    yield from changed(module, f"{_CONTAINERS[type(value)]} of NNX modules", value)


def _added_to(cls: Class, field: str) -> Iterator[ast.expr]:
    for node in walk_tree(cls.node):
        match node:
            case ast.Call(ast.Attribute(ast.Attribute(attr=name), "append" | "extend"), [item]):
                pass
            case ast.Assign([ast.Subscript(ast.Attribute(attr=name))], item):
                pass
            case _:
                continue

        if name == field:
            yield (isinstance(item, ast.Name) and cls.module.only_value(item)) or item


def _makes_module(module: Module, node: ast.AST) -> bool:
    if not isinstance(node, ast.Call) or not root_name(node.func):
        return False
    made = refers_to(module, node.func)
    if isinstance(made, str):
        is_class = made.rpartition(".")[2][:1].isupper()
        return is_class and made.startswith("flax.nnx.") and not made.startswith(_HOLD_NO_ARRAYS)
    return isinstance(made, Class) and _is_nnx_module(made)


def _is_nnx_module(cls: Class) -> bool:
    return any(base == "flax.nnx.Module" for one in lineage(cls) for base in base_classes(one))
