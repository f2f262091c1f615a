"""Says what the mesh is, and which values are sharded and which replicated."""

import ast
from collections.abc import Callable, Iterator

from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import brief
from isomod.analysis.model.transforms import Transform
from isomod.analysis.observed.questions import held_by
from isomod.matchers.sharding.arity import parameter_names
from isomod.matchers.sharding.native.batches import shardings
from isomod.matchers.sharding.native.plans import Plan
from isomod.matchers.sharding.native.steps import Slot, Step, unpacked
from isomod.matchers.sharding.pmap_options import (
    DONATED,
    STATIC,
    UNKNOWN,
    Options,
    argument_numbers,
)
from isomod.rewrite import Layout

_NATIVE_LABELS = {
    Layout.WHOLE: "Replicated, with no device axis any more",
    Layout.SHARED: "Replicated",
    Layout.SPLIT: "Sharded on axis 0, of global shape [batch, ...]",
    Layout.ROWS: "Sharded on axis 0, of global shape [devices, ...]",
    Layout.STATIC: "Static",
}


def describe_native(plan: Plan, axis_of: Callable[[Step], str], spans_processes: bool) -> str:
    pool = "the devices of all processes" if spans_processes else "this process's devices"
    sentences = []
    for step in plan.steps:
        sentences.append(
            f"`{step.name}` has a mesh of {pool}, with the one axis `{axis_of(step)!r}`."
        )
        (arguments, results), names = plan.laid_out(step), parameter_names(step.use)
        groups: dict[str, list[str]] = {}
        for position, how in enumerate(arguments):
            shape = _seen_shape(Slot(step, position), how)
            groups.setdefault(_NATIVE_LABELS[how], []).append(_argument(names, position) + shape)
        targets = unpacked(*step.calls[0]) if step.result_count else []
        for position, how in enumerate(results):
            name = f"the result {brief(targets[position])}" if targets else "the result"
            groups.setdefault(_NATIVE_LABELS[how], []).append(name)
        sentences += [f"{label}: {', '.join(items)}." for label, items in groups.items()]
    if any(slot.is_result for web in plan.webs for slot in web.slots):
        sentences.append(
            "A replicated result depends on sharded values only through a collective over the "
            "whole axis."
        )
    return " ".join(sentences)


def _seen_shape(slot: Slot, how: Layout) -> str:
    """That of a batch in the user's command, before it was reshaped."""
    places: list[tuple[Module, ast.expr]] = [(i.module, i.operand) for i in shardings(slot)]
    for held in (
        (held for place in places for held in held_by(*place)) if how is Layout.SPLIT else ()
    ):
        seen = held.leaves or ([f"{held.dtype}{list(held.shape)}"] if held.shape else [])
        return f" (in the run, {' and '.join(seen)})" if seen else ""
    return ""


def describe(use: Transform, options: Options, unnamed_axis: str) -> str:
    axis, devices = options.get("axis_name"), options.get("devices")
    name = f"`{unnamed_axis!r}`" if axis is None or axis.value is None else brief(axis.node)
    pool = f" of {brief(devices.node)}" if devices and devices.value is not None else ""
    sentences = [f"The mesh has one axis, {name}, with one device{pool} for each row of a call."]
    names = parameter_names(use)
    static = argument_numbers(options, STATIC)
    groups: dict[str, list[str]] = {}
    for what, axes in _placements(options, names, static or ()):
        how = "Replicated" if axes is None else f"Sharded on axis {axes}"
        groups.setdefault("As the axes say" if axes is UNKNOWN else how, []).append(what)
    for label, option in (("Static", STATIC), ("Donated", DONATED)):
        numbers = argument_numbers(options, option)
        if numbers is None:
            groups[label] = [f"the arguments in {brief(options[option].node)}"]
        elif numbers:
            groups[label] = [_argument(names, number) for number in numbers]
    if not groups.keys() & {"Replicated", "As the axes say"}:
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
        is_all = STATIC not in options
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


def _argument(names: list[str], number: int) -> str:
    return f"`{names[number]}`" if 0 <= number < len(names) else f"argument {number}"
