"""Adds the header's `#include` where a maintainer would put it."""

import re
from pathlib import PurePosixPath

from isomod.cuda_rewrites.analysis.functions import functions
from isomod.cuda_rewrites.analysis.header import INCLUDE_NAME, NAMESPACE, Header
from isomod.cuda_rewrites.reading.directives import Directive
from isomod.cuda_rewrites.reading.file import CppFile
from isomod.rewrite import Edit, Span

_INTEGERS = re.compile(r"<(cstdint|stdint\.h)>")


def include_edits(file: CppFile, header: Header, site: int) -> list[Edit]:
    arms = file.branches_at(site)
    in_force = [
        directive
        for directive in file.directives
        if directive.end <= site and all(arm in arms for arm in file.branches_at(directive.start))
    ]
    if any(file.included.get(directive) is header.file for directive in in_force):
        return []
    first_code = len(file.code) - len(file.without_directives.lstrip())
    leading = [directive for directive in in_force if directive.end <= first_code]
    names = [f"<{INCLUDE_NAME}>"]
    # Some releases of the header use `uint8_t` and do not include it.
    if not _has_integers([d for other in header.file.closure for d in other.directives]):
        names.insert(0, "<cstdint>")
    newline = file.source.newline
    if run := _run_to_join(file, leading):
        last = _place_in(file, run, names[-1])
        names = names[-1:] if _has_integers([d for d in leading if d.end <= last]) else names
        texts: dict[int, str] = {}
        for name in names:
            place = min(_place_in(file, run, name), last)
            texts[place] = f"{texts.get(place, '')}#include {name}{newline}"
    else:
        texts = _new_block(file, leading, "".join(f"#include {n}{newline}" for n in names))
    return [Edit(Span(file.path, at, at), text, support=True) for at, text in texts.items()]


def name_that_header_would_capture(file: CppFile, header: Header) -> str | None:
    """`mscclpp::min` hides CUDA's, and returns NaN where that returns the number."""
    if header.file in file.closure or not re.search(rf"\bnamespace\s+{NAMESPACE}\b", file.code):
        return None
    own = {function.name for unit in file.units for function in functions(unit)}
    for name in header.helpers.keys() - own:
        if name.isidentifier() and re.search(rf"(?<![\w.>:]){name}\s*\(", file.code):
            return name
    return None


def _has_integers(directives: list[Directive]) -> bool:
    return any(d.name == "include" and _INTEGERS.match(d.argument) for d in directives)


def _line_of(file: CppFile, directive: Directive) -> int:
    """The line of its `#`. A comment in front of it may have begun on an earlier one."""
    return file.line_of(file.code.index("#", directive.start))


def _after(file: CppFile, directive: Directive) -> int:
    return file.source.line_start(file.line_of(directive.end) + 1)


def _before(file: CppFile, directive: Directive) -> int:
    return file.source.line_start(file.line_of(directive.start))


def _run_to_join(file: CppFile, leading: list[Directive]) -> list[Directive]:
    """The last run of neighbouring `<...>` includes, by choice one with others of MSCCL++."""
    runs: list[list[Directive]] = []
    for directive in leading:
        if directive.name == "include" and directive.argument.startswith("<"):
            if not runs or _line_of(file, directive) != _line_of(file, runs[-1][-1]) + 1:
                runs.append([])
            runs[-1].append(directive)
    related = [run for run in runs if any(d.argument.startswith(f"<{NAMESPACE}/") for d in run)]
    # C headers keep a block of their own.
    modern = [run for run in runs if not all(d.argument.endswith(".h>") for d in run)]
    return (related or modern or [[]])[-1]


def _place_in(file: CppFile, run: list[Directive], name: str) -> int:
    earlier = [directive for directive in run if directive.argument < name]
    return _after(file, earlier[-1]) if earlier else _before(file, run[0])


def _new_block(file: CppFile, leading: list[Directive], lines: str) -> dict[int, str]:
    """After system headers, the file's own header and any guard, and before other headers."""
    source, gap = file.source, file.source.newline
    anchors = [
        directive
        for directive in leading
        if directive.name == "endif"
        or (directive.name == "include" and directive.argument.startswith("<"))
        or PurePosixPath(directive.argument.strip('"')).stem == file.path.stem
    ]
    quoted = [directive for directive in leading if directive.name == "include"]
    if quoted and not anchors:
        return {_before(file, quoted[0]): lines + gap}
    if anchors := anchors or [d for d in leading if d.name in ("define", "pragma")]:
        place = _after(file, anchors[-1])
        is_spaced = not source.line(file.line_of(place)).strip()
        return {place: gap + lines + ("" if is_spaced else gap)}
    # Below a licence, but above a comment that belongs to the first declaration.
    first = len(file.code) - len(file.code.lstrip())
    breaks = [
        found.end()
        for found in re.finditer(r"\n[ \t\r]*\n", source.text[:first])
        if not any(start <= found.start() < end for start, end in file.comments)
    ]
    return {breaks[-1] if breaks else 0: lines + gap}
