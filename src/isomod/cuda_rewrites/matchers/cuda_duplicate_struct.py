"""A struct that only mirrors or forwards another.

A mirror has the fields of another struct, with the same types, names and order, and nothing of its
own. Host and device code that each use one of the two disagree about the layout as soon as only one
is changed. A forwarder holds one other struct, and all its methods pass their arguments to methods
of the same name. Both structs must be visible from one file of device code.

Before:

```cuda
struct Span { float* data; int size; int stride; };
struct DeviceSpan { float* data; int size; int stride; };

__global__ void clear(DeviceSpan span) {
  if (threadIdx.x < span.size) span.data[threadIdx.x * span.stride] = 0.0f;
}
```

After:

```cuda
struct Span { float* data; int size; int stride; };

__global__ void clear(Span span) {
  if (threadIdx.x < span.size) span.data[threadIdx.x * span.stride] = 0.0f;
}
```

Not reported: structs that differ in alignment, defaults or methods; alternatives under an `#if`;
numbered versions of an interface; CUTLASS's `Arguments` and `Params`; specialisations;
types that overloads or type tests tell apart;
and short or coordinate-like structs, unless code copies or casts one to the other.
"""

import re
from collections.abc import Iterator

from isomod.analysis.hints import Hint
from isomod.cuda_rewrites.analysis.device.caches import users_of
from isomod.cuda_rewrites.analysis.device.structs import Struct, structs_of, visible_structs
from isomod.cuda_rewrites.analysis.device.syntax import text
from isomod.cuda_rewrites.analysis.functions import functions
from isomod.cuda_rewrites.matchers import CppMatch, Fixes, Severity
from isomod.cuda_rewrites.reading.file import CppFile
from isomod.cuda_rewrites.reading.unit import Unit

CATEGORY = "cuda-device"
FIXES = Fixes.NEVER
SEVERITY = Severity.NOTE
WORDS = r"\b(struct|class)\b"

_DEVICE_CODE = re.compile(r"__device__|__global__|DEVICE_INLINE")


def find(unit: Unit) -> Iterator[CppMatch[None]]:
    file = unit.file
    if file.path.suffix not in (".cu", ".cuh", ".hip") and not _DEVICE_CODE.search(file.code):
        return
    for struct in structs_of(unit):
        if not struct.fields or not struct.is_plain:
            continue
        if len(struct.fields) == 1:
            yield from _forwarder(struct)
        elif original := next((o for o in visible_structs(struct) if _mirrors(struct, o)), None):
            yield CppMatch(
                unit,
                struct.start,
                f"`{struct.name}` only repeats the fields of {_located(original, file)}, so the "
                "two must be kept in step by hand",
                None,
                trigger=f"a field is added to `{original.name}` or moved, and code that copies or "
                f"casts it to `{struct.name}` drops or misreads that field",
                advice=f"use `{original.name}` in its place, or keep the name as "
                f"`using {struct.name} = {original.name};`",
            )


def _mirrors(struct: Struct, other: Struct) -> bool:
    if struct.fields != other.fields or struct.head != other.head or not other.is_plain:
        return False
    if any(not method.is_conversion(struct, other) for method in struct.methods):
        return False
    if len({re.sub(Hint.VERSION.value, "", one.name.lower()) for one in (struct, other)}) == 1:
        return False
    # CUTLASS calls for both, one for the host and one for the kernel.
    if {struct.name, other.name} == {"Arguments", "Params"}:
        return False
    is_telling = len(struct.fields) > 2 and any(len(field.name) > 2 for field in struct.fields)
    return (is_telling or _is_converted(struct, other)) and not _are_told_apart(struct, other)


def _are_told_apart(struct: Struct, other: Struct) -> bool:
    """Overloads, specialisations and type tests need the two to be different types."""
    code = "\n".join(file.code for file in users_of(struct.unit.file, struct.name))
    ours, theirs = (
        {*re.findall(rf"(\w+)\s*\([^(){{}};]*\b{name}\b[\s\w&*]*[,)=]", code)} - {"sizeof"}
        for name in (struct.name, other.name)
    )
    by_type = rf"\b((struct|class)\s+\w+|is_same\w*|same_as)\s*<[^;{{]*\b{struct.name}\b"
    return bool(ours & theirs or re.search(by_type, code))


def _is_converted(struct: Struct, other: Struct) -> bool:
    """Whether some function has both types, and casts one or reads each field in turn."""
    either = f"(const )?({struct.name}|{other.name})"
    cast = rf"_cast<{either}\b|\({either} ?\*\)"
    copied = ".*".join(rf"(\.|->){field.name}\b" for field in struct.fields)
    for function in functions(struct.unit):
        code = text(function.node)
        if {struct.name, other.name} <= set(re.findall(r"\w+", code)):
            computes = re.search(r"\w ?[-+*/]=? ?\w+\.", code)
            if re.search(cast, code) or (re.search(copied, code) and not computes):
                return True
    return False


def _forwarder(struct: Struct) -> Iterator[CppMatch[None]]:
    (field,) = struct.fields
    methods = [method for method in struct.methods if method.name != struct.name]
    if len(methods) < 2 or struct.head or not all(m.forwards_to(field.name) for m in methods):
        return
    words = re.findall(r"\w+", field.spelling)
    inner = next((other for other in visible_structs(struct) if other.name in words), None)
    # One that leaves methods out narrows the interface, which is a purpose.
    if inner and {m.name for m in inner.methods} - {inner.name} <= {m.name for m in methods}:
        yield CppMatch(
            struct.unit,
            struct.start,
            f"`{struct.name}` only forwards to {_located(inner, struct.unit.file)}, so each change "
            "of that interface must be made twice",
            None,
            trigger=f"a method of `{inner.name}` is added or changes its parameters, and callers "
            f"of `{struct.name}` do not get it",
            advice=f"use `{inner.name}` in its place",
        )


def _located(struct: Struct, reader: CppFile) -> str:
    file = struct.unit.file
    place = "line " if file is reader else f"{file.path.name}:"
    return f"`{struct.name}` ({place}{file.line_of(struct.start)})"
