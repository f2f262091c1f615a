"""Made-up arguments, from annotations, docstrings and how each parameter is used."""

import ast
import re
from collections.abc import Iterator
from typing import Any

from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.names import Class, function_of, member, parameter_for, qualified_name
from isomod.analysis.model.syntax import parameter_defaults, positional_parameters
from isomod.analysis.origins.declared_kinds import Kind, descriptions
from isomod.analysis.origins.kinds import Basis, kind_of
from isomod.results import Evidence
from isomod.verify.inputs.entries import Entry
from isomod.verify.slicing import obstacle
from isomod.verify.trial import Program, Trial

# The format is that of `runtime/search.py`.
Recipe = dict[str, Any]

_MAX_TARGETS = 3
_ITEMS = 3
_OF_KIND: dict[Kind, list[Recipe]] = {
    Kind.INT: [{"literal": 3}, {"literal": 2}],
    Kind.FLOAT: [{"literal": 0.5}],
    Kind.NUMBERS: [{"tuple": [{"literal": n * step} for n in (1, 2, 4)]} for step in (0.25, 1)],
}
_KEY: Recipe = {"key": True}
_DIMENSIONS = re.compile(r"(?:shape[^\[(]*|array |^ ?\w* ?)[\[(]([\w, +*-]+)[\])]")
_ONE_MORE = re.compile(r"\+ ?1$")
_JAXTYPING = re.compile(r"\b(Float|Int|UInt|Integer|Bool|Shaped|Num|Real)\d*\[[\w.]+, '([^']*)'\]")


class _NeedsRealObject(Exception):
    pass


def trials_from_search(entry: Entry, refusals: list[str]) -> Iterator[Trial]:
    module, targets = entry.module, []
    for target in [entry, *entry.callers()] if entry.dotted else []:
        try:
            if target.function and not target.dotted.endswith(".__init__"):
                targets.append({"name": target.dotted, "candidates": _candidates(target)})
        except _NeedsRealObject as reason:
            refusals.append(f"no inputs were made up for `{target.dotted}`, because {reason}")
    if targets := targets[:_MAX_TARGETS]:
        needed = tuple(str(target["name"]).partition(".")[0] for target in targets)
        program = Program(path=module.path, statements=entry.anchors, names=needed, targets=targets)
        yield Trial(Evidence.GENERATED, "made-up arguments", program, module.path.parent)


def _candidates(entry: Entry) -> dict[str, list[Recipe]]:
    """Recipes for each parameter. Those of a method's constructor are named `self.x`."""
    module, function = entry.module, entry.function
    assert function is not None
    holder, _, method = entry.dotted.partition(".")
    owner = function.owner_class if method else None
    found = member(Class(module, owner), "__init__") if owner else None
    parts = {"self.": found, "": function} if isinstance(found, Function) else {"": function}
    program = Program(path=module.path, statements=entry.anchors, names=(holder,))
    if reason := obstacle(module, program):
        raise _NeedsRealObject(reason)
    return {
        prefix + name: recipes
        for prefix, part in parts.items()
        for name, recipes in _parameters(part).items()
    }


def _parameters(function: Function) -> dict[str, list[Recipe]]:
    """Recipes for the parameters without a default. A name ending in `=` is passed by keyword."""
    defaults = parameter_defaults(function.node)
    named = [(found, "") for found in positional_parameters(function.node)]
    named += [(found, "=") for found in function.node.args.kwonlyargs]
    fixed = {
        parameter.arg + suffix: _recipes(function, parameter)
        for parameter, suffix in named
        if parameter.arg not in defaults and parameter is not function.receiver
    }
    # Values for `*args` would land in the parameters with defaults, if there were any.
    starred = None if function.node.args.defaults else function.node.args.vararg
    if starred is None or not function.module.reads(function.scope, starred.arg):
        return fixed
    return fixed | {f"{starred.arg} {number}": _any_array() for number in (1, 2)}


def _array(shape: list[int | None], dtype: str = "float32") -> Recipe:
    return {"array": dtype, "shape": shape}


def _any_array() -> list[Recipe]:
    vector, matrix, cube = ([None] * rank for rank in (1, 2, 3))
    return [
        *(_array(list(shape)) for shape in (vector, matrix)),
        *_OF_KIND[Kind.FLOAT],
        _array(list(cube)),
        _array(list(vector), "int32"),
        _OF_KIND[Kind.INT][0],
        {**_array(list(vector)), "positive": True},
        {**_array(list(matrix)), "positive": True},
        _array(list(matrix), "int32"),
    ]


def _recipes(function: Function, parameter: ast.arg) -> list[Recipe]:
    """Values of the kind that the analysis finds. Callers are ignored: others may pass more."""
    known = kind_of(function.module, parameter)
    kind = Kind.UNKNOWN if known.basis is Basis.CALLERS else known.kind
    if spelled := _spelled_out(function, parameter, kind) or _OF_KIND.get(kind):
        return spelled
    recipes = _by_use(function.module, function.module.reads(function.scope, parameter.arg))
    return [recipe for recipe in recipes if kind is Kind.ARRAY and "array" in recipe] or recipes


def _spelled_out(function: Function, parameter: ast.arg, kind: Kind) -> list[Recipe]:
    """What an annotation or a docstring says beyond the kind, such as a shape."""
    annotation = ast.unparse(parameter.annotation) if parameter.annotation else ""
    if annotation == "bool":
        return [{"literal": True}, {"literal": False}]
    if "Key" in annotation:
        return [_KEY]
    if "Callable" in annotation:
        raise _NeedsRealObject(f"`{parameter.arg}` is a function")
    if typed := _JAXTYPING.match(annotation):
        dtype = {"Bool": "bool"}.get(typed[1], "int32" if "Int" in typed[1] else "float32")
        return [_array(_shape(typed[2].split()), dtype)]
    for clause in descriptions(function, parameter.arg):
        if (shaped := _DIMENSIONS.search(clause)) and kind in (Kind.ARRAY, Kind.UNKNOWN):
            dtype = "int32" if re.search(r"\bint", clause[: shaped.start()]) else "float32"
            return [_array(_shape(re.findall(r"[^,\s][^,]*", shaped[1])), dtype), *_any_array()]
    return []


def _shape(dimensions: list[str]) -> list[int | None]:
    """`T + 1` gives -1, which stands for one more than an open size."""
    return [
        int(size) if size.isdigit() and int(size) <= 64 else -1 if _ONE_MORE.search(size) else None
        for size in dimensions
    ]


def _by_use(module: Module, reads: list[ast.Name], hops: int = 3) -> list[Recipe]:
    uses = list(_uses(module, reads, hops))
    keys: dict[str, Recipe] = {}
    for holder, read, parent in uses:
        called = qualified_name(holder, parent.func) or "" if isinstance(parent, ast.Call) else ""
        if isinstance(parent, ast.Call) and parent.func is read:
            raise _NeedsRealObject(f"`{read.id}` is a function")
        if called in ("builtins.range", "jax.random.PRNGKey", "jax.random.key"):
            return _OF_KIND[Kind.INT]
        if (
            called.startswith("jax.random.")
            and isinstance(parent, ast.Call)
            and parent.args[:1] == [read]
        ):
            return [_KEY]
        if isinstance(parent, ast.Subscript) and isinstance(parent.slice, ast.Constant):
            if isinstance(parent.slice.value, str):
                keys[parent.slice.value] = {}
    if keys:
        return _composites(len(keys), lambda items: {"dict": dict(zip(keys, items, strict=True))})
    for holder, read, parent in uses:
        if isinstance(parent, ast.Assign) and isinstance(parent.targets[0], ast.Tuple):
            return _composites(len(parent.targets[0].elts), lambda items: {"tuple": items})
        if isinstance(parent, ast.For | ast.comprehension) and parent.iter is read:
            return _sequences(holder, parent.target, hops)
    return _any_array()


def _uses(
    module: Module, reads: list[ast.Name], hops: int
) -> Iterator[tuple[Module, ast.Name, ast.AST | None]]:
    """Each read with its parent, also in the project functions that it is passed to."""
    for read in reads:
        parent = module.parent(read)
        yield module, read, parent
        call = module.parent(parent) if isinstance(parent, ast.keyword) else parent
        if hops and isinstance(call, ast.Call):
            callee, parameter = function_of(module, call.func), parameter_for(module, call, read)
            if callee and parameter:
                yield from _uses(
                    callee.module, callee.module.reads(callee.scope, parameter.arg), hops - 1
                )


def _composites(size: int, combine: Any) -> list[Recipe]:
    vector, matrix = _array([None]), _array([None, None])
    layouts = [[vector] * size, [matrix] + [vector] * (size - 1), [matrix] * size]
    layouts += [[vector] * (size - 1) + [matrix], [_array([])] * size]
    return [combine(items) for items in layouts]


def _sequences(module: Module, target: ast.expr, hops: int) -> list[Recipe]:
    items = _any_array()
    if isinstance(target, ast.Tuple):
        items = _composites(len(target.elts), lambda parts: {"tuple": parts})
    elif isinstance(target, ast.Name) and hops and (owner := module.owner(target)):
        items = _by_use(module, module.reads(owner, target.id), hops - 1)
    sequences: list[Recipe] = []
    for item in items:
        is_number = "literal" in item and not isinstance(item["literal"], bool)
        steps = [{"literal": item["literal"] + n} for n in range(_ITEMS)] if is_number else []
        sequences.append({"tuple": steps} if steps else {"list": [item] * _ITEMS})
        if "array" in item:
            sequences.append(_array([None, *item["shape"]], item["array"]))
    return sequences
