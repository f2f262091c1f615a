"""An offset is meant to have 64 bits, but wraps in 32 on its way there.

The kernel then touches the wrong memory, and only for inputs of over 2 GiB. The rule finds a 32-bit
product that is widened afterwards, and a 64-bit stride or size that is narrowed to `int` and then
multiplied by a block's index. Whether the numbers can get that large is seldom in the code, so the
rule is off unless it is selected.

Before:

```cuda
__global__ void clear_rows(float* data, int width) {
  size_t start = blockIdx.x * width;
  for (int c = threadIdx.x; c < width; c += blockDim.x) data[start + c] = 0.0f;
}
```

After:

```cuda
__global__ void clear_rows(float* data, int width) {
  size_t start = size_t(blockIdx.x) * width;
  for (int c = threadIdx.x; c < width; c += blockDim.x) data[start + c] = 0.0f;
}
```

Not reported: kernels that are `int` throughout, products that the launch or a constant bounds,
offsets into shared memory, and a thread's index in a kernel that loops over the grid.
"""

import re
from collections.abc import Iterator

from tree_sitter import Node

from isomod.cuda_rewrites.analysis.device.caches import nodes_in
from isomod.cuda_rewrites.analysis.device.calls import reviewed_functions
from isomod.cuda_rewrites.analysis.device.control import enclosing
from isomod.cuda_rewrites.analysis.device.declarations import Declaration, declared
from isomod.cuda_rewrites.analysis.device.frames import Frame, alone
from isomod.cuda_rewrites.analysis.device.launches import frames_of, launches_in
from isomod.cuda_rewrites.analysis.device.memory import Memory, place_of
from isomod.cuda_rewrites.analysis.device.syntax import bare, only, operator, part, quoted, text
from isomod.cuda_rewrites.analysis.device.terms import Varies
from isomod.cuda_rewrites.analysis.device.values import value
from isomod.cuda_rewrites.analysis.device.widths import (
    LARGEST_INT,
    bits,
    bits_of_type,
    cast_type,
    declared_bits,
    largest,
)
from isomod.cuda_rewrites.analysis.functions import Function
from isomod.cuda_rewrites.matchers import CppMatch, Fixes, Severity
from isomod.cuda_rewrites.reading.unit import Unit, ancestors, is_damaged, walk

CATEGORY = "cuda-device"
FIXES = Fixes.NEVER
SEVERITY = Severity.WARNING
IS_DEFAULT = False
WORDS = r"__global__|__device__|<<<"

_IMPACT = "so the kernel touches the wrong memory for large inputs"
_OF_THE_LAUNCH = re.compile(r"(block(Idx|Dim)|gridDim)\.[xyz] ?\* ?(block(Idx|Dim)|gridDim)\.[xyz]")


def find(unit: Unit) -> Iterator[CppMatch[None]]:
    for function in reviewed_functions(unit):
        # One cause, such as an `int` index, shows in many products.
        if match := next(_widened_late(function), None):
            yield match
    for frame in launches_in(unit):
        if match := next(_narrowed(unit, frame), None):
            yield match


def _products(function: Function) -> Iterator[Node]:
    """The largest ones that are worked out in 32 bits."""
    for node in nodes_in(function, "binary_expression"):
        if operator(node) == "*" and not is_damaged(node) and bits(function, node) == 32:
            parent = node.parent
            if not (parent and operator(parent) == "*" and bits(function, parent) == 32):
                yield node


def _widened_late(function: Function) -> Iterator[CppMatch[None]]:
    loops_over_grid = "gridDim" in text(function.body)
    for product in _products(function):
        if not _is_widened(function, product) or _is_shared_offset(function, product):
            continue
        if loops_over_grid and _OF_THE_LAUNCH.fullmatch(text(product)):
            continue
        if not _grows_with_the_data(alone(function), product):
            continue
        if all(largest(frame, product) > LARGEST_INT for frame in frames_of(function)):
            left = text(part(product, "left")).split("*")[0].strip("() ")
            yield CppMatch(
                function.unit,
                product.start_byte,
                f"{quoted(product)} is multiplied in 32 bits and only then widened, {_IMPACT}",
                None,
                trigger="a product of 2^31 or more, or 2^32 if it is unsigned",
                advice=f"widen a factor first, as in `int64_t({left}) * ...`",
            )


def _grows_with_the_data(frame: Frame, product: Node) -> bool:
    """A thread's place times a stride stays within a block's share, and so does rounding down."""
    left, right = (bare(side) for side in (product.children[0], product.children[-1]))
    if operator(left) == "/" and text(bare(left.children[-1])) == text(right):
        return False
    kinds = [value(frame, side).varies for side in (left, right)]
    is_within_block = any(k & Varies.THREAD and not k & (Varies.BLOCK | Varies.DATA) for k in kinds)
    return not is_within_block


def _is_widened(function: Function, node: Node) -> bool:
    for outer in ancestors(node):
        if spelling := cast_type(outer):
            return "*" not in spelling and bits_of_type(spelling) == 64
        if outer.type == "init_declarator" and outer.parent:
            own = (d for d in declared(outer.parent) if d.declarator == outer.children[0])
            return any(declared_bits(variable) == 64 for variable in own)
        if outer.type == "assignment_expression":
            return (
                outer.children[0].type == "identifier" and bits(function, outer.children[0]) == 64
            )
        if outer.type == "binary_expression" and operator(outer) in ("+", "-", "*"):
            if bits(function, outer) == 64:
                return True
        elif outer.type not in ("parenthesized_expression", "argument_list"):
            return False
    return False


def _is_shared_offset(function: Function, product: Node) -> bool:
    holder = enclosing(product, "subscript_expression")
    if holder:
        return place_of(alone(function), holder, False).memory == Memory.PRIVATE
    statement = enclosing(product, "declaration", "expression_statement")
    variables = map(alone(function).variable, walk(statement or product))
    return any(variable and variable.is_shared for variable in variables)


def _narrowed(unit: Unit, frame: Frame) -> Iterator[CppMatch[None]]:
    caller, kernel = frame.caller, frame.function
    if not (caller and caller.function and kernel):
        return
    for name, given in frame.bound.items():
        variable = caller.variable(bare(given))
        if variable and _is_narrowing(caller, caller.function, variable):
            if product := _times_block_index(frame, kernel, name):
                yield CppMatch(
                    unit,
                    variable.declarator.start_byte,
                    f"`{variable.name}` narrows a 64-bit value to 32 bits, and `{kernel.name}` "
                    f"makes an offset of it in {quoted(product)}, {_IMPACT}",
                    None,
                    trigger="a buffer of 2^31 elements or more",
                    advice=f"declare `{variable.name}` and the kernel's `{name}` as `int64_t`",
                )


def _is_narrowing(frame: Frame, function: Function, variable: Declaration) -> bool:
    """Only for a stride: PyTorch's own, or a number of bytes divided by an element's size."""
    if variable.is_parameter or declared_bits(variable) != 32 or variable.initial is None:
        return False
    initial = bare(only(variable.initial))
    if operator(initial) == "/" and text(part(initial, "right")).startswith("sizeof"):
        is_wide = bits(function, part(initial, "left")) == 64
    else:
        is_wide = initial.type == "call_expression" and bits(function, initial) == 64
    return is_wide and largest(frame, initial) > 2**16


def _times_block_index(frame: Frame, kernel: Function, name: str) -> Node | None:
    for node in nodes_in(kernel, "binary_expression"):
        sides = [part(node, side) for side in ("left", "right")]
        if operator(node) == "*" and name in map(text, sides) and bits(kernel, node) == 32:
            if value(frame, node).varies & Varies.BLOCK:
                return node
    return None
