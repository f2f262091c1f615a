"""The ways in which a function comes to run: its callers, and the launches above them."""

import re
from collections.abc import Iterator
from itertools import islice

from tree_sitter import Node

from isomod.cuda_rewrites.analysis.device.caches import nodes_in, remembered, users_of
from isomod.cuda_rewrites.analysis.device.calls import can_call, definitions_named, space_of
from isomod.cuda_rewrites.analysis.device.frames import Frame, alone
from isomod.cuda_rewrites.analysis.device.syntax import bare, called_name, contains, last_name, text
from isomod.cuda_rewrites.analysis.device.terms import Term
from isomod.cuda_rewrites.analysis.device.values import value
from isomod.cuda_rewrites.analysis.functions import Function, Space, function_at
from isomod.cuda_rewrites.analysis.variables import arguments_of
from isomod.cuda_rewrites.reading.file import CppFile
from isomod.cuda_rewrites.reading.unit import Unit

_LAUNCH_MACRO = "hipLaunchKernelGGL"
_ALLOCATES = re.compile(r"(cuda|hip)Malloc(Managed|Async)?")
_MOST_FRAMES = 8
_MOST_CALLERS = 3


@remembered
def frames_of(function: Function) -> list[Frame]:
    """One for each chain of callers that was found, or else the function on its own."""
    return _frames(function, _MOST_CALLERS)


def launch_sizes(call: Node) -> list[Node]:
    """The grid and the block of a launch. Empty for any other call."""
    if called_name(call) == _LAUNCH_MACRO:
        return arguments_of(call)[1:3]
    chevrons = (child for child in call.children if child.type == "kernel_call_syntax")
    return next((found.named_children[:2] for found in chevrons), [])


def dynamic_size(launch: Node) -> Node | None:
    """The bytes of dynamic shared memory, if the launch gives any."""
    if called_name(launch) == _LAUNCH_MACRO:
        return next(iter(arguments_of(launch)[3:]), None)
    chevrons = (child for child in launch.children if child.type == "kernel_call_syntax")
    return next((size for found in chevrons for size in found.named_children[2:3]), None)


@remembered
def launches_in(unit: Unit) -> list[Frame]:
    """The kernel's frame for each launch whose kernel is found, once for each chain of callers."""
    frames: list[Frame] = []
    for name, calls in _calls_by_name(unit.file).items():
        for call in (c for home, c in calls.values() if home is unit and launch_sizes(c)):
            kernels = [f for f in definitions_named(unit.file, name) if space_of(f) == Space.KERNEL]
            caller = function_at(unit, call.start_byte)
            is_one = len({kernel.declarator.start_byte for kernel in kernels}) == 1
            if is_one and caller and len(launch_sizes(call)) == 2 and not call.has_error:
                frames += (_entered(frame, kernels[0], call) for frame in _frames(caller, 1))
    return frames


def allocated_bytes(frame: Frame, pointer: Node) -> Term | None:
    """What the only `cudaMalloc` of a variable asked for, in this function or in its caller."""
    variable = frame.variable(bare(pointer))
    if variable is None or any(change.type != "call_expression" for change in variable.changes):
        return None
    if variable.is_parameter:
        given = frame.bound.get(variable.name)
        return allocated_bytes(frame.caller, given) if frame.caller and given else None
    calls = nodes_in(frame.function, "call_expression") if frame.function else []
    given_lists = (arguments_of(c) for c in calls if _ALLOCATES.fullmatch(called_name(c)))
    sizes = [g[1] for g in given_lists if g[1:] and text(bare(g[0])) == f"&{variable.name}"]
    return value(frame, sizes[0]) if len(sizes) == 1 else None


def _entered(frame: Frame, function: Function, call: Node) -> Frame:
    if called_name(call) == _LAUNCH_MACRO:
        return frame.entering(function, call, _kernel(call), arguments_of(call)[5:])
    return frame.entering(function, call)


def _frames(function: Function, depth: int) -> list[Frame]:
    found = (
        list(islice(_called(function, function.unit.file, depth), _MOST_FRAMES)) if depth else []
    )
    if not found and space_of(function) == Space.KERNEL:
        users = users_of(function.unit.file, function.name)
        elsewhere = (_called(function, file, 1) for file in users if file is not function.unit.file)
        found = list(islice((frame for frames in elsewhere for frame in frames), _MOST_FRAMES))
    return found or [alone(function)]


def _called(function: Function, file: CppFile, depth: int) -> Iterator[Frame]:
    is_kernel = space_of(function) == Space.KERNEL
    for unit, call in _calls_by_name(file).get(function.name, {}).values():
        caller = function_at(unit, call.start_byte)
        if caller is None or call.has_error:
            continue
        if file is function.unit.file and contains(function.body, call):
            continue
        is_macro = called_name(call) == _LAUNCH_MACRO
        if is_kernel != (len(launch_sizes(call)) == 2):
            continue
        if is_macro or can_call(caller, call, function):
            for frame in _frames(caller, 1 if is_kernel else max(depth - 1, 0)):
                yield _entered(frame, function, call)


def _kernel(launch: Node) -> Node | None:
    """The first argument of the launch macro, out of any `HIP_KERNEL_NAME(...)`."""
    kernel = next((bare(first) for first in arguments_of(launch)), None)
    return _kernel(kernel) if kernel and kernel.type == "call_expression" else kernel


@remembered
def _calls_by_name(file: CppFile) -> dict[str, dict[int, tuple[Unit, Node]]]:
    """By offset, so that each is there once, from the first reading that has it."""
    found: dict[str, dict[int, tuple[Unit, Node]]] = {}
    for unit in file.units:
        for call in unit.nodes("call_expression"):
            name = called_name(call)
            name = last_name(_kernel(call)) if name == _LAUNCH_MACRO else name
            found.setdefault(name, {}).setdefault(call.start_byte, (unit, call))
    return found
