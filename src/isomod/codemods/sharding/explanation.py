"""Says what the mesh is, and which values are sharded and which replicated."""

import ast
from collections.abc import Iterator

from isomod.analysis.model.names import function_of
from isomod.analysis.model.syntax import Def, brief, positional_parameters
from isomod.analysis.model.transforms import Transform, is_partial
from isomod.codemods.sharding.options import UNKNOWN, Options
from isomod.codemods.sharding.pattern import argument_numbers


def describe(use: Transform, options: Options, unnamed_axis: str) -> str:
    axis, devices = options.get("axis_name"), options.get("devices")
    name = f"`{unnamed_axis!r}`" if axis is None or axis.value is None else brief(axis.node)
    pool = f" of {brief(devices.node)}" if devices and devices.value is not None else ""
    sentences = [f"The mesh has one axis, {name}, with one device{pool} for each row of a call."]
    names = _parameter_names(use)
    static = _numbers(options, "static_broadcasted_argnums")
    groups: dict[str, list[str]] = {}
    for what, axes in _placements(options, names, static or ()):
        how = "Replicated" if axes is None else f"Sharded on axis {axes}"
        groups.setdefault("As the specs say" if axes is UNKNOWN else how, []).append(what)
    for label, option in (("Static", "static_broadcasted_argnums"), ("Donated", "donate_argnums")):
        numbers = _numbers(options, option)
        if numbers is None:
            groups[label] = [f"the arguments in {brief(options[option].node)}"]
        elif numbers:
            groups[label] = [_argument(names, number) for number in numbers]
    if not groups.keys() & {"Replicated", "As the specs say"}:
        groups["Replicated"] = ["nothing"]
    sentences += [f"{label}: {', '.join(items)}." for label, items in groups.items()]
    return " ".join(sentences)


def _placements(
    options: Options, names: list[str], static: tuple[int, ...]
) -> Iterator[tuple[str, object]]:
    in_axes, out_axes = (options[n].value if n in options else 0 for n in ("in_axes", "out_axes"))
    if isinstance(in_axes, tuple):
        for number, axes in enumerate(in_axes):
            yield from () if number in static else _leaves(_argument(names, number), axes)
    else:
        is_all = "static_broadcasted_argnums" not in options
        yield "every argument" if is_all else "every argument that is not static", in_axes
    if isinstance(out_axes, tuple | list | dict):
        yield from _leaves("`result`", out_axes)
    else:
        yield "every result", out_axes


def _leaves(name: str, axes: object) -> Iterator[tuple[str, object]]:
    if not isinstance(axes, tuple | list | dict):
        yield name, axes
        return
    for key, inner in axes.items() if isinstance(axes, dict) else enumerate(axes):
        part = f"{name[:-1]}[{key!r}]`" if name.endswith("`") else f"{name}[{key!r}]"
        yield from _leaves(part, inner)


def _numbers(options: Options, name: str) -> tuple[int, ...] | None:
    return argument_numbers(options[name].value) if name in options else ()


def _argument(names: list[str], number: int) -> str:
    return f"`{names[number]}`" if 0 <= number < len(names) else f"argument {number}"


def _parameter_names(use: Transform) -> list[str]:
    target, bound = use.target, 0
    if isinstance(target, Def):
        return [parameter.arg for parameter in positional_parameters(target)]
    while isinstance(target, ast.Call) and is_partial(use.module, target):
        if any(isinstance(argument, ast.Starred) for argument in target.args):
            return []
        bound += len(target.args) - 1
        target = target.args[0]
    function = function_of(use.module, target)
    if function is None:
        return []
    bound += function.receiver is not None
    return [parameter.arg for parameter in positional_parameters(function.node)][bound:]
