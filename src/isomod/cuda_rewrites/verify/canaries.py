"""Marks places in the original, so that the compiler's output shows which of them it used.

Equal machine code says nothing of an inactive `#if`, a template that nothing instantiates or a
value that nothing reads: a wrong edit there compiles to the same code too.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from isomod.cuda_rewrites.reading.project import CppProject
from isomod.cuda_rewrites.rewrite import Canary, Sign
from isomod.project.source import Source

# Compiled code leaves a comment in the assembly. A type leaves its name in the preprocessed text.
_IN_CODE = re.compile(rb"isomod_compiled_(\d+)_")
_IN_TEXT = re.compile(rb"isomod_type_(\d+)\s*<")

_PRELUDE = r"""
#ifndef ISOMOD_COMMENT
#if defined(__HIP_DEVICE_COMPILE__)
#define ISOMOD_COMMENT(text) "; " text
#define ISOMOD_REGISTER "+v"
#elif defined(__CUDA_ARCH__)
#define ISOMOD_COMMENT(text) "// " text "\n"
#define ISOMOD_REGISTER "+r"
#else
#define ISOMOD_COMMENT(text) ".ident \"" text "\""
#define ISOMOD_REGISTER "+r"
#endif
#if defined(__CUDACC__) || defined(__HIP__)
#define ISOMOD_INLINE static inline __attribute__((host)) __attribute__((device))
#else
#define ISOMOD_INLINE static inline
#endif
#endif
"""
_TYPE = "template <class T> using isomod_type_{0} = T;"
_LINE = """ISOMOD_INLINE void isomod_line_{0}() {{
  asm volatile(ISOMOD_COMMENT("isomod_compiled_{0}_"));
}}"""
# Not volatile, so the compiler drops it unless some byte of the value is used.
_VALUE = """template <class T> ISOMOD_INLINE T isomod_value_{0}(const T& value) {{
  T copy = value;
  unsigned mask = {1};
  asm(ISOMOD_COMMENT("isomod_compiled_{0}_") : ISOMOD_REGISTER(mask));
  for (unsigned i = 0; i < sizeof(T); ++i) reinterpret_cast<unsigned char*>(&copy)[i] ^= mask;
  return copy;
}}"""
_DEFINITIONS = {Sign.TYPE: _TYPE, Sign.VALUE: _VALUE, Sign.VARIABLE: _VALUE}

Placed = Mapping[int, tuple[Path, Canary]]


def marked_sources(project: CppProject, canaries: Placed, *, flip: int = 0) -> dict[Path, Source]:
    """Each byte of a marked value is XORed with `flip`."""
    by_path: dict[Path, dict[int, Canary]] = defaultdict(dict)
    for number, (path, canary) in canaries.items():
        by_path[path][number] = canary
    return {path: _marked(project.source(path), own, flip) for path, own in by_path.items()}


def marks_in(path: Path) -> set[int]:
    pattern = _IN_TEXT if path.suffix == ".ii" else _IN_CODE
    return {int(number) for number in pattern.findall(path.read_bytes())}


def _marked(source: Source, canaries: Mapping[int, Canary], flip: int) -> Source:
    text = source.text
    insertions = (
        insertion
        for number, canary in canaries.items()
        for insertion in _insertions(number, canary)
    )
    for offset, *_, piece in sorted(insertions, reverse=True):
        text = text[:offset] + piece + text[offset:]
    definitions = (_DEFINITIONS.get(c.sign, _LINE).format(n, flip) for n, c in canaries.items())
    guard = f"ISOMOD_CANARIES_{min(canaries)}"
    head = [f"#ifndef {guard}", f"#define {guard}", _PRELUDE, 'extern "C++" {', *definitions, "}"]
    return source.with_text("\n".join([*head, "#endif", "#line 1", text]))


def _insertions(number: int, canary: Canary) -> Iterator[tuple[int, bool, int, str]]:
    """At one offset, what closes comes first, innermost first, and then what opens."""
    line, value = f"isomod_line_{number}()", f"isomod_value_{number}"
    opening, closing = {
        Sign.VALUE: (f"{value}((", "))"),
        Sign.VARIABLE: ("", f", {canary.variable} = {value}({canary.variable})"),
        Sign.EXPRESSION: (f"({line}, ", ")"),
        Sign.BODY: (f"if (!__builtin_is_constant_evaluated()) {line};", ""),
        Sign.TYPE: (f"isomod_type_{number}<", ">"),
    }[canary.sign]
    for start, end in canary.places:
        yield start + (canary.sign is Sign.BODY), True, start - end, opening
        yield end, False, end - start, closing
