"""A warp size of 32 or 64 is written out in code that is meant for both vendors.

A warp has 32 threads on NVIDIA's GPUs, and 64 on AMD's data-centre GPUs. With the wrong size, two
lanes of one warp take themselves for its leader, or a reduction covers half of it.

The rule finds a thread's index divided, masked or shifted into a warp or a lane, a shuffle loop
that starts at half a warp, and a constant such as `WARP_SIZE` that has one value for both vendors.

Code is meant for both where an AMD target is named, or where the file or a header that it includes
tests for HIP or includes it. So is code that uses MSCCL++, unless only NVIDIA targets are named.

Before:

```cuda
#if defined(__HIP_PLATFORM_AMD__)
#include <hip/hip_runtime.h>
#endif

__global__ void count_warps(int* count) {
  int lane = threadIdx.x % 32;
  if (lane == 0) atomicAdd(count, 1);
}
```

After:

```cuda
#if defined(__HIP_PLATFORM_AMD__)
#include <hip/hip_runtime.h>
#endif

__global__ void count_warps(int* count) {
  int lane = threadIdx.x % warpSize;
  if (lane == 0) atomicAdd(count, 1);
}
```

Not reported: a tile or a group that only happens to have that size, a size that shuffles or
templates are given as their width, a lane that is never used, code under one vendor's `#if` or
beside a test of `warpSize`, and a file whose inline PTX shows that it is for NVIDIA alone.
"""

import re
from collections.abc import Iterator

from tree_sitter import Node

from isomod.analysis.hints import Hint
from isomod.cuda_rewrites.analysis.device.caches import nodes_in, users_of
from isomod.cuda_rewrites.analysis.device.calls import reviewed_functions
from isomod.cuda_rewrites.analysis.device.conditions import preprocessor
from isomod.cuda_rewrites.analysis.device.control import enclosing
from isomod.cuda_rewrites.analysis.device.declarations import local_declaration
from isomod.cuda_rewrites.analysis.device.frames import alone
from isomod.cuda_rewrites.analysis.device.launches import frames_of
from isomod.cuda_rewrites.analysis.device.syntax import (
    bare,
    called_name,
    contains,
    integer,
    operator,
    part,
    quoted,
    text,
)
from isomod.cuda_rewrites.analysis.device.terms import Varies
from isomod.cuda_rewrites.analysis.device.values import value
from isomod.cuda_rewrites.analysis.device.vendors import target_without
from isomod.cuda_rewrites.analysis.functions import Function
from isomod.cuda_rewrites.analysis.variables import arguments_of, variable_of
from isomod.cuda_rewrites.matchers import CppMatch, Fixes, Severity
from isomod.cuda_rewrites.reading.file import CppFile
from isomod.cuda_rewrites.reading.unit import Unit, ancestors, is_damaged

CATEGORY = "cuda-device"
FIXES = Fixes.NEVER
IS_DEFAULT = False
SEVERITY = Severity.WARNING
WORDS = r"[tT]hreadIdx|[bB]lockDim|__shfl|(?i:(warp|wave|wavefront)_?size|per_?warp)"

_CONSTANT = re.compile(
    r"(?:#\s*define\s+|\bconst(?:expr)?\b[\w\s:]*\s)(\w+)"
    r"[\s=({]+(32|64)[uU]?\b\)?}?[ \t]*[;\r\n]"
)
_SIZES = {
    **{(symbol, size): size for symbol in "/%" for size in (32, 64)},
    ("&", 31): 32,
    ("&", 63): 64,
    (">>", 5): 32,
    (">>", 6): 64,
}
_ADVICE = (
    "use `warpSize`, or where a constant is needed, one that is 64 under "
    "`#if defined(__HIP_PLATFORM_AMD__)` and 32 otherwise"
)

# An offset, the size that is assumed there, the code, and what goes wrong.
_Site = tuple[int, int, str, str]


def find(unit: Unit) -> Iterator[CppMatch[None]]:
    file = unit.file
    if not (target_without(file, 32) or target_without(file, 64)):
        return
    sites = list(_constants(file))
    for function in reviewed_functions(unit):
        found = [*_indices(function), *_reductions(function)]
        if found and not _knows_its_width(function):
            sites += found
    for start, size, subject, impact in sites:
        target, other = target_without(file, size), 64 if size == 32 else 32
        if target and preprocessor(file, target).keeps(file, start):
            yield CppMatch(
                unit,
                start,
                f"{subject} takes a warp to have {size} threads, so {impact} where it has {other}",
                None,
                trigger=f"running on {target}, whose warps have {other} threads",
                advice=_ADVICE,
            )


def _constants(file: CppFile) -> Iterator[_Site]:
    for found in _CONSTANT.finditer(file.code):
        name, size = found[1], int(found[2])
        if not Hint.WARP_SIZE.fits(name) or Hint.ONE_OF_SEVERAL_SIZES.fits(name):
            continue
        values = re.findall(rf"(?:define\s+{name}\b|\b{name}\s*=)[\s(]*(\w+)", file.code)
        if all(integer(other) == size for other in values) and not _is_logical(file, name):
            yield found.start(1), size, f"`{name}`", "what is built on it is wrong"


def _is_logical(file: CppFile, name: str) -> bool:
    """Whether a constant is the width of groups that the code forms."""
    uses = (
        rf"__shfl\w*\s*\([^;]*,[^;]*,\s*{name}\s*\)|\bwidth\s*=\s*{name}\b"
        rf"|\w<\s*{name}\s*[,>]"
        rf"|\b(if|assert|static_assert)[\s(]+({name}\s*[=!]=|warpSize\s*[=!]=\s*{name}\b)"
    )
    users = (user.code for user in users_of(file, name))
    return any(re.search(uses, code) for code in users)


def _indices(function: Function) -> Iterator[_Site]:
    for node in nodes_in(function, "binary_expression"):
        right = part(node, "right")
        size = _SIZES.get((operator(node), integer(text(bare(right))) or 0)) if right else None
        if size and _means_warp(function, node) and not is_damaged(node):
            found = (value(frame, part(node, "left")).varies for frame in frames_of(function))
            if any(v & (Varies.THREAD | Varies.SIZE) and not v & Varies.DATA for v in found):
                is_lane = operator(node) in ("%", "&")
                impact = "it gives the wrong lane" if is_lane else "it miscounts the warps"
                yield node.start_byte, size, quoted(node), impact


def _means_warp(function: Function, node: Node) -> bool:
    """By the name that it is given, by electing a leader, or by the shuffles beside it."""
    holder = enclosing(node, "init_declarator", "assignment_expression")
    if holder and not contains(holder.children[0], node):
        name = text(holder.children[0])
        if Hint.WARP_OR_LANE.fits(name):
            variable = variable_of(function, holder.children[0])
            return variable is None or bool(variable.uses) or variable.may_have_hidden_uses
    user = next(parent for parent in ancestors(node) if parent.type != "parenthesized_expression")
    is_index = value(alone(function), part(node, "left")).varies in (
        Varies.X,
        Varies.X | Varies.BLOCK | Varies.SIZE,
    )
    if operator(node) in ("%", "&") and operator(user) in ("==", "!=") and is_index:
        return text(part(user, "right")) == "0"
    return is_index and holder is None and any(_shuffles(function))


def _reductions(function: Function) -> Iterator[_Site]:
    for shuffle in _shuffles(function):
        loop = enclosing(shuffle, "for_statement")
        distance = local_declaration(function, bare(arguments_of(shuffle)[-1]))
        if loop and distance and distance.initial and contains(loop, distance.node):
            half = {"16": 32, "32 / 2": 32, "32": 64, "64 / 2": 64}.get(text(distance.initial))
            if half and re.search(r"/= ?2|>>= ?1", text(part(loop, "update"))):
                subject = f"a shuffle loop from {quoted(distance.initial)}"
                yield distance.initial.start_byte, half, subject, "it combines the wrong lanes"


def _shuffles(function: Function) -> Iterator[Node]:
    for call in nodes_in(function, "call_expression"):
        if called_name(call).startswith("__shfl") and arguments_of(call):
            yield call


def _knows_its_width(function: Function) -> bool:
    """Shuffles with a width, and tiles, make groups of that size on any GPU."""
    if re.search(r"warpSize ?[=!<>]=|tiled_partition|thread_block_tile", text(function.node)):
        return True
    counts = [len(arguments_of(s)) - called_name(s).endswith("_sync") for s in _shuffles(function)]
    return bool(counts) and min(counts) > 2
