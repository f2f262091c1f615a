"""The ways in which a function comes to run: its callers, and the launches above them."""

from collections.abc import Iterator
from itertools import islice

from tree_sitter import Node

from isomod.cuda_rewrites.analysis.device.caches import remembered, users_of
from isomod.cuda_rewrites.analysis.device.calls import can_call, space_of
from isomod.cuda_rewrites.analysis.device.frames import Frame, alone
from isomod.cuda_rewrites.analysis.device.syntax import bare, called_name, contains, last_name
from isomod.cuda_rewrites.analysis.functions import Function, Space, function_at
from isomod.cuda_rewrites.analysis.variables import arguments_of
from isomod.cuda_rewrites.reading.file import CppFile
from isomod.cuda_rewrites.reading.unit import Unit

_LAUNCH_MACRO = "hipLaunchKernelGGL"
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
                if is_macro:
                    yield frame.entering(function, call, _kernel(call), arguments_of(call)[5:])
                else:
                    yield frame.entering(function, call)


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
