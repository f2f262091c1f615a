"""What a port leaves behind: lines that nothing needs any more, and raw uses that stay."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from isomod.cuda_rewrites.analysis.device.caches import users_of
from isomod.cuda_rewrites.analysis.functions import function_at
from isomod.cuda_rewrites.analysis.header import Header
from isomod.cuda_rewrites.analysis.raw_types import aliasings, is_beside_assembly
from isomod.cuda_rewrites.reading.directives import Directive
from isomod.cuda_rewrites.reading.file import CppFile
from isomod.cuda_rewrites.reading.text import Range, blanked

_VENDOR_HEADER = re.compile(r"<(?:cuda_|hip/hip_)(bf16|fp16|fp8)\.h>")
# The names that show a file to use a vendor's header in its own right.
_NAMES_FROM = {
    "bf16": r"\b(__nv_|nv_|__hip_)bfloat16",
    "fp8": r"\b__(nv|hip)_(fp8|cvt)",
    "fp16": r"\b(__)?half2?(_raw)?\b",
}
_PACKED_CONVERSION = re.compile(r"__(\w+22\w+|floats2\w+|nv_cvt\w+|\w+_as_\w+)")
_RAW = re.compile(
    rf"\b((__nv_|nv_|__hip_)(bfloat162?|fp8\w+)|(__)?half2|{_PACKED_CONVERSION.pattern})\b"
)


@dataclass(frozen=True)
class Leftovers:
    """Whole lines, and whole `#if`s that hold nothing else."""

    ranges: tuple[Range, ...]


def leftovers_in(file: CppFile, header: Header) -> Leftovers | None:
    """Vendor includes and shims whose last use has gone, where the header brings the types."""
    own = [d for d, other in file.included.items() if other is header.file]
    if not own or (arms := file.branches_at(own[0].start))[1:]:
        return None
    shims = [
        found.span()
        for found, name, _ in aliasings(file.code)
        if name in header.aliases and _uses(file, name) == _declarations(file, name)
    ]
    code = blanked(file.code, shims)
    lines = [(d.start, d.end) for d in file.directives if _is_spare(d, code, header)]
    inside = [r for r in (*lines, *shims) if all(arm.start <= r[0] < arm.end for arm in arms)]
    return Leftovers(_with_emptied_groups(file, inside)) if inside else None


def _uses(file: CppFile, name: str) -> int:
    return sum(len(re.findall(rf"\b{name}\b", user.code)) for user in users_of(file, name))


def _declarations(file: CppFile, name: str) -> int:
    return sum(declared == name for _, declared, _ in aliasings(file.code))


def _is_spare(directive: Directive, code: str, header: Header) -> bool:
    found = _VENDOR_HEADER.fullmatch(directive.argument) if directive.name == "include" else None
    is_brought = any(other.argument == directive.argument for other in header.file.directives)
    return bool(found and is_brought and not re.search(_NAMES_FROM[found[1]], code))


def _with_emptied_groups(file: CppFile, ranges: list[Range]) -> tuple[Range, ...]:
    """A group that has a comment stays, so that the comment does."""
    for group in (group for arm in file.branches.descendants() for group in arm.groups):
        opening = max((d for d in file.directives if d.end <= group[0].start), key=lambda d: d.end)
        closing = next((d for d in file.directives if d.start >= group[-1].end), opening)
        rest = blanked(file.source.text, ranges)
        has_some = any(opening.start <= start < closing.end for start, _ in ranges)
        has_comment = any(opening.start <= start < closing.end for start, _ in file.comments)
        if has_some and not has_comment and not any(rest[a.start : a.end].strip() for a in group):
            outside = [r for r in ranges if not opening.start <= r[0] < closing.end]
            ranges = [*outside, (opening.start, closing.end)]
    return tuple(sorted(ranges))


def raw_uses(file: CppFile) -> Iterator[tuple[int, str, str]]:
    """Each by its offset, with its word, and the reason why no rule would take it."""
    for found in _RAW.finditer(file.code):
        yield found.start(), found[0], _why_it_stays(file, found.start(), found[0])


def _why_it_stays(file: CppFile, start: int, word: str) -> str:
    unit = next((unit for unit in file.units if unit.code[start] != " "), None)
    function = function_at(unit, start) if unit else None
    if function and is_beside_assembly(file, start, (function.start, function.node.end_byte)):
        return "beside inline assembly"
    if function is None:
        return "in a type, an alias or a macro that other code depends on"
    if start < function.body.start_byte:
        return "in a signature"
    if not function.is_device_only:
        return "in code that the host can reach"
    if re.match(r"\s*(const\s*)?[*&]", file.code[start + len(word) : start + len(word) + 12]):
        return "behind a pointer, which sets the width of a load"
    if _PACKED_CONVERSION.fullmatch(word):
        return "with no helper that computes the same"
    return "a whole packed value that meets an intrinsic or an operator"
